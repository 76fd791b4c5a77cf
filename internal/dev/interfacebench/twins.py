"""Reads lines of a function's name and its arguments, and answers each with the seconds that TensorFlow takes."""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

Work = Callable[[], object]
FEATURES = 32


def write_graph(name: str, ports: int, depth: int) -> None:
    with tf.Graph().as_default() as g:
        for i in range(ports):
            x = y = tf.compat.v1.placeholder(tf.float32, [None], f"x{i}")
            for level in range(depth):
                y = tf.tanh(y * (1 + level / depth) + x)
            tf.add(x, y, f"y{i}")
    Path(name).write_bytes(g.as_graph_def().SerializeToString())


def write_model(name: str, shapes: list[tuple[int, ...]], body: Callable) -> None:
    m = tf.Module()
    m.weights = [tf.Variable(tf.random.uniform(shape, -0.1, 0.1)) for shape in shapes]
    f = tf.function(lambda x: {"y": body(x, m.weights)}, [tf.TensorSpec([None, FEATURES], name="x")], autograph=False)
    tf.saved_model.save(m, name, f)


def layers(x: tf.Tensor, w: list[tf.Variable]) -> tf.Tensor:
    for kernel, bias in zip(w[:-2:2], w[1:-2:2]):
        x = tf.nn.relu(x @ kernel + bias)
    return x @ w[-2] + w[-1]


def lookups(x: tf.Tensor, tables: list[tf.Variable]) -> tf.Tensor:
    return tf.add_n([tf.gather(table, tf.cast(x, tf.int32)) for table in tables])


def write_files(rows: str) -> None:
    write_graph("tiny.pb", 1, 0)
    write_graph("wide.pb", 100, 0)
    write_graph("deep.pb", 1, 1000)
    write_model("tabular", [(FEATURES, 128), (128,), (128, 64), (64,), (64, 4), (4,)], layers)
    write_model("many", [(FEATURES, FEATURES), (FEATURES,)] * 250, layers)
    write_model("vast", [(1 << 18, 64)] * 4, lookups)
    block = [",".join(map(str, row)) for row in np.random.default_rng(0).uniform(-2, 2, (1000, FEATURES)).astype("f")]
    for name, lines in ("small", block[:10]), ("large", block * (int(rows) // len(block))):
        Path(name + ".csv").write_text("\n".join(lines) + "\n")
        Path(name + ".json").write_text("[[" + "],\n[".join(lines) + "]]\n")


def run(path: str, output: str) -> None:
    model = tf.saved_model.load("tabular")
    if path.endswith(".csv"):
        lines = tf.data.TextLineDataset(path).batch(4096)
        batches = lines.map(lambda b: tf.stack(tf.io.decode_csv(b, [0.0] * FEATURES), 1), tf.data.AUTOTUNE)
    else:
        x = np.array(json.loads(Path(path).read_bytes()), "f")
        batches = (tf.constant(x[i : i + 4096]) for i in range(0, len(x), 4096))
    y = np.concatenate([model.signatures["serving_default"](x=x)["y"] for x in batches])
    if output == "npz":
        np.savez("out.npz", y=y)
    else:
        Path(os.devnull).write_text(json.dumps(y.tolist()))


def session(path: str, ports: str, size: str) -> Work:
    with tf.Graph().as_default():
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(Path(path).read_bytes()), name="")
        s = tf.compat.v1.Session()
    feeds = {f"x{i}:0": np.ones(int(size), "f") for i in range(int(ports))}
    fetches = [f"y{i}:0" for i in range(int(ports))]
    s.run(fetches, feeds)
    return lambda: s.run(fetches, feeds)


def first_run(*args: str) -> Work:
    return lambda: session(*args)


def load(model: str) -> Work:
    return lambda: tf.saved_model.load(model)


def save(model: str) -> Work:
    m = tf.saved_model.load(model)
    return lambda: (tf.saved_model.save(m, "theirs", m.signatures), sync("theirs"))


def read_checkpoint(model: str) -> Work:
    def read() -> list[tf.Tensor]:
        prefix = model + "/variables/variables"
        names, dtypes = zip(*tf.train.load_checkpoint(prefix).get_variable_to_dtype_map().items())
        return tf.raw_ops.RestoreV2(prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), dtypes=dtypes)

    return read


def write_checkpoint(model: str) -> Work:
    tensors = [t for t in read_checkpoint(model)() if t.dtype != tf.string]
    names = {"tensor_names": [str(i) for i in range(len(tensors))], "shape_and_slices": [""] * len(tensors)}
    return lambda: (tf.raw_ops.SaveV2(prefix="theirs.ckpt/c", tensors=tensors, **names), sync("theirs.ckpt"))


def sync(folder: str) -> None:
    """Puts a folder on the disk, as Runnel does before a save returns."""
    for path in [Path(folder), *Path(folder).rglob("*")]:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def seconds(work: Work) -> float:
    begin = time.perf_counter()
    work()
    return time.perf_counter() - begin


def median(work: Work) -> float:
    if (first := seconds(work)) > 2:
        return first
    times, end = [], time.perf_counter() + 0.3
    while len(times) < 3 or time.perf_counter() < end:
        times.append(seconds(work))
    return statistics.median(times)


for line in sys.stdin:
    name, *args = line.split()
    f = globals()[name]
    print(seconds(lambda: f(*args)) if f in (write_files, run) else median(f(*args)), flush=True)
