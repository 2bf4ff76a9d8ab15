//! What TFLite Micro can run, and the memory that it needs for it.

mod arena;
mod rewrite;

use std::collections::BTreeSet;

pub use arena::arena_bytes;
pub use rewrite::legalize;
use tfmill_ir::ops::DETECTION_OP;
use tfmill_ir::{
    Attributes, Function, Module, OpId, Place, Refusals, Result, Setting, TensorType, Type, ValueId, hint,
};
use tfmill_tensor::{Bytes, DType};

use crate::builtins::{Builtin, MICRO_TYPES, MicroKernel};
use crate::dialect::{self, Constant, quantization};
use crate::file::flex;

/// The most inputs that CONCATENATION takes.
const MAX_PARTS: usize = 10;
/// Down from this scale of their input, the fixed-point numbers of some kernels overflow. The logits of an untrained
/// model can be so faint.
const FAINT_SCALE: f32 = 1.0 / (1 << 26) as f32;
/// The name of the kernel for the custom op that ends an SSD detector.
const DETECTOR: &str = "detection_postprocess";

fn kernel(name: &str) -> Option<MicroKernel> {
    if name == DETECTOR { Some(MicroKernel::DETECTOR) } else { Builtin::by_name(name)?.micro }
}

/// Each op with the name of its kernel, which is a builtin's but for the end of an SSD detector.
fn operators(function: &Function) -> impl Iterator<Item = (OpId, &str)> {
    let named = function.all_ops().into_iter().filter_map(|op| {
        let (name, attributes) = dialect::parts(function, op)?;
        let is_detector = attributes.get::<String>(dialect::CUSTOM_CODE).is_ok_and(|code| code == DETECTION_OP);
        Some((op, if is_detector { DETECTOR } else { name }))
    });
    named.filter(|(_, name)| !dialect::is_pseudo(name))
}

/// Whether Micro lacks an integer kernel that LiteRT has, and can convert to and from floats.
fn needs_floats(function: &Function, op: OpId, name: &str) -> bool {
    let grid = |values: &[ValueId]| quantization(function, *values.first()?);
    let (Some(input), Some(output)) = (grid(function.operands(op)), grid(function.results(op))) else { return false };
    let is_faint = input.scales.iter().any(|&scale| scale <= FAINT_SCALE);
    // RELU6 runs, but ignores the output's scale.
    let is_lacking = name == "relu6" && input != output
        || matches!(name, "softmax" | "logistic" | "tanh" | "relu6") && is_faint
        || kernel(name).is_some_and(|kernel| !kernel.quantized.contains(&input.storage));
    is_lacking && input.storage != DType::U8
}

/// Turns an integer op of one result into a DEQUANTIZE of each operand, the op on floats, and a QUANTIZE.
fn compute_in_floats(function: &mut Function, op: OpId) {
    let kind = function.kind(op).clone();
    let mut operands = function.operands(op).to_vec();
    let in_floats = |function: &Function, value| [Type::tensor(DType::F32, function.shape(value).clone())];
    let place = Place::Before(op);
    let location = function.location(op).clone();
    let plain = |name| dialect::op(name, Attributes::default());
    for operand in &mut operands {
        if quantization(function, *operand).is_some() {
            let ty = in_floats(function, *operand);
            let widened = function.create(place, plain("dequantize"), &[*operand], &ty, location.clone());
            *operand = function.result(widened);
        }
    }
    let computed = function.create(place, kind, &operands, &in_floats(function, function.result(op)), location);
    function.set_kind(op, plain("quantize"));
    function.set_operands(op, &[function.result(computed)]);
}

/// Micro makes uint8 only from int8, so other values first become the int8 that is 128 less.
fn quantize_through_int8(function: &mut Function, op: OpId) -> Option<()> {
    let x = function.operands(op)[0];
    let result = function.result(op);
    let unsigned = quantization(function, result).filter(|each| each.storage == DType::U8)?;
    function.dtype(x).filter(|&dtype| dtype != DType::I8)?;
    let signed = unsigned.with_storage(DType::I8);
    let ty = TensorType { quantization: Some(signed.into()), ..TensorType::new(DType::I8, function.shape(x).clone()) };
    let kind = function.kind(op).clone();
    let location = function.location(op).clone();
    let first = function.create(Place::Before(op), kind, &[x], &[ty.into()], location);
    function.set_operand(op, 0, function.result(first));
    Some(())
}

/// A type for which Micro lacks an op that it has for others.
fn lacking_type(function: &Function, op: OpId, name: &str, kernel: &MicroKernel) -> Option<String> {
    let operands = function.operands(op);
    let results = function.results(op);
    let is_quantized = |value| quantization(function, value).is_some();
    let plain = operands.iter().chain(results).filter(|&&value| !is_quantized(value));
    if let Some(foreign) = plain.filter_map(|&value| function.dtype(value)).find(|dtype| !MICRO_TYPES.contains(dtype)) {
        return Some(foreign.to_string());
    }
    let data = *operands.get(kernel.data)?;
    let dtype = function.dtype(data)?;
    let output = results.first().and_then(|&result| function.dtype(result));
    let is_per_axis = |&value: &ValueId| quantization(function, value).is_some_and(|each| each.axis.is_some());
    if !(if is_quantized(data) { kernel.quantized } else { kernel.plain }).contains(&dtype) {
        return Some(dtype.to_string());
    }
    match (name, output) {
        ("cast", Some(DType::Bool)) => Some("a bool result".into()),
        ("quantize", Some(to)) if [dtype, to].contains(&DType::U8) && ![dtype, to].contains(&DType::I8) => {
            Some(format!("{dtype} to {to}"))
        }
        ("dequantize" | "embedding_lookup" | "quantize", _) if operands.iter().chain(results).any(is_per_axis) => {
            Some("a scale for each channel".into())
        }
        ("if" | "while", _) => None,
        _ if operands.iter().any(|&value| dialect::made_by(function, value, dialect::BLOCKS).is_some()) => {
            Some("4-bit weights by block".into())
        }
        _ if dtype == DType::F32 && operands.iter().any(|&value| is_quantized(value)) => {
            Some("floats with quantised weights".into())
        }
        _ => None,
    }
}

fn has_several_classes_per_box(function: &Function, detector: OpId) -> bool {
    let options =
        dialect::parts(function, detector).and_then(|(_, all)| all.get::<Bytes>(dialect::CUSTOM_OPTIONS).ok());
    options.and_then(|options| flex::number(&options, "max_classes_per_detection")?) > Some(1.0)
}

/// Why Micro cannot run an op.
fn reason(function: &Function, op: OpId, name: &str) -> Option<String> {
    let operands = function.operands(op);
    let builtin = name.to_uppercase();
    let Some(kernel) = kernel(name) else { return Some(format!("it needs {builtin}, which Micro lacks")) };
    let tensors = operands.iter().chain(function.results(op)).filter(|&&value| function.dtype(value).is_some());
    let mut shapes = tensors.map(|&value| function.shape(value));
    let is_computed = |&at: &usize| operands.get(at).is_some_and(|&value| Constant::of(function, value).is_none());
    Some(if let Some(lacking) = lacking_type(function, op, name, &kernel) {
        format!("Micro has no {builtin} for {lacking}")
    } else if !shapes.clone().all(|shape| shape.is_static()) {
        "a shape depends on data, and Micro plans all memory in advance".into()
    } else if shapes.any(|shape| shape.rank() > Some(kernel.max_rank)) {
        format!("Micro's {builtin} takes at most {} axes", kernel.max_rank)
    } else if let Some(at) = kernel.constants.iter().find(|at| is_computed(at)) {
        format!("operand {at} of Micro's {builtin} must be a constant")
    } else if name == DETECTOR && has_several_classes_per_box(function, op) {
        "with max_classes_per_detection above 1, Micro leaves most of the boxes unwritten".into()
    } else if name == "concatenation" && operands.len() > MAX_PARTS {
        format!("Micro joins at most {MAX_PARTS} parts")
    } else {
        return None;
    })
}

/// Keeps a module in the `tfl` dialect to Micro's integer kernels, and refuses it if Micro still cannot run it.
pub fn check(module: &mut Module) -> Result<()> {
    for function in module.functions.values_mut() {
        let lacking = operators(function).filter(|&(op, name)| needs_floats(function, op, name)).map(|(op, _)| op);
        Vec::from_iter(lacking).into_iter().for_each(|op| compute_in_floats(function, op));
        let quantizers = operators(function).filter(|&(_, name)| name == "quantize").map(|(op, _)| op);
        Vec::from_iter(quantizers).into_iter().for_each(|op| _ = quantize_through_int8(function, op));
    }
    let mut refusals = Refusals::default();
    for function in module.functions.values() {
        for (op, name) in operators(function) {
            if let Some(reason) = reason(function, op, name) {
                refusals.add(&name.to_uppercase(), function.location(op), &reason);
            }
        }
    }
    refusals.into_result("TFLite Micro cannot run this model").map_err(|error| {
        error.with_help(hint![
            "cut these ops off with ",
            Setting::InputNames,
            " and ",
            Setting::OutputNames,
            ", and do their work in your program"
        ])
    })
}

/// The methods of `MicroMutableOpResolver` that a checked module needs.
pub fn resolver_methods(module: &Module) -> Vec<String> {
    let kernels = module.functions.values().flat_map(operators).filter_map(|(_, name)| kernel(name));
    let methods: BTreeSet<&str> = kernels.map(|kernel| kernel.method).collect();
    methods.into_iter().map(|method| format!("Add{method}")).collect()
}
