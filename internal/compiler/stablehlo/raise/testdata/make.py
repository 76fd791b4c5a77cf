"""Exports small JAX functions as StableHLO, with inputs and JAX's own results, to cases.json.gz.

Run it in this folder, with jax and flax installed.
"""

import base64
import gzip
import json
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import export, lax
from jax._src.interpreters import mlir
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import hlo

jax.config.update("jax_traceback_in_locations_limit", 0)
rng = np.random.default_rng(0)
cases: list[dict[str, Any]] = []


def floats(*shape: int) -> np.ndarray:
    return rng.normal(size=shape).astype(np.float32)


def ints(low: int, high: int, *shape: int) -> np.ndarray:
    return rng.integers(low, high, size=shape).astype(np.int32)


def encode(x: Any) -> dict[str, Any]:
    x = np.asarray(x)
    return {"dtype": x.dtype.name, "shape": x.shape, "data": base64.b64encode(x.tobytes()).decode()}


def case(name: str, f: Callable[..., Any], *args: np.ndarray, shapes: str = "", version: str = "",
         **options: Any) -> None:
    """Adds a case. shapes holds the symbolic shape of each argument, with semicolons between them."""
    specs = export.symbolic_args_specs(args, tuple(shapes.split(";"))) if shapes else args
    exported = export.export(jax.jit(f, keep_unused=True), **options)(*specs)
    module = exported.mlir_module_serialized
    if version:
        with mlir.make_ir_context():
            module = hlo.serialize_portable_artifact(ir.Module.parse(exported.mlir_module()), version)
    cases.append({
        "name": name,
        "module": base64.b64encode(module).decode(),
        "platforms": [p.upper() for p in exported.platforms],
        "inputs": [encode(x) for x in args],
        "outputs": [encode(y) for y in jax.tree.leaves(jax.jit(f)(*args))],
    })


def model(name: str, module: nn.Module, x: np.ndarray, shapes: str = "b,...") -> None:
    weights = jax.tree.map(lambda w: np.abs(floats(*w.shape)) / 4 if w.ndim == 1 else floats(*w.shape) / 4,
                           jax.eval_shape(module.init, jax.random.key(0), x))
    case(name, lambda x: module.apply(weights, x), x, shapes=shapes)


class Vision(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = nn.relu(nn.BatchNorm(use_running_average=True)(nn.Conv(4, (3, 3), strides=2)(x)))
        x = x + nn.relu6(nn.Conv(4, (3, 3), feature_group_count=4)(x))
        x = nn.max_pool(nn.GroupNorm(2)(x), (3, 3), (2, 2), "SAME")
        x = nn.silu(nn.ConvTranspose(4, (3, 3), (2, 2))(x))
        x = nn.avg_pool(nn.Conv(6, (2, 2), feature_group_count=2, kernel_dilation=2)(x), (2, 2), (1, 1), "SAME")
        return nn.softmax(nn.Dense(3)(x.mean((1, 2))))


class Text(nn.Module):
    @nn.compact
    def __call__(self, ids: jax.Array) -> tuple[jax.Array, ...]:
        x = nn.Embed(9, 8)(ids)
        x = x + nn.MultiHeadDotProductAttention(2)(nn.LayerNorm()(x), mask=nn.make_causal_mask(ids))
        x = x + nn.Dense(8)(nn.gelu(nn.Dense(6)(nn.RMSNorm()(x))))
        x = nn.LayerNorm(use_fast_variance=False)(nn.gelu(x, approximate=False))
        return nn.log_softmax(x), x.argmax(-1)


class Recurrent(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = nn.max_pool(nn.Conv(3, (2,), padding="CAUSAL")(x), (2,), (1,))
        return nn.Bidirectional(nn.RNN(nn.OptimizedLSTMCell(3)), nn.RNN(nn.GRUCell(2)))(x)


def arithmetic(x: jax.Array) -> Any:
    unary = [jnp.abs, jnp.cbrt, jnp.ceil, jnp.cos, jnp.expm1, jnp.floor, jnp.isfinite, jnp.log1p, jnp.sign, jnp.tan,
             jnp.round, lax.round, lax.erf, lax.rsqrt, jnp.arcsinh, jnp.arcsin, jax.nn.softplus, jax.nn.elu,
             jax.nn.sigmoid]
    return ([f(x) for f in unary], x % 0.7, jnp.arctan2(x, 2 - x), abs(x) ** x, lax.clamp(-1.0, x, 0.5),
            x.astype(jnp.int32), x.astype(jnp.uint8), x.astype(bool), x.astype(jnp.bfloat16) * 2,
            lax.reduce_precision(x, 5, 3), lax.bitcast_convert_type(x, jnp.uint8), abs(lax.complex(x, x) * 1j))


def integers(x: jax.Array, y: jax.Array) -> Any:
    u = x.astype(jnp.uint32)
    return (x // y, lax.div(x, y), lax.rem(x, y), x << y, x >> y, lax.shift_right_logical(x, y), ~x & y | (x ^ 5), -u,
            u // 3, lax.clz(x), lax.population_count(x), (x > 0) ^ (y > 0), jnp.maximum(x > 0, y > 0), x**3,
            (x > 0).any(), (x > 0).all(), x.prod(), lax.reduce(x, np.int32(0), lax.bitwise_xor, (0,)))


def moves(x: jax.Array, i: jax.Array) -> Any:
    return (lax.pad(x, 2.0, [(1, 0, 0), (-1, 2, 1), (0, -2, 2)]), x[:, ::-1, 1::2], jnp.tile(x, (2, 1, 1)), x.T,
            lax.dynamic_slice_in_dim(x, i[0], 2, 2), lax.dynamic_update_slice(x, -x[:, :2, :2], (0, i[1], i[0])),
            jnp.pad(x, [(0, 0), (1, 1), (2, 0)], "reflect"), x.reshape(-1, 5), jnp.roll(x, 1, 1), jnp.tril(x),
            jax.image.resize(x, (x.shape[0], 6, 3), "bilinear"), jax.image.resize(x, (x.shape[0], 6, 3), "nearest"))


def indexing(x: jax.Array, i: jax.Array) -> Any:
    window = jax.vmap(lambda row, at: lax.dynamic_slice(row, (at[0], at[1]), (2, 3)))
    write = jax.vmap(lambda row, at: lax.dynamic_update_slice(row, jnp.ones((2, 2)), (at[0], at[1])))
    return (x[:, i], x[:, i, i], jnp.take(x, i, 2), jnp.take_along_axis(x, i[:, :, None], 1), window(x, i), write(x, i),
            x.at[:, i[0]].add(1.5), x.at[:, 1, i[0]].set(7.0), x.at[:, i[0], 1:3].max(0.0), x.at[:, i[0]].mul(2.0))


def ordering(x: jax.Array) -> Any:
    return (jnp.sort(x, 1), jnp.argsort(x), jnp.argsort(x, descending=True), x.argmin(0), x.argmax(1),
            lax.top_k(jnp.nan_to_num(x), 2), lax.approx_min_k(x[:, :3], 1),
            lax.sort((x > 0, x), num_keys=2))


def windows(x: jax.Array) -> Any:
    return (jnp.cumsum(x, 1), jnp.cumprod(x, 2), lax.cummax(x, 1), lax.cumsum(x, 2, reverse=True),
            lax.reduce_window(x, np.inf, lax.min, (1, 2, 2), (1, 1, 2), [(0, 0), (1, 0), (1, 1)], (1, 2, 1), (1, 1, 2)),
            lax.reduce_window(x[:, None], -np.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID"),
            lax.reduce(x, np.float32(-np.inf), jnp.logaddexp, (0, 2)))


def control(x: jax.Array, i: jax.Array) -> Any:
    return (lax.cond(i > 0, lambda: x * 2, lambda: x + i), lax.switch(i, [jnp.sin, jnp.cos, jnp.tanh], x),
            lax.while_loop(lambda s: s.sum() < 50 * i, lambda s: s + abs(x), x),
            lax.scan(lambda c, r: (c + r, c), x[0], x))


def products(x: jax.Array, w: jax.Array) -> Any:
    return (jnp.einsum("bcij,bckj->bcik", x, x), jnp.einsum("bcij,ocik->bjok", x, w), x[0, 0, 0] @ x[0, 0, 1],
            lax.conv(x, w, (2, 1), [(1, -1), (0, 2)]), lax.conv(x[..., None], w[..., None], (1, 1, 1), "SAME"),
            lax.dot((x[0, 0] * 40).astype(jnp.int8), (x[0, 1] * 40).astype(jnp.int8), preferred_element_type=jnp.int32),
            jnp.fft.irfft(jnp.fft.rfft(x)), jnp.fft.ifft2(jnp.fft.fft(x)))


def random(seed: jax.Array) -> Any:
    a, b = jax.random.split(jax.random.key(seed))
    return jax.random.bits(a, (5,)), jax.random.normal(b, (2, 3)), jax.random.categorical(a, jnp.zeros((3, 4)))


def small(x: jax.Array) -> jax.Array:
    return lax.fori_loop(0, 2, lambda _, y: jnp.tanh(y @ x.T @ x), x)[jnp.array([1, 0])].sum(1)


model("vision", Vision(), floats(2, 9, 8, 2))
model("vision of any size", Vision(), floats(2, 8, 8, 2), "b,4*h,4*w,_")
model("text", Text(), ints(0, 9, 2, 5), "b,t")
model("recurrent", Recurrent(), floats(2, 5, 2))
case("arithmetic", arithmetic, np.float32([0, 0.5, -0.5, 1.5, 2.5, -2.7, 0.49999997, 300, np.nan]), shapes="b")
case("integers", integers, np.int32([7, -7, 0, -2**31, 9, 5]), np.int32([2, 3, 0, -1, 32, 0]), shapes="b;b")
for suffix, b in ("", "_"), (" of any batch", "b"):
    case("moves" + suffix, moves, floats(2, 4, 5), np.int32([7, 1]), shapes=f"{b},...;_")
    case("indexing" + suffix, indexing, floats(2, 4, 5), np.int32([[1, 9, 1], [-1, 0, 2]]), shapes=f"{b},...;{b},_")
    case("ordering" + suffix, ordering, np.float32([[1, -2, 1, np.nan], [3, -np.inf, 0.5, 3]]), shapes=f"{b},_")
    case("windows" + suffix, windows, floats(2, 4, 5), shapes=f"{b},...")
    case("control" + suffix, control, floats(3, 2), np.int32(1), shapes=f"{b},_;")
    case("products" + suffix, products, floats(2, 2, 4, 4), floats(3, 2, 4, 2), shapes=f"{b},...;...")
case("gradient of pooling", jax.grad(lambda x: (nn.max_pool(x, (3, 2), (2, 1), "SAME") ** 2).sum()), floats(2, 5, 4, 2))
case("random", random, np.int32(3))
case("platforms", lambda x: lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos), floats(3), shapes="b",
     platforms=("tpu", "cpu", "cuda"))
case("same sizes", jnp.add, floats(4), floats(4), shapes="2*b;2*b")
case("unsupported", lambda x: (x.astype(jnp.float8_e5m2).astype(x.dtype), jnp.linalg.eigh(x)[0]), floats(2, 2))
for version in "0.9.0", "0.10.0", "0.12.0", "0.14.0", "0.15.0", "1.0.0", "1.7.0":
    case("version " + version, small, floats(3, 2), version=version)

# Early exports take their symbolic sizes as arguments, after the platform's index; later ones may take a token.
with mlir.make_ir_context():
    early = hlo.serialize_portable_artifact(ir.Module.parse("""
        func.func @main(%platform: tensor<i32>, %n: tensor<i64>, %t: !stablehlo.token, %x: tensor<2x?xf32>)
            -> (!stablehlo.token, tensor<i32>, tensor<i64>) {
          return %t, %platform, %n : !stablehlo.token, tensor<i32>, tensor<i64>
        }"""), "0.9.0")
cases.append({"name": "leading arguments", "module": base64.b64encode(early).decode(), "platforms": ["TPU", "CPU"],
              "dimArgs": ["0.1"], "inputs": [encode(floats(2, 7))],
              "outputs": [encode(np.int32(1)), encode(np.int64(7))]})

with gzip.GzipFile("cases.json.gz", "wb", mtime=0) as file:
    file.write(json.dumps(cases).encode())
