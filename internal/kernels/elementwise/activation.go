package elementwise

import (
	"math"
	"math/cmplx"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

const (
	seluScale      = 1.0507009873554804934193349852946
	seluScaleAlpha = 1.7580993408473768599402175208123
)

func init() {
	defineSigmoids()
	defineRectifiers()

	Define("Elu", Op{
		Loops: analytic(vec.Activation{Kind: vec.KindElu}.Apply, elu, nil),
		Grad:  gated("EluGrad", output),
	})
	Define("EluGrad", exponentialUnitGrad(1, 1))
	Define("Selu", Op{Loops: analytic(selu32, selu, nil), Grad: gated("SeluGrad", output)})
	Define("SeluGrad", exponentialUnitGrad(seluScale, seluScaleAlpha))

	Define("Softplus", Op{
		Loops: analytic(vec.Softplus, softplus, nil),
		Grad:  FromInput(func(g *op.Backward, dy, x value) value { return g.Mul(dy, g.Op("Sigmoid", x)) }),
	})
	Define("SoftplusGrad", Op{
		Loops: Func2(func(dy, x float64) float64 { return dy / (1 + math.Exp(-x)) }),
		Shape: sameShapes,
		Grad: linearInUpstream(func(g *op.Backward, up, dy, x value) value {
			return g.Div(g.Mul(up, dy), g.Add(g.Add(g.Op("Exp", g.Neg(x)), g.Number(2, x)), g.Op("Exp", x)))
		}),
	})
	Define("Softsign", Op{Loops: Loops{Map1(softsign[float32]),
		Map1(softsign[float64])}, Grad: gated("SoftsignGrad", input)})
	Define("SoftsignGrad", Op{Loops: Loops{Map2(softsignGrad[float32]),
		Map2(softsignGrad[float64])}, Shape: sameShapes})

	op.Define("_Activation", op.Def{
		Signature: &op.Signature{
			Inputs:  []op.Arg{{Name: "x", Type: dense.Float32}},
			Outputs: []op.Arg{{Name: "y", Type: dense.Float32}},
			Attrs:   []op.AttrDef{{Name: "activation", Kind: "struct", Default: vec.Activation{}}},
		},
		Shape:        op.LikeInput(0),
		SelfChecking: true,
		Kernel: func(n *op.Node) (op.Kernel, error) {
			l := activate(op.Get[vec.Activation](n.Attrs, "activation"))
			return single(&l, 1).kernel(), nil
		},
	})
}

func activate(a vec.Activation) Loop {
	if a.Kind <= vec.KindLeakyRelu {
		return Map1(a.Apply)
	}
	return Map1(a.Apply).costing(2)
}

func defineSigmoids() {
	conjugated := func(name string) Gradient {
		return FromOutput(func(g *op.Backward, dy, y value) value { return g.Op(name, y, dy) })
	}
	Define("Tanh", Op{Loops: analytic(vec.Tanh, math.Tanh, complexTanh), Grad: conjugated("TanhGrad")})
	Define("TanhGrad", gradOp(
		Loops{Map2(vec.TanhGrad), Map2(tanhGrad[float64]), Map2(tanhGrad[complex128])},
		secondOrder(func(g *op.Backward, up, y, dy value) value {
			return g.Mul(g.Mul(scale(g, up, -2), g.Conj(dy)), y)
		})))
	Define("Sigmoid", Op{
		Loops: analytic(vec.Sigmoid,
			func(x float64) float64 { return 1 / (1 + math.Exp(-x)) },
			func(z complex128) complex128 { return 1 / (1 + cmplx.Exp(-z)) }),
		Grad: conjugated("SigmoidGrad"),
	})
	Define("SigmoidGrad", gradOp(
		Loops{Map2(vec.SigmoidGrad), Map2(sigmoidGrad[float64]), Map2(sigmoidGrad[complex128])},
		secondOrder(func(g *op.Backward, up, y, dy value) value {
			product := g.Mul(up, g.Conj(dy))
			return g.Sub(product, g.Mul(scale(g, product, 2), y))
		})))
}

func defineRectifiers() {
	clamp := func(hi float64) Loop { return activate(vec.Activation{Kind: vec.KindClamp, Beta: float32(hi)}) }
	flat := linearInUpstream(func(g *op.Backward, _, _, x value) value { return g.ZerosLike(x) })
	quantized := Map1(relu[int8])
	quantized.dtype = dense.QInt8
	Define("Relu", Op{Grad: gated("ReluGrad", output), Loops: Loops{
		clamp(math.Inf(1)), quantized, Map1(relu[float64]), Map1(relu[int32]), Map1(relu[int64]), Map1(relu[uint32]),
		Map1(relu[uint64]),
	}})
	Define("ReluGrad", Op{Shape: sameShapes, Grad: flat, Loops: Loops{
		Map2(vec.ReluGrad), Map2(reluGrad[float64]), Map2(reluGrad[int32]), Map2(reluGrad[int64]),
		Map2(reluGrad[uint32]), Map2(reluGrad[uint64]),
	}})
	Define("Relu6", Op{Grad: gated("Relu6Grad", output), Loops: Loops{
		clamp(6), Map1(relu6[float64]), Map1(relu6[int32]), Map1(relu6[int64]), Map1(relu6[uint32]),
		Map1(relu6[uint64]),
	}})
	Define("Relu6Grad", Op{Shape: sameShapes, Grad: flat, Loops: Loops{
		Map2(vec.Relu6Grad), Map2(relu6Grad[float64]), Map2(relu6Grad[int32]), Map2(relu6Grad[int64]),
		Map2(relu6Grad[uint32]), Map2(relu6Grad[uint64]),
	}})
	Define("LeakyRelu", Op{Grad: gated("LeakyReluGrad", input), configure: func(n *op.Node) Loops {
		slope := n.Float("alpha")
		leak := leakyReluGrad(float64(slope))
		return Loops{
			activate(vec.Activation{Kind: vec.KindLeakyRelu, Alpha: slope}),
			Map1(func(dst, x []float64) { leak(dst, x, x) }),
		}
	}})
	Define("LeakyReluGrad", Op{Shape: sameShapes, Grad: flat, configure: func(n *op.Node) Loops {
		slope := n.Float("alpha")
		return Loops{Map2(leakyReluGrad(slope)), Map2(leakyReluGrad(float64(slope)))}
	}})
}

// What an activation's gradient op takes after the upstream gradient.
const input, output = op.SavesInputs, op.SavesOutputs

// gated is the gradient of an activation that has the gradient op name.
func gated(name string, from op.Saved) Gradient {
	return Gradient{from, func(g *op.Backward) {
		v := g.Input(0)
		if from == output {
			v = g.Output(0)
		}
		g.Set(0, g.OpWith(name, g.Only("alpha"), g.Upstream(0), v))
	}}
}

// linearInUpstream is the gradient of such an op of (dy, x), given its partial in x.
func linearInUpstream(partial func(g *op.Backward, up, dy, x value) value) Gradient {
	return Gradient{op.SavesInputs, func(g *op.Backward) {
		g.Set(0, g.OpWith(g.Node.Op, g.Only("alpha"), g.Upstream(0), g.Input(1)))
		if g.Wants(1) {
			g.Set(1, partial(g, g.Upstream(0), g.Input(0), g.Input(1)))
		}
	}}
}

// exponentialUnitGrad is the gradient op of an activation that is slope*x above zero and depth*(exp(x)-1) below.
func exponentialUnitGrad(slope, depth float64) Op {
	return Op{
		Loops: Loops{exponentialUnitSlopes(float32(slope), float32(depth)), exponentialUnitSlopes(slope, depth)},
		Shape: sameShapes,
		Grad: linearInUpstream(func(g *op.Backward, up, dy, y value) value {
			return where(g, g.Op("Less", y, g.Number(0, y)), g.Mul(up, dy))
		}),
	}
}

//go:noinline
func exponentialUnitSlopes[T dense.Float](slope, depth T) Loop {
	return Map2(func(dst, dy, y []T) {
		for i, v := range y {
			dst[i] = dy[i] * [2]T{slope, v + depth}[bit(v < 0)&1]
		}
	})
}

//go:noinline
func leakyReluGrad[T dense.Float](slope T) func(dst, dy, x []T) {
	return func(dst, dy, x []T) {
		slopes := [2]T{slope, 1}
		for i, v := range x {
			dst[i] = dy[i] * slopes[bit(v > 0)&1]
		}
	}
}

func softplus(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }
func elu(x float64) float64      { return exponentialUnit(x, 1, 1) }
func selu(x float64) float64     { return exponentialUnit(x, seluScale, seluScaleAlpha) }

func exponentialUnit(x, slope, depth float64) float64 {
	if x < 0 {
		return depth * math.Expm1(x)
	}
	return slope * x
}

func selu32(dst, x []float32) {
	vec.Activation{Kind: vec.KindElu}.Apply(dst, x)
	vec.Activation{Kind: vec.KindLeakyRelu, Alpha: seluScaleAlpha / seluScale}.Apply(dst, dst)
	vec.MulScalar(dst, dst, seluScale)
}

func relu[T dense.Real](dst, x []T) {
	for i, v := range x {
		dst[i] = max(v, 0)
	}
}

func relu6[T dense.Real](dst, x []T) {
	for i, v := range x {
		dst[i] = min(max(v, 0), 6)
	}
}

func reluGrad[T dense.Real](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v * T(bit(y[i] > 0))
	}
}

func relu6Grad[T dense.Real](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v * T(bit(y[i] > 0)&bit(y[i] < 6))
	}
}

func tanhGrad[T inexact](dst, x, y []T) {
	for i, v := range x {
		dst[i] = (1 - v*v) * y[i]
	}
}

func sigmoidGrad[T inexact](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v * y[i] * (1 - v)
	}
}

func softsign[T dense.Float](dst, x []T) {
	for i, v := range x {
		dst[i] = v / (1 + T(math.Abs(float64(v))))
	}
}

func softsignGrad[T dense.Float](dst, dy, x []T) {
	for i, v := range x {
		d := 1 + T(math.Abs(float64(v)))
		dst[i] = dy[i] / (d * d)
	}
}
