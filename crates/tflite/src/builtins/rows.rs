//! One row for each builtin that LiteRT has a kernel for. [`Builtin`] says what the columns mean.

use tfmill_ir::OutputScale::{Fixed, Free, Inherited, Shared, Unscaled};
use tfmill_tensor::DType::{
    self, BF16, Bool as BOOLEAN, C64, C128, F16, F32, F64, I8, I16, I32, I64, String as STRING, U8, U16, U32,
};

use super::Support::{Kept, Opaque, Read, Written};
use super::Trait::{Broadcasts, CopiesBytes, FusesActivation, HasEffects, IgnoresScales, Plumbing, SharesScale, View};
use super::gpu::GPU;
use super::micro::{MICRO_TYPES, kernel};
use super::versions::v;
use super::{Builtin, Layer, MANY, op};
use crate::file::packing::Packing;
use crate::file::schema::Field;
use crate::file::schema::FieldKind::*;
use crate::file::schema::Union::{First, Second};

const BOOL: &[DType] = &[BOOLEAN];
const COMPLEX: &[DType] = &[C64, C128];
const FLOAT: &[DType] = &[F32];
const UP_TO_32: &[DType] = &[F32, I32];
const NUMBERS: &[DType] = &[F32, I32, I64];
const BYTES_TOO: &[DType] = &[F32, I32, I64, I8, U8];
const ALL_NUMBERS: &[DType] = &[F32, I32, I64, I8, U8, I16];
const BOOL_TOO: &[DType] = &[F32, I32, I64, I8, U8, I16, BOOLEAN];
const STRINGS_TOO: &[DType] = &[F32, I32, I64, I8, U8, I16, BOOLEAN, STRING];
const MICRO_NUMBERS: &[DType] = &[F32, I32, I16, I8];

const INT8: &[DType] = &[I8];
const BYTES: &[DType] = &[I8, U8];
const SIGNED: &[DType] = &[I8, I16];
const ANY_STORAGE: &[DType] = &[I8, U8, I16];

const INT2: Packing = Packing::INT2;
const INT4: Packing = Packing::INT4;
const UINT4: Packing = Packing::UINT4;

const UNUSED: Field = ("", Unused);
const ACTIVATION: Field = ("activation", Keyword(&["NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"]));
const ASYMMETRIC: Field = ("asymmetric_quantize_inputs", Bool(false));
const PADDING: Field = ("padding", Keyword(&["SAME", "VALID"]));
const STRIDE_W: Field = ("stride_w", Int(0));
const STRIDE_H: Field = ("stride_h", Int(0));
const DILATION_W: Field = ("dilation_w", Int(1));
const DILATION_H: Field = ("dilation_h", Int(1));
const POOL: &[Field] = &[PADDING, STRIDE_W, STRIDE_H, ("filter_w", Int(0)), ("filter_h", Int(0)), ACTIVATION];
const CONV_3D: &[Field] =
    &[PADDING, ("stride_d", Int(0)), STRIDE_W, STRIDE_H, ACTIVATION, ("dilation_d", Int(1)), DILATION_W, DILATION_H];
const REDUCER: &[Field] = &[("keep_dims", Bool(false))];

/// In order of code.
#[rustfmt::skip]
pub static BUILTINS: &[Builtin] = &[
    op(0, "add", Written).gpu(GPU)
        .options(First(11), &[ACTIVATION, ("pot_scale_int16", Bool(true))])
        .operands(2..=2).traits(&[Broadcasts, FusesActivation]).overwrites(2)
        .types(NUMBERS).max_rank(6).integer(ANY_STORAGE, Free)
        .micro(kernel("Add", UP_TO_32, SIGNED))
        .versions(&[
            v(1, [1, 5, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [2, 4, 0]).when(|op| op.is(I16) && !op.flag("pot_scale_int16")),
            v(4, [2, 6, 0]).when(|op| op.is(I64)),
            v(5, [2, 13, 0]).when(|op| op.is_plain_int16()),
            v(6, [2, 23, 0]),
        ]),
    op(1, "average_pool_2d", Written).gpu(GPU)
        .options(First(5), POOL)
        .traits(&[FusesActivation, SharesScale])
        .types(FLOAT).integer(ANY_STORAGE, Inherited)
        .micro(kernel("AveragePool2D", FLOAT, SIGNED))
        .versions(&[v(1, [1, 5, 0]), v(2, [1, 14, 0]).when(|op| op.is(I8)), v(3, [2, 3, 0]).when(|op| op.is(I16))]),
    op(2, "concatenation", Written).gpu(GPU)
        .options(First(10), &[("axis", Int(0)), ACTIVATION])
        .operands(1..=MANY)
        .types(BOOL_TOO).max_rank(6).integer(ANY_STORAGE, Shared)
        .micro(kernel("Concatenation", MICRO_TYPES, SIGNED))
        .versions(&[
            v(1, [1, 5, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [2, 3, 0]).when(|op| op.is(I16)),
            v(4, [2, 14, 0]).when(|op| op.is(U32)),
            v(5, [2, 21, 0]).when(|op| op.packs(0, INT4)),
            v(6, [2, 23, 0]),
            v(7, [2, 23, 0]),
        ]),
    op(3, "conv_2d", Written).gpu(GPU)
        .options(First(1), &[
            PADDING, STRIDE_W, STRIDE_H, ACTIVATION, DILATION_W, DILATION_H, ("quantized_bias_type", Dtype(0)),
        ])
        .operands(2..=3).traits(&[FusesActivation])
        .types(FLOAT).integer(ANY_STORAGE, Free).layer(Layer { input: 0, bias: 2, output_axis: 0 })
        .micro(kernel("Conv2D", FLOAT, SIGNED))
        .versions(&[
            v(1, [1, 5, 0]),
            v(2, [1, 14, 0]).when(|op| op.is_hybrid()),
            v(3, [1, 14, 0]).when(|op| op.is(I8)),
            v(4, [2, 3, 0]).when(|op| op.is(I16)),
            v(5, [2, 4, 0]).when(|op| op.is_hybrid() && op.is_per_axis(1)),
            v(6, [2, 9, 0]).when(|op| op.is_grouped()),
            v(7, [2, 11, 0]).when(|op| op.packs(1, INT4)),
            v(8, [2, 15, 0]).when(|op| op.is(I16) && op.has_narrow_bias()),
        ]),
    op(4, "depthwise_conv_2d", Written).gpu(GPU)
        .options(First(2), &[
            PADDING, STRIDE_W, STRIDE_H, ("depth_multiplier", Int(0)), ACTIVATION, DILATION_W, DILATION_H,
        ])
        .operands(2..=3).traits(&[FusesActivation])
        .types(FLOAT).integer(ANY_STORAGE, Free).layer(Layer { input: 0, bias: 2, output_axis: 3 })
        .micro(kernel("DepthwiseConv2D", FLOAT, SIGNED))
        .versions(&[
            v(1, [1, 5, 0]),
            v(2, [1, 12, 0]).when(|op| op.differs("dilation_w", 1) || op.differs("dilation_h", 1)),
            v(3, [1, 14, 0]).when(|op| op.is(I8)),
            v(4, [2, 2, 0]).when(|op| op.is_hybrid()),
            v(5, [2, 3, 0]).when(|op| op.is(I16)),
            v(6, [2, 3, 0]).when(|op| op.is_hybrid() && op.is_per_axis(1)),
            v(7, [2, 11, 0]).when(|op| op.packs(1, INT4)),
        ]),
    op(5, "depth_to_space", Written).gpu(GPU)
        .options(First(94), &[("block_size", Int(0))])
        .traits(&[CopiesBytes])
        .types(BYTES_TOO).integer(BYTES, Inherited)
        .micro(kernel("DepthToSpace", &[F32, I8], INT8))
        .versions(&[v(1, [2, 1, 0]), v(2, [2, 5, 0]).when(|op| op.is(I8))]),
    op(6, "dequantize", Written).gpu(GPU)
        .traits(&[Plumbing])
        .micro(kernel("Dequantize", FLOAT, ANY_STORAGE))
        .versions(&[
            v(1, [1, 13, 1]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [1, 15, 0]).when(|op| op.is(I16) || op.is(F16)),
            v(4, [2, 2, 0]),
            v(5, [2, 7, 0]).when(|op| op.is_per_axis(0)),
            v(6, [2, 18, 0]).when(|op| op.packs(0, INT4)),
            v(7, [2, 21, 0]).when(|op| op.packs(0, INT2)),
            v(8, [2, 22, 0]).when(|op| op.packs(0, UINT4)),
            v(9, [2, 23, 0]),
        ]),
    op(7, "embedding_lookup", Written).gpu(GPU.integers())
        .operands(2..=2).traits(&[CopiesBytes])
        .micro(kernel("EmbeddingLookup", FLOAT, INT8).data(1))
        .versions(&[
            v(1, [1, 13, 0]),
            v(2, [1, 14, 0]),
            v(3, [1, 14, 0]).when(|op| op.operand_is(1, I8)),
            v(4, [2, 18, 0]).when(|op| op.is_per_axis(1) || op.packs(1, INT4)),
            v(5, [2, 21, 0]).when(|op| op.packs(1, INT2)),
        ]),
    op(8, "floor", Written).gpu(GPU)
        .types(FLOAT)
        .micro(kernel("Floor", FLOAT, &[]))
        .versions(&[v(1, [1, 9, 0])]),
    op(9, "fully_connected", Written).gpu(GPU)
        .options(First(8), &[
            ACTIVATION, ("weights_format", Keyword(&["DEFAULT", "SHUFFLED4x16INT8"])), ("keep_num_dims", Bool(false)),
            ASYMMETRIC, ("quantized_bias_type", Dtype(0)), ("quant_spec", Blob),
        ])
        .operands(2..=3).results(1..=2).traits(&[FusesActivation])
        // With more than 6 axes, XNNPACK accepts the op and then fails.
        .types(FLOAT).max_rank(6).integer(ANY_STORAGE, Free).layer(Layer { input: 0, bias: 2, output_axis: 0 })
        .micro(kernel("FullyConnected", FLOAT, SIGNED))
        .versions(&[
            v(1, [1, 5, 0]),
            v(2, [1, 10, 0]),
            v(3, [1, 14, 0]).when(|op| op.is_hybrid()),
            v(4, [1, 14, 0]).when(|op| op.is(I8)),
            v(5, [2, 0, 0]).when(|op| op.flag("keep_num_dims")),
            v(6, [2, 1, 0]).when(|op| op.operand_count() == 2),
            v(7, [2, 3, 0]).when(|op| op.is(I16)),
            v(8, [2, 3, 0]).when(|op| op.is_sparse(1)),
            v(9, [2, 3, 0]).when(|op| op.is_hybrid() && op.is_asymmetric()),
            v(10, [2, 11, 0]).when(|op| op.packs(1, INT4)),
            v(11, [2, 15, 0]).when(|op| op.is(I16) && op.has_narrow_bias()),
            v(12, [2, 17, 0]).when(|op| op.is_hybrid() && op.is_per_axis(1)),
            v(13, [2, 18, 0]).when(|op| op.is(I16) && op.packs(1, INT4)),
            v(14, [2, 21, 0]).when(|op| op.packs(1, INT2)),
        ]),
    op(10, "hashtable_lookup", Read)
        .operands(1..=MANY).results(0..=MANY).traits(&[HasEffects, IgnoresScales])
        .versions(&[v(1, [1, 5, 0])]),
    op(11, "l2_normalization", Written)
        .options(First(12), &[ACTIVATION])
        .types(FLOAT).max_rank(4).integer(BYTES, Fixed([-1.0, 1.0]))
        .micro(kernel("L2Normalization", FLOAT, INT8).max_rank(4))
        .versions(&[v(1, [1, 5, 0]), v(2, [1, 14, 0]).when(|op| op.is(I8))]),
    op(12, "l2_pool_2d", Read)
        .options(First(5), POOL)
        .micro(kernel("L2Pool2D", FLOAT, &[]))
        .versions(&[v(1, [1, 5, 0])]),
    op(13, "local_response_normalization", Read)
        .options(First(13), &[("radius", Int(0)), ("bias", Float), ("alpha", Float), ("beta", Float)])
        .versions(&[v(1, [1, 5, 0])]),
    op(14, "logistic", Written).gpu(GPU)
        .types(FLOAT).integer(ANY_STORAGE, Fixed([0.0, 1.0]))
        .micro(kernel("Logistic", FLOAT, SIGNED))
        .versions(&[v(1, [1, 14, 0]), v(2, [1, 14, 0]).when(|op| op.is(I8)), v(3, [2, 3, 0]).when(|op| op.is(I16))]),
    op(15, "lsh_projection", Opaque)
        .options(First(4), &[("type", Keyword(&["UNKNOWN", "SPARSE", "DENSE"]))])
        .operands(1..=MANY)
        .versions(&[v(1, [1, 5, 0])]),
    op(16, "lstm", Kept)
        .options(First(14), &[
            ACTIVATION, ("cell_clip", Float), ("proj_clip", Float), ("kernel_type", Keyword(&["FULL", "BASIC"])),
            ASYMMETRIC,
        ])
        .operands(1..=MANY).results(0..=MANY)
        .versions(&[
            v(1, [1, 7, 0]),
            v(2, [1, 10, 0]).when(|op| op.is_basic_lstm()),
            v(3, [1, 14, 0]).when(|op| op.is_hybrid_lstm()),
            v(4, [2, 3, 0]).when(|op| op.is_hybrid_lstm() && op.is_asymmetric()),
        ]),
    op(17, "max_pool_2d", Written).gpu(GPU)
        .options(First(5), POOL)
        .traits(&[FusesActivation, SharesScale])
        .types(FLOAT).integer(ANY_STORAGE, Inherited)
        .micro(kernel("MaxPool2D", FLOAT, SIGNED))
        .versions(&[v(1, [1, 5, 0]), v(2, [1, 14, 0]).when(|op| op.is(I8)), v(3, [2, 3, 0]).when(|op| op.is(I16))]),
    op(18, "mul", Written).gpu(GPU)
        .options(First(21), &[ACTIVATION])
        .operands(2..=2).traits(&[Broadcasts, FusesActivation]).overwrites(2)
        .types(NUMBERS).max_rank(6).integer(ANY_STORAGE, Free)
        .micro(kernel("Mul", UP_TO_32, SIGNED))
        .versions(&[
            v(1, [1, 5, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [1, 15, 0]).when(|op| op.gain() >= 1.0),
            v(4, [2, 3, 0]).when(|op| op.is(I16)),
            v(5, [2, 6, 0]).when(|op| op.is(I64)),
            v(6, [2, 11, 0]).when(|op| op.is(C64)),
            v(7, [2, 13, 0]).when(|op| op.is(U32) || op.is_plain_int16()),
            v(8, [2, 23, 0]),
        ]),
    op(19, "relu", Written).gpu(GPU)
        .types(FLOAT).integer(ANY_STORAGE, Free)
        .micro(kernel("Relu", FLOAT, SIGNED))
        .versions(&[
            v(1, [1, 5, 0]),
            v(2, [2, 1, 0]).when(|op| op.is(I8) || op.is(U8)),
            v(3, [2, 5, 0]).when(|op| op.is(I16)),
        ]),
    op(20, "relu_n1_to_1", Written).gpu(GPU)
        .integer(BYTES, Free)
        .versions(&[v(1, [1, 5, 0])]),
    op(21, "relu6", Written).gpu(GPU)
        .types(FLOAT).integer(BYTES, Free)
        .micro(kernel("Relu6", FLOAT, SIGNED))
        .versions(&[v(1, [1, 5, 0]), v(2, [1, 14, 0]).when(|op| op.is(I8)), v(3, [2, 5, 0]).when(|op| op.is(I16))]),
    op(22, "reshape", Written).gpu(GPU.integers().constants(&[1]))
        .options(First(17), &[("new_shape", Ints)])
        .operands(1..=2).traits(&[View, CopiesBytes])
        .integer(ANY_STORAGE, Inherited)
        .micro(kernel("Reshape", MICRO_TYPES, SIGNED).max_rank(MANY))
        .versions(&[v(1, [1, 5, 0])]),
    op(23, "resize_bilinear", Written).gpu(GPU.constants(&[1]))
        .options(First(15), &[UNUSED, UNUSED, ("align_corners", Bool(false)), ("half_pixel_centers", Bool(false))])
        .operands(2..=2).traits(&[SharesScale])
        .types(FLOAT).integer(ANY_STORAGE, Inherited)
        .micro(kernel("ResizeBilinear", FLOAT, INT8).constants(&[1]))
        .versions(&[
            v(1, [1, 7, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [2, 2, 0]).when(|op| op.flag("half_pixel_centers")),
            v(4, [2, 5, 0]).when(|op| op.is(I16)),
        ]),
    op(24, "rnn", Kept)
        .options(First(7), &[ACTIVATION, ASYMMETRIC])
        .operands(1..=MANY).results(0..=MANY)
        .versions(&[
            v(1, [1, 5, 0]),
            v(2, [1, 14, 0]).when(|op| op.is_hybrid()),
            v(3, [2, 3, 0]).when(|op| op.is_hybrid() && op.is_asymmetric()),
        ]),
    op(25, "softmax", Written).gpu(GPU)
        .options(First(9), &[("beta", Float)])
        .overwrites(1)
        .types(FLOAT).max_rank(6).integer(ANY_STORAGE, Fixed([0.0, 1.0]))
        .micro(kernel("Softmax", FLOAT, SIGNED))
        .versions(&[
            v(1, [1, 5, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [2, 3, 0]).when(|op| op.is(I16)),
            v(4, [2, 23, 0]),
        ]),
    op(26, "space_to_depth", Written).gpu(GPU)
        .options(First(19), &[("block_size", Int(0))])
        .traits(&[CopiesBytes])
        .types(BYTES_TOO).integer(BYTES, Inherited)
        .micro(kernel("SpaceToDepth", &[F32, I8], INT8))
        .versions(&[v(1, [1, 5, 0]), v(2, [1, 14, 0]).when(|op| op.is(I8))]),
    op(27, "svdf", Kept)
        .options(First(6), &[("rank", Int(0)), ACTIVATION, ASYMMETRIC])
        .operands(1..=MANY)
        .micro(kernel("Svdf", FLOAT, SIGNED))
        .versions(&[
            v(1, [1, 5, 0]),
            v(2, [1, 14, 0]).when(|op| op.is_hybrid()),
            v(3, [2, 2, 0]).when(|op| op.is(I8)),
            v(4, [2, 3, 0]).when(|op| op.is_hybrid() && op.is_asymmetric()),
        ]),
    op(28, "tanh", Written).gpu(GPU)
        .types(FLOAT).integer(ANY_STORAGE, Fixed([-1.0, 1.0]))
        .micro(kernel("Tanh", FLOAT, SIGNED))
        .versions(&[v(1, [1, 14, 0]), v(2, [1, 14, 0]).when(|op| op.is(I8)), v(3, [2, 3, 0]).when(|op| op.is(I16))]),
    op(30, "skip_gram", Opaque)
        .options(First(18), &[("ngram_size", Int(0)), ("max_skip_size", Int(0)), ("include_all_ngrams", Bool(false))])
        .versions(&[v(1, [1, 5, 0])]),
    op(32, "custom", Opaque).operands(0..=MANY).results(0..=MANY).traits(&[HasEffects]),
    op(33, "embedding_lookup_sparse", Read)
        .options(First(20), &[("combiner", Keyword(&["SUM", "MEAN", "SQRTN"]))])
        .operands(1..=MANY)
        .versions(&[v(1, [1, 5, 0])]),
    op(34, "pad", Written).gpu(GPU.images_only().constants(&[1]))
        .operands(2..=2).traits(&[SharesScale])
        .types(NUMBERS).max_rank(5).integer(ANY_STORAGE, Inherited)
        .micro(kernel("Pad", MICRO_NUMBERS, SIGNED).max_rank(5).constants(&[1]))
        .versions(&[
            v(1, [1, 5, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [2, 4, 0]).when(|op| op.is(I16)),
            v(4, [2, 6, 0]).when(|op| op.rank() > 4),
            v(5, [2, 20, 0]).when(|op| op.is(BOOLEAN)),
            v(6, [2, 23, 0]),
        ]),
    op(35, "unidirectional_sequence_rnn", Kept)
        .options(First(31), &[("time_major", Bool(false)), ACTIVATION, ASYMMETRIC])
        .operands(1..=MANY).results(0..=MANY)
        .versions(&[
            v(1, [1, 14, 0]),
            v(2, [1, 14, 0]).when(|op| op.is_hybrid()),
            v(3, [2, 3, 0]).when(|op| op.is_hybrid() && op.is_asymmetric()),
        ]),
    op(36, "gather", Written).gpu(GPU.integers())
        .options(First(23), &[("axis", Int(0)), ("batch_dims", Int(0))])
        .operands(2..=2).traits(&[CopiesBytes])
        .types(STRINGS_TOO).integer(ANY_STORAGE, Inherited)
        .micro(kernel("Gather", &[F32, I8], INT8))
        .versions(&[
            v(1, [1, 6, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [1, 15, 0]).when(|op| op.is(BOOLEAN)),
            v(4, [2, 4, 0]).when(|op| op.is(I16)),
            v(5, [2, 5, 0]).when(|op| op.differs("batch_dims", 0)),
            v(6, [2, 13, 0]).when(|op| op.operand_is(1, I16)),
            v(7, [2, 15, 0]).when(|op| op.packs(0, INT4)),
            v(8, [2, 23, 0]),
        ]),
    op(37, "batch_to_space_nd", Written)
        .operands(3..=3)
        .types(NUMBERS).integer(BYTES, Inherited)
        .micro(kernel("BatchToSpaceNd", &[F32, I8], INT8))
        .versions(&[
            v(1, [1, 6, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [2, 3, 0]).when(|op| op.rank() != 4),
            v(4, [2, 12, 0]).when(|op| op.is(I16)),
        ]),
    op(38, "space_to_batch_nd", Written)
        .operands(3..=3)
        .types(NUMBERS).integer(BYTES, Inherited)
        .micro(kernel("SpaceToBatchNd", &[F32, I8], INT8).constants(&[2]))
        .versions(&[
            v(1, [1, 6, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [2, 3, 0]).when(|op| op.rank() != 4),
            v(4, [2, 12, 0]).when(|op| op.is(I16)),
        ]),
    op(39, "transpose", Written).gpu(GPU.constants(&[1]))
        .operands(2..=2).traits(&[CopiesBytes])
        .types(BOOL_TOO).max_rank(6).integer(ANY_STORAGE, Inherited)
        .micro(kernel("Transpose", &[F32, I16, I8], SIGNED).max_rank(5).constants(&[1]))
        .versions(&[
            v(1, [1, 6, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [1, 15, 0]).when(|op| op.is(BOOLEAN)),
            v(4, [2, 3, 0]).when(|op| op.rank() > 4),
            v(5, [2, 4, 0]).when(|op| op.is(I16)),
            v(6, [2, 12, 0]).when(|op| op.rank() > 5),
            v(7, [2, 14, 4]).when(|op| op.packs(0, INT4)),
            v(8, [2, 22, 0]).when(|op| op.rank() > 6 || op.is(BF16)),
            v(9, [2, 23, 0]),
        ]),
    op(40, "mean", Written).gpu(GPU.constants(&[1]))
        .options(First(27), REDUCER)
        .operands(2..=2)
        .types(NUMBERS).max_rank(6).integer(ANY_STORAGE, Free)
        .micro(kernel("Mean", FLOAT, SIGNED))
        .versions(&[v(1, [1, 6, 0]), v(2, [1, 14, 0]).when(|op| op.is(I8)), v(3, [2, 4, 0]).when(|op| op.is(I16))]),
    op(41, "sub", Written).gpu(GPU)
        .options(First(28), &[ACTIVATION, ("pot_scale_int16", Bool(true))])
        .operands(2..=2).traits(&[Broadcasts, FusesActivation]).overwrites(2)
        .types(NUMBERS).max_rank(6).integer(ANY_STORAGE, Free)
        .micro(kernel("Sub", UP_TO_32, SIGNED))
        .versions(&[
            v(1, [1, 6, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [2, 3, 0]).when(|op| op.rank() > 4 && op.broadcasts()),
            v(4, [2, 4, 0]).when(|op| op.is(I64)),
            v(5, [2, 4, 0]).when(|op| op.is(I16) && !op.flag("pot_scale_int16")),
        ]),
    op(42, "div", Written).gpu(GPU)
        .options(First(29), &[ACTIVATION])
        .operands(2..=2).traits(&[Broadcasts, FusesActivation]).overwrites(2)
        .types(UP_TO_32).max_rank(5)
        .micro(kernel("Div", UP_TO_32, INT8))
        .versions(&[v(1, [1, 6, 0]), v(2, [2, 3, 0]).when(|op| op.rank() > 4 && op.broadcasts())]),
    op(43, "squeeze", Written)
        .options(First(30), &[("squeeze_dims", Ints)])
        .traits(&[View, CopiesBytes])
        .integer(ANY_STORAGE, Inherited)
        .micro(kernel("Squeeze", MICRO_TYPES, SIGNED))
        .versions(&[v(1, [1, 6, 0]), v(2, [2, 5, 0]).when(|op| op.is(STRING))]),
    op(44, "unidirectional_sequence_lstm", Kept)
        .options(First(71), &[
            ACTIVATION, ("cell_clip", Float), ("proj_clip", Float), ("time_major", Bool(false)), ASYMMETRIC,
            ("diagonal_recurrent_tensors", Bool(false)),
        ])
        .operands(1..=MANY).results(0..=MANY)
        .micro(kernel("UnidirectionalSequenceLSTM", FLOAT, SIGNED))
        .versions(&[
            v(1, [1, 13, 1]),
            v(2, [1, 14, 0]).when(|op| op.is_hybrid_lstm()),
            v(3, [2, 3, 0]).when(|op| op.is_hybrid_lstm() && op.is_asymmetric()),
            v(4, [2, 12, 0]).when(|op| op.flag("diagonal_recurrent_tensors")),
        ]),
    op(45, "strided_slice", Written).gpu(GPU.images_only().constants(&[1, 2, 3]))
        .options(First(32), &[
            ("begin_mask", Int(0)), ("end_mask", Int(0)), ("ellipsis_mask", Int(0)), ("new_axis_mask", Int(0)),
            ("shrink_axis_mask", Int(0)), ("offset", Bool(false)),
        ])
        .operands(4..=6).traits(&[CopiesBytes])
        .types(STRINGS_TOO).max_rank(5).integer(ANY_STORAGE, Inherited)
        .micro(kernel("StridedSlice", MICRO_TYPES, SIGNED).max_rank(4).constants(&[1, 2, 3]))
        .versions(&[
            v(1, [1, 6, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [2, 1, 0]).when(|op| op.is(BOOLEAN)),
            v(4, [2, 2, 0]).when(|op| op.rank() > 4),
            v(5, [2, 5, 0]).when(|op| op.is(STRING)),
            v(6, [2, 6, 0]).when(|op| op.differs("ellipsis_mask", 0) || op.differs("new_axis_mask", 0)),
            v(7, [2, 14, 0]).when(|op| op.is(U32)),
            v(8, [2, 14, 0]).when(|op| op.flag("offset")),
        ]),
    op(46, "bidirectional_sequence_rnn", Kept)
        .options(First(70), &[("time_major", Bool(false)), ACTIVATION, ("merge_outputs", Bool(false)), ASYMMETRIC])
        .operands(1..=MANY).results(0..=MANY)
        .versions(&[
            v(1, [1, 14, 0]),
            v(2, [1, 14, 0]).when(|op| op.is_hybrid()),
            v(3, [2, 3, 0]).when(|op| op.is_hybrid() && op.is_asymmetric()),
        ]),
    op(47, "exp", Written).gpu(GPU)
        .types(FLOAT).integer(SIGNED, Free)
        .micro(kernel("Exp", FLOAT, &[]))
        .versions(&[v(1, [1, 7, 0]), v(2, [2, 12, 0]).when(|op| op.is(I8) || op.is(I16))]),
    op(48, "topk_v2", Written)
        .operands(2..=2).results(2..=2).traits(&[CopiesBytes])
        .types(BYTES_TOO)
        .versions(&[v(1, [1, 7, 0]), v(2, [1, 14, 0]).when(|op| op.is(I8)), v(3, [2, 13, 0]).when(|op| op.is(I16))]),
    op(49, "split", Written).gpu(GPU.constants(&[0]))
        .options(First(35), &[("num_splits", Int(0))])
        .operands(2..=2).results(0..=MANY).traits(&[CopiesBytes])
        .types(ALL_NUMBERS).max_rank(6).integer(ANY_STORAGE, Inherited)
        .micro(kernel("Split", MICRO_NUMBERS, SIGNED).data(1).constants(&[0]))
        .versions(&[
            v(1, [1, 5, 0]),
            v(2, [1, 14, 0]).when(|op| op.operand_is(1, I8)),
            v(3, [1, 14, 0]).when(|op| op.operand_is(1, I32)),
            v(4, [2, 3, 0]).when(|op| op.operand_is(1, I16)),
            v(5, [2, 23, 0]),
        ]),
    op(50, "log_softmax", Written)
        .types(FLOAT).max_rank(6)
        .micro(kernel("LogSoftmax", FLOAT, INT8))
        .versions(&[v(1, [1, 14, 0]), v(2, [1, 14, 0]).when(|op| op.is(I8))]),
    op(52, "bidirectional_sequence_lstm", Kept)
        .options(First(69), &[
            ACTIVATION, ("cell_clip", Float), ("proj_clip", Float), ("merge_outputs", Bool(false)),
            ("time_major", Bool(true)), ASYMMETRIC,
        ])
        .operands(1..=MANY).results(0..=MANY)
        .versions(&[
            v(1, [1, 14, 0]),
            v(2, [1, 14, 0]).when(|op| op.is_hybrid_lstm()),
            v(3, [1, 14, 0]).when(|op| op.is_hybrid_lstm() && op.is_asymmetric()),
        ]),
    op(53, "cast", Written).gpu(GPU.integers())
        .micro(kernel("Cast", MICRO_TYPES, SIGNED))
        .versions(&[
            v(1, [1, 5, 0]),
            v(2, [2, 7, 0]).when(|op| op.either_is(U32)),
            v(3, [2, 8, 0]).when(|op| op.either_is(I8)),
            v(4, [2, 9, 0]).when(|op| op.either_is(U16)),
            v(5, [2, 12, 0]).when(|op| op.either_is(F64) || op.either_is(F16)),
            v(6, [2, 15, 0]).when(|op| op.packs(0, INT4)),
            v(7, [2, 17, 0]).when(|op| op.either_is(BF16)),
            v(8, [2, 21, 0]).when(|op| op.either_packs(INT2) || op.either_packs(UINT4)),
            v(9, [2, 23, 0]),
        ]),
    op(54, "prelu", Written).gpu(GPU)
        .operands(2..=2)
        .types(FLOAT).max_rank(4).integer(BYTES, Free)
        .micro(kernel("Prelu", FLOAT, SIGNED).max_rank(4))
        .versions(&[v(1, [1, 8, 0])]),
    op(55, "maximum", Written).gpu(GPU)
        .operands(2..=2).traits(&[Broadcasts, SharesScale])
        .types(NUMBERS).max_rank(5).integer(ANY_STORAGE, Shared)
        .micro(kernel("Maximum", UP_TO_32, SIGNED))
        .versions(&[
            v(1, [1, 14, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [2, 3, 0]).when(|op| op.rank() > 4 && op.broadcasts()),
            v(4, [2, 3, 0]).when(|op| op.is(I16)),
        ]),
    op(56, "arg_max", Written)
        .options(First(40), &[("output_type", Dtype(0))])
        .operands(2..=2)
        .types(UP_TO_32).integer(BYTES, Unscaled)
        .micro(kernel("ArgMax", FLOAT, INT8))
        .versions(&[v(1, [1, 9, 0]), v(2, [1, 14, 0]).when(|op| op.is(I8)), v(3, [2, 9, 0]).when(|op| op.is(BOOLEAN))]),
    op(57, "minimum", Written).gpu(GPU)
        .operands(2..=2).traits(&[Broadcasts, SharesScale])
        .types(NUMBERS).max_rank(5).integer(ANY_STORAGE, Shared)
        .micro(kernel("Minimum", UP_TO_32, SIGNED))
        .versions(&[
            v(1, [1, 14, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [2, 3, 0]).when(|op| op.rank() > 4 && op.broadcasts()),
            v(4, [2, 3, 0]).when(|op| op.is(I16)),
        ]),
    op(58, "less", Written).gpu(GPU)
        .operands(2..=2).traits(&[Broadcasts])
        .types(NUMBERS).max_rank(4)
        .micro(kernel("Less", UP_TO_32, INT8))
        .versions(&[v(1, [1, 14, 0]), v(2, [1, 14, 0]).when(|op| op.is(I8)), v(3, [2, 13, 0]).when(|op| op.is(I16))]),
    op(59, "neg", Written).gpu(GPU)
        .traits(&[IgnoresScales])
        .types(NUMBERS)
        .micro(kernel("Neg", FLOAT, &[]))
        .versions(&[v(1, [1, 9, 0])]),
    op(60, "padv2", Written).gpu(GPU.images_only().constants(&[1, 2]))
        .operands(3..=3).traits(&[SharesScale])
        .types(NUMBERS).max_rank(5)
        .micro(kernel("PadV2", MICRO_NUMBERS, SIGNED).max_rank(5).constants(&[1]))
        .versions(&[
            v(1, [1, 9, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [2, 4, 0]).when(|op| op.is(I16)),
            v(4, [2, 6, 0]).when(|op| op.rank() > 4),
            v(5, [2, 20, 0]).when(|op| op.is(BOOLEAN)),
            v(6, [2, 23, 0]),
        ]),
    op(61, "greater", Written).gpu(GPU)
        .operands(2..=2).traits(&[Broadcasts])
        .types(NUMBERS).max_rank(4)
        .micro(kernel("Greater", UP_TO_32, INT8))
        .versions(&[v(1, [1, 14, 0]), v(2, [1, 14, 0]).when(|op| op.is(I8))]),
    op(62, "greater_equal", Written).gpu(GPU)
        .operands(2..=2).traits(&[Broadcasts])
        .types(NUMBERS).max_rank(4)
        .micro(kernel("GreaterEqual", UP_TO_32, INT8))
        .versions(&[v(1, [1, 14, 0]), v(2, [1, 14, 0]).when(|op| op.is(I8)), v(3, [2, 13, 0]).when(|op| op.is(I16))]),
    op(63, "less_equal", Written).gpu(GPU)
        .operands(2..=2).traits(&[Broadcasts])
        .types(NUMBERS).max_rank(4)
        .micro(kernel("LessEqual", UP_TO_32, INT8))
        .versions(&[v(1, [1, 14, 0]), v(2, [1, 14, 0]).when(|op| op.is(I8))]),
    op(64, "select", Read)
        .operands(3..=3).traits(&[SharesScale])
        .versions(&[
            v(1, [1, 14, 0]),
            v(2, [1, 14, 0]).when(|op| op.operand_is(1, I8)),
            v(3, [2, 12, 0]).when(|op| op.rank() > 4),
            v(4, [2, 12, 0]),
        ]),
    op(65, "slice", Written).gpu(GPU.images_only().constants(&[1, 2]))
        .operands(3..=3).traits(&[CopiesBytes])
        .types(BOOL_TOO).max_rank(5).integer(ANY_STORAGE, Inherited)
        .micro(kernel("Slice", MICRO_TYPES, SIGNED).max_rank(5))
        .versions(&[
            v(1, [1, 14, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [1, 14, 0]).when(|op| op.is(STRING)),
            v(4, [2, 4, 0]).when(|op| op.is(I16)),
            v(5, [2, 5, 0]).when(|op| op.rank() > 4),
            v(6, [2, 14, 0]).when(|op| op.is(U32)),
            v(7, [2, 21, 0]).when(|op| op.packs(0, INT4)),
            v(8, [2, 23, 0]),
        ]),
    op(66, "sin", Written).gpu(GPU)
        .types(FLOAT)
        .micro(kernel("Sin", FLOAT, &[]))
        .versions(&[v(1, [1, 9, 0]), v(2, [2, 23, 0])]),
    op(67, "transpose_conv", Written).gpu(GPU.constants(&[0]))
        .options(First(49), &[PADDING, STRIDE_W, STRIDE_H, ACTIVATION, ("quantized_bias_type", Dtype(0))])
        .operands(3..=4)
        .types(FLOAT).integer(ANY_STORAGE, Free).layer(Layer { input: 2, bias: 3, output_axis: 0 })
        .micro(kernel("TransposeConv", FLOAT, SIGNED).data(2))
        .versions(&[
            v(1, [1, 9, 0]),
            v(2, [2, 2, 0]).when(|op| op.operand_is(1, I8)),
            v(3, [2, 3, 0]).when(|op| op.has_operand(3)),
            v(4, [2, 13, 0]).when(|op| op.has_activation()),
            v(5, [2, 15, 0]).when(|op| op.operand_is(2, I16) && op.has_narrow_bias()),
        ]),
    op(68, "sparse_to_dense", Read)
        .options(First(50), &[("validate_indices", Bool(false))])
        .operands(4..=6).traits(&[SharesScale])
        .versions(&[v(1, [1, 9, 0]), v(2, [1, 14, 0]), v(3, [1, 15, 0])]),
    op(69, "tile", Written).gpu(GPU.constants(&[1]))
        .operands(2..=2).traits(&[CopiesBytes])
        .types(&[F32, I32, I64, I8, U8, BOOLEAN, STRING]).integer(BYTES, Inherited)
        .versions(&[v(1, [1, 10, 1]), v(2, [2, 2, 0]).when(|op| op.is(STRING)), v(3, [2, 8, 0]).when(|op| op.is(I8))]),
    op(70, "expand_dims", Written)
        .operands(2..=2).traits(&[View])
        .integer(ANY_STORAGE, Inherited)
        .micro(kernel("ExpandDims", &[F32, I16, I8], SIGNED).constants(&[1]))
        .versions(&[v(1, [1, 10, 0])]),
    op(71, "equal", Written).gpu(GPU)
        .operands(2..=2).traits(&[Broadcasts])
        .types(&[F32, I32, I64, BOOLEAN, STRING]).max_rank(4)
        .micro(kernel("Equal", &[F32, I32, BOOLEAN], INT8))
        .versions(&[
            v(1, [1, 14, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [2, 3, 0]).when(|op| op.is(STRING)),
            v(4, [2, 13, 0]),
            v(5, [2, 21, 0]).when(|op| op.is(I16)),
        ]),
    op(72, "not_equal", Written).gpu(GPU)
        .operands(2..=2).traits(&[Broadcasts])
        .types(&[F32, I32, I64, BOOLEAN, STRING]).max_rank(4)
        .micro(kernel("NotEqual", &[F32, I32, BOOLEAN], INT8))
        .versions(&[
            v(1, [1, 14, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [2, 3, 0]).when(|op| op.is(STRING)),
            v(4, [2, 21, 0]).when(|op| op.is(I16)),
        ]),
    op(73, "log", Written).gpu(GPU)
        .types(FLOAT).integer(SIGNED, Free)
        .micro(kernel("Log", FLOAT, &[]))
        .versions(&[v(1, [1, 14, 0]), v(2, [2, 15, 0]).when(|op| op.is(I8) || op.is(I16))]),
    op(74, "sum", Written).gpu(GPU.constants(&[1]))
        .options(First(27), REDUCER)
        .operands(2..=2)
        .types(NUMBERS).max_rank(6).integer(BYTES, Free)
        .micro(kernel("Sum", FLOAT, SIGNED))
        .versions(&[v(1, [1, 10, 0]), v(2, [1, 15, 0]).when(|op| op.is(I8))]),
    op(75, "sqrt", Written).gpu(GPU)
        .types(FLOAT)
        .micro(kernel("Sqrt", FLOAT, &[]))
        .versions(&[v(1, [1, 10, 0]), v(2, [2, 21, 0]).when(|op| op.is(I8) || op.is(I16))]),
    op(76, "rsqrt", Written).gpu(GPU)
        .types(FLOAT).integer(SIGNED, Free)
        .micro(kernel("Rsqrt", FLOAT, SIGNED))
        .versions(&[v(1, [1, 10, 0]), v(2, [2, 5, 0]).when(|op| op.is(I8)), v(3, [2, 15, 0]).when(|op| op.is(I16))]),
    op(77, "shape", Written)
        .options(First(55), &[("out_type", Dtype(0))])
        .integer(ANY_STORAGE, Unscaled)
        .micro(kernel("Shape", MICRO_TYPES, SIGNED).max_rank(MANY))
        .versions(&[v(1, [1, 10, 0])]),
    op(78, "pow", Written).gpu(GPU)
        .operands(2..=2).traits(&[Broadcasts])
        .types(UP_TO_32).max_rank(4)
        .versions(&[v(1, [1, 10, 0])]),
    op(79, "arg_min", Written)
        .options(First(57), &[("output_type", Dtype(0))])
        .operands(2..=2)
        .types(UP_TO_32).integer(BYTES, Unscaled)
        .micro(kernel("ArgMin", FLOAT, INT8))
        .versions(&[v(1, [1, 9, 0]), v(2, [1, 14, 0]).when(|op| op.is(I8)), v(3, [2, 9, 0]).when(|op| op.is(BOOLEAN))]),
    op(80, "fake_quant", Written)
        .options(First(58), &[("min", Float), ("max", Float), ("num_bits", Int(0)), ("narrow_range", Bool(false))])
        .versions(&[v(1, [1, 5, 0]), v(2, [1, 10, 0]).when(|op| op.flag("narrow_range"))]),
    op(81, "reduce_prod", Written).gpu(GPU.constants(&[1]))
        .options(First(27), REDUCER)
        .operands(2..=2)
        .types(NUMBERS).max_rank(6)
        .versions(&[v(1, [1, 11, 0]), v(2, [2, 6, 0]).when(|op| op.is(I8) || op.is(I16))]),
    op(82, "reduce_max", Written).gpu(GPU.constants(&[1]))
        .options(First(27), REDUCER)
        .operands(2..=2)
        .types(NUMBERS).max_rank(6).integer(ANY_STORAGE, Inherited)
        .micro(kernel("ReduceMax", FLOAT, INT8))
        .versions(&[v(1, [1, 11, 0]), v(2, [1, 14, 0]).when(|op| op.is(I8)), v(3, [2, 5, 0]).when(|op| op.is(I16))]),
    op(83, "pack", Written).gpu(GPU)
        .options(First(59), &[("values_count", Int(0)), ("axis", Int(0))])
        .operands(1..=MANY)
        .types(ALL_NUMBERS).integer(ANY_STORAGE, Shared)
        .micro(kernel("Pack", MICRO_NUMBERS, SIGNED))
        .versions(&[
            v(1, [1, 11, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [2, 3, 0]).when(|op| op.is(I16)),
            v(4, [2, 13, 0]).when(|op| op.is(U32)),
            v(5, [2, 23, 0]),
        ]),
    op(84, "logical_or", Written)
        .operands(2..=2).traits(&[Broadcasts])
        .types(BOOL).max_rank(4)
        .micro(kernel("LogicalOr", BOOL, &[]))
        .versions(&[v(1, [1, 11, 0])]),
    op(85, "one_hot", Written)
        .options(First(61), &[("axis", Int(0))])
        .operands(4..=6).traits(&[SharesScale])
        .types(&[F32, I32, I64, BOOLEAN])
        .versions(&[v(1, [1, 11, 0])]),
    op(86, "logical_and", Written).gpu(GPU)
        .operands(2..=2).traits(&[Broadcasts])
        .types(BOOL).max_rank(4)
        .micro(kernel("LogicalAnd", BOOL, &[]))
        .versions(&[v(1, [1, 11, 0])]),
    op(87, "logical_not", Written)
        .types(BOOL)
        .micro(kernel("LogicalNot", BOOL, &[]))
        .versions(&[v(1, [1, 11, 0])]),
    op(88, "unpack", Written)
        .options(First(64), &[("num", Int(0)), ("axis", Int(0))])
        .results(0..=MANY)
        .types(BOOL_TOO).integer(ANY_STORAGE, Inherited)
        .micro(kernel("Unpack", MICRO_NUMBERS, SIGNED))
        .versions(&[
            v(1, [1, 11, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(I8) || op.is(U8)),
            v(3, [2, 2, 0]).when(|op| op.is(BOOLEAN)),
            v(4, [2, 3, 0]).when(|op| op.is(I16)),
            v(5, [2, 22, 0]).when(|op| op.is(F16) || op.is(BF16)),
            v(6, [2, 23, 0]),
        ]),
    op(89, "reduce_min", Written).gpu(GPU.constants(&[1]))
        .options(First(27), REDUCER)
        .operands(2..=2)
        .types(NUMBERS).max_rank(6).integer(ANY_STORAGE, Inherited)
        .micro(kernel("ReduceMin", FLOAT, INT8))
        .versions(&[v(1, [1, 11, 0]), v(2, [1, 14, 0]).when(|op| op.is(I8)), v(3, [2, 5, 0]).when(|op| op.is(I16))]),
    op(90, "floor_div", Written).gpu(GPU)
        .operands(2..=2).traits(&[Broadcasts, IgnoresScales])
        // LiteRT fails on a float divisor of zero, where TensorFlow gives infinity.
        .types(&[I32]).max_rank(4)
        .micro(kernel("FloorDiv", FLOAT, &[]))
        .versions(&[
            v(1, [1, 14, 0]),
            v(2, [1, 14, 0]).when(|op| op.is(F32)),
            v(3, [2, 13, 0]).when(|op| op.is(I8) || op.is(I16)),
        ]),
    op(91, "reduce_any", Written)
        .options(First(27), REDUCER)
        .operands(2..=2)
        .types(BOOL).max_rank(6)
        .versions(&[v(1, [1, 11, 0])]),
    op(92, "square", Written).gpu(GPU)
        .types(FLOAT)
        .micro(kernel("Square", FLOAT, &[]))
        .versions(&[v(1, [1, 12, 0])]),
    op(93, "zeros_like", Read)
        .micro(kernel("ZerosLike", &[F32, I32, I8], INT8))
        .versions(&[v(1, [1, 12, 0])]),
    op(94, "fill", Written)
        .operands(2..=2)
        .types(&[F32, I32, I64, I8, I16, BOOLEAN, STRING])
        .micro(kernel("Fill", &[F32, I32, I8], INT8).data(1).constants(&[0]))
        .versions(&[
            v(1, [1, 13, 0]),
            v(2, [2, 3, 0]).when(|op| op.operand_is(1, BOOLEAN) || op.operand_is(1, STRING)),
            v(3, [2, 5, 0]).when(|op| op.operand_is(1, I8) || op.operand_is(1, I16)),
            v(4, [2, 12, 0]).when(|op| op.operand_is(1, F16)),
            v(5, [2, 23, 0]),
        ]),
    op(95, "floor_mod", Written).gpu(GPU)
        .operands(2..=2).traits(&[Broadcasts, IgnoresScales])
        .types(NUMBERS).max_rank(4)
        .micro(kernel("FloorMod", FLOAT, &[]))
        .versions(&[v(1, [1, 13, 0]), v(2, [2, 13, 0]).when(|op| op.is(I8) || op.is(I16))]),
    op(96, "range", Written)
        .operands(3..=3)
        .types(NUMBERS)
        .versions(&[v(1, [1, 13, 0]), v(2, [2, 14, 0]).when(|op| op.is(I64))]),
    op(97, "resize_nearest_neighbor", Written).gpu(GPU.constants(&[1]))
        .options(First(74), &[("align_corners", Bool(false)), ("half_pixel_centers", Bool(false))])
        .operands(2..=2).traits(&[CopiesBytes])
        .types(&[F32, U8, I8, I16]).integer(ANY_STORAGE, Inherited)
        .micro(kernel("ResizeNearestNeighbor", &[F32, I16, I8], SIGNED).constants(&[1]))
        .versions(&[
            v(1, [1, 13, 1]),
            v(2, [1, 14, 0]).when(|op| op.is(I8)),
            v(3, [2, 3, 0]).when(|op| op.flag("half_pixel_centers") || op.flag("align_corners")),
            v(4, [2, 4, 0]).when(|op| op.is(I16)),
        ]),
    op(98, "leaky_relu", Written).gpu(GPU)
        .options(First(75), &[("alpha", Float)])
        .types(FLOAT).max_rank(4).integer(ANY_STORAGE, Free)
        .micro(kernel("LeakyRelu", FLOAT, SIGNED))
        .versions(&[v(1, [1, 13, 1]), v(2, [2, 3, 0]).when(|op| op.is(I16))]),
    op(99, "squared_difference", Written).gpu(GPU)
        .operands(2..=2).traits(&[Broadcasts])
        .types(UP_TO_32).max_rank(4).integer(INT8, Free)
        .micro(kernel("SquaredDifference", UP_TO_32, SIGNED))
        .versions(&[v(1, [1, 13, 1]), v(2, [2, 5, 0]).when(|op| op.is(I8))]),
    op(100, "mirror_pad", Written).gpu(GPU.images_only().constants(&[1]))
        .options(First(77), &[("mode", Keyword(&["REFLECT", "SYMMETRIC"]))])
        .operands(2..=2)
        .types(NUMBERS).max_rank(5).integer(BYTES, Inherited)
        .micro(kernel("MirrorPad", &[F32, I8], INT8))
        .versions(&[v(1, [1, 13, 1]), v(2, [2, 3, 0]).when(|op| op.is(I8)), v(3, [2, 12, 0]).when(|op| op.is(I16))]),
    op(101, "abs", Written).gpu(GPU)
        .types(UP_TO_32).integer(SIGNED, Free)
        .micro(kernel("Abs", FLOAT, SIGNED))
        .versions(&[
            v(1, [1, 13, 0]),
            v(2, [2, 4, 0]).when(|op| op.is(I8)),
            v(3, [2, 5, 0]).when(|op| op.is(I16)),
            v(4, [2, 6, 0]).when(|op| op.is_plain_int16()),
            v(5, [2, 12, 0]).when(|op| op.is(I32)),
        ]),
    op(102, "split_v", Written).gpu(GPU.constants(&[1, 2]))
        .options(First(79), &[("num_splits", Int(0))])
        .operands(3..=3).results(0..=MANY).traits(&[CopiesBytes])
        .types(ALL_NUMBERS).max_rank(6).integer(ANY_STORAGE, Inherited)
        .micro(kernel("SplitV", MICRO_NUMBERS, SIGNED).constants(&[2]))
        .versions(&[v(1, [1, 13, 1]), v(2, [2, 3, 0]).when(|op| op.is(I8)), v(3, [2, 23, 0])]),
    op(103, "unique", Written)
        .options(First(80), &[("idx_out_type", Dtype(2))])
        .results(2..=2).traits(&[CopiesBytes])
        .types(ALL_NUMBERS)
        .versions(&[v(1, [1, 14, 0])]),
    op(104, "ceil", Written)
        .types(FLOAT)
        .micro(kernel("Ceil", FLOAT, &[]))
        .versions(&[v(1, [1, 14, 0])]),
    op(105, "reverse_v2", Written)
        .operands(2..=2).traits(&[CopiesBytes])
        .types(BOOL_TOO).integer(BYTES, Inherited)
        .micro(kernel("ReverseV2", MICRO_TYPES, SIGNED))
        .versions(&[
            v(1, [1, 14, 0]),
            v(2, [2, 2, 0]).when(|op| op.is(BOOLEAN)),
            v(3, [2, 5, 0]).when(|op| op.is(I8)),
            v(4, [2, 23, 0]),
        ]),
    op(106, "add_n", Read)
        .operands(1..=MANY)
        .micro(kernel("AddN", FLOAT, INT8))
        .versions(&[v(1, [1, 14, 0])]),
    op(107, "gather_nd", Written)
        .operands(2..=2).traits(&[CopiesBytes])
        .types(BOOL_TOO).integer(BYTES, Inherited)
        .micro(kernel("GatherNd", &[F32, I8], INT8))
        .versions(&[
            v(1, [1, 14, 0]),
            v(2, [2, 3, 0]).when(|op| op.is(STRING)),
            v(3, [2, 5, 0]).when(|op| op.is(I16)),
            v(4, [2, 13, 0]).when(|op| op.operand_is(1, I16)),
            v(5, [2, 16, 0]).when(|op| op.is(BOOLEAN)),
            v(6, [2, 23, 0]),
        ]),
    op(108, "cos", Written).gpu(GPU)
        .types(FLOAT)
        .micro(kernel("Cos", FLOAT, &[]))
        .versions(&[v(1, [1, 14, 0]), v(2, [2, 23, 0])]),
    op(109, "where", Written)
        .traits(&[IgnoresScales])
        .types(BOOL)
        .versions(&[v(1, [1, 14, 0]), v(2, [2, 8, 0]).when(|op| !op.is(BOOLEAN))]),
    op(110, "rank", Read).versions(&[v(1, [1, 14, 0])]),
    op(111, "elu", Written).gpu(GPU)
        .types(FLOAT)
        .micro(kernel("Elu", FLOAT, INT8))
        .versions(&[v(1, [1, 14, 0])]),
    op(112, "reverse_sequence", Written)
        .options(First(87), &[("seq_dim", Int(0)), ("batch_dim", Int(0))])
        .operands(2..=2).traits(&[SharesScale])
        .types(&[F32, I32, I64, U8, I16])
        .versions(&[v(1, [1, 14, 0])]),
    op(113, "matrix_diag", Read).traits(&[IgnoresScales]).versions(&[v(1, [1, 14, 0])]),
    op(114, "quantize", Written).gpu(GPU)
        .traits(&[Plumbing])
        .micro(kernel("Quantize", FLOAT, ANY_STORAGE))
        .versions(&[
            v(1, [1, 14, 0]),
            v(2, [1, 15, 0]).when(|op| op.gives(I16)),
            v(3, [2, 7, 0]).when(|op| op.gives_per_axis()),
            v(4, [2, 21, 0]).when(|op| op.gives_packed(INT4)),
            v(5, [2, 21, 0]).when(|op| op.gives_packed(UINT4)),
            v(6, [2, 21, 0]),
        ]),
    op(115, "matrix_set_diag", Read)
        .operands(2..=2).traits(&[SharesScale])
        .versions(&[v(1, [1, 14, 0])]),
    op(116, "round", Written)
        .types(FLOAT)
        .micro(kernel("Round", FLOAT, &[]))
        .versions(&[v(1, [1, 14, 0])]),
    op(117, "hard_swish", Written).gpu(GPU)
        .types(FLOAT).integer(BYTES, Free)
        .micro(kernel("HardSwish", FLOAT, INT8))
        .versions(&[v(1, [1, 15, 0])]),
    op(118, "if", Written)
        .options(First(92), &[("then_subgraph", Subgraph), ("else_subgraph", Subgraph)])
        .operands(0..=MANY).results(0..=MANY).traits(&[HasEffects, Plumbing])
        .micro(kernel("If", MICRO_TYPES, SIGNED))
        .versions(&[v(1, [1, 15, 0])]),
    op(119, "while", Written)
        .options(First(93), &[("cond_subgraph", Subgraph), ("body_subgraph", Subgraph)])
        .operands(0..=MANY).results(0..=MANY).traits(&[HasEffects, Plumbing])
        .micro(kernel("While", MICRO_TYPES, SIGNED))
        .versions(&[v(1, [1, 15, 0])]),
    op(120, "non_max_suppression_v4", Read)
        .operands(4..=6).results(2..=2)
        .versions(&[v(1, [2, 1, 0])]),
    op(121, "non_max_suppression_v5", Written)
        .operands(4..=6).results(3..=3)
        .types(FLOAT)
        .versions(&[v(1, [2, 1, 0])]),
    op(122, "scatter_nd", Read)
        .operands(3..=3).traits(&[IgnoresScales])
        .versions(&[v(1, [2, 1, 0])]),
    op(123, "select_v2", Written).gpu(GPU)
        .operands(3..=3).traits(&[SharesScale])
        .types(BOOL_TOO).max_rank(4).integer(SIGNED, Shared)
        .micro(kernel("SelectV2", &[F32, I16, I8], SIGNED).data(1).max_rank(5))
        .versions(&[v(1, [2, 2, 0]), v(2, [2, 12, 0]).when(|op| op.operand_is(1, U32))]),
    op(124, "densify", Read).gpu(GPU).versions(&[v(1, [2, 2, 0])]),
    op(125, "segment_sum", Read)
        .operands(2..=2)
        .versions(&[v(1, [2, 2, 0])]),
    op(126, "batch_matmul", Written).gpu(GPU)
        .options(First(101), &[("adj_x", Bool(false)), ("adj_y", Bool(false)), ASYMMETRIC])
        .operands(2..=2)
        .types(FLOAT).max_rank(5).integer(SIGNED, Free)
        .micro(kernel("BatchMatMul", FLOAT, SIGNED).max_rank(5))
        .versions(&[
            v(1, [2, 3, 0]),
            v(2, [2, 3, 0]).when(|op| op.is(I8)),
            v(3, [2, 4, 0]).when(|op| op.is(I16)),
            v(4, [2, 5, 0]).when(|op| op.is_hybrid() && op.is_asymmetric()),
        ]),
    op(128, "cumsum", Written).gpu(GPU.constants(&[1]))
        .options(First(102), &[("exclusive", Bool(false)), ("reverse", Bool(false))])
        .operands(2..=2)
        .types(NUMBERS)
        .micro(kernel("CumSum", FLOAT, INT8))
        .versions(&[v(1, [2, 4, 0])]),
    op(129, "call_once", Written)
        .options(First(103), &[("init_subgraph", Subgraph)])
        .operands(0..=0).results(0..=0).traits(&[HasEffects, Plumbing])
        .micro(kernel("CallOnce", MICRO_TYPES, SIGNED))
        .versions(&[v(1, [2, 5, 0])]),
    op(130, "broadcast_to", Written)
        .operands(2..=2).traits(&[CopiesBytes])
        .types(BOOL_TOO).max_rank(8).integer(ANY_STORAGE, Inherited)
        .micro(kernel("BroadcastTo", MICRO_TYPES, SIGNED).max_rank(5).constants(&[1]))
        .versions(&[v(2, [2, 5, 0]), v(3, [2, 5, 0]).when(|op| op.is(I8) || op.is(I16)), v(4, [2, 23, 0])]),
    op(131, "rfft2d", Written)
        .operands(2..=2)
        .types(FLOAT)
        .versions(&[v(1, [2, 5, 0])]),
    op(132, "conv_3d", Written)
        .options(First(106), CONV_3D)
        .operands(2..=3)
        .types(FLOAT)
        .versions(&[v(1, [2, 5, 0])]),
    op(133, "imag", Written)
        .types(COMPLEX)
        .versions(&[v(1, [2, 5, 0])]),
    op(134, "real", Written)
        .types(COMPLEX)
        .versions(&[v(1, [2, 5, 0])]),
    op(135, "complex_abs", Written)
        .types(COMPLEX)
        .versions(&[v(1, [2, 5, 0])]),
    op(136, "hashtable", Written)
        .options(First(107), &[("table_id", Int(0)), ("key_dtype", Dtype(0)), ("value_dtype", Dtype(0))])
        .operands(0..=0)
        .versions(&[v(1, [2, 5, 0])]),
    op(137, "hashtable_find", Written)
        .operands(3..=3).traits(&[HasEffects])
        .versions(&[v(1, [2, 5, 0])]),
    op(138, "hashtable_import", Written)
        .operands(3..=3).results(0..=0).traits(&[HasEffects])
        .versions(&[v(1, [2, 5, 0])]),
    op(139, "hashtable_size", Read)
        .traits(&[HasEffects])
        .versions(&[v(1, [2, 5, 0])]),
    op(140, "reduce_all", Written)
        .options(First(27), REDUCER)
        .operands(2..=2)
        .types(BOOL).max_rank(6)
        .micro(kernel("ReduceAll", BOOL, &[]))
        .versions(&[v(1, [2, 6, 0])]),
    op(141, "conv_3d_transpose", Written)
        .options(First(106), CONV_3D)
        .operands(3..=4)
        .types(FLOAT)
        .versions(&[v(1, [2, 6, 0])]),
    op(142, "var_handle", Written)
        .options(First(111), &[("container", Text), ("shared_name", Text)])
        .operands(0..=0)
        .micro(kernel("VarHandle", MICRO_TYPES, SIGNED))
        .versions(&[v(1, [2, 6, 0])]),
    op(143, "read_variable", Written)
        .traits(&[HasEffects, Plumbing])
        .micro(kernel("ReadVariable", MICRO_TYPES, SIGNED))
        .versions(&[v(1, [2, 6, 0])]),
    op(144, "assign_variable", Written)
        .operands(2..=2).results(0..=0).traits(&[HasEffects, Plumbing])
        .micro(kernel("AssignVariable", MICRO_TYPES, SIGNED).data(1))
        .versions(&[v(1, [2, 6, 0])]),
    op(145, "broadcast_args", Read)
        .operands(2..=2)
        .micro(kernel("BroadcastArgs", &[I32], &[]))
        .versions(&[v(1, [2, 6, 0])]),
    op(146, "random_standard_normal", Written)
        .options(First(114), &[("seed", Long), ("seed2", Long)])
        .versions(&[v(1, [2, 8, 0])]),
    op(147, "bucketize", Read)
        .options(First(115), &[("boundaries", Floats)])
        .versions(&[v(1, [2, 8, 0])]),
    op(148, "random_uniform", Written)
        .options(First(114), &[("seed", Long), ("seed2", Long)])
        .versions(&[v(1, [2, 8, 0])]),
    op(149, "multinomial", Kept)
        .options(First(114), &[("seed", Long), ("seed2", Long)])
        .operands(2..=2)
        .versions(&[v(1, [2, 8, 0])]),
    op(150, "gelu", Written).gpu(GPU)
        .options(First(116), &[("approximate", Bool(false))])
        .types(FLOAT).integer(BYTES, Free)
        .versions(&[v(1, [2, 9, 0]), v(2, [2, 9, 0]).when(|op| op.is(I8) || op.is(U8)), v(3, [2, 23, 0])]),
    op(151, "dynamic_update_slice", Written)
        .operands(3..=3).traits(&[SharesScale]).overwrites(1)
        .types(&[F32, I32, I64, I8, BOOLEAN]).integer(SIGNED, Shared)
        .micro(kernel("DynamicUpdateSlice", MICRO_NUMBERS, SIGNED))
        .versions(&[
            v(1, [2, 9, 0]),
            v(2, [2, 17, 0]).when(|op| op.operand_is(2, I64)),
            v(3, [2, 19, 0]).when(|op| op.is(F16)),
            v(4, [2, 20, 0]).when(|op| op.is(I16)),
            v(5, [2, 21, 0]),
            v(6, [2, 22, 0]).when(|op| op.is(BF16)),
        ]),
    op(152, "relu_0_to_1", Written)
        .integer(BYTES, Free)
        .versions(&[v(1, [2, 10, 0])]),
    op(153, "unsorted_segment_prod", Written)
        .operands(3..=3)
        .types(UP_TO_32)
        .versions(&[v(1, [2, 10, 0])]),
    op(154, "unsorted_segment_max", Written)
        .operands(3..=3)
        .types(UP_TO_32)
        .versions(&[v(1, [2, 10, 0])]),
    op(155, "unsorted_segment_sum", Written)
        .operands(3..=3)
        .types(UP_TO_32)
        .versions(&[v(1, [2, 10, 0])]),
    op(156, "atan2", Written)
        .operands(2..=2)
        .types(&[F32, F64])
        .versions(&[v(1, [2, 10, 0])]),
    op(157, "unsorted_segment_min", Written)
        .operands(3..=3)
        .types(UP_TO_32)
        .versions(&[v(1, [2, 11, 0])]),
    op(158, "sign", Written)
        .types(&[F32, F64, I32])
        .versions(&[v(1, [2, 11, 0]), v(2, [2, 12, 0]).when(|op| op.is(I32))]),
    op(159, "bitcast", Written)
        .traits(&[View])
        .versions(&[v(1, [2, 13, 0])]),
    op(160, "bitwise_xor", Written)
        .operands(2..=2).traits(&[IgnoresScales])
        .types(&[I32]).max_rank(4)
        .versions(&[v(1, [2, 13, 0])]),
    op(161, "right_shift", Written)
        .operands(2..=2).traits(&[IgnoresScales])
        .types(&[I32]).max_rank(4)
        .versions(&[v(1, [2, 13, 0])]),
    op(162, "stablehlo_logistic", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(163, "stablehlo_add", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 16, 0])]),
    op(164, "stablehlo_divide", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(165, "stablehlo_multiply", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 16, 0])]),
    op(166, "stablehlo_maximum", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 16, 0])]),
    op(167, "stablehlo_reshape", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(168, "stablehlo_clamp", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(169, "stablehlo_concatenate", Read)
        .options(Second(1), &[("dimension", Long)])
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(170, "stablehlo_broadcast_in_dim", Read)
        .options(Second(2), &[("broadcast_dimensions", Longs)])
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(171, "stablehlo_convolution", Read)
        .options(Second(4), &[
            ("window_strides", Longs), ("padding", Longs), ("lhs_dilation", Longs), ("rhs_dilation", Longs),
            ("window_reversal", Blob), ("input_batch_dimension", Long), ("input_feature_dimension", Long),
            ("input_spatial_dimensions", Longs), ("kernel_input_feature_dimension", Long),
            ("kernel_output_feature_dimension", Long), ("kernel_spatial_dimensions", Longs),
            ("output_batch_dimension", Long), ("output_feature_dimension", Long),
            ("output_spatial_dimensions", Longs), ("feature_group_count", Long), ("batch_group_count", Long),
            ("precision_config", Ints),
        ])
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(172, "stablehlo_slice", Read)
        .options(Second(3), &[("start_indices", Longs), ("limit_indices", Longs), ("strides", Longs)])
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(174, "stablehlo_reduce", Read)
        .options(Second(6), &[("dimensions", Longs), ("body_subgraph", Subgraph)])
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(175, "stablehlo_abs", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(176, "stablehlo_and", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(177, "stablehlo_cosine", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(178, "stablehlo_exponential", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(179, "stablehlo_floor", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(180, "stablehlo_log", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(181, "stablehlo_minimum", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 16, 0])]),
    op(182, "stablehlo_negate", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(183, "stablehlo_or", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(184, "stablehlo_power", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(185, "stablehlo_remainder", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(186, "stablehlo_rsqrt", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(187, "stablehlo_select", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(188, "stablehlo_subtract", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(189, "stablehlo_tanh", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(190, "stablehlo_scatter", Read)
        .options(Second(7), &[
            ("indices_are_sorted", Bool(false)), ("update_window_dims", Longs), ("inserted_window_dims", Longs),
            ("scatter_dims_to_operand_dims", Longs), ("index_vector_dim", Long), ("unique_indices", Bool(false)),
            ("update_subgraph", Subgraph),
        ])
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 15, 0])]),
    op(191, "stablehlo_compare", Read)
        .options(Second(8), &[("comparison_direction", Int(0)), ("compare_type", Int(0))])
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(192, "stablehlo_convert", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(193, "stablehlo_dynamic_slice", Read)
        .options(Second(9), &[("slice_sizes", Longs)])
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(194, "stablehlo_dynamic_update_slice", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(195, "stablehlo_pad", Read)
        .options(Second(10), &[("edge_padding_low", Longs), ("edge_padding_high", Longs), ("interior_padding", Longs)])
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 16, 0])]),
    op(196, "stablehlo_iota", Read)
        .options(Second(11), &[("iota_dimension", Long)])
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(197, "stablehlo_dot_general", Read)
        .options(Second(12), &[
            ("lhs_batching_dimensions", Longs), ("rhs_batching_dimensions", Longs),
            ("lhs_contracting_dimensions", Longs), ("rhs_contracting_dimensions", Longs), ("precision_config", Ints),
        ])
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(198, "stablehlo_reduce_window", Read)
        .options(Second(13), &[
            ("window_dimensions", Longs), ("window_strides", Longs), ("base_dilations", Longs),
            ("window_dilations", Longs), ("padding", Longs), ("body_subgraph", Subgraph),
        ])
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 16, 0])]),
    op(199, "stablehlo_sort", Read)
        .options(Second(14), &[("dimension", Long), ("is_stable", Bool(false)), ("comparator_subgraph", Subgraph)])
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(200, "stablehlo_while", Read)
        .options(Second(15), &[("cond_subgraph", Subgraph), ("body_subgraph", Subgraph)])
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(201, "stablehlo_gather", Read)
        .options(Second(16), &[
            ("offset_dims", Longs), ("collapsed_slice_dims", Longs), ("start_index_map", Longs),
            ("index_vector_dim", Long), ("slice_sizes", Longs), ("indices_are_sorted", Bool(false)),
        ])
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 16, 0])]),
    op(202, "stablehlo_transpose", Read)
        .options(Second(17), &[("permutation", Longs)])
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(203, "dilate", Read)
        .operands(3..=3).traits(&[SharesScale])
        .versions(&[v(1, [2, 15, 0])]),
    op(204, "stablehlo_rng_bit_generator", Kept)
        .options(Second(19), &[("algorithm", Keyword(&["DEFAULT", "PHILOX", "THREEFRY"]))])
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 15, 0])]),
    op(205, "reduce_window", Opaque)
        .options(Second(20), &[("reduce_function", Int(0))])
        .operands(1..=MANY)
        .versions(&[v(1, [2, 15, 0])]),
    op(206, "stablehlo_composite", Read)
        .options(Second(21), &[
            ("name", Text), ("decomposition_subgraph", Subgraph), ("composite_attributes", Blob), UNUSED,
            ("composite_version", Int(0)),
        ])
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(207, "stablehlo_shift_left", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(208, "stablehlo_cbrt", Read)
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
    op(209, "stablehlo_case", Read)
        .options(Second(23), &[("branch_subgraphs", Subgraphs)])
        .operands(0..=MANY).results(0..=MANY)
        .versions(&[v(1, [2, 17, 0])]),
];
