"""Replaces the expected values in the kernel families' cases with those of the installed TensorFlow.

Usage: python tools/opvalues/fill.py internal/kernels/*/testdata/values.txt

Write "-> ?" for values that are not known yet. Cases marked "# by hand" stay as they are.
CONTRIBUTING.md gives the syntax.
"""

import ast
import contextlib
import inspect
import re
import sys
import tempfile
import textwrap
import uuid
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|#.*|\w+(?:\[[\d,]*\])?:|[][()=]|[^][()=\s]+')
WIDTH = 120

type Names = dict[str, tf.Tensor]


def is_name(token: str) -> bool:
    return bool(re.fullmatch(r"[a-z_]\w*", token)) and token not in ("true", "false", "inf", "nan")


def element(token: str) -> Any:
    if token.startswith('"'):
        return ast.literal_eval("b" + token)
    if token in ("true", "false"):
        return token == "true"
    if token.endswith("i"):
        return complex(token[:-1] + "j")
    return int(token) if re.fullmatch(r"-?\d+", token) and token != "-0" else float(token)


def read_nested(tokens: list[str]) -> Any:
    if (token := tokens.pop(0)) != "[":
        return tf.as_dtype(token) if is_name(token) else element(token)
    rows = []
    while tokens[0] != "]":
        rows.append(read_nested(tokens))
    tokens.pop(0)
    return rows


def read_input(tokens: list[str], names: Names) -> Any:
    if is_name(tokens[0]):
        return names[tokens.pop(0)]
    if tokens[0] == "(":
        tokens.pop(0)
        group = []
        while tokens[0] != ")":
            group.append(read_input(tokens, names))
        tokens.pop(0)
        return group
    if not tokens[0].endswith(":"):
        values = read_nested(tokens)
        return tf.constant(values, None if np.size(values) else tf.int32)
    name, _, dims = tokens.pop(0).rstrip("]:").partition("[")
    values, dtype = read_nested(tokens), tf.as_dtype(name)
    tensor = tf.constant(np.array(values, name) if dtype.is_complex else values, dtype)
    return tf.reshape(tensor, ast.literal_eval(f"[{dims}]")) if dims else tensor


def spell(value: Any) -> str:
    if isinstance(value, list):
        return "[" + " ".join(map(spell, value)) + "]"
    if isinstance(value, bytes):
        return '"' + "".join(chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\x{c:02x}" for c in value) + '"'
    if isinstance(value, complex):
        return f"{value.real:.6g}{value.imag:+.6g}i"
    return f"{value:.6g}" if isinstance(value, float) else str(value).lower()


def spell_tensor(tensor: tf.Tensor) -> str:
    values, dtype = np.asarray(tensor.numpy(), object if tensor.dtype == tf.string else None), tensor.dtype
    if dtype.is_floating:
        values = values.astype(np.float64)
    if values.ndim > 2 or values.size == 0:
        return f"{dtype.name}[{','.join(map(str, values.shape))}]:{spell(values.ravel().tolist())}"
    text = spell(values.tolist())
    if dtype == tf.float32:
        return text if re.search("[.en]", text) else re.sub(r"\d+", r"\g<0>.0", text, count=1)
    return text if dtype in (tf.int32, tf.bool, tf.string) else f"{dtype.name}:{text}"


def run(tokens: list[str], names: Names) -> list[tf.Tensor]:
    """Runs the first op of a case, and leaves the tokens of its outputs."""
    op = op_def_registry.get(tokens.pop(0).split(",")[0])
    function = getattr(tf.raw_ops, op.name)
    parameters = list(inspect.signature(function).parameters)  # Python renames some inputs
    keywords = {name: read_input(tokens, names) for name in parameters[: len(op.input_arg)]}
    if any(attr.name == "shared_name" for attr in op.attr):
        keywords["shared_name"] = uuid.uuid4().hex  # resources without a name would be one and the same
    while tokens and (name := tokens.pop(0)) != "->":
        tokens.pop(0)
        is_tensor = any(attr.name == name and attr.type == "tensor" for attr in op.attr)
        keywords[name] = tf.make_tensor_proto(read_input(tokens, names)) if is_tensor else read_nested(tokens)
    outputs = function(**keywords)
    return tf.nest.flatten(outputs) if op.output_arg else []


def fill(case: str, names: Names) -> str:
    matches = [m for m in TOKEN.finditer(case) if not m[0].startswith("#")]
    tokens = [m[0] for m in matches]
    if not tokens or tokens[0] == "exempt" or "fails" in tokens or "# by hand" in case:
        return case
    if tokens[1:2] == ["="]:
        names[tokens[0]] = read_input(tokens[2:], names)
        return case
    spelled = []
    for tensor in run(tokens, names):
        if tokens and is_name(tokens[0]):
            spelled.append(tokens.pop(0))
            names[spelled[-1]] = tensor
            continue
        spelled.append(spell_tensor(tensor))
        if tokens[:1] == ["?"]:
            tokens.pop(0)
        elif tokens:
            read_input(tokens, names)
    if not spelled:
        return case
    call = case[: next(m for m in matches if m[0] == "->").start()].rstrip()
    results, comment = "-> " + " ".join(spelled), case[matches[-1].end() :]
    if len(call) + len(results) < WIDTH:
        return f"{call} {results}{comment}"
    lines = [results] if '"' in results else textwrap.wrap(results, WIDTH - 2, break_on_hyphens=False)
    return "\n  ".join([call, *lines]) + comment


def main() -> int:
    failed = False
    for path in map(Path, sys.argv[1:]):
        cases = re.split(r"\n(?! )", path.read_text())
        names: Names = {}
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for i, case in enumerate(cases):
                try:
                    cases[i] = fill(case, names)
                except Exception as error:  # TensorFlow raises many kinds; report them all, and fill in the rest
                    print(f"{path}: {case.split()[0]}: {error}", file=sys.stderr)
                    failed = True
        path.write_text("\n".join(cases))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
