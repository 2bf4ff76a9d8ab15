//! All that tfmill knows of each builtin op. The reader, the verifier, the writer, the limits of LiteRT, its GPU delegate
//! and Micro, the quantiser and the list of ops read it from here.

mod gpu;
mod micro;
mod rows;
mod versions;

use std::ops::RangeInclusive;
use std::sync::LazyLock;

pub use gpu::{GpuKernel, MAX_GPU_RANK};
pub use micro::{MICRO_TYPES, MicroKernel};
pub use rows::BUILTINS;
use rustc_hash::FxHashMap;
use tfmill_ir::{Attributes, Function, OpId, OutputScale};
use tfmill_tensor::DType;
use versions::Version;
pub use versions::{OLDEST_RELEASE, Release};

use crate::file::schema::{Field, Union};

/// No limit on a count or a rank.
const MANY: usize = usize::MAX;

pub struct Builtin {
    pub code: i32,
    /// The schema's name in lower case. The op is `tfl.` and this.
    pub name: &'static str,
    pub support: Support,
    pub options: Option<Union>,
    pub fields: &'static [Field],
    pub operands: RangeInclusive<usize>,
    pub results: RangeInclusive<usize>,
    traits: &'static [Trait],
    /// LiteRT may put the result in the memory of one of the first so many operands.
    pub overwrites: usize,
    /// The types of data that tfmill gives LiteRT's kernel, without a scale. Where today's kernel takes more than that
    /// of a few years ago, the older limit holds, because apps keep old runtimes.
    pub types: &'static [DType],
    /// The most axes that an operand may have, likewise. For a binary op it holds only if the operands broadcast.
    pub max_rank: usize,
    pub integer: Option<IntegerKernel>,
    /// For an op whose second operand is its weights.
    pub layer: Option<Layer>,
    pub micro: Option<MicroKernel>,
    pub gpu: Option<GpuKernel>,
    /// In ascending order.
    versions: &'static [Version],
}

/// What tfmill does with a builtin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// It cannot run it, but copies it from file to file.
    Opaque,
    /// It lowers it to `core`, and writes that with other builtins.
    Read,
    /// It lowers it to run it, but keeps it in a conversion, because `core` can only spell it out.
    Kept,
    /// It lowers it to `core`, and `core` ops become it.
    Written,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trait {
    /// Its two operands broadcast against each other.
    Broadcasts,
    /// It copies elements as they are, whatever the scales of its input and its output.
    CopiesBytes,
    /// A ReLU that follows it can become its `activation` option.
    FusesActivation,
    /// It runs even if nothing uses its results, and keeps its order among such ops.
    HasEffects,
    /// It computes on the stored integers, as if they had no scale.
    IgnoresScales,
    /// It converts values or hands them on, so floats in it do not mean that a model computes in floats.
    Plumbing,
    /// It takes its operands to have the scale of its output, whatever they declare.
    SharesScale,
    /// LiteRT may give its result the memory of its first operand.
    View,
}

/// LiteRT's kernel for quantised activations.
#[derive(Clone, Copy)]
pub struct IntegerKernel {
    pub storages: &'static [DType],
    pub output: OutputScale,
}

/// Where a convolution or a fully connected layer has what.
#[derive(Clone, Copy)]
pub struct Layer {
    /// The positions of two operands.
    pub input: usize,
    pub bias: usize,
    /// The axis of the weights that has an entry for each output channel.
    pub output_axis: usize,
}

impl Builtin {
    pub fn by_code(code: i32) -> Option<&'static Builtin> {
        BUILTINS.binary_search_by_key(&code, |builtin| builtin.code).ok().map(|at| &BUILTINS[at])
    }

    pub fn by_name(name: &str) -> Option<&'static Builtin> {
        static BY_NAME: LazyLock<FxHashMap<&str, &Builtin>> =
            LazyLock::new(|| BUILTINS.iter().map(|builtin| (builtin.name, builtin)).collect());
        BY_NAME.get(name).copied()
    }

    /// The builtin that an op of the `tfl` dialect is.
    pub fn of(function: &Function, op: OpId) -> Option<&'static Builtin> {
        Builtin::by_name(function.generic(op)?.name.strip_prefix("tfl.")?)
    }

    pub fn has(&self, wanted: Trait) -> bool {
        self.traits.contains(&wanted)
    }

    pub fn has_option(&self, wanted: &str) -> bool {
        self.fields.iter().any(|&(name, _)| name == wanted)
    }

    /// Gives each option that is missing its default.
    pub fn complete(&self, attributes: &mut Attributes) {
        for &(name, kind) in self.fields {
            if let Some(value) = kind.default().filter(|_| !attributes.contains(name)) {
                attributes.set(name, value);
            }
        }
    }
}

/// Starts a row: an op with one operand, one result, and nothing else.
const fn op(code: i32, name: &'static str, support: Support) -> Builtin {
    Builtin {
        code,
        name,
        support,
        options: None,
        fields: &[],
        operands: 1..=1,
        results: 1..=1,
        traits: &[],
        overwrites: 0,
        types: &[],
        max_rank: MANY,
        integer: None,
        layer: None,
        micro: None,
        gpu: None,
        versions: &[],
    }
}

/// Filling in a row.
impl Builtin {
    const fn options(self, union: Union, fields: &'static [Field]) -> Builtin {
        Builtin { options: Some(union), fields, ..self }
    }

    const fn operands(self, operands: RangeInclusive<usize>) -> Builtin {
        Builtin { operands, ..self }
    }

    const fn results(self, results: RangeInclusive<usize>) -> Builtin {
        Builtin { results, ..self }
    }

    const fn traits(self, traits: &'static [Trait]) -> Builtin {
        Builtin { traits, ..self }
    }

    const fn overwrites(self, overwrites: usize) -> Builtin {
        Builtin { overwrites, ..self }
    }

    const fn types(self, types: &'static [DType]) -> Builtin {
        Builtin { types, ..self }
    }

    const fn max_rank(self, max_rank: usize) -> Builtin {
        Builtin { max_rank, ..self }
    }

    const fn integer(self, storages: &'static [DType], output: OutputScale) -> Builtin {
        Builtin { integer: Some(IntegerKernel { storages, output }), ..self }
    }

    const fn layer(self, layer: Layer) -> Builtin {
        Builtin { layer: Some(layer), ..self }
    }

    const fn micro(self, kernel: MicroKernel) -> Builtin {
        Builtin { micro: Some(kernel), ..self }
    }

    const fn gpu(self, kernel: GpuKernel) -> Builtin {
        Builtin { gpu: Some(kernel), ..self }
    }

    const fn versions(self, versions: &'static [Version]) -> Builtin {
        Builtin { versions, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_and_their_versions_are_in_order() {
        assert!(BUILTINS.is_sorted_by(|first, second| first.code < second.code));
        for builtin in BUILTINS {
            assert!(builtin.versions.is_sorted_by(|first, second| first.number < second.number), "{}", builtin.name);
            assert_eq!(Builtin::by_name(builtin.name).map(|found| found.code), Some(builtin.code));
        }
    }

    #[test]
    fn columns_agree_with_each_other() {
        for builtin in BUILTINS {
            let name = builtin.name;
            assert!(!builtin.has(Trait::FusesActivation) || builtin.has_option("activation"), "{name}");
            assert!(builtin.integer.is_none() || builtin.support == Support::Written, "{name}");
            assert!(builtin.layer.is_none_or(|layer| builtin.operands.contains(&(layer.bias + 1))), "{name}");
            assert!(
                builtin.micro.is_none_or(|micro| micro.method.eq_ignore_ascii_case(&name.replace('_', ""))),
                "{name}"
            );
        }
    }
}
