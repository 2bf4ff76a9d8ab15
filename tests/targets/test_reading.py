"""Operators that tfmill reads, in files that it did not write."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from flat_models import RANDOM, Tensor, buffer, build, check, fed, fixed, floats, out, save, state, table
from flatbuffers import flexbuffers
from judge import TFMILL, assert_same, run_in_litert, run_in_tfmill, tfmill

INTS = np.int32
RELU, RELU6, TANH = 1, 3, 4
STRIDES = {"strideW": 2, "strideH": 1}
POOL = table("Pool2DOptions", filterWidth=3, filterHeight=2, fusedActivationFunction=RELU, **STRIDES)
X = fed((2, 4, 6, 3))

FLOAT_OPS = {
    "ADD_N": ([X, X, X], [out()]),
    "RELU_0_TO_1": ([X], [out()]),
    "RANK": ([X], [out(dtype=INTS)]),
    "ZEROS_LIKE": ([X], [out()]),
    "L2_POOL_2D": ([X], [out()], POOL),
    "SOFTMAX": ([X], [out()], table("SoftmaxOptions", beta=2.5)),
    "LOCAL_RESPONSE_NORMALIZATION": (
        [fed((1, 2, 2, 7))],
        [out()],
        table("LocalResponseNormalizationOptions", radius=2, bias=1.5, alpha=0.3, beta=0.75),
    ),
    "FULLY_CONNECTED": (
        [X, fixed((5, 18)), None],
        [out()],
        table("FullyConnectedOptions", fusedActivationFunction=RELU),
    ),
    "RESHAPE": ([X], [out()], table("ReshapeOptions", newShape=[-1, 9])),
    "STRIDED_SLICE": ([fed((9,)), fed([2]), fed([4]), fed([1])], [out()], table("StridedSliceOptions", offset=True)),
    "SELECT": ([fed(np.array([True, False])), X, fed((2, 4, 6, 3))], [out()]),
    "BROADCAST_ARGS": ([fed([3, 1, 2]), fed([4, 1])], [out(dtype=INTS)]),
    "BUCKETIZE": ([fed([-1.0, 0.0, 0.5, 2.0])], [out(dtype=INTS)], table("BucketizeOptions", boundaries=[-0.5, 0, 2])),
    "MATRIX_DIAG": ([fed((2, 3))], [out()]),
    "MATRIX_SET_DIAG": ([fed((2, 4, 3)), fed((2, 3))], [out()]),
    "SCATTER_ND": ([fed([[1], [3], [1]]), fed((3, 2)), fixed([4, 2])], [out()]),
    "SPARSE_TO_DENSE": ([fed([[0, 1], [2, 0]]), fixed([3, 2]), fed(7.0), fed(-1.0)], [out()]),
    "SEGMENT_SUM": ([fed((4, 2)), fed([0, 0, 1, 2])], [out()]),
    "EMBEDDING_LOOKUP": ([fed([2, 0, 2]), fixed((3, 4))], [out()]),
    "EMBEDDING_LOOKUP_SPARSE": (
        [fed([1, 3, 0]), fed([[0, 0], [2, 0], [2, 1]]), fed([3, 2]), fed([1.0, 2.0, 4.0]), fixed((4, 3))],
        [out()],
        table("EmbeddingLookupSparseOptions", combiner=2),
    ),
    "HASHTABLE_LOOKUP": ([fed([7, 1, 99, -11]), fixed([-11, 0, 7]), fixed((3, 2))], [out(), out(dtype=np.uint8)]),
    "DILATE": ([fed((3, 2)), fixed([2, 3]), fixed(9.0)], [out()]),
    "STABLEHLO_MULTIPLY": ([X, X], [out()]),
    "STABLEHLO_PAD": (
        [fed((3, 4)), fed(9.0)],
        [out()],
        table("StablehloPadOptions", edgePaddingLow=[1, -1], edgePaddingHigh=[-2, 2], interiorPadding=[1, 0]),
    ),
    "STABLEHLO_GATHER": (
        [fed((5, 4)), fed([[1, 0], [9, 2], [3, 1]])],
        [out(3, 2, 3)],
        table(
            "StablehloGatherOptions",
            offsetDims=[1, 2],
            collapsedSliceDims=[],
            startIndexMap=[0, 1],
            indexVectorDim=1,
            sliceSizes=[2, 3],
        ),
    ),
    "NON_MAX_SUPPRESSION_V4": (
        [fed((20, 4)), fed((20,)), fixed(15), fixed(0.2), fixed(0.0)],
        [out(dtype=INTS), out(dtype=INTS)],
    ),
}


@pytest.mark.parametrize("name", FLOAT_OPS)
def test_float_ops(tmp_path, name):
    check(tmp_path, name, *FLOAT_OPS[name])


@pytest.mark.parametrize(
    ("begin", "length", "stride", "mask"),
    [(-3, 3, 1, 0), (-9, 5, 1, 0), (2, 2, 1, 1), (9, -2, -1, 0), (-2, -3, -2, 0), (0, -2, -1, 1)],
)
def test_an_offset_counts_from_where_the_slice_starts(tmp_path, begin, length, stride, mask):
    x = fed(np.arange(12, dtype=np.float32).reshape(2, 6))
    options = table("StridedSliceOptions", offset=True, beginMask=mask << 1, shrinkAxisMask=1)
    check(tmp_path, "STRIDED_SLICE", [x, fed([1, begin]), fixed([1, length]), fixed([1, stride])], [out()], options)


@pytest.mark.parametrize("algorithm", range(3))
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_random_bits_are_litert_s(tmp_path, algorithm, dtype):
    inputs = [fed(np.uint64([7, 11]))]
    outputs = [out(2, dtype=np.uint64), out(3, 4, dtype=dtype)]
    options = table("StablehloRngBitGeneratorOptions", algorithm=algorithm)
    assert check(tmp_path, "STABLEHLO_RNG_BIT_GENERATOR", inputs, outputs, options) == ["STABLEHLO_RNG_BIT_GENERATOR"]


# The scale and zero point of numbers from -1 to 1.
SCHEMES = {np.uint8: (1 / 120, 125), np.int8: (1 / 120, -3), np.int16: (1 / 32000, 0)}
LAYERS = {
    "CONV_2D": ((4, 2, 3, 3), 0, table("Conv2DOptions", fusedActivationFunction=RELU6, **STRIDES)),
    "DEPTHWISE_CONV_2D": ((1, 2, 3, 6), 3, table("DepthwiseConv2DOptions", depthMultiplier=2, **STRIDES)),
    "FULLY_CONNECTED": ((5, 3), 0, table("FullyConnectedOptions", keepNumDims=True)),
    "TRANSPOSE_CONV": ((4, 2, 3, 3), 0, table("TransposeConvOptions", **STRIDES)),
}


def stored(tensor, dtype, width=1):
    return tensor.quantised(dtype, width * SCHEMES[dtype][0], SCHEMES[dtype][1])


def int8_weights(shape, axis=None):
    return fixed(shape).quantised(
        np.int8, 1 / 127 if axis is None else RANDOM.uniform(1, 2, shape[axis]) / 127, axis=axis or 0
    )


@pytest.mark.parametrize("dtype", SCHEMES)
@pytest.mark.parametrize("name", LAYERS)
def test_integer_layers_stay_one_operator(tmp_path, name, dtype):
    shape, axis, options = LAYERS[name]
    x, kernel = stored(X, dtype), stored(fixed(shape), dtype) if dtype is np.uint8 else int8_weights(shape, axis)
    bias = fixed((shape[axis],)).quantised(
        np.int64 if dtype is np.int16 else np.int32, np.float32(kernel.scales) * x.scales[0]
    )
    inputs = [fixed([2, 4, 12, 4]), kernel, x, bias] if name == "TRANSPOSE_CONV" else [x, kernel, bias]
    assert check(tmp_path, name, inputs, [stored(out(), dtype, 6)], options, steps=1) == [name]


@pytest.mark.parametrize("dtype", SCHEMES)
@pytest.mark.parametrize(
    ("name", "operands", "width", "options"),
    [
        ("ADD", [X, fixed((3,))], 2, table("AddOptions", fusedActivationFunction=RELU, potScaleInt16=False)),
        ("SUB", [X, fed((6, 1))], 2, table("SubOptions", potScaleInt16=False)),
        ("MUL", [X, fed((6, 1))], 1, table("MulOptions")),
        ("AVERAGE_POOL_2D", [X], 1, POOL),
        ("MAX_POOL_2D", [X], 1, POOL),
        ("MEAN", [X, [1, 2]], 0.5, table("ReducerOptions")),
        ("LEAKY_RELU", [X], 1, table("LeakyReluOptions", alpha=0.3)),
        ("CONCATENATION", [X, X], 1, table("ConcatenationOptions", axis=-1)),
        ("PAD", [X, [[0, 0], [1, 0], [0, 2], [0, 0]]], 1, None),
        ("TRANSPOSE", [X, [0, 3, 1, 2]], 1, None),
        ("RESIZE_NEAREST_NEIGHBOR", [X, [7, 9]], 1, table("ResizeNearestNeighborOptions")),
        ("QUANTIZE", [X], 3, None),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_integer_ops_stay_one_operator(tmp_path, name, operands, width, options, dtype):
    inputs = [stored(each, dtype) if isinstance(each, Tensor) else fixed(each) for each in operands]
    assert check(tmp_path, name, inputs, [stored(out(), dtype, width)], options, steps=1) == [name]


@pytest.mark.parametrize(
    ("name", "operands"),
    [
        ("RESHAPE", [[-1, 9]]),
        ("TRANSPOSE", [[0, 3, 1, 2]]),
        ("SLICE", [[0, 1, 1, 0], [2, 2, 3, 3]]),
        ("STRIDED_SLICE", [[0, 1, 1, 0], [2, 2, 3, 3], [1, 1, 1, 1]]),
        ("TILE", [[1, 2, 1, 1]]),
        ("GATHER", [[1, 0]]),
        ("GATHER_ND", [[[1, 0]]]),
        ("REVERSE_V2", [[1]]),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_moves_copy_bytes_whatever_the_scales(tmp_path, name, operands):
    check(tmp_path, name, [stored(X, np.int8), *map(fixed, operands)], [stored(out(), np.int8, 2)])


def test_each_part_of_a_split_keeps_its_bytes(tmp_path):
    parts = [stored(out(), np.int8, width) for width in (1, 2)]
    check(tmp_path, "SPLIT", [fixed(0), stored(X, np.int8)], parts, table("SplitOptions", numSplits=2))


def steps_of(values, scale=0.1, zero=3, dtype=np.int8):
    """An input that holds these integers."""
    return Tensor(np.array(values, dtype), "input", (scale,), zero)


ROW, OTHER_ROW = steps_of([100, -50, 3, 0]), steps_of([7, -9, 2, 1], 0.5, -20)
MASK = fed(np.array([True, False, False, True]))
UNSCALED = {
    "AVERAGE_POOL_2D": ([stored(X, np.int8)], POOL),
    "MAX_POOL_2D": ([stored(X, np.int8)], POOL),
    "RESIZE_BILINEAR": ([stored(X, np.int8), fixed([7, 9])], table("ResizeBilinearOptions")),
    "PAD": ([ROW, fixed([[1, 2]])], None),
    "PADV2": ([ROW, fixed([[1, 2]]), steps_of(5, 0.25, -7)], None),
    "MAXIMUM": ([ROW, OTHER_ROW], None),
    "MINIMUM": ([ROW, OTHER_ROW], None),
    "SELECT": ([MASK, ROW, OTHER_ROW], None),
    "SELECT_V2": ([MASK, ROW, OTHER_ROW], None),
    "DYNAMIC_UPDATE_SLICE": ([ROW, steps_of([7, -9], 0.5), fixed([1])], None),
    "SPARSE_TO_DENSE": ([fixed([0, 2, 3, 5]), fixed([6]), ROW, steps_of(5)], table("SparseToDenseOptions")),
    "MATRIX_SET_DIAG": ([steps_of([[1, 2], [3, 4]]), steps_of([7, -9], 0.5)], None),
    "DILATE": ([ROW, fixed([2]), steps_of(5)], None),
    "ONE_HOT": ([fed([1, 0]), fixed(3), steps_of(90), steps_of(-20)], table("OneHotOptions", axis=-1)),
    "NEG": ([ROW], None),
    "FLOOR_DIV": ([ROW, OTHER_ROW], None),
    "FLOOR_MOD": ([ROW, OTHER_ROW], None),
    "RIGHT_SHIFT": ([ROW, steps_of([1, 2, 0, 3])], None),
    "BITWISE_XOR": ([ROW, OTHER_ROW], None),
    "MATRIX_DIAG": ([ROW], None),
    "SCATTER_ND": ([fed([[1], [4], [1], [0]]), ROW, fixed([5])], None),
}


@pytest.mark.parametrize("name", UNSCALED)
def test_some_kernels_do_not_rescale(tmp_path, name):
    inputs, options = UNSCALED[name]
    rounds = name in ("AVERAGE_POOL_2D", "RESIZE_BILINEAR")
    check(tmp_path, name, inputs, [out().quantised(np.int8, 0.25, -7)], options, steps=int(rounds))


def test_a_reversed_sequence_keeps_its_bytes(tmp_path):
    inputs = [steps_of([[1, 2, 3], [4, 5, 6]], dtype=np.uint8), fed([2, 3])]
    options = table("ReverseSequenceOptions", seqDim=1)
    check(tmp_path, "REVERSE_SEQUENCE", inputs, [out().quantised(np.uint8, 0.25, 7)], options)


def test_a_hash_table_gives_its_stored_bytes(tmp_path):
    inputs = [fed([7, 1, -11]), fixed([-11, 0, 7]), steps_of([[1, 2], [3, 4], [5, 6]])]
    check(tmp_path, "HASHTABLE_LOOKUP", inputs, [out().quantised(np.int8, 0.25, -7), out(dtype=np.uint8)])


def test_where_finds_the_stored_zeros(tmp_path):
    check(tmp_path, "WHERE", [ROW], [out(dtype=np.int64)])


@pytest.mark.parametrize("name", ["ADD", "MUL", "LESS"])
def test_the_scales_of_int32_are_ignored(tmp_path, name):
    inputs = [steps_of([1, 70], 0.5, 0, INTS), steps_of([2, 2], 0.1, 0, INTS)]
    check(tmp_path, name, inputs, [out(dtype=bool) if name == "LESS" else out().quantised(INTS, 0.3)])


@pytest.mark.parametrize(("name", "scale", "zero"), [("LOGISTIC", 256, -128), ("SOFTMAX", 256, -128), ("TANH", 128, 0)])
def test_integer_ops_with_a_fixed_range(tmp_path, name, scale, zero):
    options = table("SoftmaxOptions", beta=1.0) if name == "SOFTMAX" else None
    assert check(
        tmp_path, name, [stored(X, np.int8)], [out().quantised(np.int8, 1 / scale, zero)], options, steps=1
    ) == [name]


@pytest.mark.parametrize("is_per_channel", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_hybrid_layers_stay_one_operator(tmp_path, name, is_per_channel):
    shape, axis, options = LAYERS[name]
    kernel = int8_weights(shape, axis if is_per_channel or name == "DEPTHWISE_CONV_2D" else None)
    inputs = [fixed([2, 4, 12, 4]), kernel, X] if name == "TRANSPOSE_CONV" else [X, kernel]
    assert check(tmp_path, name, [*inputs, fixed((shape[axis],))], [out()], options, tolerance=1e-4) == [name]


def test_weights_of_four_bits(tmp_path):
    values = RANDOM.integers(-8, 8, (3, 4)).astype(np.int8)
    nibbles = values.reshape(-1, 2).view(np.uint8) & 15
    packed = Tensor(values, "constant", (0.25,), data=(nibbles[:, 0] | nibbles[:, 1] << 4).tobytes(), type_name="INT4")
    check(tmp_path, "DEQUANTIZE", [packed], [out()])


def test_sparse_weights_in_blocks(tmp_path):
    def indices(values):
        return table("Uint8Vector", values=values)

    listed = table(
        "DimensionMetadata",
        format=1,
        arraySegmentsType=3,
        arraySegments=indices([0, 2, 2, 3]),
        arrayIndicesType=3,
        arrayIndices=indices([0, 2, 1]),
    )
    levels = [table("DimensionMetadata", denseSize=3), listed, table("DimensionMetadata", denseSize=2)]
    layout = table("SparsityParameters", traversalOrder=[0, 1, 2], blockMap=[1], dimMetadata=levels)
    check(tmp_path, "DENSIFY", [Tensor(floats((3, 6)), "constant", sparsity=layout, data=floats(6).tobytes())], [out()])


BATCH, STEPS, FEATURES, UNITS = 2, 5, 3, 4


def lstm_weights(extras=(), matrix=fixed):
    width = 6 if "projection" in extras else UNITS
    gates = [matrix((UNITS, FEATURES)) for _ in range(4)] + [matrix((UNITS, width)) for _ in range(4)]
    gates += [matrix((UNITS,)) if "peepholes" in extras else None for _ in range(3)] + [
        fixed((UNITS,)) for _ in range(4)
    ]
    if "coupled" in extras:
        gates[0] = gates[4] = gates[8] = gates[11] = None
    projection = [matrix((width, UNITS)), fixed((width,))] if "projection" in extras else [None, None]
    return gates + projection, [state(BATCH, width), state(BATCH, UNITS)]


@pytest.mark.parametrize(
    "extras",
    [(), ("time major", "peepholes", "projection"), ("coupled", "normalised"), ("hybrid", "projection")],
    ids=str,
)
def test_lstms_keep_their_state(tmp_path, extras):
    gates, states = lstm_weights(extras, int8_weights if "hybrid" in extras else fixed)
    scales = [None, *(fixed((UNITS,)) for _ in range(3))] if "normalised" in extras else []
    is_time_major = "time major" in extras
    x = fed((STEPS, BATCH, FEATURES) if is_time_major else (BATCH, STEPS, FEATURES))
    options = table(
        "UnidirectionalSequenceLSTMOptions",
        fusedActivationFunction=TANH,
        cellClip=0.7,
        projClip=0.9,
        timeMajor=is_time_major,
    )
    name = "UNIDIRECTIONAL_SEQUENCE_LSTM"
    assert check(tmp_path, name, [x, *gates, *states, *scales], [out()], options, tolerance=1e-4) == [name]


def test_lstm_cells(tmp_path):
    gates, states = lstm_weights(["peepholes"])
    check(
        tmp_path,
        "LSTM",
        [fed((BATCH, FEATURES)), *gates, *states],
        [out()],
        table("LSTMOptions", fusedActivationFunction=TANH),
    )


@pytest.mark.parametrize("extra", ["none", "weighted", "backward"])
def test_bidirectional_layers(tmp_path, extra):
    x, second = fed((STEPS, BATCH, FEATURES)), None if extra == "none" else fed((STEPS, BATCH, FEATURES))
    extra_weights = [fixed((UNITS, FEATURES)) if extra == "weighted" else None for _ in range(8)]
    (forward, forward_states), (backward, backward_states) = lstm_weights(), lstm_weights(["peepholes"])
    inputs = [x, *forward, *backward, *forward_states, *backward_states, second, *extra_weights]
    options = table("BidirectionalSequenceLSTMOptions", fusedActivationFunction=TANH, mergeOutputs=True)
    check(tmp_path, "BIDIRECTIONAL_SEQUENCE_LSTM", inputs, [out()], options)
    options = table("BidirectionalSequenceRNNOptions", fusedActivationFunction=TANH, timeMajor=True)
    check(
        tmp_path,
        "BIDIRECTIONAL_SEQUENCE_RNN",
        [x, *rnn_weights(), *rnn_weights(), second, *extra_weights[:2]],
        [out(), out()],
        options,
    )


def rnn_weights():
    return [fixed((UNITS, FEATURES)), fixed((UNITS, UNITS)), fixed((UNITS,)), state(BATCH, UNITS)]


def test_simple_recurrent_layers(tmp_path):
    check(
        tmp_path,
        "RNN",
        [fed((BATCH, FEATURES)), *rnn_weights()],
        [out()],
        table("RNNOptions", fusedActivationFunction=RELU),
    )
    options = table("SequenceRNNOptions", fusedActivationFunction=TANH, timeMajor=True)
    check(tmp_path, "UNIDIRECTIONAL_SEQUENCE_RNN", [fed((STEPS, BATCH, FEATURES)), *rnn_weights()], [out()], options)


def test_svdf(tmp_path):
    x, features, times, bias, memory = (
        fed((BATCH, FEATURES)),
        fixed((8, FEATURES)),
        fixed((8, 5)),
        fixed((4,)),
        state(BATCH, 40),
    )
    options = table("SVDFOptions", rank=2, fusedActivationFunction=RELU)
    check(tmp_path, "SVDF", [x, features, times, bias, memory], [out()], options)
    inputs = [stored(x, np.int8), features.quantised(np.int8, 1 / 127), stored(times, np.int16)]
    inputs += [bias.quantised(np.int32, 4 / 32000**2), stored(memory, np.int16, 4)]
    check(tmp_path, "SVDF", inputs, [stored(out(), np.int8, 6)], options, steps=1)


@pytest.mark.parametrize("is_regular", [False, True])
def test_detection_post_processing(tmp_path, is_regular):
    scales = {f"{axis}_scale": scale for axis, scale in zip("yxhw", (10.0, 9.0, 5.0, 4.0), strict=True)}
    options = {"max_detections": 8, "max_classes_per_detection": 1, "detections_per_class": 3, "num_classes": 3}
    options |= {"use_regular_nms": is_regular, "nms_score_threshold": 0.1, "nms_iou_threshold": 0.4, **scales}
    inputs = [fed((1, 60, 4)), fed((1, 60, 4)), fixed(np.abs(floats((60, 4))))]
    check(tmp_path, "TFLite_Detection_PostProcess", inputs, [out()] * 4, custom=flexbuffers.Dumps(options))


def test_audio_features(tmp_path):
    options = {"window_size": 50, "stride": 20, "magnitude_squared": True}
    check(tmp_path, "AudioSpectrogram", [fed((200, 2))], [out()], custom=flexbuffers.Dumps(options))
    options = {
        "upper_frequency_limit": 4000,
        "lower_frequency_limit": 20,
        "filterbank_channel_count": 20,
        "dct_coefficient_count": 7,
    }
    check(
        tmp_path, "Mfcc", [fed(np.abs(floats((1, 3, 257)))), fed([16000])], [out()], custom=flexbuffers.Dumps(options)
    )


@pytest.mark.parametrize(("axis", "expected"), [(None, ["GATHER", "DEQUANTIZE"]), (0, ["EMBEDDING_LOOKUP"])])
def test_only_the_picked_embeddings_are_dequantised(tmp_path, axis, expected):
    assert check(tmp_path, "EMBEDDING_LOOKUP", [fed([2, 0, 2]), int8_weights((5, 4), axis)], [out()]) == expected


@pytest.mark.parametrize("name", ["RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"])
def test_a_seed_fixes_the_first_random_numbers(tmp_path, name):
    inputs, output = ([fed((1, 5)), fixed(9)], out(dtype=INTS)) if name == "MULTINOMIAL" else ([fed([3, 5])], out())
    check(tmp_path, name, inputs, [output], table("RandomOptions", seed=3, seed2=4), call_count=1)


def test_a_batch_of_one_may_grow(tmp_path):
    options = table("FullyConnectedOptions", keepNumDims=True)
    model = build("FULLY_CONNECTED", [fed((1, 2, 4)), fixed((3, 4)), None], [out(1, 2, 3)], options)
    path, calls = save(tmp_path / "model.tflite", model), [[floats((rows, 2, 4))] for rows in (1, 3, 1, 2)]
    assert_same(run_in_tfmill(path, calls), run_in_litert(path, calls))
    np.save(tmp_path / "long.npy", floats((1, 5, 4)))
    assert "the model takes [1, 2, 4]" in tfmill("run", path, "--input", tmp_path / "long.npy", status=1)


def test_a_file_that_holds_its_batch_says_so(tmp_path):
    path = save(tmp_path / "model.tflite", build("RESHAPE", [fed((1, 2, 2)), fixed([1, 4])], [out(1, 4)]))
    np.save(tmp_path / "three.npy", floats((3, 2, 2)))
    assert "were resized" in tfmill("run", path, "--input", tmp_path / "three.npy", status=1)


@pytest.mark.parametrize(("field", "value", "reason"), [("type", 14, "type 14"), ("externalBuffer", 1, "another file")])
def test_a_tensor_that_cannot_be_read_stops_only_running_and_converting(tmp_path, field, value, reason):
    model = build("ADD", [fed((2,)), fixed((2,))], [out(2)])
    setattr(model.subgraphs[0].tensors[1], field, value)
    path = save(tmp_path / "model.tflite", model)
    assert reason in subprocess.check_output([TFMILL, "inspect", path], text=True)
    assert reason in tfmill("run", path, "--input", "arg0=[1, 2]", status=1)
    assert reason in tfmill("convert", path, "-o", tmp_path / "new.tflite", status=1)


def test_seeded_integers_are_tensorflows_in_every_call(tmp_path):
    folder = Path(__file__).parents[1] / "fixtures/decoders"
    tfmill("convert", folder / "model", "-s", "draw", "-o", tmp_path / "draw.tflite")
    draw = Interpreter(str(tmp_path / "draw.tflite")).get_signature_runner()
    for call in (2, 3):
        np.testing.assert_equal(draw(**np.load(folder / f"in{call}.npz")), dict(np.load(folder / f"out{call}.npz")))


def test_cudnn_layers_become_builtins(tmp_path):
    folder = Path(__file__).parents[1] / "fixtures/cudnn"
    tfmill("convert", folder / "model", "-o", tmp_path / "cudnn.tflite", "--input", folder / "in0.npz")
    run = Interpreter(str(tmp_path / "cudnn.tflite")).get_signature_runner()
    for call in (0, 1):
        found, expected = run(**np.load(folder / f"in{call}.npz")), np.load(folder / f"out{call}.npz")
        assert_same([[found[name] for name in expected]], [list(expected.values())])


def test_signatures_for_tensorflow_serving_name_the_inputs_and_outputs(tmp_path):
    def field(number, text):
        return chr(number << 3 | 2) + chr(len(text)) + text

    def signature(tensor):
        ports = [(1, "x", tensor), (2, "y", "result0")]
        return "".join(field(side, field(1, alias) + field(2, field(1, name))) for side, alias, name in ports)

    model = build("NEG", [fed((2,))], [out(2)])
    model.metadata = [table("Metadata", name="signature_defs_metadata", buffer=len(model.buffers))]
    model.buffers.append(buffer(bytes(flexbuffers.Dumps({"negate": signature("arg0:0"), "stale": signature("gone")}))))
    path = save(tmp_path / "model.tflite", model)
    tfmill("run", path, "-s", "negate", "--input", "x=[1, -2]", "--output", tmp_path / "out.npz")
    np.testing.assert_equal(dict(np.load(tmp_path / "out.npz")), {"y": [-1, 2]})
    assert 'one of: "negate"\n' in tfmill("run", path, "-s", "stale", status=1)
