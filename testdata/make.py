"""Makes the small models, checkpoints and arrays that the Go tests read, with TensorFlow 2.19, Keras 3 and NumPy.

    python testdata/make.py
"""

import importlib
import pathlib
import shutil
from collections.abc import Callable
from typing import Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf

HERE = pathlib.Path(__file__).parent
MODELS = HERE / "models"
CHECKPOINTS = HERE / "checkpoints"
ARRAYS = HERE / "arrays"
FEATURES = np.array([[1, 2, 3, 4], [0.5, -1.5, 2.25, 0]], np.float32)
Tensors = dict[str, tf.Tensor]


def save(name: str, root: Any, signatures: Any) -> None:
    tf.saved_model.save(root, str(MODELS / name), signatures)


def record(name: str) -> None:
    """Keeps Python's answer for FEATURES beside a model."""
    loaded = tf.saved_model.load(str(MODELS / name))
    outputs = loaded.signatures["serving_default"](tf.constant(FEATURES))
    np.savez(MODELS / name / "want.npz", **{k: v.numpy() for k, v in outputs.items()})


def keras_models() -> None:
    """One network, exported both ways. TensorFlow's C API cannot run the second."""
    keras.utils.set_random_seed(1)
    features = keras.Input((4,), name="features")
    hidden = keras.layers.Dense(5, "relu", bias_initializer="random_normal")(features)
    model = keras.Model(features, keras.layers.Dense(3, bias_initializer="random_normal")(hidden))
    model.export(str(MODELS / "dense"), verbose=False)
    save("dense_saved", model, None)
    record("dense")
    record("dense_saved")


def cudnn_model() -> None:
    """Recurrent layers as Keras exports them on a GPU, with CudnnRNNV3, and the answer of their plain loops."""
    keras.utils.set_random_seed(1)
    features = keras.Input((4,), name="features")
    x = keras.layers.Masking()(keras.layers.Reshape((4, 1))(features))
    x = keras.layers.LSTM(3, bias_initializer="random_normal", return_sequences=True)(x)
    model = keras.Model(features, keras.layers.GRU(2, bias_initializer="random_normal", go_backwards=True)(x))
    want = model(FEATURES).numpy()
    rnn = importlib.import_module("keras.src.backend.tensorflow.rnn")
    build = {"is_cuda_build": True, "is_rocm_build": False}
    with mock.patch.object(rnn, "_is_gpu_available", lambda: True), \
            mock.patch.object(tf.sysconfig, "get_build_info", lambda: build):
        model.export(str(MODELS / "cudnn"), verbose=False)
    assert b"CudnnRNNV3" in (MODELS / "cudnn" / "saved_model.pb").read_bytes()
    np.savez(MODELS / "cudnn" / "want.npz", output_0=want)


def stateless_models() -> None:
    def five(x: tf.Tensor, n: tf.Tensor) -> Tensors:
        return {"e": x + 1, "b": x * 2, "d": n + 1, "a": -x, "c": x * tf.cast(n, tf.float32)}

    def echo(x: tf.Tensor) -> Tensors:
        return {"y": tf.identity(x)}

    def spin(x: tf.Tensor) -> Tensors:
        return {"y": tf.while_loop(lambda v: v > 0, lambda v: [v + 1], [x])[0]}

    def traced(f: Any, *specs: tuple[list[int | None] | None, tf.DType]) -> Any:
        return tf.function(f).get_concrete_function(*(tf.TensorSpec(*s) for s in specs))

    save("plain", tf.Module(), {
        "serving_default": traced(five, ([None], tf.float32), ([], tf.int32)),
        "any": traced(echo, (None, tf.float32)),
        "grey": traced(echo, ([None, 2, 3, 1], tf.float32)),
        "ids": traced(echo, ([None, None], tf.int64)),
        "rgb": traced(echo, ([None, None, None, 3], tf.uint8)),
        "spin": traced(spin, ([], tf.float32)),
        "table": traced(echo, ([None, 3], tf.float32)),
        "text": traced(echo, ([None], tf.string)),
    })


def counter_model() -> None:
    root = tf.Module()
    root.total, root.scale = tf.Variable(10.0, name="total"), tf.Variable(2.0, name="scale")

    @tf.function(input_signature=[tf.TensorSpec([], tf.float32)])
    def add(x: tf.Tensor) -> Tensors:
        return {"total": root.total.assign_add(x * root.scale)}

    @tf.function(input_signature=[])
    def read() -> Tensors:
        return {"total": root.total * root.scale}

    save("counter", root, {"add": add, "read": read})


def smooth_model() -> None:
    """A differentiable float64 function with a variable, a branch, and a loop over a TensorArray."""
    root = tf.Module()
    root.gain = tf.Variable([0.5, -1.25, 0.75], dtype=tf.float64, name="gain")

    @tf.function(input_signature=[tf.TensorSpec([3], tf.float64)] * 2)
    def mix(a: tf.Tensor, b: tf.Tensor) -> Tensors:
        start = tf.cond(a[0] > 0, lambda: tf.sin(a * root.gain), lambda: tf.tanh(a + b))
        steps = tf.scan(lambda state, x: tf.tanh(state * root.gain + x), b, start)
        return {"y": tf.reduce_mean(steps, 0)}

    save("smooth", root, mix)


def vocabulary_model() -> None:
    words = pathlib.Path("words.txt")  # relative, because the path is recorded in the model
    words.write_text("zero\none\ntwo\n")
    index = tf.lookup.TextFileIndex
    root = tf.Module()
    initializer = tf.lookup.TextFileInitializer(str(words), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER)
    root.table = tf.lookup.StaticHashTable(initializer, -1)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def lookup(word: tf.Tensor) -> Tensors:
        return {"id": root.table.lookup(word)}

    save("vocabulary", root, lookup)
    words.unlink()


def note_model() -> None:
    """Reads its asset at each call."""
    note = pathlib.Path("note.txt")
    note.write_text("first")
    root = tf.Module()
    root.note = tf.saved_model.Asset(str(note))

    @tf.function(input_signature=[])
    def read() -> Tensors:
        return {"text": tf.io.read_file(root.note)}

    save("note", root, read)
    note.unlink()


def frozen_model() -> None:
    """Twin blocks, whose weights have the same names and values, around a shared layer. The first block is frozen."""

    def block() -> keras.Layer:
        dense = keras.layers.Dense(4, kernel_initializer="ones", name="dense")
        return keras.Sequential([keras.Input((4,)), dense, keras.layers.BatchNormalization(name="norm")], name="block")

    keras.utils.set_random_seed(1)
    first, second, shared = block(), block(), keras.layers.Dense(4, name="shared")
    first.name, second.name, first.trainable = "first", "second", False
    features = keras.Input((4,), name="features")
    keras.Model(features, second(shared(shared(first(features))))).export(str(MODELS / "frozen"), verbose=False)


def examples_model() -> None:
    """A classifier and a regressor of serialized examples that have the feature x."""

    def feature(inputs: tf.Tensor) -> tf.Tensor:
        return tf.io.parse_example(inputs, {"x": tf.io.FixedLenFeature([1], tf.float32)})["x"]

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def classify(inputs: tf.Tensor) -> Tensors:
        x = feature(inputs)
        return {"classes": tf.tile([["minus", "plus"]], tf.shape(x)), "scores": tf.concat([-x, x], 1)}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def regress(inputs: tf.Tensor) -> Tensors:
        return {"outputs": feature(inputs) / 2 + 2}

    save("examples", tf.Module(), {"serving_default": classify, "regress": regress})


def session_model() -> None:
    """A TensorFlow 1 model, y = x * w, where w = [1, 2, 1, 2] is saved in two slices. It has two meta graphs."""
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 4], "x")
        values = v1.constant_initializer([1, 2])
        w = v1.get_variable("w", [4], initializer=values, partitioner=v1.fixed_size_partitioner(2), use_resource=True)
        signature = {"serving_default": v1.saved_model.predict_signature_def({"x": x}, {"y": x * w})}
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(MODELS / "session"))
        builder.add_meta_graph_and_variables(session, ["train"])
        builder.add_meta_graph(["serve"], signature, strip_default_attrs=True)
        builder.save()


def checkpoints() -> None:
    base = np.arange(6).reshape(2, 3)
    dtypes = [tf.bool, tf.uint8, tf.int16, tf.int64, tf.float16, tf.bfloat16, tf.float32, tf.float64, tf.complex64]
    values = {d.name: tf.cast(base, d) for d in dtypes}
    values |= {"string": tf.constant([b"", b"a\0b", b"x" * 200]), "empty": tf.zeros([0, 3])}
    tf.raw_ops.SaveV2(prefix=str(CHECKPOINTS / "dtypes"), tensor_names=list(values),
                      shape_and_slices=[""] * len(values), tensors=list(values.values()))

    whole = tf.reshape(tf.range(600), [3, 200])
    parts = {"3 200 -:0,70": whole[:, :70], "3 200 0,1:70,130": whole[:1, 70:], "3 200 1,2:70,130": whole[1:, 70:]}
    prefixes = [str(CHECKPOINTS / f"part{i}") for i in range(len(parts))]
    for prefix, (spec, part) in zip(prefixes, parts.items()):
        tf.raw_ops.SaveV2(prefix=prefix, tensor_names=["w"], shape_and_slices=[spec], tensors=[part])
    tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=prefixes, destination_prefix=str(CHECKPOINTS / "sliced"),
                                  delete_old_dirs=False)

    layer = tf.train.Checkpoint(kernel=tf.Variable(FEATURES))
    tf.train.Checkpoint(layer=layer, step=tf.Variable(7, dtype=tf.int64)).write(str(CHECKPOINTS / "objects"))


def arrays() -> None:
    """The numbers 0 to 5 in shape [2, 3], saved in many ways."""
    ARRAYS.mkdir()
    base = np.arange(6).reshape(2, 3)
    for name, code in {"float32": "<f4", "float64": "<f8", "float16": "<f2", "int64": "<i8", "uint8": "u1",
                       "bool": "?", "big_float64": ">f8", "big_complex64": ">c8", "bytes": "S3", "unicode": "<U2",
                       "object": "O"}.items():
        np.save(ARRAYS / name, base.astype(code))
    np.save(ARRAYS / "fortran", np.asfortranarray(base.astype(np.float32)))
    np.save(ARRAYS / "fortran_rank3", np.asfortranarray(np.arange(24, dtype=np.int32).reshape(2, 3, 4)))
    np.save(ARRAYS / "record", np.zeros(2, [("a", "f4"), ("b", "i4")]))
    with open(ARRAYS / "version3.npy", "wb") as f:
        np.lib.format.write_array(f, base.astype(np.float32), (3, 0))
    np.savez(ARRAYS / "stored", base.astype(np.float32))
    np.savez_compressed(ARRAYS / "compressed", x=np.array([1.0, 2.0]), n=np.int64(3))


def pipeline_model() -> None:
    """Native ops around a tf.data pipeline, which has no native kernels."""
    root = tf.Module()
    root.scale = tf.Variable([1.0, 2.0, 3.0, 4.0])

    def pipeline(features: tf.Tensor) -> Tensors:
        rows = tf.data.Dataset.from_tensor_slices(features * root.scale)
        offset = tf.reduce_mean(features)
        batches = rows.map(lambda row: tf.tanh(row) + offset).repeat(3).batch(4)
        total = batches.reduce(tf.zeros([4]), lambda so_far, batch: so_far + tf.reduce_sum(batch, 0))
        first = iter(batches).get_next_as_optional().get_value()
        return {"total": tf.nn.softmax(total), "first": first + 1}

    save("pipeline", root, tf.function(pipeline, input_signature=[tf.TensorSpec([None, 4])]))
    record("pipeline")


def gradient_model() -> None:
    """Custom gradients of every kind, and Python's gradient of each signature's sum for FEATURES."""
    root = tf.Module()
    root.scale, root.strength = tf.Variable(1.5, name="scale"), tf.Variable(0.25, False, name="strength")
    table = tf.constant([1.0, 2.0, 3.0, 4.0])
    Custom = tuple[tf.Tensor, Callable[..., Any]]

    @tf.custom_gradient
    def reverse(x: tf.Tensor) -> Custom:
        return x + 0 * table, lambda dy: -dy * root.strength * table  # nothing else reads this variable

    @tf.custom_gradient
    def square(x: tf.Tensor) -> Custom:
        y, spare = x * x, tf.cos(x)
        return y, lambda dy: dy * (y + spare + x)

    @tf.custom_gradient
    def weigh(x: tf.Tensor) -> Custom:
        def gradient(dy: tf.Tensor, variables: list[tf.Variable]) -> tuple[tf.Tensor, list[tf.Tensor]]:
            return dy * 7, [tf.reduce_sum(dy * x) * 3]

        return x * root.scale, gradient

    def rounded(x: tf.Tensor) -> tf.Tensor:
        with tf.compat.v1.get_default_graph().gradient_override_map({"Round": "Identity"}):
            return tf.round(x * root.scale)

    def loop(x: tf.Tensor) -> tf.Tensor:
        return tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, square(x * root.scale / 4)), (0, x))[1]

    def branch(x: tf.Tensor) -> tf.Tensor:
        y = x * root.scale
        return tf.cond(tf.reduce_sum(x) > 0, lambda: square(y), lambda: y)

    bodies = {
        "reverse": lambda x: reverse(x * root.scale), "square": lambda x: square(x * root.scale), "weigh": weigh,
        "nested": lambda x: tf.function(square)(tf.nn.silu(x * root.scale)), "rounded": rounded, "loop": loop,
        "branch": branch,
    }
    functions = {name: tf.function(body, autograph=False) for name, body in bodies.items()}
    spec, want = tf.TensorSpec([None, 4], name="x"), {}
    save("gradients", root, {name: f.get_concrete_function(spec) for name, f in functions.items()})
    for name, body in bodies.items():
        @tf.function(autograph=False)
        def differentiate(x: tf.Tensor) -> list[tf.Tensor]:
            return tf.gradients(body(x), [x, root.scale])

        want[name + "_x"], want[name + "_scale"] = (g.numpy() for g in differentiate(tf.constant(FEATURES)))
    np.savez(MODELS / "gradients" / "want.npz", **want)


def main() -> None:
    for folder in (MODELS, CHECKPOINTS, ARRAYS):
        shutil.rmtree(folder, ignore_errors=True)
    models = (keras_models, stateless_models, counter_model, smooth_model, vocabulary_model, session_model)
    for make in (*models, note_model, frozen_model, pipeline_model, cudnn_model, gradient_model, checkpoints, arrays):
        make()
    for fingerprint in MODELS.glob("*/fingerprint.pb"):
        fingerprint.unlink()


if __name__ == "__main__":
    main()
