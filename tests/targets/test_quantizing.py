"""Quantised files, as LiteRT runs them."""

import json

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from core_text import Input, Text, dense, function_text, tensor_type, weights, write
from judge import assert_same, operators, parse, run_in_litert, run_in_tfmill, tfmill
from quantized import SAME, Bench, classifier, heavy_types, layer, relative_error, samples

INT8 = ("INT8", "INT8")


@pytest.mark.parametrize(
    ("scheme", "types", "most_error", "most_size"),
    [
        ("float16", ("FLOAT32", "FLOAT32"), 1e-3, 0.53),
        ("dynamic", ("FLOAT32", "INT8"), 0.02, 0.3),
        ("int8", INT8, 0.04, 0.3),
        ("int16x8", ("INT16", "INT8"), 0.015, 0.3),
    ],
)
def test_each_scheme_reports_what_litert_gives(tmp_path, scheme, types, most_error, most_size):
    bench = Bench.of(tmp_path, classifier, 1, 8, 8, 8)
    report = bench.quantize(scheme)
    assert heavy_types(bench.file)[-1] == types
    assert report["bytes"] == bench.file.stat().st_size < most_size * report["float_bytes"]
    assert 0.5 * report["error"] < bench.error() < min(most_error, 2 * report["error"])
    assert (report["samples"], report["held_out"]) == (32, 8)
    assert report["top1_agreement"] >= 7 / 8
    if scheme.startswith("int"):
        # LiteRT's HARD_SWISH takes bytes only.
        assert [each["op"] for each in report["left_in_float"]] == ["tfl.hard_swish"] * (scheme == "int16x8")


def test_weights_have_a_scale_for_each_channel_and_the_bias_follows(tmp_path):
    strengths = np.geomspace(1, 1000, 6, dtype=np.float32)
    bench = Bench.of(
        tmp_path, lambda f, x: f.conv(x, layer(3, 3, 4, 6) * strengths, weights(6), window=SAME), 1, 5, 5, 4
    )
    bench.quantize("int8")
    graph = parse(bench.file).subgraphs[0]
    image, kernel, bias = (graph.tensors[at].quantization for at in graph.operators[1].inputs)
    assert kernel.scale[-1] > 300 * kernel.scale[0]
    assert not kernel.zeroPoint.any()
    np.testing.assert_allclose(bias.scale, image.scale * kernel.scale, rtol=1e-6)


@pytest.mark.parametrize("scheme", ["int8", "int16x8"])
def test_ops_with_fixed_and_shared_scales_run_on_integers(tmp_path, scheme):
    def body(f, x):
        y = f.conv(x, layer(1, 1, 4, 4), window=SAME)
        joined = f.concat(f.sigmoid(y), f.tanh(y), f.max(x, y), f.mul(x, y), f.sub(x, y), 3)
        halves = {"strides": [2, 2], "dilations": [1, 1], "padding": "valid"}
        pooled = f.pool(f.pad(joined, [[0, 0], [1, 1], [1, 1], [0, 0]]), kind="max", size=[2, 2], window=halves)
        return f.softmax(f.reduce(f.transpose(pooled, [0, 2, 1, 3]), [1, 2], kind="mean"))

    bench = Bench.of(tmp_path, body, 1, 6, 6, 4)
    assert bench.quantize(scheme)["left_in_float"] == []
    assert bench.error() < 0.05


def test_loops_branches_and_variables(tmp_path):
    ty, row = tensor_type(np.float32, [1, 16]), np.zeros((1, 16), np.float32)
    declarations = f'"tfmill.variable"() {{name = "v", type = {ty}, value = {dense(row)}}} : () -> ()\n'

    def body(f, x):
        handle = f.variable(name="v", ty=ty)
        step = lambda _, h: [f.tanh(f.add(f.matmul(h, layer(16, 16)), x))]  # noqa: E731
        (state,) = f.loop(5, [f.read(handle, ty=ty)], [ty], step)
        f.assign(handle, state, results=0)
        branches = [lambda: f.matmul(state, layer(16, 4)), lambda: f.matmul(x, layer(16, 4))]
        return f.if_(f.greater(f.reduce(x, [0, 1], kind="sum"), 0.0), regions=branches)

    bench = Bench.of(tmp_path, body, 1, 16, declarations=declarations)
    bench.quantize("int8")
    assert heavy_types(bench.file) == [INT8] * 3
    assert {"WHILE", "IF", "ASSIGN_VARIABLE"} <= set(operators(bench.file))
    assert bench.error() < 0.04


def test_a_branch_that_no_sample_takes_and_a_constant_tensor_get_valid_scales(tmp_path):
    def body(f, x):
        nothing = f.matmul(f.relu(f.sub(x, 9.0)), layer(16, 256))
        branches = [lambda: f.matmul(x, layer(16, 256)), lambda: f.add(nothing, f.matmul(x, layer(16, 256)))]
        return f.if_(f.greater(f.reduce(x, [0, 1], kind="sum"), 15.0), regions=branches)

    bench = Bench.of(tmp_path, body, 1, 16)
    assert bench.quantize("int8")["unreached"]
    # No sample shows how large the first layer's input can be.
    assert heavy_types(bench.file) == [("FLOAT32", "FLOAT32"), INT8, INT8]
    tensors = [tensor for graph in parse(bench.file).subgraphs for tensor in graph.tensors]
    scales = np.concatenate([each.quantization.scale for each in tensors if each.quantization and each.type == 9])
    assert np.isfinite(scales).all() and (scales > 0).all()
    assert bench.error() < 0.03
    taken = [[np.full((1, 16), 0.95, np.float32)]]
    assert relative_error(run_in_litert(bench.file, taken), run_in_tfmill(bench.source, taken)) < 0.25


@pytest.mark.parametrize("scheme", ["int8", "int16x8"])
def test_a_broadcast_between_layers_stays_in_integers(tmp_path, scheme):
    def body(f, x):
        return f.matmul(f.broadcast_to(f.matmul(x, layer(16, 16)), [4, 16]), layer(16, 8))

    bench = Bench.of(tmp_path, body, 1, 16)
    assert bench.quantize(scheme)["left_in_float"] == []
    assert operators(bench.file) == ["QUANTIZE", "FULLY_CONNECTED", "BROADCAST_TO", "FULLY_CONNECTED", "DEQUANTIZE"]
    assert bench.error() < 0.03


def test_a_layer_whose_bias_is_computed_is_not_rounded_in_vain(tmp_path):
    bench = Bench.of(tmp_path, lambda f, x: f.matmul(x, layer(16, 16), f.reshape(x, [16])), 1, 16)
    assert [each["op"] for each in bench.quantize("int8")["left_in_float"]] == ["tfl.reshape", "tfl.fully_connected"]
    assert bench.error() < 1e-5


def test_a_reshape_has_no_second_shape_in_its_options(tmp_path):
    bench = Bench.of(tmp_path, lambda f, x: f.reshape(x, [4, 4]), 1, 16)
    tfmill("convert", bench.source, "-o", bench.file)
    assert [op.builtinOptions for op in parse(bench.file).subgraphs[0].operators] == [None]
    assert bench.error() == 0


def test_bfloat16_weights_stay_small_in_a_fully_connected_layer(tmp_path):
    def body(f, x):
        narrow = f.cast(layer(16, 8), to=Text("bf16"))
        return f.matmul(x, f.cast(narrow, to=np.float32), weights(8))

    bench = Bench.of(tmp_path, body, 1, 16)
    tfmill("convert", bench.source, "-o", bench.file)
    assert operators(bench.file) == ["CAST", "FULLY_CONNECTED"]
    assert bench.error() < 1e-5


def test_each_signature_is_calibrated(tmp_path):
    shared, ty = layer(16, 64), [tensor_type(np.float32, [1, 16])]
    bodies = {"@low": lambda f, x: f.matmul(x, shared), "@high": lambda f, x: f.matmul(f.mul(x, x), shared)}
    source, file = tmp_path / "two.mlir", tmp_path / "two.tflite"
    source.write_text("".join(function_text(name, body, ty) for name, body in bodies.items()))
    np.savez(tmp_path / "samples.npz", arg0=samples(32, 1, 16))
    tfmill("convert", source, "-o", file, "-q", "int8", "--calibration", tmp_path / "samples.npz")
    assert heavy_types(file) == [INT8] * 2
    x, interpreter = samples(1, 16, seed=1), Interpreter(model_path=str(file))
    for name, wanted in [("low", x @ shared), ("high", (x * x) @ shared)]:
        assert relative_error([[interpreter.get_signature_runner(name)(arg0=x)["result0"]]], [[wanted]]) < 0.03


@pytest.mark.parametrize("scheme", ["float16", "dynamic", "int8", "int16x8"])
def test_memory_does_not_grow_with_the_square_of_the_signatures(tmp_path, scheme):
    ty, source, report = [tensor_type(np.float32, [1, 32])], tmp_path / "many.mlir", tmp_path / "report.json"
    functions = [function_text(f"@f{at}", lambda f, x: f.matmul(x, layer(32, 32)), ty) for at in range(300)]
    source.write_text("".join(functions))
    np.savez(tmp_path / "samples.npz", arg0=samples(4, 1, 32))
    flags = ["-q", scheme, "--report", report, "--max-memory", "100M", "--no-verify"]
    flags += ["--calibration", tmp_path / "samples.npz"] * scheme.startswith("int")
    tfmill("convert", source, "-o", tmp_path / "many.tflite", *flags)
    assert len(heavy_types(tmp_path / "many.tflite")) == 300
    assert json.loads(report.read_text())["layers"][0]["error"] > 0


def test_a_layer_costs_what_another_signature_reads_of_it(tmp_path):
    ty, row = tensor_type(np.float32, [1, 32]), np.zeros((1, 32), np.float32)

    def store(f, x):
        f.assign(f.variable(name="v", ty=ty), f.matmul(x, layer(32, 32)), results=0)
        return x

    source, report = tmp_path / "two.mlir", tmp_path / "report.json"
    source.write_text(
        f'"tfmill.variable"() {{name = "v", type = {ty}, value = {dense(row)}}} : () -> ()\n'
        + function_text("@first", store, [ty])
        + function_text("@second", lambda f, _: f.read(f.variable(name="v", ty=ty), ty=ty), [ty])
    )
    tfmill("convert", source, "-o", tmp_path / "two.tflite", "-q", "dynamic", "--report", report)
    costs = json.loads(report.read_text())
    assert [each["error"] for each in costs["layers"]] == [costs["error"]] != [0]


def test_learnt_ranges_are_kept_and_need_no_calibration(tmp_path):
    def body(f, x):
        fake = lambda value, low, high, narrow=False: f.fake_quant(value, low, high, bits=8, narrow_range=narrow)  # noqa: E731
        y = f.conv(fake(x, -1.0, 1.55), fake(layer(3, 3, 4, 6), -0.635, 0.635, True), window=SAME)
        return fake(f.relu(f.add(f.mul(y, weights(6)), weights(6))), 0.0, 5.1)

    calls = [[each] for each in samples(2, 1, 5, 5, 4)]
    source, file = write(tmp_path, body, [Input([calls[0][0]] * 2)]), tmp_path / "learnt.tflite"
    tfmill("convert", source, "-o", file, "-q", "int8")
    assert operators(file) == ["QUANTIZE", "CONV_2D", "DEQUANTIZE"]
    graph = parse(file).subgraphs[0]
    grids = [graph.tensors[op.outputs[0]].quantization for op in graph.operators[:2]]
    np.testing.assert_allclose([grid.scale[0] for grid in grids], [0.01, 0.02], rtol=1e-5)
    assert [grid.zeroPoint[0] for grid in grids] == [-28, -128]
    np.testing.assert_allclose(run_in_litert(file, calls), run_in_tfmill(source, calls), atol=0.0201)


def test_a_tflite_file_is_quantised_too(tmp_path):
    bench = Bench.of(tmp_path, classifier, 1, 8, 8, 8)
    tfmill("convert", bench.source, "-o", tmp_path / "float.tflite")
    bench.source = tmp_path / "float.tflite"
    bench.quantize("int8")
    assert heavy_types(bench.file) == [INT8] * 4
    assert bench.error() < 0.04


def uneven(f, x):
    """The second layer undoes a gain that leaves most channels between the two without any steps."""
    gains = np.geomspace(1, 50, 32, dtype=np.float32)
    hidden = f.matmul(x, layer(16, 32) * gains, activation="relu")
    return f.matmul(f.tanh(f.matmul(hidden, layer(32, 32) / gains[:, None])), layer(32, 8))


def test_the_techniques_lower_the_error_on_unseen_samples(tmp_path):
    bench = Bench.of(tmp_path, uneven, 4, 16)
    trials = bench.quantize("int8")["techniques"]
    assert len(trials) == 6
    assert {each["name"]: each["kept"] for each in trials}["cross-layer equalisation"]
    assert bench.error() < 0.6 * trials[0]["error"]


def lopsided(f, x):
    """The middle tensor has a large offset, which its steps have to span."""
    x = f.matmul(f.tanh(f.matmul(x, layer(16, 64))), layer(64, 16), np.full(16, 40, np.float32))
    return f.matmul(f.tanh(f.sub(f.abs(x), 40.0)), layer(16, 64))


def test_max_error_keeps_few_layers_and_its_selector_repeats_the_file(tmp_path):
    bench = Bench.of(tmp_path, lopsided, 4, 16)
    report = bench.quantize("int8", "--uniform")
    assert bench.error() > 0.05
    # These give or take the tensors with the offset.
    costly = [each for each in report["layers"] if each["error"] > 0.05]
    assert [each["node"].split("_")[0] for each in costly] == ["matmul", "abs", "add"]
    assert costly[0]["range"]["seen"][1] > 39
    report = bench.quantize("int8", "--max-error", 0.04)
    assert bench.error() < 0.04
    assert INT8 in heavy_types(bench.file)
    assert report["left_in_float"] == []
    assert {each["node"] for each in costly} <= {each["node"] for each in report["layers"] if each["widened"]}
    bounded = bench.file.read_bytes()
    bench.quantize("int8", "--uniform", "--keep-float", report["keep_float"])
    assert bench.file.read_bytes() == bounded


@pytest.mark.parametrize(("selector", "size", "errors"), [("*", 1, (0, 1e-5)), ("*:activations", 0.3, (4e-3, 9e-3))])
def test_a_kept_layer_may_still_have_small_weights(tmp_path, selector, size, errors):
    bench = Bench.of(tmp_path, lambda f, x: f.matmul(x, layer(256, 256)), 1, 256)
    report = bench.quantize("int8", "--keep-float", selector)
    assert heavy_types(bench.file) == [("FLOAT32", "FLOAT32")]
    assert report["bytes"] / report["float_bytes"] == pytest.approx(size, abs=0.05)
    assert errors[0] <= bench.error() < errors[1]


def test_max_error_holds_for_a_sample_stronger_than_all_that_it_saw(tmp_path):
    def draw(count, *shape, seed=0):
        return samples(count, *shape, seed=seed) * np.resize(np.float32([1, 2, 3, 2]) ** 1.5, (count, 1, 1))

    bench = Bench.of(tmp_path, lambda f, x: f.matmul(x, layer(16, 64)), 4, 16, draw=draw)
    bench.calls = [[15 * samples(4, 16, seed=2)]]
    bench.expected = run_in_tfmill(bench.source, bench.calls)
    assert bench.quantize("int8")["error"] < 0.05 < 0.1 < bench.error()
    assert bench.quantize("int8", "--max-error", 0.1)["keep_float"].endswith(":int16")
    assert bench.error() < 0.1


def test_ops_without_an_integer_kernel_are_listed(tmp_path):
    bench = Bench.of(tmp_path, lambda f, x: f.matmul(f.sin(f.matmul(x, layer(16, 16))), layer(16, 4)), 1, 16)
    assert [each["op"] for each in bench.quantize("int8")["left_in_float"]] == ["tfl.sin"]
    assert bench.error() < 0.04


def test_attention_with_a_mask_keeps_its_accuracy(tmp_path):
    mask = np.triu(np.full((6, 6), -1e9, np.float32), 1)

    def body(f, x):
        queries, keys, values = (f.matmul(x, layer(16, 16)) for _ in range(3))
        return f.matmul(f.softmax(f.add(f.matmul(queries, keys, transpose_b=True), mask)), values)

    bench = Bench.of(tmp_path, body, 2, 6, 16)
    bench.quantize("int8")
    assert heavy_types(bench.file) == [INT8] * 5
    assert bench.error() < 0.05


@pytest.mark.parametrize("scheme", ["int8", "int16x8"])
@pytest.mark.parametrize("penalty", [-2e3, -1e4, -1e9, -1e38])
@pytest.mark.parametrize("calibrated_length", [24, 32])
def test_a_computed_mask_hides_padding(tmp_path, scheme, penalty, calibrated_length):
    def padded(count, *shape, seed=0):
        return samples(count, *shape, seed=seed) * (np.arange(32) < (24 if seed else calibrated_length))

    def body(f, x):
        mask = f.mul(f.cast(f.equal(x, 0.0), to=np.float32), penalty)
        # High scores give the softmax's input a negative zero point.
        return f.softmax(f.add(f.matmul(x, layer(32, 32), np.full(32, 12, np.float32)), mask))

    bench = Bench.of(tmp_path, body, 4, 32, draw=padded)
    bench.quantize(scheme, "--uniform")
    assert bench.error() < 0.1


def test_a_relu_far_finer_than_its_input_does_not_overflow(tmp_path):
    def barely_positive(count, *shape, seed=0):
        return np.minimum(samples(count, *shape, seed=seed), np.float32(1e-8))

    bench = Bench.of(tmp_path, lambda f, x: [f.tanh(x), f.relu(x), f.relu(f.add(x, x))], 4, 32, draw=barely_positive)
    bench.quantize("int8", "--uniform")
    for [x], [_, *rectified] in zip(bench.calls, bench.answers(), strict=True):
        assert not np.any(np.array(rectified)[:, x < 0])


@pytest.mark.parametrize("scheme", ["int8", "int16x8"])
@pytest.mark.parametrize("after_layer", [False, True])
@pytest.mark.parametrize(("low", "high"), [(0.0, 6.0), (0.0, 1.0), (-1.0, 1.0)])
def test_a_clamp_of_faint_values_does_not_overflow(tmp_path, low, high, after_layer, scheme):
    def body(f, x):
        x = f.matmul(x, weights(32, 32)) if after_layer else x
        return f.relu6(x) if high == 6 else f.min(f.max(x, low), high)

    bench = Bench.of(tmp_path, body, 4, 32, draw=lambda *sizes, **seed: samples(*sizes, **seed) * np.float32(1e-9))
    bench.quantize(scheme, "--uniform")
    assert bench.error() < 0.1


def test_an_input_that_is_zero_in_every_sample_cannot_be_integers(tmp_path):
    bench = Bench.of(tmp_path, classifier, 1, 8, 8, 8, draw=lambda *sizes, **seed: 0 * samples(*sizes, **seed))
    flags = ["-q", "int8", "--calibration", tmp_path / "samples.npz", "--io-type", "int8"]
    printed = tfmill("convert", bench.source, "-o", bench.file, *flags, status=1)
    assert '"arg0" has no range' in printed and "not always zero" in printed
    assert not bench.file.exists()


@pytest.mark.parametrize(("scheme", "dtype"), [("int8", np.int8), ("int8", np.uint8), ("int16x8", np.int16)])
def test_integer_inputs_and_outputs(tmp_path, scheme, dtype):
    bench = Bench.of(tmp_path, classifier, 1, 8, 8, 8)
    bench.quantize(scheme, "--io-type", dtype.__name__)
    interpreter = Interpreter(model_path=str(bench.file))
    ports = [*interpreter.get_input_details(), *interpreter.get_output_details()]
    assert [port["dtype"] for port in ports] == [dtype] * 2
    (scale, zero), (output_scale, output_zero) = (port["quantization"] for port in ports)
    limits = np.iinfo(dtype)
    calls = [[np.clip(np.round(x / scale + zero), limits.min, limits.max).astype(dtype)] for (x,) in bench.calls]
    answers = run_in_litert(bench.file, calls)
    assert relative_error([[(y.astype(float) - output_zero) * output_scale] for (y,) in answers], bench.expected) < 0.04
    if scheme == "int8":
        assert_same(run_in_tfmill(bench.file, calls), answers, steps=2)


def test_a_folder_of_samples_gives_the_same_file_as_a_stack(tmp_path):
    bench = Bench.of(tmp_path, uneven, 4, 16)
    report, stacked = bench.quantize("int8"), bench.file.read_bytes()
    (folder := tmp_path / "folder").mkdir()
    (folder / "README.txt").write_text("not a sample")
    for number, sample in enumerate(samples(32, 4, 16)):
        np.savez(folder / f"{number:02}.npz", arg0=sample)
    tfmill(
        "convert",
        bench.source,
        "-o",
        bench.file,
        "-q",
        "int8",
        "--calibration",
        folder,
        "--report",
        tmp_path / "r.json",
    )
    assert bench.file.read_bytes() == stacked
    assert json.loads((tmp_path / "r.json").read_text()) == report


@pytest.mark.parametrize(
    ("arrays", "parts"),
    [
        ({"image": samples(8, 4, 16)}, ['"image" is no input', "arg0"]),
        ({"arg0": samples(8, 4, 15)}, ["sample 0", "15", "16"]),
        ({"arg0": samples(4, 16)}, ["sample 0", "stacked"]),
        ({"arg0": np.where(np.arange(8)[:, None, None] == 5, np.nan, samples(8, 4, 16))}, ["sample 5", "NaN"]),
        ({"arg0": samples(0, 4, 16)}, ["no calibration samples"]),
    ],
)
def test_bad_samples_are_named(tmp_path, arrays, parts):
    bench = Bench.of(tmp_path, uneven, 4, 16)
    np.savez(tmp_path / "bad.npz", **arrays)
    flags = ["-q", "int8", "--calibration", tmp_path / "bad.npz"]
    message = tfmill("convert", bench.source, "-o", bench.file, *flags, status=1)
    assert all(part in message for part in parts), message
    assert not bench.file.exists()


def test_a_useless_result_is_refused_unless_it_must_be_uniform(tmp_path):
    """No width of activations makes up for these weights' rounding."""
    bench = Bench.of(tmp_path, lambda f, x: f.sin(f.matmul(x, 999 * layer(16, 16))), 1, 16)
    command = ["convert", bench.source, "-o", bench.file, "-q", "int8", "--calibration", tmp_path / "samples.npz"]
    message = tfmill(*command, status=1)
    assert "useless" in message and "--max-error" in message and "--uniform" in message
    assert not bench.file.exists()
    assert "useless" in tfmill(*command, "--uniform")
    assert heavy_types(bench.file) == [INT8]


def test_one_array_of_samples_without_their_batch_axis_gives_the_same_file(tmp_path):
    bench = Bench.of(tmp_path, uneven, 1, 16)
    bench.quantize("int8")
    stacked = bench.file.read_bytes()
    np.save(tmp_path / "rows.npy", samples(32, 16))
    tfmill("convert", bench.source, "-o", bench.file, "-q", "int8", "--calibration", tmp_path / "rows.npy")
    assert bench.file.read_bytes() == stacked
