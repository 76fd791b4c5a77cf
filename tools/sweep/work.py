"""Turns a recipe's call into the same work for TensorFlow and for the testee."""

import base64
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from recipe import Call, Items, Table, Variable
from tensorflow.python.framework import op_def_registry

type Json = dict[str, Any]


@dataclass
class Work:
    run: Callable[[], Any]  # in TensorFlow
    request: Callable[[], Json]  # for the testee
    idle: Callable[[], Any]  # enters TensorFlow as run does, and computes nothing


def prepare(op: str, call: Call, folder: str) -> Work:
    """An op that takes or gives a handle runs inside a SavedModel, which is written to the folder."""
    definition = op_def_registry.get(op)
    if any(arg.type in (tf.resource, tf.variant) for arg in [*definition.input_arg, *definition.output_arg]):
        return in_model(op, call, folder)
    tensors = tf.nest.map_structure(constant, list(call.inputs))
    idle = bind("Identity", [tf.constant(0.0)], {})
    return Work(bind(op, tensors, call.attrs), lambda: op_request(op, tensors, call.attrs), idle)


def constant(array: np.ndarray) -> tf.Tensor:
    return tf.constant(np.array(array), tf.string if array.dtype == object else tf.as_dtype(array.dtype))


def bind(op: str, inputs: list[Any], attrs: Json) -> Callable[[], Any]:
    function = getattr(tf.raw_ops, op)
    return functools.partial(function, **dict(zip(inspect.signature(function).parameters, inputs)), **attrs)


def op_request(op: str, inputs: list[Any], given: Json) -> Json:
    definition, attrs = op_def_registry.get(op), dict(given)
    for arg, value in zip(definition.input_arg, inputs, strict=True):
        dtypes = [tensor.dtype.name for tensor in tf.nest.flatten(value)]
        attrs |= {arg.type_attr: next(iter(dtypes), None), arg.type_list_attr: dtypes, arg.number_attr: len(dtypes)}
    typed = {a.name: {attribute_key(a.type): attrs[a.name]} for a in definition.attr if a.name in attrs}
    return {"kind": "op", "op": op, "attrs": typed, "inputs": [encode(t) for t in tf.nest.flatten(inputs)]}


def attribute_key(kind: str) -> str:
    if kind.startswith("list("):
        return "list_" + attribute_key(kind[5:-1])
    return kind if kind in ("type", "shape") else kind[0]


def in_model(op: str, call: Call, folder: str) -> Work:
    """The model returns the op's outputs or, if it has none, the first rows of the variable that it wrote."""
    module, fed = tf.Module(), {}
    module.state = [resource(value) for value in call.inputs]
    for i, value in enumerate(call.inputs):
        if module.state[i] is None:
            fed[f"x{i}"] = constant(value.rows if isinstance(value, Items) else value)
    element = next((t.dtype for t in fed.values()), None)

    def argument(i: int, tensors: dict[str, tf.Tensor]) -> tf.Tensor:
        state = module.state[i]
        if state is not None:
            return state.handle if isinstance(state, tf.Variable) else state.resource_handle
        x = tensors[f"x{i}"]
        return (
            tf.raw_ops.TensorListFromTensor(tensor=x, element_shape=x.shape[1:])
            if isinstance(call.inputs[i], Items)
            else x
        )

    def fetch(t: tf.Tensor) -> tf.Tensor:
        return (
            tf.raw_ops.TensorListStack(input_handle=t, element_shape=-1, element_dtype=element)
            if t.dtype == tf.variant
            else t
        )

    def body(**tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = bind(op, [argument(i, tensors) for i in range(len(call.inputs))], call.attrs)()
        if isinstance(outputs, tf.Operation):
            state = module.state[0]
            outputs = state.sparse_read(tf.range(8)) if isinstance(state, tf.Variable) else state.size()
        return {f"y{i}": fetch(t) for i, t in enumerate(tf.nest.flatten(outputs))}

    specs = {name: tf.TensorSpec(t.shape, t.dtype, name) for name, t in fed.items()}
    function = tf.function(body, autograph=False).get_concrete_function(**specs)
    idle = tf.function(lambda **_: {"y0": tf.constant(0.0)}, autograph=False).get_concrete_function(**specs)
    tf.saved_model.save(module, folder, function)
    calls = [{"signature": "serving_default", "inputs": {name: encode(t) for name, t in fed.items()}}]
    request = {"kind": "model", "path": folder, "tags": ["serve"], "calls": calls}
    return Work(lambda: function(**fed), lambda: request, lambda: idle(**fed))


def resource(value: object) -> tf.Variable | tf.lookup.experimental.MutableHashTable | None:
    if isinstance(value, Variable):
        return tf.Variable(constant(value.value))
    if isinstance(value, Table):
        keys, values = constant(value.keys), constant(value.values)
        table = tf.lookup.experimental.MutableHashTable(keys.dtype, values.dtype, -1)
        table.insert(keys, values)
        return table
    return None


def encode(tensor: tf.Tensor) -> Json:
    head = {"dtype": tensor.dtype.name, "shape": list(tensor.shape)}
    if tensor.dtype == tf.string:
        return head | {"strings": [base64.b64encode(s).decode() for s in np.array(tensor.numpy(), object).flat]}
    return head | {"data": base64.b64encode(tensor.numpy().tobytes()).decode()}


def decode(tensor: Json) -> np.ndarray:
    if tensor["dtype"] == "string":
        flat = np.array([base64.b64decode(s) for s in tensor.get("strings", [])], object)
    else:
        flat = np.frombuffer(base64.b64decode(tensor.get("data", "")), tf.as_dtype(tensor["dtype"]).as_numpy_dtype)
    return flat.reshape(tensor["shape"])
