"""What keeps int8 accurate: scales for each channel, wider tensors, and a measure that suits each output."""

import json

import numpy as np
import pytest
from core_text import tensor_type, weights
from judge import operators, tfmill
from quantized import SAME, Bench, heavy_types, layer, samples

INT8 = ("INT8", "INT8")
# As in trained networks, a few channels are far stronger than the rest, and later weights make up for it.
GAINS = np.where(np.arange(16) < 2, 60, 1).astype(np.float32)
GATES = {"silu": lambda f, x: f.mul(x, f.sigmoid(x)), "hard_swish": lambda f, x: f.hard_swish(x)}


def strong(f, x):
    return f.conv(x, layer(1, 1, 8, 16) * GAINS, window=SAME)


def evened(f, x, gains=GAINS):
    return f.conv(x, layer(1, 1, len(gains), 8) / gains[:, None], window=SAME)


def gated(gate):
    return lambda f, x: evened(f, GATES[gate](f, strong(f, x)))


def excited(f, x):
    """Nearly closed gates weaken the strong channels."""
    x = f.relu(strong(f, x))
    pooled = f.reduce(x, [1, 2], kind="mean", keep_dims=True)
    gate = f.conv(pooled, layer(1, 1, 16, 16) / 600, 3 / GAINS, window=SAME, activation="relu6")
    return evened(f, f.mul(x, f.mul(gate, 1 / 6)), np.ones(16, np.float32))


def joined(f, x):
    weak = f.conv(x, layer(3, 3, 8, 16) / 50, window=SAME, activation="relu")
    return evened(f, f.concat(f.relu(strong(f, x)), weak, 3), np.float32([*GAINS, *[1 / 50] * 16]))


def summed(f, x):
    depthwise = f.conv(strong(f, x), layer(3, 3, 1, 16), window=SAME, activation="relu")
    return evened(f, f.add(strong(f, x), f.add(depthwise, GAINS)))


def normed(f, x):
    centred = f.sub(x, f.reduce(x, [3], kind="mean", keep_dims=True))
    variance = f.reduce(f.mul(centred, centred), [3], kind="mean", keep_dims=True)
    unit = f.mul(centred, f.rsqrt(f.add(variance, 0.1)))
    return evened(f, f.add(f.mul(unit, GAINS[:8]), weights(8) / 9), GAINS[:8])


@pytest.mark.parametrize("body", [gated("silu"), gated("hard_swish"), excited, joined, summed, normed])
def test_channels_get_scales_of_their_own(tmp_path, body):
    bench = Bench.of(tmp_path, body, 1, 6, 6, 8)
    report = bench.quantize("int8", "--uniform")
    assert report["left_in_float"] == [] and set(heavy_types(bench.file)) == {INT8}
    plain, equalised = report["techniques"][:2]
    assert equalised["name"] == "cross-layer equalisation" and equalised["kept"]
    assert bench.error() < 0.4 * plain["error"]


@pytest.mark.parametrize("body", [gated("silu"), gated("hard_swish"), joined, summed, normed])
def test_scaled_channels_compute_the_same_in_floats(tmp_path, body):
    bench = Bench.of(tmp_path, lambda f, x: [body(f, x), body(f, f.reverse(x, [1]))], 1, 6, 6, 8)
    nodes = [each["node"] for each in bench.quantize("int8", "--uniform")["layers"]]
    # The second copy stays in int8, so that equalisation is worth it, and the first in floats.
    selector = ",".join(f"[name={node}]" for node in nodes[: len(nodes) // 2])
    report = bench.quantize("int8", "--uniform", "--keep-float", selector)
    assert report["techniques"][1]["kept"]
    for found, wanted in zip(bench.answers(), bench.expected, strict=True):
        np.testing.assert_allclose(found[0], wanted[0], atol=1e-4)


def offset(f, x):
    """One tensor, of many, has an offset that its steps must span."""
    for _ in range(4):
        x = f.tanh(f.matmul(x, 2 * layer(16, 16)))
    x = f.sub(f.abs(f.matmul(x, layer(16, 16), np.full(16, 300, np.float32))), 300.0)
    return f.matmul(f.tanh(x), layer(16, 64))


def test_the_few_tensors_that_need_it_get_16_bits_and_the_report_names_them(tmp_path):
    bench = Bench.of(tmp_path, offset, 4, 16)
    bench.quantize("int8", "--uniform")
    assert bench.error() > 0.33
    report = bench.quantize("int8")
    assert bench.error() < 0.1 and report["left_in_float"] == []
    assert [each["op"] for each in report["layers"] if each["widened"]] == ["matmul", "abs", "add"]
    assert [taken for taken, _ in heavy_types(bench.file)] == ["INT8"] * 4 + ["INT16", "INT8"]
    widened = bench.file.read_bytes()
    bench.quantize("int8", "--uniform", "--keep-float", report["keep_float"])
    assert bench.file.read_bytes() == widened


def test_an_op_without_a_16_bit_kernel_is_left_in_floats(tmp_path):
    bench = Bench.of(tmp_path, lambda f, x: f.hard_swish(f.matmul(x, layer(16, 16))), 4, 16)
    report = bench.quantize("int8", "--keep-float", "*:int16")
    assert [(each["widened"], each["kept_float"]) for each in report["layers"]] == [(True, False), (False, True)]
    assert bench.error() < 0.01


@pytest.mark.parametrize("depth", [500, 3000])
def test_sums_of_16_bit_activations_do_not_overflow(tmp_path, depth):
    body = lambda f, x: f.matmul(f.tanh(f.mul(x, 99.0)), np.ones((depth, 4), np.float32), weights(4))  # noqa: E731
    bench = Bench.of(tmp_path, body, 1, depth, draw=lambda *shape, seed=0: 1 + samples(*shape, seed=seed) / 2)
    bench.quantize("int16x8")
    assert bench.error() < 1e-3


def measures(report):
    return [(each["measure"], each["behind"]) for each in report["outputs"]]


def test_ids_are_judged_by_the_scores_behind_them(tmp_path):
    """The scores nearly tie, so many ids differ, and by thousands."""
    body = lambda f, x: f.arg_max(f.matmul(x, layer(16, 5000)), 1, dtype=np.int32)  # noqa: E731
    report = Bench.of(tmp_path, body, 8, 16).quantize("int8")
    assert measures(report) == [("ids", False), ("logits", True)]
    assert report["error"] == report["outputs"][1]["error"] < 0.03
    assert report["outputs"][0]["error"] > 0


def test_probabilities_are_judged_with_their_logits(tmp_path):
    report = Bench.of(tmp_path, lambda f, x: f.softmax(f.matmul(x, 9 * layer(16, 20))), 8, 16).quantize("int8")
    assert measures(report) == [("probabilities", False), ("logits", True)]
    assert 0 < report["error"] == max(each["error"] for each in report["outputs"]) < 0.1


def test_detections_may_come_in_another_order(tmp_path):
    corners = np.arange(200, dtype=np.float32)[:, None] * 2 + np.float32([0, 0, 1, 1])

    def body(f, x):
        scores = f.reshape(f.matmul(x, layer(16, 200)), [200])
        chosen, _ = f.non_max_suppression(corners, scores, 100, 0.5, -9.0, 0.0, results=2)
        return f.gather(corners, chosen, 0)

    report = Bench.of(tmp_path, body, 1, 16).quantize("int8")
    assert measures(report) == [("boxes", False), ("values", True)]
    assert report["error"] < 0.03 and report["outputs"][0]["error"] < 0.05


@pytest.mark.parametrize(("names", "is_known"), [("012", True), ("abc", True), ("ab", False)])
def test_folders_named_by_class_give_the_accuracy(tmp_path, names, is_known):
    kernel = layer(16, 3)
    bench = Bench.of(tmp_path, lambda f, x: f.matmul(x, kernel), 1, 16)
    for number, x in enumerate(samples(40, 16)):
        label = (int((x @ kernel).argmax()) + (number < 10)) % len(names)
        (tmp_path / "images" / names[label]).mkdir(parents=True, exist_ok=True)
        np.save(tmp_path / "images" / names[label] / f"{number}.npy", x)
    flags = ["-q", "int8", "--calibration", tmp_path / "images", "--report", tmp_path / "r.json"]
    tfmill("convert", bench.source, "-o", bench.file, *flags)
    accuracy = json.loads((tmp_path / "r.json").read_text())["top1_accuracy"]
    assert accuracy == ({"float": 0.75, "quantized": pytest.approx(0.75, abs=0.05)} if is_known else None)


@pytest.mark.parametrize("flags", [(), ("--target", "micro")])
def test_a_recurrent_layer_with_a_mask_keeps_no_float_op(tmp_path, flags):
    def body(f, x):
        def step(at, state, outputs):
            new = f.tanh(f.add(f.matmul(state, layer(8, 8)), f.gather(x, at, 1)))
            gate = f.sigmoid(f.matmul(state, layer(8, 8)))
            state = f.select(f.less(at, 5), f.add(f.mul(gate, state), f.mul(f.sub(1.0, gate), new)), state)
            return [state, f.update_slice(outputs, f.reshape(state, [1, 1, 8]), f.mul(at, [0, 1, 0]))]

        shapes = [[1, 8], [1, 6, 8]]
        initial = [f.broadcast_to(0.0, shape) for shape in shapes]
        return f.transpose(f.loop(6, initial, [tensor_type(np.float32, shape) for shape in shapes], step)[1], [0, 2, 1])

    bench = Bench.of(tmp_path, body, 1, 6, 8)
    assert bench.quantize("int8", *flags)["left_in_float"] == []
    assert operators(bench.file).count("DEQUANTIZE") == 1
    assert bench.error() < 0.05
    # This is verified too.
    tfmill("convert", bench.file, "--to", "mlir", "--stage", "tfl", "-o", tmp_path / "text.mlir")


def loud(count, *shape, seed=0):
    return 100 * samples(count, *shape, seed=seed) ** 4


COMPRESSIONS = {
    "log": lambda f, x: f.log(x),
    "inverse": lambda f, x: f.div(1.0, x),
    "root": lambda f, x: f.pow(x, 0.3),
    "log of some bands": lambda f, x: f.log(f.slice(x, [0, 1], [4, 31])),
    "log of reversed bands": lambda f, x: f.log(f.reverse(x, [1])),
    "inverse root": lambda f, x: f.div(1.0, f.pow(x, 0.8)),
}


@pytest.mark.parametrize("scheme", ["int8", "int16x8", "dynamic"])
@pytest.mark.parametrize("compress", COMPRESSIONS.values(), ids=list(COMPRESSIONS))
def test_silence_stays_in_the_domain_of_the_op_after_a_filter_bank(tmp_path, scheme, compress):
    bank = np.abs(weights(64, 32)) ** 4

    bench = Bench.of(tmp_path, lambda f, x: compress(f, f.add(f.matmul(x, bank), 0.01)), 4, 64, draw=loud)
    bench.quantize(scheme, *["--uniform"] * (scheme != "dynamic"))
    bench.calls = [[np.zeros((4, 64), np.float32)]]
    [[found]] = bench.answers()
    # All bands are the same in the float model.
    assert np.isfinite(found).all() and np.ptp(found) <= 0.01 * np.abs(found).max()
    # LiteRT turns an infinite quotient into the greatest float.
    assert np.abs(found).max() < 1000


@pytest.mark.parametrize("scheme", ["int8", "int16x8"])
def test_a_divisor_that_is_always_negative_stays_so(tmp_path, scheme):
    def body(f, x):
        return f.div(1.0, f.sub(f.matmul(x, -(np.abs(weights(64, 32)) ** 4)), 0.01))

    bench = Bench.of(tmp_path, body, 4, 64, draw=loud)
    bench.quantize(scheme, "--uniform")
    bench.calls = [[np.zeros((4, 64), np.float32)]]
    [[found]] = bench.answers()
    assert ((found > -1000) & (found < 0)).all()


def mean_of_rows(f, x):
    return f.reduce(x, [1], kind="mean", keep_dims=True)


def rms_norm(f, x):
    return f.mul(x, f.rsqrt(f.add(mean_of_rows(f, f.mul(x, x)), 1e-12)))


NORMS = {
    "l2": lambda f, x: f.l2_normalize(x),
    "rms": rms_norm,
    "layer": lambda f, x: rms_norm(f, f.sub(x, mean_of_rows(f, x))),
    "after another layer": lambda f, x: f.l2_normalize(f.matmul(f.tanh(x), layer(64, 32))),
    "after a residual sum": lambda f, x: rms_norm(f, f.add(x, f.matmul(f.relu(x), layer(64, 64)))),
    "after a convolution with a bias of zeros": lambda f, x: f.l2_normalize(
        f.conv(f.reshape(f.relu(x), [1, 2, 2, 64]), layer(1, 1, 64, 32), np.zeros(32, np.float32), window=SAME)
    ),
}


@pytest.mark.parametrize("scheme", ["int8", "int16x8", "dynamic", "int4"])
@pytest.mark.parametrize("norm", NORMS.values(), ids=list(NORMS))
def test_a_row_of_padding_is_still_zero_after_a_norm(tmp_path, norm, scheme):
    def off_centre(count, *shape, seed=0):
        return samples(count, *shape, seed=seed) + np.float32(3)

    bench = Bench.of(tmp_path, lambda f, x: norm(f, f.matmul(x, layer(64, 64))), 4, 64, draw=off_centre)
    bench.quantize(scheme)
    assert bench.error() < (0.1 if scheme == "int4" else 0.05)
    bench.calls = [[np.zeros((4, 64), np.float32)]]
    assert not np.any(bench.answers())


def test_a_norm_that_rounds_to_zero_does_not_blow_up_the_quotient(tmp_path):
    def body(f, x):
        x = f.matmul(x, layer(32, 32))
        return f.div(x, f.max(f.sqrt(f.reduce(f.mul(x, x), [1], kind="sum", keep_dims=True)), 1e-7))

    bench = Bench.of(tmp_path, body, 4, 32)
    bench.quantize("int8", "--uniform")
    bench.calls = [[x / 20] for [x] in bench.calls]
    # The float model gives unit vectors.
    assert np.abs(bench.answers()).max() < 2
