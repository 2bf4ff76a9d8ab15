"""Files for the GPU delegate, judged by LiteRT's own analyser of what the delegate takes."""

import json
import subprocess

import numpy as np
import pytest
from ai_edge_litert._pywrap_analyzer_wrapper import ModelAnalyzer
from core_text import real, weights, write
from judge import EXAMPLES, TFMILL, assert_same, parse, run_in_litert, run_in_tfmill, tfmill


def suits_delegate(file):
    return "GPU COMPATIBILITY WARNING" not in ModelAnalyzer(str(file), True, True)


def fallbacks(model):
    printed = subprocess.run([TFMILL, "inspect", model, "--json"], capture_output=True, check=True).stdout
    return json.loads(printed)["blockers"]["gpu"]


def rows(f, x):
    return f.reshape(x, [4, 16])


UNARY = [
    "abs",
    "cos",
    "elu",
    "exp",
    "floor",
    "gelu",
    "hard_swish",
    "log",
    "neg",
    "relu",
    "relu6",
    "rsqrt",
    "sigmoid",
    "sin",
    "sqrt",
    "square",
    "tanh",
]
BINARY = ["add", "sub", "mul", "div", "max", "min", "pow", "floor_div", "floor_mod", "squared_difference"]
COMPARISONS = ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]
WINDOW = {"strides": [1, 1], "dilations": [1, 1], "padding": "same"}
AS_THEY_ARE = {
    **{name: lambda f, x, name=name: getattr(f, name)(x) for name in UNARY},
    **{name: lambda f, x, name=name: getattr(f, name)(f.exp(x), x) for name in BINARY},
    **{name: lambda f, x, name=name: f.select(getattr(f, name)(x, 1.0), x, f.neg(x)) for name in COMPARISONS},
    "conv": lambda f, x: f.conv(x, weights(3, 3, 4, 2), window=WINDOW),
    "matmul": lambda f, x: f.softmax(f.matmul(rows(f, x), weights(16, 3))),
    "batch_matmul": lambda f, x: f.matmul(x, f.tanh(x)),
    "concat": lambda f, x: f.concat(x, f.neg(x), 3),
    "transpose": lambda f, x: f.transpose(x, [0, 2, 1, 3]),
    "tile": lambda f, x: f.tile(x, [1, 2, 1, 1]),
    "space_to_depth": lambda f, x: f.space_to_depth(x, block=2),
    "gather": lambda f, x: f.gather(x, [3, 0], 1),
}
REWRITTEN = {
    "log_softmax": lambda f, x: f.softmax(x, log=True),
    "l2_normalize": lambda f, x: f.l2_normalize(x),
    "clip": lambda f, x: f.min(f.relu(f.sin(x)), 1.0),
    "clip_of_scalar": lambda f, x: f.min(f.relu(f.reshape(f.slice(x, [0] * 4, [1] * 4), np.int32([]))), 1.0),
    "slice_of_matrix": lambda f, x: f.slice(f.exp(rows(f, x)), [1, 2], [2, 3]),
    "stride_of_matrix": lambda f, x: f.strided_slice(f.exp(rows(f, x)), [0, 1], [4, 16], [2, 3]),
    "index": lambda f, x: f.strided_slice(x, [0, -1], [1, 0], [1, 1], masks={"shrink": 2}),
    "unstack": lambda f, x: f.unstack(x, axis=3, count=4, results=4),
    "pad_of_matrix": lambda f, x: f.pad(f.exp(rows(f, x)), [[0, 1], [2, 0]]),
    "broadcast": lambda f, x: f.broadcast_to(x, [3, 4, 4, 4]),
    "two_ranks": lambda f, x: f.add(x, f.matmul(rows(f, x), weights(16, 4))),
    "outer_product": lambda f, x: f.mul(f.reshape(x, [1, 64, 1]), f.reshape(f.exp(x), [1, 1, 64])),
    "update_slice": lambda f, x: f.update_slice(f.exp(x), f.slice(x, [0] * 4, [1, 2, 4, 4]), [0, 1, 0, 0]),
    "depth_multiplier": lambda f, x: f.conv(x, weights(3, 3, 1, 12), window=WINDOW),
    "gather_by_matrix": lambda f, x: f.gather(f.exp(rows(f, x)), [[3, 0], [1, 1]], 0),
}
REFUSED = {
    "TOPK_V2": lambda f, x: f.top_k(x, 2, results=2),
    "REVERSE_V2": lambda f, x: f.reverse(x, [1, 2]),
    "at most 4 axes": lambda f, x: f.transpose(f.reshape(x, [2, 2, 2, 2, 4]), [4, 3, 2, 1, 0]),
}


def source_and_plain_file(folder, body):
    x = real(1, 4, 4, 4, low=0.1)
    source = write(folder, body, [x])
    tfmill("convert", source, "-o", folder / "plain.tflite", "--no-verify")
    return source, folder / "plain.tflite", [x.arrays[:1]]


@pytest.mark.parametrize("name", AS_THEY_ARE)
def test_inspect_and_the_analyser_agree_on_what_the_delegate_takes(tmp_path, name):
    _, plain, _ = source_and_plain_file(tmp_path, AS_THEY_ARE[name])
    assert suits_delegate(plain)
    assert fallbacks(plain) == []


@pytest.mark.parametrize("name", REWRITTEN)
def test_what_would_fall_back_is_rewritten(tmp_path, name):
    source, plain, calls = source_and_plain_file(tmp_path, REWRITTEN[name])
    assert fallbacks(plain) and not fallbacks(source)
    file = tmp_path / "gpu.tflite"
    tfmill("convert", source, "-o", file, "--target", "gpu")
    assert suits_delegate(file) and not fallbacks(file)
    assert_same(run_in_litert(file, calls), run_in_tfmill(source, calls))


@pytest.mark.parametrize("reason", REFUSED)
def test_what_cannot_be_rewritten_is_refused_and_listed(tmp_path, reason):
    source, plain, _ = source_and_plain_file(tmp_path, REFUSED[reason])
    assert reason in tfmill("convert", source, "-o", tmp_path / "gpu.tflite", "--target", "gpu", status=1)
    assert reason in str(fallbacks(plain)) and reason in str(fallbacks(source))


@pytest.mark.parametrize("scheme", ["float16", "int8"])
def test_a_quantised_classifier_stays_on_the_gpu_with_static_shapes(tmp_path, scheme):
    np.save(tmp_path / "samples.npy", np.random.default_rng(0).uniform(0, 255, (8, 8, 8, 1)).astype("float32"))
    file = tmp_path / "gpu.tflite"
    flags = ["-q", scheme, *(["--calibration", tmp_path / "samples.npy"] if scheme == "int8" else [])]
    tfmill("convert", EXAMPLES / "digits/model", "-o", file, "--target", "gpu", *flags)
    assert suits_delegate(file)
    assert all(tensor.shapeSignature is None for tensor in parse(file).subgraphs[0].tensors)
