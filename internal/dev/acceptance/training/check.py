"""Checks with TensorFlow what Runnel trains and saves.

    python check.py PROGRAM    # PROGRAM is built from main.go
"""

import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
Arrays = Mapping[str, Any]
WORDS = {"word": np.array([b"one", b"two", b"unknown"])}
FEATURES = {"x": np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)}
INPUTS = {"module": {"ids": np.arange(21).reshape(3, 7) % 20}, "keras": FEATURES, "text": WORDS, "graph": FEATURES}


def same(what: str, got: Arrays, want: Arrays) -> None:
    assert sorted(got) == sorted(want), f"{what}: {sorted(got)} is not {sorted(want)}"
    for key in want:
        np.testing.assert_allclose(got[key], want[key], rtol=1e-4, atol=1e-4, err_msg=f"{what}: {key}")
    print("ok:", what)


def save_keras() -> None:
    x = keras.Input((4,), name="x")
    hidden = keras.layers.BatchNormalization()(keras.layers.Dense(5, "tanh")(x))
    keras.Model(x, {"y": keras.layers.Dense(2)(hidden)}).export("keras", verbose=False)


def save_text() -> None:
    """A model with an asset, tables that its own calls change, and a second signature."""
    pathlib.Path("words.txt").write_text("zero\none\ntwo\n")
    index = tf.lookup.TextFileIndex
    root = tf.Module()
    root.ids = tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer("words.txt", tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER), 0)
    root.seen = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    root.last = tf.lookup.experimental.DenseHashTable(tf.string, tf.int64, 0, "<empty>", "<deleted>")
    root.words = tf.saved_model.Asset("words.txt")
    root.vectors = tf.Variable(tf.reshape(tf.range(6.0), [3, 2]))
    words = tf.TensorSpec([None], tf.string)

    @tf.function(input_signature=[words])
    def embed(word: tf.Tensor) -> Arrays:
        root.seen.insert(word, root.seen.lookup(word) + 1)
        root.last.insert(word, root.ids.lookup(word) + 5)
        return {"y": tf.gather(root.vectors, root.ids.lookup(word))}

    @tf.function(input_signature=[words])
    def seen(word: tf.Tensor) -> Arrays:
        return {"count": root.seen.lookup(word), "last": root.last.lookup(word),
                "bytes": tf.strings.length(tf.io.read_file(root.words))}

    tf.saved_model.save(root, "text", {"serving_default": embed, "seen": seen})
    os.remove("words.txt")


def save_graph() -> None:
    """A TensorFlow 1 model, with a reference variable and one in slices."""
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 4])
        w = v1.get_variable("w", [4], partitioner=v1.fixed_size_partitioner(2), use_resource=True)
        b = v1.get_variable("b", [4], use_resource=False)
        y = x * w + b
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, "graph", {"x": x}, {"y": y})


def training_state() -> Any:
    """A weight with an odd name, and its optimizer's slot, after one step."""
    weight, optimizer = tf.Variable(3.0), v1.train.MomentumOptimizer(1.0, 0.9)
    optimizer.apply_gradients([(tf.constant(1.0), weight)])
    return tf.train.Checkpoint(layers={"a/b.c": weight}, optimizer=optimizer)


def check_resumed() -> None:
    state = training_state()
    state.restore(tf.train.latest_checkpoint("resumed")).assert_consumed()
    weight = state.layers["a/b.c"]
    same("a resumed checkpoint", {"weight": weight, "slot": state.optimizer.get_slot(weight, "momentum")},
         {"weight": 4, "slot": 2})


def by_load(path: str, signature: str, inputs: Arrays) -> Arrays:
    model = tf.saved_model.load(path)
    return model.signatures[signature](**{k: tf.constant(v) for k, v in inputs.items()})


def by_session(path: str, signature: str, inputs: Arrays) -> Arrays:
    with tf.Graph().as_default(), v1.Session() as session:
        ports = v1.saved_model.load(session, ["serve"], path).signature_def[signature]
        outputs: Arrays = session.run({k: port.name for k, port in ports.outputs.items()},
                                      {ports.inputs[k].name: v for k, v in inputs.items()})
        return outputs


def check_checkpoints() -> None:
    assert tf.train.latest_checkpoint(".") == "./twice"
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(), ".", max_to_keep=1)
    assert manager.latest_checkpoint == "./twice"
    manager.save()  # which must delete neither of ours
    for prefix in ("./once", "./twice"):
        reader = tf.train.load_checkpoint(prefix)
        same(f"checkpoint {prefix}", {k: reader.get_tensor(k) for k in reader.get_variable_to_shape_map()},
             np.load("state.npz"))


def check_models(before: Mapping[str, Arrays]) -> None:
    for name, outputs in before.items():
        assert not np.allclose(outputs["y"], np.load(f"{name}.out.npz")["y"], atol=0.01), f"{name} did not learn"
    for run in (by_load, by_session):
        for name, inputs in INPUTS.items():
            path = f"{name}.tuned" if name in before else name
            same(f"{path} {run.__name__}", run(path, "serving_default", inputs), np.load(f"{name}.out.npz"))
        same(f"a side effect {run.__name__}", run("module", "count", {}), {"step": 31})
        for path in ("text.tuned", "text.wrapped"):
            same(f"the tables and asset of {path} {run.__name__}", run(path, "seen", WORDS),
                 {"count": [20, 20, 20], "last": [6, 7, 5], "bytes": 13})
        same(f"text.wrapped {run.__name__}", run("text.wrapped", "serving_default", WORDS), np.load("text.out.npz"))

    tuned = tf.saved_model.load("keras.tuned")
    used = {v.name: v for v in tuned.signatures["serving_default"].variables}
    same("the weights that Keras lists", {v.name: v for v in tuned.variables}, used)

    module = tf.saved_model.load("module")
    with tf.GradientTape() as tape:
        total = module.signatures["encode"](ids=tf.constant(INPUTS["module"]["ids"]))["sum"]
    trainable = {v.name.removesuffix(":0"): v for v in module.variables if v.trainable}
    assert "batch_norm/gamma" in trainable and "batch_norm/moving_mean" not in trainable
    want = np.load("gradients.npz")
    gradients = tape.gradient(total, {name: trainable[name] for name in want})
    same("gradients through the module", {k: tf.convert_to_tensor(g) for k, g in gradients.items()}, want)


def check_layers() -> None:
    """Keras's layers, given the weights that Runnel trained, must compute what Runnel's did."""
    state, layers = np.load("state.npz"), keras.layers

    def call(layer: Any, name: str, *args: Any, **options: Any) -> Any:
        layer(*args, **options)
        paths = (weight.path.removeprefix(layer.name) for weight in layer.weights)
        layer.set_weights([state[name + p.replace("/lstm_cell", "").replace("attention_", "")] for p in paths])
        return layer(*args, **options)

    x = call(layers.Embedding(20, 8), "embed", INPUTS["module"]["ids"])
    x += call(layers.MultiHeadAttention(2, 3), "attention", x, x, use_causal_mask=True)
    x = call(layers.LSTM(6, return_sequences=True), "lstm", call(layers.LayerNormalization(), "layer_norm", x))
    x = call(layers.BatchNormalization(), "batch_norm", call(layers.Conv2D(4, 3, padding="same"), "conv", x[..., None]))
    logits = call(layers.Dense(3), "head", tf.reduce_mean(tf.nn.relu(x), [1, 2]))
    same("the layers", {"logits": logits, "class": np.argmax(logits, 1)}, np.load("module.out.npz"))


def check_rules() -> None:
    rules = keras.optimizers
    options = {"global_clipnorm": 3,
               "learning_rate": rules.schedules.CosineDecay(0.0, 10, warmup_target=0.1, warmup_steps=2)}
    results = {}
    for name, optimizer in {"sgd": rules.SGD(momentum=0.9, nesterov=True, **options), "adam": rules.Adam(**options),
                            "adamw": rules.AdamW(**options), "rmsprop": rules.RMSprop(momentum=0.5, **options)}.items():
        w = keras.Variable(np.array([1, -2, 0.1], np.float32))
        for _ in range(8):
            optimizer.apply([2 * w], [w])
        results[name] = w.numpy()
    same("the optimizers", np.load("rules.npz"), results)


def main(program: str) -> None:
    keras.utils.set_random_seed(1)
    for name, inputs in INPUTS.items():
        np.savez(f"{name}.in.npz", **inputs)
    for save in (save_keras, save_text, save_graph):
        save()
    training_state().save("resumed/first")
    before = {name: by_session(name, "serving_default", INPUTS[name]) for name in ("keras", "text", "graph")}
    subprocess.run([program, *before], check=True)
    for name in before:
        shutil.rmtree(name)
    check_checkpoints()
    check_resumed()
    check_layers()
    check_rules()
    check_models(before)


if __name__ == "__main__":
    PROGRAM = os.path.abspath(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(PROGRAM)
