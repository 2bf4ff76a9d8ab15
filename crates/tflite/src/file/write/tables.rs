//! Builds the tables of a file: its subgraphs, tensors, operators and signatures.

use rustc_hash::FxHashMap;
use tfmill_ir::ops::Core;
use tfmill_ir::{Attributes, Error, Function, Module, OpId, Port, Result, Symbol, TensorType, Type, ValueId, bail};
use tfmill_tensor::{Bytes, DType, Tensor};

use super::{SMALL_BUFFER, subgraph_order};
use crate::builtins::Builtin;
use crate::dialect::{self, Constant};
use crate::file::packing::Packing;
use crate::file::schema::{
    self, buffer, model, operator, operator_code, quantization, signature, subgraph, tensor, tensor_map,
};
use crate::file::sparsity::Sparsity;
use crate::file::table::{Built, Slot, Tables};
use crate::file::{blocks, metadata, options, tensors};

/// All tables, with placeholders for the positions of the buffers.
pub struct Flatbuffer {
    pub bytes: Vec<u8>,
    /// From index 1: the first buffer is empty.
    pub buffers: Vec<Constant>,
}

impl Flatbuffer {
    /// With `is_large`, all buffers but the small ones are found by 64-bit offsets.
    pub fn of(module: &Module, is_large: bool) -> Result<Flatbuffer> {
        let order = subgraph_order(module)?;
        let mut writer = Writer { positions: order.iter().copied().zip(0..).collect(), ..Writer::default() };
        writer.model(module, &order, is_large)?;
        Ok(Flatbuffer { bytes: writer.tables.0.finished_data().to_vec(), buffers: writer.buffers })
    }
}

#[derive(Default)]
struct Writer<'a> {
    tables: Tables,
    /// Of the subgraphs, by their functions' names.
    positions: FxHashMap<&'a str, i32>,
    codes: Vec<OperatorCode>,
    buffers: Vec<Constant>,
    buffer_indices: FxHashMap<Constant, usize>,
}

/// An entry of the table by which operators name their kernels.
#[derive(Clone, PartialEq)]
struct OperatorCode {
    code: i32,
    custom: Option<String>,
    version: i32,
}

struct Subgraph {
    table: Built,
    /// The indices of its tensors.
    inputs: Vec<i32>,
    outputs: Vec<i32>,
}

/// A subgraph's tensors so far.
#[derive(Default)]
struct Tensors {
    built: Vec<Built>,
    indices: FxHashMap<ValueId, i32>,
    /// How often each name has been given.
    names: FxHashMap<String, usize>,
}

/// How a tensor's elements are held.
#[derive(Default)]
struct Storage {
    /// Zero for none.
    buffer: usize,
    is_state: bool,
    packing: Option<Packing>,
    sparsity: Option<Sparsity>,
    /// The quantisation of weights by block.
    blocks: Option<Built>,
}

impl Tensors {
    fn of(&self, values: &[ValueId]) -> Vec<i32> {
        values.iter().map(|value| self.indices.get(value).copied().unwrap_or(-1)).collect()
    }

    fn unique_name(&mut self, name: &str) -> String {
        let count = self.names.entry(name.into()).or_default();
        *count += 1;
        match *count - 1 {
            0 => name.into(),
            earlier => self.unique_name(&format!("{name};{earlier}")),
        }
    }
}

impl Writer<'_> {
    fn buffer(&mut self, mut constant: Constant) -> Result<usize> {
        if let Some(bytes) = constant.value.bytes().filter(|_| constant.permutation.is_empty()) {
            constant.value = Tensor::from_bytes(DType::U8, &[bytes.len()], bytes.clone())?;
        }
        Ok(*self.buffer_indices.entry(constant).or_insert_with_key(|constant| {
            self.buffers.push(constant.clone());
            self.buffers.len()
        }))
    }

    fn storage(&mut self, function: &Function, value: ValueId, tensors: &mut Tensors) -> Result<Storage> {
        let mut storage = Storage { packing: Packing::of(function, value), ..Storage::default() };
        match function.producer(value).and_then(|op| dialect::parts(function, op)) {
            Some((dialect::CONSTANT, attributes)) => {
                let layout: Option<Attributes> = attributes.optional(dialect::SPARSITY)?;
                storage.sparsity = layout.as_ref().map(Sparsity::from_attributes).transpose()?;
                let constant = Constant::from_attributes(attributes)?;
                storage.buffer =
                    self.buffer(tensors::as_stored(constant, storage.sparsity.as_ref(), storage.packing)?)?;
            }
            Some((dialect::BLOCKS, attributes)) => {
                let (packed, scales): (Tensor, Tensor) = (attributes.get("value")?, attributes.get("scales")?);
                let block = (2 * packed.len()).checked_div(scales.len()).unwrap_or(0);
                storage.blocks = Some(blocks::write(&mut self.tables, tensors.built.len(), block));
                storage.packing = Some(Packing::INT4);
                storage.buffer = self.buffer(Constant::plain(packed))?;
                let ty = TensorType::of(&scales).into();
                let own = Storage { buffer: self.buffer(Constant::plain(scales))?, ..Storage::default() };
                let name = tensors.unique_name("scales");
                tensors.built.push(self.tensor(&ty, &name, &own)?);
            }
            Some((dialect::STATE, _)) => storage.is_state = true,
            _ => {}
        }
        Ok(storage)
    }

    fn tensor(&mut self, ty: &Type, name: &str, storage: &Storage) -> Result<Built> {
        let mut fields = vec![(tensor::NAME, self.tables.text(name)), (tensor::BUFFER, Slot::index(storage.buffer))];
        let ty = match ty {
            Type::Tensor(ty) => ty,
            Type::Resource(_) => {
                fields.push((tensor::SHAPE, self.tables.vector(&[1])));
                fields.push((tensor::TYPE, Slot::Byte(schema::RESOURCE_TYPE, 0)));
                return Ok(self.tables.table(&fields));
            }
            _ => bail!("a .tflite file cannot hold {name:?}, which is a {ty}"),
        };
        let too_large = |_| Error::unsupported(format!("{name:?} has the shape {}, but sizes have 31 bits", ty.shape));
        let signed = ty.shape.dims().unwrap_or_default().iter().map(|dim| i32::try_from(dim.known().unwrap_or(-1)));
        let signed = signed.collect::<Result<Vec<i32>, _>>().map_err(too_large)?;
        fields.push((tensor::SHAPE, self.tables.vector(&signed.iter().map(|size| size.abs()).collect::<Vec<_>>())));
        if signed.contains(&-1) {
            fields.push((tensor::SHAPE_SIGNATURE, self.tables.vector(&signed)));
        }
        if let Some(parameters) = &ty.quantization {
            let table = [
                (quantization::SCALES, self.tables.vector(&parameters.scales)),
                (quantization::ZERO_POINTS, self.tables.vector(&parameters.zero_points)),
                (quantization::AXIS, Slot::index(parameters.axis.unwrap_or(0))),
            ];
            fields.push((tensor::QUANTIZATION, Slot::To(self.tables.table(&table))));
        }
        fields.extend(storage.blocks.map(|blocks| (tensor::QUANTIZATION, Slot::To(blocks))));
        if let Some(sparsity) = &storage.sparsity {
            fields.push((tensor::SPARSITY, Slot::To(sparsity.write(&mut self.tables)?)));
        }
        let code = storage.packing.map_or(schema::dtype_code(ty.dtype), |packing| packing.code);
        fields.push((tensor::TYPE, Slot::Byte(code, 0)));
        fields.push((tensor::IS_VARIABLE, Slot::flag(storage.is_state)));
        fields.push((tensor::HAS_RANK, Slot::flag(ty.shape.rank().is_some())));
        Ok(self.tables.table(&fields))
    }

    fn operator(
        &mut self,
        function: &Function,
        op: OpId,
        builtin: &Builtin,
        attributes: &Attributes,
        tensors: &mut Tensors,
    ) -> Result<Built> {
        if let Some(unknown) = attributes.0.keys().find(|key| !dialect::has_attribute(builtin.name, key)) {
            let message = format!("tfl.{} has no attribute `{unknown}` that a file can hold", builtin.name);
            return Err(Error::unsupported(message));
        }
        let positions = &self.positions;
        let subgraph = |symbol: &Symbol| match positions.get(symbol.0.as_str()) {
            Some(&index) => Ok(index),
            None => bail!("there is no function {:?}", symbol.0),
        };
        let mut fields = options::write(&mut self.tables, builtin, attributes, subgraph)?;
        let version = builtin.lowest_version(function, op, attributes).max(attributes.get_or(dialect::VERSION, 1)?);
        let code = OperatorCode { code: builtin.code, custom: attributes.optional(dialect::CUSTOM_CODE)?, version };
        let index = self.codes.iter().position(|known| *known == code).unwrap_or_else(|| {
            self.codes.push(code);
            self.codes.len() - 1
        });
        if let Some(options) = attributes.optional::<Bytes>(dialect::CUSTOM_OPTIONS)? {
            fields.push((operator::CUSTOM_OPTIONS, self.tables.vector(&options)));
        }
        if let Some(types) = attributes.optional::<Vec<Type>>(dialect::INTERMEDIATES)? {
            let first = tensors.built.len() as i32;
            for ty in &types {
                let name = tensors.unique_name("intermediate");
                tensors.built.push(self.tensor(ty, &name, &Storage::default())?);
            }
            fields.push((operator::INTERMEDIATES, self.tables.vector(&Vec::from_iter((first..).take(types.len())))));
        }
        fields.push((operator::INPUTS, self.tables.vector(&tensors.of(function.operands(op)))));
        fields.push((operator::OUTPUTS, self.tables.vector(&tensors.of(function.results(op)))));
        fields.push((operator::OPCODE, Slot::index(index)));
        Ok(self.tables.table(&fields))
    }

    fn subgraph(&mut self, module: &Module, name: &str) -> Result<Subgraph> {
        let function = module.function(name)?;
        let inputs = function.arguments(function.body());
        let outputs = function.yielded(function.body());
        let mut tensors = Tensors::default();
        let mut operators = Vec::new();
        let signature = module.signatures.iter().find(|signature| signature.function == name);
        let ports = signature.map_or([&[][..]; 2], |signature| [&signature.inputs[..], &signature.outputs]);
        let mut edge_names = FxHashMap::default();
        for (values, attributes, ports) in
            [(inputs, &function.argument_attributes, ports[0]), (outputs, &function.result_attributes, ports[1])]
        {
            for (at, &value) in values.iter().enumerate() {
                let own = attributes.get(at).map(|each| each.optional::<String>(dialect::TENSOR_NAME)).transpose()?;
                if let Some(name) = own.flatten().or(ports.get(at).map(|port| port.name.clone())) {
                    edge_names.entry(value).or_insert_with(|| tensors.unique_name(&name));
                }
            }
        }
        let mut declare = |writer: &mut Self, tensors: &mut Tensors, value: ValueId, name: &str| {
            let name = edge_names.remove(&value).unwrap_or_else(|| tensors.unique_name(name));
            let storage = writer.storage(function, value, tensors)?;
            tensors.indices.insert(value, tensors.built.len() as i32);
            writer.tensor(function.ty(value), &name, &storage).map(|built| tensors.built.push(built))
        };
        inputs.iter().try_for_each(|&value| declare(self, &mut tensors, value, "argument"))?;
        for op in function.ops(function.body()).filter(|&op| function.core(op) != Some(&Core::Yield)) {
            let location = function.location(op);
            let foreign = || Error::unsupported(format!("{} is no TFLite op", function.kind(op).name())).at(location);
            let (kind, attributes) = dialect::parts(function, op).ok_or_else(foreign)?;
            if kind == dialect::NO_VALUE {
                continue;
            }
            let label = location.name().unwrap_or(kind.trim_start_matches("pseudo_"));
            for &value in function.results(op) {
                declare(self, &mut tensors, value, label)?;
            }
            if ![dialect::CONSTANT, dialect::BLOCKS, dialect::STATE].contains(&kind) {
                let builtin = Builtin::by_name(kind).ok_or_else(foreign)?;
                operators.push(
                    self.operator(function, op, builtin, attributes, &mut tensors)
                        .map_err(|error| error.at(location))?,
                );
            }
        }
        let [inputs, outputs] = [inputs, outputs].map(|values| tensors.of(values));
        let fields = [
            (subgraph::TENSORS, self.tables.vector(&tensors.built)),
            (subgraph::INPUTS, self.tables.vector(&inputs)),
            (subgraph::OUTPUTS, self.tables.vector(&outputs)),
            (subgraph::OPERATORS, self.tables.vector(&operators)),
            (subgraph::NAME, self.tables.text(name)),
        ];
        Ok(Subgraph { table: self.tables.table(&fields), inputs, outputs })
    }

    fn each<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        fields: impl Fn(&mut Tables, T) -> Vec<(u16, Slot)>,
    ) -> Slot {
        let table = |item| {
            let fields = fields(&mut self.tables, item);
            self.tables.table(&fields)
        };
        let built: Vec<Built> = items.into_iter().map(table).collect();
        self.tables.vector(&built)
    }

    fn tensor_map(&mut self, ports: &[Port], indices: &[i32]) -> Slot {
        self.each(ports.iter().zip(indices), |tables, (port, &index)| {
            vec![(tensor_map::NAME, tables.text(&port.name)), (tensor_map::TENSOR, Slot::Int(index, 0))]
        })
    }

    fn model(&mut self, module: &Module, order: &[&str], is_large: bool) -> Result<()> {
        let subgraphs = order.iter().map(|name| self.subgraph(module, name)).collect::<Result<Vec<_>>>()?;
        let mut signatures = Vec::new();
        for each in &module.signatures {
            let index = self.positions[each.function.as_str()] as usize;
            let Subgraph { inputs, outputs, .. } = &subgraphs[index];
            let is_alone = || module.signatures.iter().filter(|other| other.function == each.function).count() == 1;
            if each.name == dialect::UNLISTED_SIGNATURE && index == 0 && module.signatures.len() > 1 && is_alone() {
                continue;
            }
            let fields = [
                (signature::INPUTS, self.tensor_map(&each.inputs, inputs)),
                (signature::OUTPUTS, self.tensor_map(&each.outputs, outputs)),
                (signature::KEY, self.tables.text(&each.name)),
                (signature::SUBGRAPH, Slot::index(index)),
            ];
            signatures.push(self.tables.table(&fields));
        }
        let functions = order.iter().map(|name| module.function(name)).collect::<Result<Vec<_>>>()?;
        let mut entries = Vec::new();
        let operator = |each: &OperatorCode| Some((Builtin::by_code(each.code)?, each.version));
        let operators: Vec<_> = self.codes.iter().filter_map(operator).collect();
        for (name, data) in metadata::entries(module, &functions, &operators)? {
            entries.push((name, self.buffer(Constant::plain(Tensor::from_bytes(DType::U8, &[data.len()], data)?))?));
        }
        let entries = self.each(entries, |tables, (name, buffer)| {
            vec![(schema::metadata::NAME, tables.text(&name)), (schema::metadata::BUFFER, Slot::index(buffer))]
        });
        let codes = self.each(self.codes.clone(), |tables, OperatorCode { code, custom, version }| {
            vec![
                (operator_code::CUSTOM_CODE, custom.map_or(Slot::Absent, |name| tables.text(&name))),
                (operator_code::CODE, Slot::Int(code, 0)),
                (operator_code::VERSION, Slot::Int(version, 1)),
                (operator_code::SHORT_CODE, Slot::Byte(code.min(127) as u8, 0)),
            ]
        });
        // Each 1 holds the place of a position that is only known once the tables are complete.
        let sizes: Vec<_> = self.buffers.iter().map(|constant| Some(tensors::encoded_size(&constant.value))).collect();
        let buffers = self.each([None].into_iter().chain(sizes), |_, size| match size {
            None => Vec::new(),
            Some(size) if is_large && size > SMALL_BUFFER => {
                vec![(buffer::OFFSET, Slot::Long(1)), (buffer::SIZE, Slot::Long(size as i64))]
            }
            Some(_) => vec![(buffer::DATA, Slot::Int(1, 0))],
        });
        let description = module.attributes.get_or(dialect::DESCRIPTION, "Converted by tfmill".to_owned())?;
        let fields = [
            (model::VERSION, Slot::Int(schema::VERSION as i32, 0)),
            (model::OPERATOR_CODES, codes),
            (model::SUBGRAPHS, self.tables.vector(&Vec::from_iter(subgraphs.iter().map(|each| each.table)))),
            (model::DESCRIPTION, self.tables.text(&description)),
            (model::BUFFERS, buffers),
            (model::METADATA, entries),
            (model::SIGNATURES, self.tables.vector(&signatures)),
        ];
        let root = self.tables.table(&fields);
        self.tables.0.finish(root, Some(schema::IDENTIFIER));
        Ok(())
    }
}
