"""Linear algebra, Fourier transforms, audio and random numbers."""

from collections.abc import Callable

import numpy as np
from recipe import Call, Variable, recipe
from values import MATRIX, definite, exactly, longs, numbers, positive, real, result

M, I = MATRIX, exactly

recipe("Cholesky LogMatrixDeterminant Lu MatrixDeterminant MatrixInverse", lambda t: Call(definite(t, 200)))
recipe(
    "CholeskyGrad", lambda t: Call(I(np.linalg.cholesky(definite("float64", 200)), t), np.tril(numbers(t, 200, 200)))
)
recipe("MatrixSolve MatrixTriangularSolve", lambda t: Call(definite(t, 200), numbers(t, 200, 60)))
recipe("MatrixSolveLs", lambda t: Call(numbers(t, 300, 120), numbers(t, 300, 20), I(0, "float64")))
recipe("MatrixLogarithm MatrixSquareRoot", lambda t: Call(definite(t, 80)))
recipe("Qr", lambda t: Call(numbers(t, 240, 120)))
recipe("Svd", lambda t: Call(numbers(t, 160, 100)), checked=1)  # vectors have a free sign
recipe("SelfAdjointEigV2", lambda t: Call(definite(t, 120)), checked=1)
recipe(
    "Eig",
    lambda t: Call(numbers(t, 80, 80), Tout="complex64" if t in ("float32", "complex64") else "complex128"),
    checked=0,
)


def bands(t: str, *shape: int, main: int) -> np.ndarray:
    return I(numbers(t, *shape) + 9 * (np.arange(shape[-2]) == main)[:, None], t)


recipe("BandedTriangularSolve", lambda t: Call(bands(t, 6, 2000, main=0), numbers(t, 2000, 40)))
recipe("TridiagonalSolve", lambda t: Call(bands(t, 10, 3, 1000, main=1), numbers(t, 10, 1000, 8)))
recipe(
    "TridiagonalMatMul", lambda t: Call(*(numbers(t, 10, 1, 1000, draw=i) for i in range(3)), numbers(t, 10, 1000, 32))
)

TWIN = {"float32": "complex64", "float64": "complex128", "complex64": "float32", "complex128": "float64"}


def spectrum(t: str, shape: tuple[int, ...]) -> Call:
    axes = range(1, len(shape))
    return Call(I(np.fft.rfftn(numbers("float64", *shape), axes=axes), t), I(shape[1:]), Treal=TWIN[t])


for suffix, shape in ("", (200, 1024)), ("2D", (8, 128, 160)), ("3D", (4, 32, 32, 48)):
    recipe(f"FFT{suffix} IFFT{suffix}", lambda t, s=shape: Call(numbers(t, *s)))
    recipe(f"RFFT{suffix}", lambda t, s=shape: Call(numbers(t, *s), I(s[1:]), Tcomplex=TWIN[t]), over="Treal")
    recipe(f"IRFFT{suffix}", lambda t, s=shape: spectrum(t, s), over="Tcomplex")

SOUND = numbers("float32", 160000, 1)
recipe("AudioSpectrogram", lambda t: Call(SOUND, window_size=400, stride=160))
recipe("Mfcc", lambda t: Call(positive("float32", 1, 1000, 257), I(16000)))
recipe("EncodeWav", lambda t: Call(SOUND, I(16000)))
recipe("DecodeWav", lambda t: Call(*result("EncodeWav", SOUND, I(16000))))

SHAPE, FEW, SEED = I(M), I([50000]), I([1, 2])
KEY = (I([1], "uint64"), I([2, 3], "uint64"), I(1))
STATE = (Variable(longs([1, 2, 3])), longs(1))


def bounds(t: str) -> list[np.ndarray]:
    return [I(3, t), I(1000, t)]


def truncation(t: str) -> list[np.ndarray]:
    return [I(v, t) for v in (0, 1, -1, 2)]


def drawn(ops: str, make: Callable[[str], Call], over: str = "dtype") -> None:
    recipe(ops, make, over, checked=0)


drawn("RandomStandardNormal RandomUniform TruncatedNormal", lambda t: Call(SHAPE, dtype=t))
drawn("RandomUniformInt", lambda t: Call(SHAPE, *bounds(t)), "Tout")
drawn("RandomGamma", lambda t: Call(FEW, I(2.5, t)), "T")
drawn("RandomPoissonV2", lambda t: Call(FEW, real([3, 30]), dtype=t))
drawn("RandomShuffle", lambda t: Call(numbers(t, 100000)), "T")
drawn("Multinomial", lambda t: Call(numbers(t, *M), I(10)), "T")
drawn("ParameterizedTruncatedNormal", lambda t: Call(I([1, 50000]), *truncation(t)))
drawn(
    "StatefulStandardNormalV2 StatefulTruncatedNormal StatefulUniform StatefulUniformFullInt",
    lambda t: Call(*STATE, SHAPE, dtype=t),
)
drawn("StatefulUniformInt", lambda t: Call(*STATE, SHAPE, *bounds(t)))
drawn("StatefulRandomBinomial", lambda t: Call(*STATE, FEW, real(40), real(0.3), dtype=t))
drawn("StatelessMultinomial", lambda t: Call(numbers(t, *M), I(10), SEED), "T")
drawn("StatelessParameterizedTruncatedNormal", lambda t: Call(FEW, SEED, *truncation(t)))
drawn("StatelessRandomBinomial", lambda t: Call(FEW, SEED, real(40), real(0.3), dtype=t))
drawn("StatelessRandomGammaV2", lambda t: Call(FEW, SEED, I(2.5, t)))
drawn("StatelessRandomGammaV3", lambda t: Call(FEW, *KEY, I(2.5, t)))
drawn("StatelessRandomPoisson", lambda t: Call(I([50000, 2]), SEED, real([3, 30]), dtype=t))
for name in "RandomNormal", "RandomUniform", "RandomUniformFullInt", "TruncatedNormal":
    recipe(f"Stateless{name}", lambda t: Call(SHAPE, SEED, dtype=t), "dtype")
    recipe(f"Stateless{name}V2", lambda t: Call(SHAPE, *KEY, dtype=t), "dtype")
recipe("StatelessRandomUniformInt", lambda t: Call(SHAPE, SEED, *bounds(t)), "dtype")
recipe("StatelessRandomUniformIntV2", lambda t: Call(SHAPE, *KEY, *bounds(t)), "dtype")
recipe("StatelessShuffle", lambda t: Call(numbers(t, 100000), *KEY))
