"""Files for TFLite Micro, in its own interpreter, and as C++ source."""

import importlib
import re
import subprocess
from pathlib import Path

import interpreters
import numpy as np
import pytest
from core_text import Input, N, given, real, tensor_type, weights, write
from judge import assert_same, operators, run_in_litert, tfmill
from quantized import Bench, classifier, layer, relative_error

if not interpreters.HAS_MICRO:
    pytest.skip(interpreters.NO_MICRO, allow_module_level=True)
micro = importlib.import_module("tflite_micro.python.tflite_micro.runtime")


def run_in_micro(bench, arena):
    interpreter = micro.Interpreter.from_file(str(bench.file), arena_size=arena)
    answers = []
    for (x,) in bench.calls:
        interpreter.set_input(x, 0)
        interpreter.invoke()
        answers.append([interpreter.get_output(0).copy()])
    return answers


def convert(bench, *flags):
    """Writes the model as a file and as source, and gives the estimate of its arena."""
    for output in (bench.file, bench.file.with_suffix(".cc")):
        tfmill("convert", bench.source, "-o", output, "--target", "micro", *flags)
    return int(re.search(r"arena_size = (\d+)", bench.file.with_suffix(".h").read_text())[1])


def recurrent(f, x):
    kernel = layer(16, 16)
    step = lambda at, h: [f.tanh(f.add(f.matmul(h, kernel), f.gather(x, at, 1)))]  # noqa: E731
    (state,) = f.loop(6, [np.zeros((1, 16), np.float32)], [tensor_type(np.float32, [1, 16])], step)
    return f.gelu(f.tile(state, [1, 2]))


@pytest.mark.parametrize(("body", "shape"), [(classifier, (1, 8, 8, 8)), (recurrent, (1, 6, 16))])
@pytest.mark.parametrize(("flags", "most_error"), [((), 1e-5), (("-q", "int8", "--calibration"), 0.05)])
def test_micro_gives_the_right_answers_in_the_estimated_arena(tmp_path, body, shape, flags, most_error):
    bench = Bench.of(tmp_path, body, *shape)
    arena = convert(bench, *flags, *[tmp_path / "samples.npz"] * bool(flags))
    assert "WHILE" not in operators(bench.file)
    assert relative_error(run_in_micro(bench, arena), bench.expected) < most_error
    # Some of the other model's kernels crash when they run out of arena.
    if body is classifier:
        with pytest.raises(RuntimeError):
            run_in_micro(bench, int(arena / 1.2))


PROGRAM = """
#include <cstdint>
#include <cstdio>
#include "model.h"

struct Resolver {
  unsigned added = 0;
  int AddFullyConnected() { return ++added, 0; }
  int AddTanh() { return ++added, 0; }
};

int main() {
  Resolver resolver;
  fwrite(model_data, 1, model_size, stdout);
  return !model_add_ops(resolver) || resolver.added != model_op_count || reinterpret_cast<uintptr_t>(model_data) % 16;
}
"""


def test_the_c_array_compiles_and_holds_the_file(tmp_path):
    bench = Bench.of(tmp_path, lambda f, x: f.tanh(f.matmul(x, layer(16, 4))), 1, 16)
    convert(bench)
    (tmp_path / "main.cc").write_text(PROGRAM)
    subprocess.run(["c++", "-std=c++11", "-Wall", "-Werror", "main.cc", "model.cc"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"], capture_output=True, check=True).stdout == bench.file.read_bytes()


@pytest.mark.parametrize(
    ("body", "sizes", "parts"),
    [
        (lambda f, x: f.top_k(x, 2, results=2), (N, 4), ["TOPK_V2", "Micro lacks"]),
        (lambda f, x: f.neg(x), (1, N), ['"arg0"', "--input-shape"]),
    ],
)
def test_what_micro_cannot_run_is_refused(tmp_path, body, sizes, parts):
    source = write(tmp_path, body, [real(*sizes)])
    message = tfmill("convert", source, "-o", tmp_path / "model.cc", "--target", "micro", status=1)
    assert all(part in message for part in parts), message
    assert sorted(each.name for each in tmp_path.iterdir()) == ["model.mlir"]


HALVES = {"strides": [2, 2], "dilations": [1, 1], "padding": "valid"}
EDGES = [[0, 0], [1, 1], [1, 1], [0, 0]]
UNARY = ["abs", "exp", "hard_swish", "l2_normalize", "relu", "relu6", "sigmoid", "softmax", "tanh"]
WITH_INTEGER_FORMS = {
    **{name: lambda f, x, name=name: getattr(f, name)(x) for name in UNARY},
    **{
        name: lambda f, x, name=name: getattr(f, name)(x, f.tanh(x))
        for name in ["add", "sub", "mul", "max", "min", "squared_difference"]
    },
    **{kind + "_over": lambda f, x, k=kind: f.reduce(x, [1, 2], kind=k) for kind in ["mean", "sum", "max", "min"]},
    **{mode: lambda f, x, mode=mode: f.pad(x, EDGES, mode=mode) for mode in ["constant", "reflect"]},
    **{way: lambda f, x, way=way: f.resize(x, [8, 8], method=way) for way in ["bilinear", "nearest"]},
    **{k + "_pool": lambda f, x, k=k: f.pool(x, kind=k, size=[2, 2], window=HALVES) for k in ["max", "average"]},
    "rsqrt": lambda f, x: f.rsqrt(f.add(x, 9.0)),
    "leaky": lambda f, x: f.prelu(x, 0.2),
    "prelu": lambda f, x: f.prelu(x, weights(4)),
    "product": lambda f, x: f.matmul(x, x),
    "conv_transpose": lambda f, x: f.conv_transpose(x, layer(2, 2, 4, 4), [1, 8, 8, 4], window=HALVES),
    "concat": lambda f, x: f.concat(x, f.tanh(x), 1),
    "stack": lambda f, x: f.stack(x, f.tanh(x), axis=2),
    "unstack": lambda f, x: f.add(*f.unstack(x, axis=3, count=4, results=4)[:2]),
    "split": lambda f, x: f.add(*f.split(x, 3, count=2, results=2)),
    "slice": lambda f, x: f.slice(x, [0, 1, 0, 0], [1, 2, 4, 1]),
    "strided_slice": lambda f, x: f.strided_slice(x, [0] * 4, [4] * 4, [1, 2, 2, 1]),
    "transpose": lambda f, x: f.transpose(x, [0, 2, 1, 3]),
    "reverse": lambda f, x: f.reverse(x, [1]),
    "gather": lambda f, x: f.gather(x, [3, 0], 1),
    "gather_nd": lambda f, x: f.gather_nd(x, [[0, 1], [0, 3]]),
    "space_to_depth": lambda f, x: f.space_to_depth(x, block=2),
    "depth_to_space": lambda f, x: f.depth_to_space(x, block=2),
    "space_to_batch": lambda f, x: f.space_to_batch(x, [2, 2], [[0, 0], [0, 0]]),
}


@pytest.mark.parametrize("scheme", ["int8", "int16x8"])
@pytest.mark.parametrize("name", WITH_INTEGER_FORMS)
def test_an_op_runs_on_integers_only_if_micro_has_that_kernel(tmp_path, name, scheme):
    bench = Bench.of(tmp_path, lambda f, x: WITH_INTEGER_FORMS[name](f, f.tanh(x)), 1, 4, 4, 4)
    bench.quantize(scheme, "--target", "micro")
    assert relative_error(run_in_micro(bench, 1 << 16), bench.expected) < 0.1


@pytest.mark.parametrize("name", ["softmax", "sigmoid", "tanh", "relu6"])
def test_faint_integers_are_computed_in_floats(tmp_path, name):
    bench = Bench.of(tmp_path, lambda f, x: getattr(f, name)(f.mul(f.tanh(x), 1e-9)), 1, 4)
    bench.quantize("int8", "--target", "micro")
    assert relative_error(run_in_micro(bench, 1 << 16), bench.expected) < 0.1


def test_int32_is_exact_where_micro_only_has_float_kernels(tmp_path):
    def body(f, x, at):
        row = f.strided_slice(x, f.expand_dims(at, 0), [0], [1], masks={"shrink": 1})
        best = f.cast(f.arg_max(x, 1, dtype=np.int64), to=np.int32)
        return [f.transpose(x, [1, 0]), f.floor_mod(x, -7), f.floor_div(x, 7), row, best]

    x = np.int32([[2**31 - 1, -(2**31), 2**24 + 1], [2**30, 2**30 + 1, -65537]])
    source, file = write(tmp_path, body, [Input([x, x]), given(0, 0)]), tmp_path / "model.tflite"
    tfmill("convert", source, "-o", file, "--target", "micro")
    found = interpreters.run_in_micro(file, [[x, np.array(-1, np.int32)]])
    assert_same(found, [[x.T, x % -7, x // 7, x[-1], np.int32([0, 1])]])


def test_a_scalar_is_clipped_without_the_builtin_for_that(tmp_path):
    source, file = write(tmp_path, lambda f, x: f.min(f.relu(x), 1.0), [real()]), tmp_path / "model.tflite"
    tfmill("convert", source, "-o", file, "--target", "micro")
    found = interpreters.run_in_micro(file, [[np.array(each, np.float32)] for each in (-2, 0.5, 2)])
    assert [each.item() for (each,) in found] == [0, 0.5, 1]


def test_floats_with_quantised_weights_are_refused(tmp_path):
    bench = Bench.of(tmp_path, lambda f, x: f.matmul(x, layer(64, 64)), 1, 64)
    tfmill("convert", bench.source, "-o", bench.file, "-q", "dynamic")
    message = tfmill("convert", bench.file, "-o", tmp_path / "micro.tflite", "--target", "micro", status=1)
    assert "FULLY_CONNECTED for floats with quantised weights" in message


def test_a_result_in_floats_may_leave_as_uint8(tmp_path):
    bench = Bench.of(tmp_path, lambda f, x: f.sin(x), 1, 16)
    bench.quantize("int8", "--io-type", "uint8", "--target", "micro")
    calls = [[np.arange(0, 256, 16, dtype=np.uint8)[None]]]
    assert_same(interpreters.run_in_micro(bench.file, calls), run_in_litert(bench.file, calls), steps=1)
    assert operators(bench.file)[-3:] == ["SIN", "QUANTIZE", "QUANTIZE"]


DETECTORS = Path(__file__).parents[1] / "fixtures/detector_marked"


@pytest.mark.parametrize(("at", "signature"), [(0, "fast"), (1, "regular")])
def test_a_detector_runs_in_the_estimated_arena(tmp_path, at, signature):
    for name in ("model.tflite", "model.cc"):
        tfmill("convert", DETECTORS / "model", "-s", signature, "-o", tmp_path / name, "--target", "micro")
    header = (tmp_path / "model.h").read_text()
    assert "AddDetectionPostprocess" in header
    arena = int(re.search(r"arena_size = (\d+)", header)[1])
    calls = [[np.load(DETECTORS / f"in{at}.npz")["features"]]]
    found = interpreters.run_in_micro(tmp_path / "model.tflite", calls, arena)
    assert_same(found, run_in_litert(tmp_path / "model.tflite", calls))


def test_a_detector_with_several_classes_per_box_is_refused(tmp_path):
    flags = ["-s", "two_classes", "-o", tmp_path / "model.tflite", "--target", "micro"]
    assert "max_classes_per_detection" in tfmill("convert", DETECTORS / "model", *flags, status=1)
