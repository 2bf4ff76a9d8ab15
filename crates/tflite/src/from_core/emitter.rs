//! The tensors of one subgraph as it is built: constants, weights in TFLite's layouts, copies and quantisation.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tfmill_ir::ops::Core;
use tfmill_ir::{
    Attributes, Encoding, Function, Generic, Location, Module, Place, Quantization, Result, Shape, Stored, TensorType,
    Type, ValueId, Values, bail,
};
use tfmill_tensor::{DType, Tensor};

use crate::dialect::{self, Constant};
use crate::file::packing::Packing;

pub struct Emitter<'a> {
    pub source: &'a Function,
    pub out: Function,
    pub location: Location,
    /// The new value for each of the source's.
    pub values: FxHashMap<ValueId, ValueId>,
    /// Receives the subgraphs of branches and loops.
    pub module: &'a mut Module,
    pub tables: &'a [String],
    constants: FxHashMap<(Constant, Vec<usize>), Vec<ValueId>>,
}

/// Whether a subgraph that needs a value makes it anew, instead of receiving it.
pub fn is_repeatable(function: &Function, value: ValueId) -> bool {
    function.stored(value).is_some()
        || matches!(function.defined_by(value), Some((Core::Variable { .. } | Core::Table { .. }, _)))
}

fn permuted_shape(shape: &Shape, permutation: &[usize]) -> Shape {
    if permutation.is_empty() {
        shape.clone()
    } else {
        permutation.iter().map(|&axis| shape.dim(axis as i64)).collect()
    }
}

impl<'a> Emitter<'a> {
    pub fn new(source: &'a Function, module: &'a mut Module, tables: &'a [String]) -> Emitter<'a> {
        let (values, constants) = Default::default();
        Emitter { source, out: Function::default(), location: Location::default(), values, module, tables, constants }
    }

    pub fn add(&mut self, op: Generic, operands: &[ValueId], types: &[Type]) -> Values {
        let op = self.out.create(Place::End(self.out.body()), op, operands, types, self.location.clone());
        self.out.results(op).into()
    }

    pub fn plain(&mut self, name: &str, operands: &[ValueId], ty: Type) -> ValueId {
        self.add(dialect::op(name, Attributes::default()), operands, &[ty])[0]
    }

    /// Equal constants of one type are one tensor.
    fn shared_constant(&mut self, constant: Constant, quantization: Option<Arc<Quantization>>) -> ValueId {
        let shape = permuted_shape(&Shape::fixed(constant.value.shape()), &constant.permutation);
        let key = (constant.clone(), shape.sizes().unwrap_or_default());
        let ty = Type::from(TensorType { dtype: constant.value.dtype(), shape, quantization });
        if let Some(&twin) =
            self.constants.get(&key).and_then(|twins| twins.iter().find(|&&twin| *self.out.ty(twin) == ty))
        {
            return twin;
        }
        let mut kind = constant.into_op();
        let limits = ty.as_tensor().and_then(|ty| ty.quantization.as_ref()?.limits.filter(|_| ty.dtype == DType::I8));
        Packing::note(&mut kind.attributes, &[Some(Packing::INT4).filter(|packing| limits == Some(packing.limits()))]);
        let op = self.out.create(Place::End(self.out.body()), kind, &[], &[ty], Location::default());
        self.constants.entry(key).or_default().push(self.out.result(op));
        self.out.result(op)
    }

    pub fn constant(&mut self, value: Tensor) -> ValueId {
        self.shared_constant(Constant::plain(value), None)
    }

    pub fn ints(&mut self, values: impl IntoIterator<Item = i64>) -> ValueId {
        self.constant(Tensor::vector(values.into_iter().map(|value| value as i32)))
    }

    /// The new value for one of the source's, with whatever quantisation it has.
    pub fn get(&mut self, value: ValueId) -> Result<ValueId> {
        if let Some(&known) = self.values.get(&value) {
            return Ok(known);
        }
        let handle = |emitter: &mut Self, name, options| {
            emitter.add(dialect::op(name, options), &[], &[Type::Resource(None)])[0]
        };
        let new = match self.source.defined_by(value) {
            Some((Core::Variable { name, .. }, _)) => {
                handle(self, "var_handle", Attributes::default().with("shared_name", name.clone()))
            }
            Some((Core::Table { name, key, value }, _)) => {
                // Variables are numbered from 0, in the same space as tables.
                let id = i32::MAX - self.tables.iter().take_while(|&other| other != name).count() as i32;
                handle(
                    self,
                    "hashtable",
                    Attributes::default().with("table_id", id).with("key_dtype", *key).with("value_dtype", *value),
                )
            }
            _ if self.source.stored(value).is_some() => self.transposed(value, &[])?,
            _ => bail!("a value is used before it is defined"),
        };
        self.values.insert(value, new);
        Ok(new)
    }

    /// As plain integers, for a kernel that would otherwise honour the scale and zero point.
    pub fn raw(&mut self, value: ValueId) -> Result<ValueId> {
        self.labelled(value, None)
    }

    /// With this quantisation.
    pub fn labelled(&mut self, value: ValueId, quantization: Option<&Arc<Quantization>>) -> Result<ValueId> {
        if let Some(tensor) = self.source.constant(value) {
            return Ok(self.shared_constant(Constant::plain(tensor.clone()), quantization.cloned()));
        }
        let new = self.get(value)?;
        let Type::Tensor(own) = self.out.ty(new).clone() else { return Ok(new) };
        if own.quantization.as_ref() == quantization {
            return Ok(new);
        }
        let ty = TensorType { quantization: quantization.cloned(), ..own.clone() }.into();
        let is_free = own.quantization.is_none() && self.out.producer(new).is_none() && self.out.uses(new).is_empty();
        if is_free {
            self.out.set_type(new, &ty);
        }
        Ok(if is_free { new } else { self.copy_as(new, ty) })
    }

    /// Another tensor with the same elements.
    pub fn copy(&mut self, new: ValueId) -> ValueId {
        self.copy_as(new, self.out.ty(new).clone())
    }

    fn copy_as(&mut self, new: ValueId, ty: Type) -> ValueId {
        let shape = self.out.shape(new).clone();
        let sizes = match shape.as_target() {
            Some(sizes) => self.ints(sizes),
            None => {
                let ty = Type::tensor(DType::I32, Shape::from_iter([shape.rank().into()]));
                self.add(dialect::op("shape", Attributes::default().with("out_type", DType::I32)), &[new], &[ty])[0]
            }
        };
        self.plain("reshape", &[new, sizes], ty)
    }

    /// The DEQUANTIZE stands for the floats until the ops that can read blocks have taken those.
    fn blocks(&mut self, packed: &Tensor, scales: &Tensor, ty: &Type) -> ValueId {
        let attributes = Attributes::default().with("value", packed.clone()).with("scales", scales.clone());
        let blocks = self.add(dialect::op(dialect::BLOCKS, attributes), &[], std::slice::from_ref(ty))[0];
        self.plain("dequantize", &[blocks], ty.clone())
    }

    /// With its axes permuted: in the file, if it is a constant. An empty permutation changes nothing.
    pub fn transposed(&mut self, value: ValueId, permutation: &[usize]) -> Result<ValueId> {
        let source = self.source;
        let ty =
            Type::tensor(source.dtype(value).unwrap_or(DType::F32), permuted_shape(source.shape(value), permutation));
        let Some(Stored { tensor, encoding }) = source.stored(value) else {
            let operands = [self.get(value)?, self.ints(permutation.iter().map(|&axis| axis as i64))];
            return Ok(if permutation.is_empty() { operands[0] } else { self.plain("transpose", &operands, ty) });
        };
        let (decoder, quantization) = match encoding {
            Encoding::Plain => (None, None),
            Encoding::Blocks { scales } => {
                let floats = self.blocks(tensor, scales, source.ty(value));
                let order = self.ints(permutation.iter().map(|&axis| axis as i64));
                return Ok(if permutation.is_empty() { floats } else { self.plain("transpose", &[floats, order], ty) });
            }
            // Delegates look for float16 weights behind a DEQUANTIZE, which takes no other floats.
            Encoding::Cast { to: DType::F32 } if tensor.dtype() == DType::F16 => (Some("dequantize"), None),
            Encoding::Cast { .. } => (Some("cast"), None),
            Encoding::Affine(quantization) if permutation.is_empty() => {
                (Some("dequantize"), Some(quantization.clone()))
            }
            Encoding::Affine(quantization) => (Some("dequantize"), Some(quantization.permuted(permutation).into())),
        };
        // Moving axes of size 1 moves no elements.
        let constant = match permutation.iter().filter(|&&axis| tensor.shape()[axis] != 1).is_sorted() {
            true => Constant::plain(
                tensor.reshaped(&permuted_shape(source.shape(value), permutation).sizes().unwrap_or_default())?,
            ),
            false => Constant { value: tensor.clone(), permutation: permutation.into() },
        };
        let stored = self.shared_constant(constant, quantization);
        let Some(decoder) = decoder else { return Ok(stored) };
        let users = self.out.uses(stored).iter().map(|each| each.op);
        let decoders = users.filter(|&op| dialect::parts(&self.out, op).is_some_and(|(name, _)| name == decoder));
        let twin = decoders.map(|op| self.out.result(op)).find(|&decoded| *self.out.ty(decoded) == ty);
        Ok(twin.unwrap_or_else(|| self.plain(decoder, &[stored], ty)))
    }
}
