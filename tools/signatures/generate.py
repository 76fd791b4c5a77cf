"""Writes internal/op/signatures.txt from the op registry of the installed TensorFlow.

Usage: python tools/signatures/generate.py > internal/op/signatures.txt

Each line is an op's name, a tab, and its arguments and attributes as JSON. Lines are sorted by name.
"""

import json
import math
from typing import Any

from tensorflow.core.framework import attr_value_pb2, op_def_pb2, tensor_shape_pb2
from tensorflow.python.client import pywrap_tf_session

type Json = dict[str, Any]


def dtype(number: int) -> int:
    return number % 100  # reference types are the plain ones plus 100


def shape(proto: tensor_shape_pb2.TensorShapeProto) -> Json:
    return {} if proto.unknown_rank else {"Ranked": True, "Dims": [d.size for d in proto.dim]}


def value(kind: str, proto: attr_value_pb2.AttrValue) -> Any:
    fields = {
        "string": ("s", lambda s: s.decode()),
        "int": ("i", int),
        "float": ("f", lambda f: f"{f:.9g}" if math.isfinite(f) else str(f)),
        "bool": ("b", bool),
        "type": ("type", dtype),
        "shape": ("shape", shape),
        "func": ("func", lambda f: {"Name": f.name}),
        "tensor": ("tensor", lambda t: {}),
    }
    if kind.startswith("list("):
        field, convert = fields[kind[5:-1]]
        return [convert(item) for item in getattr(proto.list, field)]
    field, convert = fields[kind]
    return convert(getattr(proto, field))


def present(entry: Json) -> Json:
    return {key: item for key, item in entry.items() if item}


def argument(arg: op_def_pb2.OpDef.ArgDef) -> Json:
    return present(
        {
            "n": arg.name,
            "t": dtype(arg.type),
            "ta": arg.type_attr,
            "na": arg.number_attr,
            "la": arg.type_list_attr,
            "ref": arg.is_ref,
        }
    )


def attribute(attr: op_def_pb2.OpDef.AttrDef) -> Json:
    allowed = attr.allowed_values.list
    entry = present(
        {
            "n": attr.name,
            "k": attr.type,
            "types": [dtype(t) for t in allowed.type],
            "strings": [s.decode() for s in allowed.s],
        }
    )
    if attr.has_minimum:
        entry["min"] = attr.minimum
    if attr.HasField("default_value"):
        entry["d"] = value(attr.type, attr.default_value)
    return entry


def main() -> None:
    ops = op_def_pb2.OpList.FromString(pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList()))
    for op in sorted(ops.op, key=lambda op: op.name):
        if op.name.startswith("_") and op.name not in ("_Send", "_Recv", "_HostSend", "_HostRecv"):
            continue
        entry = {
            "in": [argument(arg) for arg in op.input_arg],
            "out": [argument(arg) for arg in op.output_arg],
            "attrs": [attribute(attr) for attr in op.attr],
            "stateful": op.is_stateful,
            "commutative": op.is_commutative,
        }
        print(op.name, json.dumps(present(entry), separators=(",", ":")), sep="\t")


if __name__ == "__main__":
    main()
