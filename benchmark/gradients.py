"""Holds tfmill's gradients to those of TensorFlow's tape, and times both: `gradients.py [FOLDER...]`.

Needs TensorFlow and `pip install .` in one environment. A folder has a SavedModel `model` and its inputs `in0.npz`.
Without folders, four models are built with seeded weights.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tfmill
from models import encoder, image_model

# Of a gradient's largest value. One whose true value is zero, as of attention's key biases, is all rounding.
TOLERANCE, ROUNDING = 1e-3, 1e-4
ROUNDS, SECONDS_A_ROUND = 7, 0.3
Arrays = dict[str, np.ndarray]


def explicit_padding_net() -> tuple[keras.Model, np.ndarray]:
    x = image = keras.Input((64, 64, 3))
    for padding, layer in [
        (((3, 1), (0, 2)), keras.layers.Conv2D(16, 5, 2, activation="relu")),
        (((1, 0), (2, 1)), keras.layers.DepthwiseConv2D(3, depth_multiplier=2, activation="relu")),
        (((2, 2), (1, 3)), keras.layers.Conv2D(32, 3, dilation_rate=2)),
    ]:
        x = layer(keras.layers.ZeroPadding2D(padding)(x))
    return keras.Model(image, x), np.random.default_rng(0).random((1, 64, 64, 3), "float32")


def lstm_stacked() -> tuple[keras.Model, np.ndarray]:
    recurrent = [keras.layers.LSTM(128, return_sequences=True) for _ in range(2)]
    model = keras.Sequential([keras.Input((None, 40)), *recurrent, keras.layers.Dense(29)])
    return model, np.random.default_rng(0).standard_normal((1, 100, 40), "float32")


BUILDERS: dict[str, Callable[[], tuple[keras.Model, np.ndarray]]] = {
    "explicit_padding_net": explicit_padding_net,
    "mobilenet_v2": lambda: image_model(keras.applications.MobileNetV2),
    "lstm_stacked": lstm_stacked,
    "encoder_2x128": lambda: encoder(2, 128, 4),
}


def build(name: str, folder: Path) -> Path:
    keras.utils.set_random_seed(0)
    model, x = BUILDERS[name]()
    rng = np.random.default_rng(0)
    for variable in model.variables:
        if variable.dtype == "float32":
            variable.assign(variable + 0.05 * rng.random(variable.shape, "float32"))
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serving_default", lambda x: {"y": model(x)}, [tf.TensorSpec(x.shape, x.dtype, name="x")])
    archive.write_out(str(folder / name / "model"), verbose=False)
    np.savez(folder / name / "in0.npz", x=x)
    return folder / name


def worst_error(found: Arrays, expected: Arrays) -> float:
    """As a share of what is allowed."""

    def share(ours: np.ndarray, theirs: np.ndarray) -> float:
        largest = np.abs(theirs).max()
        error = np.abs(ours - theirs).max() / (TOLERANCE * max(largest, 1e-30))
        return float(min(error, np.abs(ours).max() / ROUNDING) if largest < ROUNDING else error)

    return float(np.max([share(found[name], expected[name]) for name in expected]))


def milliseconds(*calls: Callable[[], Any]) -> list[float]:
    """The median time of each. They take turns, so that all meet the same load."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, own in zip(calls, times, strict=True):
            end = time.perf_counter() + SECONDS_A_ROUND
            while (start := time.perf_counter()) < end:
                call()
                own.append(time.perf_counter() - start)
    return [1000 * statistics.median(own) for own in times]


def compare(folder: Path) -> bool:
    inputs = dict(np.load(folder / "in0.npz"))
    loaded, model = tf.saved_model.load(folder / "model"), tfmill.load(folder / "model")
    signature, output = loaded.signatures["serving_default"], sorted(model(**inputs))[-1]
    # TensorFlow renames variables when it loads them, so they are paired by value.
    names = {variable.numpy().tobytes(): name for name, variable in model.variables.items()}
    weights = {names[variable.numpy().tobytes()]: variable for variable in signature.trainable_variables}
    assert len(weights) == len(signature.trainable_variables) > 0
    floats = [name for name, value in inputs.items() if value.dtype == np.float32]

    def their_gradient(tensors: dict[str, tf.Tensor], seed: tf.Tensor | None = None) -> dict[str, tf.Tensor]:
        sources = weights | {name: tensors[name] for name in floats}
        with tf.GradientTape() as tape:
            tape.watch(sources)
            y = signature(**tensors)[output]
        return {name: tf.convert_to_tensor(each) for name, each in tape.gradient(y, sources, seed).items()}

    # TensorFlow's CPU kernels cannot differentiate a dilated convolution.
    theirs = tf.function(their_gradient, jit_compile=folder.name == "explicit_padding_net")
    tensors = {name: tf.constant(value) for name, value in inputs.items()}
    ours = model.with_gradient(output, [*floats, *weights]).signatures["gradient"]
    seed = np.random.default_rng(0).standard_normal(model(**inputs)[output].shape, "float32")

    def our_tape() -> Arrays:
        with tfmill.GradientTape() as tape:
            watched = {name: tape.watch(inputs[name]) for name in floats}
            y = model(**inputs | watched)[output]
        return tape.gradient(y, watched | {name: model.variables[name] for name in weights}, seed)

    errors = [
        worst_error(found, {name: each.numpy() for name, each in expected.items()})
        for found, expected in [(ours(**inputs), theirs(tensors)), (our_tape(), theirs(tensors, tf.constant(seed)))]
    ]
    their_time, our_time, tape_time = milliseconds(lambda: theirs(tensors), lambda: ours(**inputs), our_tape)
    print(
        f"| {folder.name} | {len(floats) + len(weights)} | {errors[0]:.3f} | {errors[1]:.3f} | {their_time:.2f} "
        f"| {our_time:.2f} | {tape_time:.2f} | {their_time / our_time:.1f}x |",
        flush=True,
    )
    return all(error <= 1 for error in errors)


def main() -> None:
    print("Errors are shares of the tolerance, for the sum and for a weighted sum on the tape. Times are in ms.\n")
    print(
        "| Model | Gradients | Error | Error, tape | tf.function | tfmill | tfmill, tape | Ratio |\n"
        + "| --- " * 8
        + "|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(word) for word in sys.argv[1:]] or (build(name, Path(scratch)) for name in BUILDERS)
        sys.exit(not all([compare(folder) for folder in folders]))


if __name__ == "__main__":
    main()
