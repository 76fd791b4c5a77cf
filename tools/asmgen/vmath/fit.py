"""Fits the polynomials of the formulas. With numpy and mpmath: python fit.py > polynomials.txt

Each line of the output has a name, the bits of precision that it serves, a centre c, and the coefficients of the powers
of x-c from the lowest up. It is the polynomial of least degree whose weighted error is below that precision.
"""

import functools

import numpy as np
from mpmath import mp, mpf
from mpmath import (
    asin, atan, atanh, besseli, besselj, besselk, bessely, cos, digamma, ei, erf, erfc, erfi, erfinv, euler, exp, expm1,
    findroot, fresnelc, fresnels, log, loggamma, pi, polylog, sin, sqrt,
)  # fmt: skip

mp.dps = 40
SINGLE, MEDIUM, DOUBLE = 24, 33, 54  # MEDIUM is for a float32 that is computed in float64
NATIVE, WIDENED, ALL = (SINGLE, DOUBLE), (MEDIUM, DOUBLE), (SINGLE, MEDIUM, DOUBLE)
NODES = 56
ANGLES = [pi * (k + mpf(0.5)) / NODES for k in range(NODES)]
COSINES = [[cos(j * a) for a in ANGLES] for j in range(NODES)]
BASIS = np.array(COSINES, dtype=float).T


def minimax(values, weights, degree):
    """Lawson's iteration. It returns Chebyshev coefficients, and their greatest weighted error."""
    basis, share = BASIS[:, : degree + 1] * weights[:, None], np.ones(NODES)
    for _ in range(25):
        root = np.sqrt(share)
        c = np.linalg.lstsq(basis * root[:, None], values * weights * root, rcond=None)[0]
        error = np.abs(basis @ c - values * weights)
        share = share * error / (share @ error) + 1e-12
    return c, error.max()


def powers(chebyshev, offset, scale):
    """Returns the coefficients in u of a Chebyshev series in offset + scale*u."""
    t = np.polynomial.polynomial
    line = np.array([offset, scale], dtype=object)
    before, term, total = line, np.array([mpf(1)], dtype=object), [mpf(0)]
    for c in chebyshev:
        total = t.polyadd(total, term * c)
        before, term = term, t.polysub(2 * t.polymul(line, term), before)
    return total


def fit(name, f, low, high, levels, weight=lambda x, y: 1 / y, centre=0):
    """Prints the fits of f. The weight of an error at f(x) = y makes it relative, unless another is given."""
    middle, half = (mpf(low) + high) / 2, (mpf(high) - low) / 2
    xs = [middle + half * c for c in COSINES[1]]
    ys = [f(x) for x in xs]
    weights = np.array([abs(weight(x, y)) for x, y in zip(xs, ys)], dtype=float)
    series = [mp.fdot(ys, row) * (2 if j else 1) / NODES for j, row in enumerate(COSINES)]
    degree = 0
    for bits in levels:
        while True:  # only the rest of the series, which is small, is fitted in float64
            rest = BASIS[:, degree + 1 :] @ np.array(series[degree + 1 :], dtype=float)
            if np.abs(rest * weights).mean() < 2.0 ** (6 - bits):
                change, error = minimax(rest, weights, degree)
                if error < 2.0**-bits:
                    break
            degree += 1
        c = powers([a + b for a, b in zip(series, change)], (centre - middle) / half, 1 / half)
        print(name, bits, centre, *(repr(float(v)) for v in c), flush=True)


def of_root(f):
    return lambda z: f(sqrt(z))


def odd(name, f, high, levels):
    """Fits P in f(x) = x + x*z*P(z), where z = x*x."""
    fit(name, of_root(lambda x: (f(x) / x - 1) / x**2), 0, high**2, levels, lambda z, y: z / (1 + z * y))


def absolute(x, y):
    return 1


def elementary():
    curve = lambda r: (expm1(r) - r) / r**2
    fit("exp", curve, -0.3467, 0.3467, ALL, lambda r, y: r * r / exp(r) / 2.2)
    fit("expm1", curve, -0.3467, 0.3467, (SINGLE, DOUBLE + 3), lambda r, y: r)
    odd("atanh", atanh, 0.2, ALL)
    fit("atanhRest", of_root(lambda s: (atanh(s) - s - s**3 / 3) / s**5), 0, 0.04, (66,), lambda z, y: z * z)
    odd("sin", sin, 0.8, ALL)
    fit("cos", of_root(lambda x: (cos(x) - 1) / x**2), 0, 0.64, ALL, lambda z, y: 1.4 * z)
    odd("atan", atan, 1, NATIVE)
    odd("asin", asin, 0.5, NATIVE)


def errors():
    fit("erf", of_root(lambda x: erf(x) / x), 0, 1, NATIVE)
    scaled = lambda x: erfc(x) * exp(x * x) * (x + 0.5)
    fit("erfc", lambda t: scaled(3 * (1 + t) / (1 - t)), -0.72, 0.81, NATIVE)
    quotient = lambda w: erfinv(sqrt(-expm1(-w))) / sqrt(-expm1(-w))
    fit("erfinv", quotient, 0, 6.25, NATIVE, centre=3.125)
    fit("erfinvTail", lambda s: quotient(s * s), 2.5, 4.125, NATIVE, centre=3.25)


def gammas():
    fit("lgamma", lambda x: loggamma(x) / (x - 1) / (x - 2), 1, 3, WIDENED, centre=2)
    stirling = lambda x: (loggamma(x) - (x - 0.5) * log(x) + x - log(2 * pi) / 2) * x
    fit("lgammaTail", of_root(lambda r: stirling(1 / r)), 0, mpf(1) / 9, WIDENED, absolute)
    root = findroot(digamma, 1.46)
    fit("digamma", lambda x: digamma(x) / (x - root), 1, 3, WIDENED, centre=2)
    fit("digammaTail", of_root(lambda r: (-log(r) - r / 2 - digamma(1 / r)) / r**2), 0, mpf(1) / 9, WIDENED, lambda z, y: z)


@functools.cache
def hankel(n, x):
    """Returns the Hankel function without its decay and its steady turning."""
    return mp.mpc(besselj(n, x), bessely(n, x)) * sqrt(x) * mp.expj(pi * (2 * n + 1) / 4 - x)


def bessels():
    for n in 0, 1:
        rest = lambda f: of_root(lambda x: (f(n, x) / (x / 2) ** n - 1) / x**2)
        fit(f"i{n}", rest(besseli), 0, 64, NATIVE, lambda z, y: z / (1 + z * y))
        fit(f"i{n}Tail", lambda r: besseli(n, 1 / r) * exp(-1 / r) / sqrt(r), 0, 0.125, NATIVE, centre=0.0625)
        regular = lambda x: (besselk(n, x) + (-1) ** n * log(x / 2) * besseli(n, x)) * x**n
        fit(f"k{n}", of_root(regular), 0, 4, NATIVE, lambda z, y: 4)
        fit(f"k{n}Tail", lambda r: besselk(n, 1 / r) * exp(1 / r) / sqrt(r), 0, 0.5, NATIVE, centre=0.25)
        fit(f"j{n}", rest(besselj), 0, 16, WIDENED, lambda z, y: z)
        regular = lambda x: (bessely(n, x) - 2 / pi * log(x) * besselj(n, x)) * x**n
        fit(f"y{n}", of_root(regular), 0, 16, WIDENED, absolute)
        fit(f"modulus{n}", lambda r: abs(hankel(n, 1 / r)), 0, 0.25, WIDENED, centre=0.125)
        fit(f"phase{n}", lambda r: mp.arg(hankel(n, 1 / r)), 0, 0.25, WIDENED, absolute, centre=0.125)


@functools.cache
def spiral(x):
    """Returns the way from C(x) + iS(x) to its limit, without its decay and its turning."""
    return (mp.mpc(0.5, 0.5) - mp.mpc(fresnelc(x), fresnels(x))) * mp.expjpi(-x * x / 2) * x


def integrals():
    dawson = lambda x: sqrt(pi) / 2 * exp(-x * x) * erfi(x)
    fit("dawson0", of_root(lambda x: dawson(x) / x), 0, 4, NATIVE, centre=2)
    fit("dawson1", dawson, 2, 4, NATIVE, centre=3)
    fit("dawson2", lambda x: dawson(x) * x, 4, 6.5, NATIVE, centre=5.25)
    fit("dawson3", of_root(lambda r: dawson(1 / r) / r), 0, 1 / 6.5**2, NATIVE)
    fit("expint", lambda x: (ei(x) - euler - log(x)) / x, 0, 6, WIDENED)
    scaled = lambda r: ei(1 / r) * exp(-1 / r) / r
    for i, (low, high, centre) in enumerate([(1 / 14, 1 / 6, 0.125), (1 / 40, 1 / 14, 0.046875), (0, 1 / 40, 0)]):
        fit(f"expint{i}", scaled, low, high, WIDENED, centre=centre)
    fit("fresnelCos", lambda w: fresnelc(w**0.25) / w**0.25, 0, 1.5**4, WIDENED)
    fit("fresnelSin", lambda w: fresnels(w**0.25) / w**0.75, 0, 1.5**4, WIDENED)
    fit("spiralReal", lambda r: spiral(1 / sqrt(r)).real, 0, 1 / 2.25, WIDENED, absolute, centre=0.21875)
    fit("spiralImag", lambda r: spiral(1 / sqrt(r)).imag, 0, 1 / 2.25, WIDENED, absolute, centre=0.21875)
    odd("spence", lambda u: polylog(2, -expm1(-u)) + u * u / 4, 0.7, WIDENED)


if __name__ == "__main__":
    elementary()
    errors()
    gammas()
    bessels()
    integrals()
