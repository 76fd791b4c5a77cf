"""Element-wise ops, reductions and quantization."""

import numpy as np
from recipe import Call, recipe
from values import IMAGE, MATRIX, exactly, numbers, positive, real

M = MATRIX


def part(t: str) -> str:
    return {"complex64": "float32", "complex128": "float64"}[t]


def pair(t: str) -> Call:
    return Call(numbers(t, *M), positive(t, *M, draw=1))


recipe(
    """Abs Acos Asin Asinh Atan Atanh BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0 BesselJ1 Ceil Conj Cos Cosh
    Dawsn Elu Erf Erfc Exp Expm1 Floor FresnelCos FresnelSin Invert IsFinite IsInf IsNan L2Loss LeakyRelu
    LogicalNot Neg OnesLike PopulationCount Relu Relu6 Rint Round Selu Sigmoid Sign Sin Sinh Softplus Softsign
    Square Tan Tanh ZerosLike""",
    lambda t: Call(numbers(t or "bool", *M)),
)
recipe(
    """BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1 Digamma Erfinv Expint Inv Lgamma Log Log1p Ndtri
    Reciprocal Rsqrt Spence Sqrt""",
    lambda t: Call(positive(t, *M)),
)
recipe("Acosh", lambda t: Call(numbers(t, *M, low=1.1, high=9)))
recipe(
    """Add AddV2 ApproximateEqual Atan2 BitwiseAnd BitwiseOr BitwiseXor Div DivNoNan Equal FloorDiv FloorMod Greater
    GreaterEqual InvGrad Less LessEqual Maximum Minimum Mod Mul MulNoNan NextAfter NotEqual RealDiv ReciprocalGrad
    RsqrtGrad SigmoidGrad SquaredDifference Sub TanhGrad TruncateDiv TruncateMod Xdivy Xlog1py Xlogy""",
    pair,
)
recipe("LogicalAnd LogicalOr", lambda t: pair("bool"))
recipe(
    "EluGrad LeakyReluGrad Relu6Grad ReluGrad SeluGrad SoftplusGrad SoftsignGrad",
    lambda t: Call(numbers(t, *M), numbers(t, *M, draw=1)),
)
recipe("LeftShift RightShift", lambda t: Call(numbers(t, *M), exactly(numbers(t, *M, draw=1) % 7, t)))
recipe("Pow", lambda t: Call(positive(t, *M), exactly(numbers(t, *M, low=0, draw=1).real % 3, t)))
recipe("SqrtGrad", lambda t: Call(positive(t, *M), numbers(t, *M)))
recipe(
    "Igamma Igammac IgammaGradA RandomGammaGrad",
    lambda t: Call(numbers(t, 30000, low=0.5, high=9), numbers(t, 30000, low=0.1, high=9)),
)
recipe("Betainc", lambda t: Call(*(numbers(t, 30000, low=0.5, high=9, draw=i) for i in (0, 1)), positive(t, 30000)))
recipe("Zeta", lambda t: Call(numbers(t, 30000, low=1.5, high=5), positive(t, 30000)))
recipe("Polygamma", lambda t: Call(exactly(2, t), numbers(t, 30000, low=0.5, high=9)))
recipe("Angle ComplexAbs Imag Real", lambda t: Call(numbers(t, *M), Tout=part(t)))
recipe("Complex", lambda t: Call(*pair(t).inputs, Tout="complex64" if t == "float32" else "complex128"))
recipe("AddN", lambda t: Call([numbers(t, *M, draw=i) for i in range(3)]))
recipe("AccumulateNV2", lambda t: Call([numbers(t, *M, draw=i) for i in range(3)], shape=list(M)))
recipe("Select SelectV2", lambda t: Call(numbers("bool", *M, draw=2), *pair(t).inputs))
recipe("ClipByValue", lambda t: Call(numbers(t, *M), exactly(0, t), exactly(50 if "int" in t else 0.5, t)))
recipe("BiasAdd BiasAddV1", lambda t: Call(numbers(t, *IMAGE), numbers(t, IMAGE[-1])))
recipe("BiasAddGrad", lambda t: Call(numbers(t, *IMAGE)))
recipe("CheckNumerics CheckNumericsV2", lambda t: Call(numbers(t, *M), message="sweep"))
recipe("Cross", lambda t: Call(numbers(t, 100000, 3), numbers(t, 100000, 3, draw=1)))
recipe("Cast", lambda t: Call(positive(t, *M), DstT="float32"), over="SrcT")
recipe("Cast", lambda t: Call(numbers("float32", *M, low=0, high=100), DstT=t), over="DstT")
recipe("Bucketize", lambda t: Call(numbers(t, *M, low=0, high=100), boundaries=[float(b) for b in range(0, 100, 5)]))

recipe(
    "ArgMax ArgMin Cumsum CumulativeLogsumexp EuclideanNorm Max Mean Min Sum",
    lambda t: Call(numbers(t, *M), exactly(1)),
)
recipe("Cumprod Prod", lambda t: Call(exactly(np.sign(numbers(t, *M)), t), exactly(1)))
recipe("Any", lambda t: Call(np.zeros((3000, 1000), bool), exactly(1)), over="none")
recipe("All", lambda t: Call(np.ones((3000, 1000), bool), exactly(1)), over="none")

X, DY = numbers("float32", *M), numbers("float32", *M, draw=1)
RANGE, RANGES = (real(-0.8), real(0.9)), (-positive("float32", M[1]), positive("float32", M[1], draw=1))
recipe("FakeQuantWithMinMaxArgs", lambda t: Call(X))
recipe("FakeQuantWithMinMaxArgsGradient", lambda t: Call(DY, X))
recipe("FakeQuantWithMinMaxVars", lambda t: Call(X, *RANGE))
recipe("FakeQuantWithMinMaxVarsGradient", lambda t: Call(DY, X, *RANGE))
recipe("FakeQuantWithMinMaxVarsPerChannel", lambda t: Call(X, *RANGES))
recipe("FakeQuantWithMinMaxVarsPerChannelGradient", lambda t: Call(DY, X, *RANGES))
recipe("QuantizeAndDequantizeV2 QuantizeAndDequantizeV4", lambda t: Call(numbers(t, *M), exactly(-1, t), exactly(1, t)))
recipe("QuantizeAndDequantizeV3", lambda t: Call(numbers(t, *M), exactly(-1, t), exactly(1, t), exactly(8)))
recipe("QuantizeAndDequantizeV4Grad", lambda t: Call(*pair(t).inputs, exactly(0, t), exactly(0.5, t)))
recipe("QuantizeV2", lambda t: Call(X, *RANGE, T=t), checked=0)  # a tie may fall to the next level
recipe("Dequantize", lambda t: Call(numbers(t, *M), *RANGE))
LEVELS = {"quantization_min_val": -128, "quantization_max_val": 127}
recipe("UniformQuantize", lambda t: Call(X, real(0.01), exactly(3), Tout=t, **LEVELS), over="Tout", checked=0)
recipe("UniformDequantize", lambda t: Call(numbers(t, *M), real(0.01), exactly(3), Tout="float32", **LEVELS))
