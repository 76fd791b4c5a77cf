"""Times Runnel beside TensorFlow on models and sizes that no kernel was tuned on.

Usage: compare.py PROGRAM FOLDER [THREADS]

PROGRAM is this folder's Go command. Models with random weights are exported into FOLDER, once; without THREADS that
is all that happens.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def application(build: Callable[..., keras.Model], side: int) -> Callable[[], keras.Model]:
    return lambda: build(input_tensor=keras.Input((side, side, 3), name="x"), weights=None, classifier_activation=None)


def encoder() -> keras.Model:
    x = y = keras.Input((None, 384), name="x")
    for _ in range(3):
        y = layers.LayerNormalization()(y + layers.MultiHeadAttention(12, 32)(y, y))
        y = layers.LayerNormalization()(y + layers.Dense(384)(layers.Dense(1536, "gelu")(y)))
    return keras.Model(x, y)


MODELS = {
    "mobilenet_v3_small": application(keras.applications.MobileNetV3Small, 224),
    "inception_v3": application(keras.applications.InceptionV3, 171),
    "xception": application(keras.applications.Xception, 131),
    "encoder": encoder,
}
CASES = [
    ("mobilenet_v3_small", (1, 224, 224, 3)),
    ("mobilenet_v3_small", (8, 224, 224, 3)),
    ("inception_v3", (1, 171, 171, 3)),
    ("xception", (1, 131, 131, 3)),
    ("encoder", (1, 77, 384)),
    ("encoder", (8, 40, 384)),
]


def compare(program: str, model: Path, shape: tuple[int, ...], threads: str) -> None:
    x = np.random.default_rng(1).uniform(-1, 1, shape).astype(np.float32)
    loaded = tf.saved_model.load(model)
    call, tensor = loaded.signatures["serving_default"], tf.constant(x)
    (want,) = call(x=tensor).values()
    seconds = []
    for _ in range(10):
        start = time.perf_counter()
        call(x=tensor)
        seconds.append(time.perf_counter() - start)
    np.save(model / "x.npy", x)
    ours = float(subprocess.check_output([program, "time", model], env={"GOMAXPROCS": threads}))
    error = np.abs(np.load(model / "y.npy") - want).max() / np.abs(want).max()
    theirs = statistics.median(seconds[1:])
    print(f"{model.name} {list(shape)}: {theirs * 1e3:.1f} ms / {ours * 1e3:.1f} ms = {theirs / ours:.2f}, error {error:.0e}")


def main(program: str, folder: Path, threads: str | None) -> None:
    if threads:
        tf.config.threading.set_intra_op_parallelism_threads(int(threads))
        tf.config.threading.set_inter_op_parallelism_threads(1)
    for name, build in MODELS.items():
        if not (folder / name).exists():
            build().export(folder / name, verbose=False)
    if threads:
        for name, shape in CASES:
            compare(program, folder / name, shape, threads)
        subprocess.run([program, "scale", folder / "encoder"], check=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3] if len(sys.argv) > 3 else None)
