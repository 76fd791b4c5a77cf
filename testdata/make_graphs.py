"""Writes TensorFlow 1 graphs to graphs/, each with some runs and what TensorFlow gives for them.

Run it with TensorFlow 2.19 and tf_keras installed: python testdata/make_graphs.py
"""

import gzip
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["TF_USE_LEGACY_KERAS"] = "1"  # for the recurrent cells

import numpy as np
import tensorflow as tf2
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

tf = tf2.compat.v1
GRAPHS = Path(__file__).parent / "graphs"
RANDOM = np.random.RandomState(0)
Run = tuple[dict[Any, Any], list[Any], list[Any]]  # feeds, fetches and targets


def noise(*shape: int) -> np.ndarray:
    return (RANDOM.randn(*shape) / 2).astype(np.float32)


def train(loss: Any, optimizer: Any, feeds: list[dict[Any, Any]]) -> list[Run]:
    step = optimizer.minimize(loss, tf.train.get_or_create_global_step())
    return [(f, [loss], [step]) for f in feeds] + [({}, tf.global_variables(), [])]


def dynamic_rnn() -> list[Run]:
    x, lengths = tf.placeholder(tf.float32, [None, None, 2]), tf.placeholder(tf.int32, [None])
    cell = tf.nn.rnn_cell.LSTMCell(2, initializer=tf.random_uniform_initializer(-1, 1, seed=1))
    y, _ = tf.nn.dynamic_rnn(cell, x, lengths, dtype=tf.float32)
    feeds = [{x: noise(2, 4, 2), lengths: [3, 2]}, {x: noise(3, 2, 2), lengths: [1, 2, 0]}]
    return train(tf.reduce_mean((y - 1) ** 2), tf.train.AdamOptimizer(0.1), feeds)


def conds_in_loops() -> list[Run]:
    x, n, w = tf.placeholder(tf.float32, [3]), tf.placeholder(tf.int32, []), tf.Variable(noise(3))

    def inner(j: Any, b: Any) -> list[Any]:
        return [j + 1, tf.cond(j < 1, lambda: tf.tanh(b * w), lambda: tf.cond(j > 1, lambda: b + w, lambda: tf.sin(b)))]

    def outer(i: Any, a: Any) -> list[Any]:
        return [i + 1, tf.cond(i < 3, lambda: tf.while_loop(lambda j, _: j <= i, inner, [0, a])[1], lambda: a * w)]

    y = tf.while_loop(lambda i, _: i < n, outer, [0, x])[1]
    return train(tf.reduce_sum(y * y), tf.train.MomentumOptimizer(0.1, 0.9), [{x: noise(3), n: k} for k in (5, 0, 2)])


def loop_in_conds() -> list[Run]:
    x, w = tf.placeholder(tf.float32, [3]), tf.Variable(noise(3), use_resource=True)
    p, q = tf.placeholder(tf.int32, []), tf.placeholder(tf.bool, [])

    def nested() -> Any:
        return tf.cond(q, lambda: tf.map_fn(lambda v: tf.sin(v * w[0]), x), lambda: tf.exp(x * w) * w)

    y = tf.cond(p > 0, nested, lambda: tf.sigmoid(x + w))
    feeds = [{x: noise(3), p: a, q: b} for a in (0, 1) for b in (False, True)]
    return train(tf.reduce_sum(y * y), tf.train.RMSPropOptimizer(0.1), feeds)


def references() -> list[Run]:
    v, count, p = tf.Variable([1.0, 2, 3, 4]), tf.Variable(0), tf.placeholder(tf.bool, [])
    twice = tf.Variable(v.initialized_value() * 2)
    with tf.control_dependencies([tf.assign_add(v, tf.ones(4))]):
        after = v * 2  # through v/read, which is not ordered after the assignment

    def body(i: Any, total: Any) -> list[Any]:
        with tf.control_dependencies([tf.assign_add(count, 2)]):
            return [i + 1, total + count]

    loop = tf.while_loop(lambda i, _: i < 4, body, [0, 0], parallel_iterations=1)[1]
    either = tf.cond(p, lambda: tf.assign(v, v * 10) + 0, lambda: tf.assign_sub(twice, tf.ones(4)) + 0)
    growing = tf.Variable([1.0])
    grow = tf.assign(growing, tf.concat([growing, [2.0]], 0), validate_shape=False)
    limited = tf.count_up_to(tf.Variable(0), 1)
    one_each = [
        after, loop, count, grow, grow, limited, limited, tf.scatter_update(v, [1], [7.0]),
        tf.scatter_nd_add(v, [[2]], [7.0]), v[1:3].assign([0.0, 5]), tf.is_variable_initialized(v),
        tf.math.accumulate_n([v * 1, twice * 1]),
    ]
    return [({p: k}, [either], []) for k in (True, False)] + [({}, [t], []) for t in one_each]


def string_handles() -> list[Run]:
    tf.import_graph_def(tf.GraphDef(versions={"producer": 25}))  # the last version that has these ops
    raw, x = tf.raw_ops, tf.placeholder(tf.float32, [2])
    array, stack = raw.TensorArrayV2(size=2, dtype=tf.float32), raw.Stack(elem_type=tf.float32)

    def body(i: Any, flow: Any) -> list[Any]:
        pushed = raw.StackPush(handle=stack, elem=x + tf.cast(i, tf.float32))
        return [i + 1, raw.TensorArrayWriteV2(handle=array, index=i, value=pushed, flow_in=flow)]

    results = [tf.while_loop(lambda i, _: i < 2, body, [0, 0.0], parallel_iterations=1)[1]]
    results.append(raw.TensorArrayGatherV2(handle=array, indices=[1, 0], flow_in=results[0], dtype=tf.float32))
    for _ in range(2):
        with tf.control_dependencies(results):
            results.append(raw.StackPop(handle=stack, elem_type=tf.float32))
    return [({x: noise(2)}, results, [])] * 2


def fused() -> list[Run]:
    raw, x = tf.raw_ops, tf.placeholder(tf.float32, [3, 2, 2])
    conv = {"input": x[None], "paddings": [[0, 0], [1, 1], [1, 0], [0, 0]], "filter": noise(2, 2, 2, 2)}
    lstm = {"cs_prev": noise(2, 3), "h_prev": noise(2, 3), "w": noise(5, 12), "b": noise(12)}
    lstm |= {name: noise(3) for name in ("wci", "wcf", "wco")}
    gru = {"h_prev": noise(2, 3), "w_ru": noise(5, 6), "w_c": noise(5, 3), "b_ru": noise(6), "b_c": noise(3)}
    results = [
        raw.FusedPadConv2D(mode="REFLECT", strides=[1, 1, 1, 1], padding="VALID", **conv),
        raw.FusedResizeAndPadConv2D(size=[3, 4], mode="SYMMETRIC", strides=[1, 2, 2, 1], padding="SAME", **conv),
        raw.BlockLSTM(seq_len_max=tf.constant(2, tf.int64), x=x, **lstm).h,
        *raw.BlockLSTMV2(seq_len_max=tf.constant(3, tf.int64), x=x, use_peephole=True, **lstm),
        *raw.LSTMBlockCell(x=x[0], use_peephole=True, cell_clip=0.3, **lstm),
        *raw.GRUBlockCell(x=x[0], **gru),
    ]
    return [({x: noise(3, 2, 2)}, results, [])]


def frozen_function() -> Any:
    """Returns a function whose Case, While and If were lowered when it was frozen."""

    @tf2.function(autograph=False)
    def f(x: Any, i: Any) -> Any:
        def body(k: Any, a: Any) -> list[Any]:
            return [k + 1, tf.switch_case(i - k, [lambda: a + 1, lambda: a * 3, lambda: tf.sin(a)])]

        return tf.cond(i < 7, lambda: tf.while_loop(lambda k, _: k < 2, body, [0, x])[1], lambda: -x)

    concrete = f.get_concrete_function(tf.TensorSpec([2]), tf.TensorSpec([], tf.int32))
    return convert_variables_to_constants_v2(concrete, lower_control_flow=True)


def lowered() -> list[Run]:
    x, i, y = tf.import_graph_def(FROZEN.graph.as_graph_def(), None, [t.name for t in FROZEN.inputs + FROZEN.outputs])
    return [({x: noise(2), i: k}, [y], []) for k in (-1, 1, 2, 7)]


def saver() -> list[Run]:
    v = tf.Variable([1.0, 2], name="v")
    tf.assign_add(v, [1.0, 1], name="step")
    tf.train.Saver(sharded=True)
    return [({}, [v], [])]


def encode(value: Any) -> dict[str, Any]:
    value = np.asarray(value)
    return {"dtype": value.dtype.name, "shape": value.shape, "values": [float(f"{v:.8g}") for v in value.ravel()]}


def write(build: Callable[[], list[Run]]) -> None:
    records = []
    with tf.Graph().as_default() as graph, tf.Session() as session:
        runs = build()
        for feeds, fetches, targets in [({}, [], [tf.global_variables_initializer()]), *runs]:
            given = {t.name: np.asarray(v, t.dtype.as_numpy_dtype) for t, v in feeds.items()}
            tensors = [tf.convert_to_tensor(t) for t in fetches]
            record = {
                "feeds": {name: encode(v) for name, v in given.items()},
                "fetches": [t.name for t in tensors],
                "targets": [t.name for t in targets],
            }
            try:
                record["want"] = [encode(v) for v in session.run([tensors, targets], given)[0]]
            except tf.errors.OpError as e:
                record["code"] = int(e.error_code)
            records.append(record)
    encoded = graph.as_graph_def().SerializeToString(deterministic=True)
    (GRAPHS / f"{build.__name__}.pb.gz").write_bytes(gzip.compress(encoded, mtime=0))
    (GRAPHS / f"{build.__name__}.json").write_text(json.dumps(records) + "\n")


if __name__ == "__main__":
    FROZEN = frozen_function()
    tf.disable_v2_behavior()
    GRAPHS.mkdir(exist_ok=True)
    for each in (dynamic_rnn, conds_in_loops, loop_in_conds, references, string_handles, fused, lowered, saver):
        write(each)
