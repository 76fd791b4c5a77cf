"""Inputs for the sweep. A dtype is TensorFlow's name for it."""

import functools

import numpy as np
import tensorflow as tf
from work import bind, constant

MATRIX = (400, 1000)
IMAGE = (2, 48, 48, 80)
VOLUME = (1, 12, 28, 28, 32)
PHOTO = (1, 360, 400, 3)

random = np.random.default_rng(1)


def exactly(value: object, dtype: str = "int32") -> np.ndarray:
    if dtype == "string":
        return np.array(value if isinstance(value, bytes | list) else str(value).encode(), object)
    return np.asarray(value).astype(tf.as_dtype(dtype).as_numpy_dtype)


def longs(value: object) -> np.ndarray:
    return exactly(value, "int64")


def real(value: object) -> np.ndarray:
    return exactly(value, "float32")


@functools.lru_cache(maxsize=64)
def numbers(dtype: str, *shape: int, low: float = -1, high: float = 1, draw: int = 0) -> np.ndarray:
    """Fractions from low to high, or whole numbers from 1 to 100, or words. Another draw gives other values."""
    kind = tf.as_dtype(dtype)
    if dtype == "string":
        return np.asarray(vocabulary()[random.integers(20000, size=shape)], object)
    if kind.is_bool:
        return np.asarray(random.random(shape) < 0.5)
    if not kind.is_floating and not kind.is_complex:
        return exactly(random.integers(1, 100, shape), dtype)
    values = random.uniform(low, high, shape)
    return exactly(values + 1j * random.uniform(low, high, shape) if kind.is_complex else values, dtype)


def positive(dtype: str, *shape: int, draw: int = 0) -> np.ndarray:
    return numbers(dtype, *shape, low=0.1, high=0.9, draw=draw)


def indices(high: int, *shape: int, dtype: str = "int32") -> np.ndarray:
    return exactly(random.integers(high, size=shape), dtype)


def ascending(high: int, count: int, dtype: str = "int32") -> np.ndarray:
    """Segment ids that leave no segment empty."""
    return exactly(np.sort(np.concatenate([np.arange(high), random.integers(high, size=count - high)])), dtype)


def distinct(high: int, count: int) -> np.ndarray:
    return exactly(random.permutation(high)[:count])


def splits(rows: int, count: int) -> np.ndarray:
    return longs(np.searchsorted(ascending(rows, count), np.arange(rows + 1)))


@functools.cache
def entries(count: int, draw: int, /) -> np.ndarray:
    """The ordered indices of a sparse matrix of the shape MATRIX."""
    return longs(np.stack(np.divmod(np.sort(distinct(MATRIX[0] * MATRIX[1], count)), MATRIX[1]), -1))


def sparse(dtype: str, count: int = 40000, draw: int = 0) -> list[np.ndarray]:
    return [entries(count, draw), positive(dtype, count, draw=draw), longs(MATRIX)]


def definite(dtype: str, side: int) -> np.ndarray:
    a = numbers("complex128" if dtype.startswith("complex") else "float64", side, side)
    return exactly(a @ a.conj().T / side + np.eye(side), dtype)


def boxes(*shape: int, dtype: str = "float32") -> np.ndarray:
    corner = random.uniform(0, 0.8, (*shape, 2))
    return exactly(np.concatenate([corner, corner + random.uniform(0.02, 0.2, (*shape, 2))], -1), dtype)


@functools.cache
def vocabulary() -> np.ndarray:
    return np.array([bytes(random.integers(97, 123, 3 + i % 7, np.uint8)) for i in range(20000)], object)


@functools.cache
def sentences() -> np.ndarray:
    return np.array([b" ".join(words).capitalize() + b", okay? " for words in numbers("string", 2000, 30)], object)


@functools.cache
def photo() -> np.ndarray:
    y, x = np.mgrid[:480, :640] / 480
    waves = np.stack([np.sin(a * x + b * x * y) for a, b in ((5, 30), (17, 11), (29, 7))], -1)
    return np.clip(waves * 90 + 128 + random.normal(0, 6, waves.shape), 0, 255).astype("uint8")


def result(op: str, *inputs: np.ndarray, **attrs: object) -> list[np.ndarray]:
    """Returns TensorFlow's outputs, as the inputs of another op."""
    outputs = bind(op, [constant(x) for x in inputs], attrs)()
    return [np.asarray(t.numpy(), t.dtype.as_numpy_dtype) for t in tf.nest.flatten(outputs)]
