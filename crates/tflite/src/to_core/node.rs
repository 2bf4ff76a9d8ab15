//! One operator as a lowering sees it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use tfmill_ir::ops::{Activation, Core, Padding, Window};
use tfmill_ir::{AttributeValue, Attributes, Error, Function, OpId, Quantization, Result, Variable};
use tfmill_tensor::{Bytes, DType};
use tfmill_term::{Term, TermGraph};

use crate::builtins::{Builtin, Trait};
use crate::dialect;
use crate::file::flex;

pub struct TflNode<'g, 'a> {
    pub g: &'g TermGraph,
    pub source: &'a Function,
    /// The name of `source`.
    pub function: &'a str,
    pub op: OpId,
    pub name: &'a str,
    pub options: &'a Attributes,
    pub operands: Vec<Option<Term<'g>>>,
    pub variables: &'a RefCell<BTreeMap<String, Variable>>,
}

pub fn dequantized<'g>(x: Term<'g>, quantization: Option<&Arc<Quantization>>) -> Term<'g> {
    quantization.map_or(x, |each| x.apply(Core::Dequantize { quantization: each.clone() }))
}

pub fn quantized<'g>(x: Term<'g>, quantization: Option<&Arc<Quantization>>) -> Term<'g> {
    quantization
        .filter(|_| x.dtype() == DType::F32)
        .map_or(x, |each| x.apply(Core::Quantize { quantization: each.clone() }))
}

/// Rounds to the values that a quantised tensor can hold.
pub fn rounded<'g>(x: Term<'g>, quantization: Option<&Arc<Quantization>>) -> Term<'g> {
    dequantized(quantized(x, quantization), quantization)
}

impl<'g> TflNode<'g, '_> {
    pub fn option<T: AttributeValue>(&self, name: &str) -> Result<T> {
        self.options.get(name)
    }

    pub fn is(&self, option: &str, keyword: &str) -> Result<bool> {
        Ok(self.option::<String>(option)? == keyword)
    }

    pub fn quantization(&self, at: usize) -> Option<&Arc<Quantization>> {
        dialect::quantization(self.source, *self.source.operands(self.op).get(at)?)
    }

    pub fn result_quantization(&self, at: usize) -> Option<&Arc<Quantization>> {
        dialect::quantization(self.source, *self.source.results(self.op).get(at)?)
    }

    pub fn result_dtype(&self, at: usize) -> Result<DType> {
        let dtype = self.source.results(self.op).get(at).and_then(|&result| self.source.dtype(result));
        dtype.ok_or_else(|| Error::invalid(format!("{} lacks output {at}", self.name)))
    }

    /// An operand as it is stored.
    pub fn stored(&self, at: usize) -> Result<Term<'g>> {
        self.operands
            .get(at)
            .copied()
            .flatten()
            .ok_or_else(|| Error::invalid(format!("{} lacks input {at}", self.name)))
    }

    /// An operand's real values, if it is there. Integers stay as they are if the kernel gives them no scale.
    pub fn optional(&self, at: usize) -> Option<Term<'g>> {
        let x = self.stored(at).ok()?;
        Some(dequantized(x, x.tensor_dtype().and_then(|dtype| self.applied_quantization(at, dtype))))
    }

    /// The quantisation that LiteRT's kernel applies to an operand, which need not be the one that it declares.
    fn applied_quantization(&self, at: usize, dtype: DType) -> Option<&Arc<Quantization>> {
        let has = |wanted: Trait| Builtin::by_name(self.name).is_some_and(|builtin| builtin.has(wanted));
        let gives_same_type = |result: usize| self.result_dtype(result).is_ok_and(|each| each == dtype);
        // Kernels for wide integers know nothing of scales.
        let is_wide = matches!(dtype, DType::I32 | DType::I64) && (gives_same_type(0) || has(Trait::Broadcasts));
        if is_wide || has(Trait::IgnoresScales) {
            return None;
        }
        let own = self.quantization(at);
        if !gives_same_type(0) {
            return own;
        }
        // An op that gives integers without a scale hands them on.
        let output = self.result_quantization(0)?;
        if has(Trait::SharesScale) && output.axis.is_none() {
            return Some(output);
        }
        let is_relabelled = (0..self.source.results(self.op).len())
            .any(|result| gives_same_type(result) && self.result_quantization(result) != own);
        if is_relabelled && has(Trait::CopiesBytes) { None } else { own }
    }

    pub fn input(&self, at: usize) -> Result<Term<'g>> {
        self.optional(at).map_or_else(|| self.stored(at), Ok)
    }

    pub fn inputs<const N: usize>(&self) -> Result<[Term<'g>; N]> {
        let all = (0..N).map(|at| self.input(at)).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|at| all[at]))
    }

    pub fn all_inputs(&self) -> Result<Vec<Term<'g>>> {
        (0..self.operands.len()).map(|at| self.input(at)).collect()
    }

    /// Whether the op takes floats and multiplies them, rounded to bytes, with the integer weights at `weights`.
    pub fn is_hybrid(&self, input: usize, weights: usize) -> bool {
        self.stored(input).is_ok_and(|x| x.dtype() == DType::F32)
            && (self.quantization(weights).is_some() || self.has_blocks(weights))
    }

    /// Whether an operand is 4-bit weights by block.
    pub fn has_blocks(&self, at: usize) -> bool {
        let operand = self.source.operands(self.op).get(at);
        operand.is_some_and(|&value| dialect::made_by(self.source, value, dialect::BLOCKS).is_some())
    }

    /// The weights of an op whose input is operand `input`.
    pub fn weights(&self, input: usize, at: usize) -> Result<Term<'g>> {
        let weights = if self.is_hybrid(input, at) { self.hybrid_weights(at)? } else { self.input(at)? };
        Ok(weights.cast(self.input(input)?.dtype()))
    }

    /// The real values of weights whose op gives floats.
    pub fn hybrid_weights(&self, at: usize) -> Result<Term<'g>> {
        match self.quantization(at).filter(|own| own.storage == DType::U8 && own.zero_points == [0]) {
            // Before the format had int8, hybrid weights were declared as uint8.
            Some(own) => {
                let signed = Arc::new(Quantization { storage: DType::I8, ..Quantization::clone(own) });
                Ok(dequantized(self.stored(at)?.bitcast(DType::I8), Some(&signed)))
            }
            None => self.input(at),
        }
    }

    /// An integer bias counts in units of the input's scale times the weights', whatever it declares.
    pub fn bias(&self, at: usize, input: usize, weights: usize) -> Option<Term<'g>> {
        let bias = self.stored(at).ok()?;
        let Some((input, weights)) =
            self.quantization(input).zip(self.quantization(weights)).filter(|_| bias.dtype().is_integer())
        else {
            return Some(
                self.optional(at)?
                    .flatten()
                    .cast(self.optional(0).filter(|_| input == 0).map_or(DType::F32, Term::dtype)),
            );
        };
        let units = Quantization::for_bias(bias.dtype(), input, weights);
        Some(dequantized(bias.flatten(), Some(&units.into())))
    }

    /// Stores real results as the op's outputs are declared.
    pub fn quantized(&self, results: Vec<Term<'g>>) -> Result<Vec<Term<'g>>> {
        Ok(results
            .into_iter()
            .enumerate()
            .map(|(at, result)| quantized(result, self.result_quantization(at)))
            .collect())
    }

    /// The op's activation, if it is a clamp.
    pub fn clamp(&self) -> Result<Activation> {
        let name: String = self.option("activation")?;
        Activation::from_name(&name.to_lowercase())
            .ok_or_else(|| Error::unsupported(format!("LiteRT does not apply the activation {name} here")))
    }

    /// The op's activation, where any is allowed.
    pub fn activation(&self) -> Result<impl Fn(Term<'g>) -> Term<'g> + use<'g>> {
        let clamp = if self.is("activation", "TANH")? { None } else { Some(self.clamp()?) };
        Ok(move |x: Term<'g>| clamp.map_or_else(|| x.tanh(), |clamp| x.activated(clamp)))
    }

    /// An operand that is there and has elements. Converters leave out a recurrent op's weights in either way.
    pub fn present(&self, at: usize) -> Option<Term<'g>> {
        self.optional(at).filter(|each| each.known_shape().element_count() != Some(0))
    }

    /// The window over the axes with these letters in the options' names.
    pub fn window(&self, letters: &[&str]) -> Result<Window> {
        let each = |prefix: &str| {
            letters
                .iter()
                .map(|letter| self.options.get_or(&format!("{prefix}_{letter}"), 1))
                .collect::<Result<Vec<usize>>>()
        };
        let padding = if self.is("padding", "SAME")? { Padding::Same } else { Padding::Valid };
        Ok(Window { strides: each("stride")?, dilations: each("dilation")?, padding })
    }

    /// A number or a bool among a custom op's options, which are a FlexBuffer map.
    pub fn custom(&self, name: &str) -> Result<Option<f64>> {
        let options: Bytes = self.option(dialect::CUSTOM_OPTIONS)?;
        flex::number(&options, name).ok_or_else(|| Error::invalid(format!("the options of {} are damaged", self.name)))
    }

    /// A count among a custom op's options, which must be there.
    pub fn custom_count(&self, name: &str) -> Result<usize> {
        let count = self.custom(name)?.filter(|count| (1.0..=f64::from(1 << 24)).contains(count));
        count
            .map(|count| count as usize)
            .ok_or_else(|| Error::invalid(format!("{} needs a positive option `{name}`", self.name)))
    }
}
