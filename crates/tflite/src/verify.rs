//! Checks the `tfl` ops of a module that was parsed from text.

use std::ops::RangeInclusive;

use tfmill_ir::ops::resolve_axis;
use tfmill_ir::verify_generic::{Checked, expect_count, verify_dialect};
use tfmill_ir::{Attributes, Module, Result, ensure};

use crate::file::schema::{Builtin, FieldKind};
use crate::upstream;

const BROADCASTING: &str = "add div equal floor_div floor_mod greater greater_equal less less_equal logical_and logical_or \
    maximum minimum mul not_equal pow squared_difference sub";
const VARIADIC: &str = "custom if while stablehlo_case stablehlo_composite";
const MANY: usize = usize::MAX;

/// The operands that builtins take. Those that are not listed take one.
#[rustfmt::skip]
const OPERANDS: [(RangeInclusive<usize>, &str); 10] = [
    (0..=0, "call_once hashtable var_handle"),
    (0..=MANY, VARIADIC),
    (1..=2, "reshape"),
    (1..=MANY, "add_n concatenation pack lstm rnn svdf lsh_projection unidirectional_sequence_lstm unidirectional_sequence_rnn \
        bidirectional_sequence_lstm bidirectional_sequence_rnn embedding_lookup_sparse hashtable_lookup reduce_window"),
    (2..=2, BROADCASTING),
    (2..=2, "arg_max arg_min assign_variable atan2 batch_matmul bitwise_xor broadcast_args broadcast_to cumsum embedding_lookup \
        expand_dims fill gather gather_nd matrix_set_diag mean mirror_pad multinomial pad prelu reduce_all reduce_any reduce_max \
        reduce_min reduce_prod resize_bilinear resize_nearest_neighbor reverse_sequence reverse_v2 rfft2d right_shift segment_sum \
        split sum tile topk_v2 transpose"),
    (2..=3, "conv_2d conv_3d depthwise_conv_2d fully_connected"),
    (3..=3, "batch_to_space_nd dilate dynamic_update_slice hashtable_find hashtable_import padv2 range scatter_nd select select_v2 \
        slice space_to_batch_nd split_v unsorted_segment_max unsorted_segment_min unsorted_segment_prod unsorted_segment_sum"),
    (3..=4, "conv_3d_transpose transpose_conv"),
    (4..=6, "non_max_suppression_v4 non_max_suppression_v5 one_hot sparse_to_dense strided_slice"),
];

pub fn verify(module: &Module) -> Result<()> {
    verify_dialect(module, "tfl.", |op| {
        let Some(builtin) = Builtin::by_name(op.name).filter(|_| !op.name.starts_with("stablehlo_")) else {
            return Ok(());
        };
        let options = upstream::options(&op.generic.attributes)?;
        let operands = OPERANDS.iter().find(|row| is_among(op.name, row.1)).map_or(1..=1, |row| row.0.clone());
        expect_count(op.operands.len(), operands, "operands")?;
        kinds(builtin, &options).and_then(|()| meaning(op, &options))
    })
}

fn is_among(name: &str, names: &str) -> bool {
    names.split_whitespace().any(|each| each == name)
}

fn kinds(builtin: &Builtin, options: &Attributes) -> Result<()> {
    for &(name, kind) in builtin.fields.iter().filter(|field| options.contains(field.0)) {
        match kind {
            FieldKind::Bool(_) => drop(options.get::<bool>(name)?),
            FieldKind::Int(_) | FieldKind::Long => drop(options.get::<i64>(name)?),
            FieldKind::Float => drop(options.get::<f32>(name)?),
            FieldKind::Keyword(words) => {
                let word: String = options.get(name)?;
                ensure!(words.contains(&word.as_str()), "attribute `{name}` is {word:?}, expected one of {words:?}");
            }
            _ => {}
        }
    }
    Ok(())
}

fn meaning(op: &Checked<'_>, options: &Attributes) -> Result<()> {
    let exactly = |name: &str| options.get::<usize>(name).map(|count| count..=count);
    let results = match op.name {
        "split" | "split_v" => exactly("num_splits")?,
        "unpack" => exactly("num")?,
        "assign_variable" | "call_once" | "hashtable_import" => 0..=0,
        "topk_v2" | "unique" | "non_max_suppression_v4" => 2..=2,
        "non_max_suppression_v5" => 3..=3,
        name if is_among(name, VARIADIC)
            || name.contains("lstm")
            || name.contains("rnn")
            || name == "hashtable_lookup" =>
        {
            0..=MANY
        }
        "fully_connected" => 1..=2,
        _ => 1..=1,
    };
    expect_count(op.results.len(), results, "results")?;
    let has_regions = !op.function.regions(op.op).is_empty();
    match op.name {
        name if is_among(name, BROADCASTING) => op.broadcasts(),
        "while" if has_regions || !options.contains("body_subgraph") => op.loops(),
        "if" if has_regions => expect_count(op.operands.len(), 1..=1, "operands").and(op.branches(2..=2)),
        "reshape" | "squeeze" | "expand_dims" | "transpose" => op.keeps_element_count(),
        "pack" => expect_count(op.operands.len(), exactly("values_count")?, "operands, as `values_count` says"),
        "concatenation" | "unpack" => {
            op.shape(0).rank().map_or(Ok(()), |rank| resolve_axis(options.get("axis")?, rank).map(drop))
        }
        "conv_2d" | "depthwise_conv_2d" => op.has_rank(0, 4).and(op.has_rank(1, 4)),
        _ => Ok(()),
    }
}
