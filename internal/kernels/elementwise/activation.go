package elementwise

import (
	"math"
	"math/cmplx"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/plain"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

const (
	seluScale      = 1.0507009873554804934193349852946
	seluScaleAlpha = 1.7580993408473768599402175208123
)

func init() {
	defineSigmoids()
	defineRectifiers()

	loop.Define("Elu", loop.Op{
		Loops: analytic(vec.Activation{Kind: vec.KindElu}.Apply, elu, nil),
		Grad:  gated("EluGrad", output),
	})
	loop.Define("EluGrad", exponentialUnitGrad(1, 1))
	loop.Define("Selu", loop.Op{Loops: analytic(selu32, selu, nil), Grad: gated("SeluGrad", output)})
	loop.Define("SeluGrad", exponentialUnitGrad(seluScale, seluScaleAlpha))

	loop.Define("Softplus", loop.Op{
		Loops: analytic(vec.Softplus, softplus, nil),
		Grad:  loop.FromInput(func(g *op.Backward, dy, x value) value { return g.Mul(dy, g.Op("Sigmoid", x)) }),
	})
	loop.Define("SoftplusGrad", loop.Op{
		Loops: loop.Func2(func(dy, x float64) float64 { return dy / (1 + math.Exp(-x)) }),
		Shape: sameShapes,
		Grad: linearInUpstream(func(g *op.Backward, up, dy, x value) value {
			return g.Div(g.Mul(up, dy), g.Add(g.Add(g.Op("Exp", g.Neg(x)), g.Number(2, x)), g.Op("Exp", x)))
		}),
	})
	loop.Define("Softsign", loop.Op{Loops: loop.Loops{loop.Map1(softsign[float32]),
		loop.Map1(softsign[float64])}, Grad: gated("SoftsignGrad", input)})
	loop.Define("SoftsignGrad", loop.Op{Loops: loop.Loops{loop.Map2(softsignGrad[float32]),
		loop.Map2(softsignGrad[float64])}, Shape: sameShapes})
}

func defineSigmoids() {
	conjugated := func(name string) loop.Gradient {
		return loop.FromOutput(func(g *op.Backward, dy, y value) value { return g.Op(name, y, dy) })
	}
	loop.Define("Tanh", loop.Op{Loops: analytic(vec.Tanh, math.Tanh, complexTanh), Grad: conjugated("TanhGrad")})
	loop.Define("TanhGrad", gradOp(
		loop.Loops{loop.Map2(vec.TanhGrad), loop.Map2(tanhGrad[float64]), loop.Map2(tanhGrad[complex128])},
		secondOrder(func(g *op.Backward, up, y, dy value) value {
			return g.Mul(g.Mul(scale(g, up, -2), g.Conj(dy)), y)
		})))
	loop.Define("Sigmoid", loop.Op{
		Loops: analytic(vec.Sigmoid,
			func(x float64) float64 { return 1 / (1 + math.Exp(-x)) },
			func(z complex128) complex128 { return 1 / (1 + cmplx.Exp(-z)) }),
		Grad: conjugated("SigmoidGrad"),
	})
	loop.Define("SigmoidGrad", gradOp(
		loop.Loops{loop.Map2(vec.SigmoidGrad), loop.Map2(plain.SigmoidGrad[float64]),
			loop.Map2(plain.SigmoidGrad[complex128])},
		secondOrder(func(g *op.Backward, up, y, dy value) value {
			product := g.Mul(up, g.Conj(dy))
			return g.Sub(product, g.Mul(scale(g, product, 2), y))
		})))
}

func defineRectifiers() {
	clamp := func(hi float64) loop.Loop {
		return loop.Activate(vec.Activation{Kind: vec.KindClamp, Beta: float32(hi)})
	}
	flat := linearInUpstream(func(g *op.Backward, _, _, x value) value { return g.ZerosLike(x) })
	quantized := loop.Map1(relu[int8]).For(dense.QInt8)
	loop.Define("Relu", loop.Op{Grad: gated("ReluGrad", output), Loops: loop.Loops{
		clamp(math.Inf(1)), quantized, loop.Map1(relu[float64]), loop.Map1(relu[int32]), loop.Map1(relu[int64]),
		loop.Map1(relu[uint32]), loop.Map1(relu[uint64]),
	}})
	loop.Define("ReluGrad", loop.Op{Shape: sameShapes, Grad: flat, Loops: loop.Loops{
		loop.Map2(vec.ReluGrad), loop.Map2(reluGrad[float64]), loop.Map2(reluGrad[int32]), loop.Map2(reluGrad[int64]),
		loop.Map2(reluGrad[uint32]), loop.Map2(reluGrad[uint64]),
	}})
	loop.Define("Relu6", loop.Op{Grad: gated("Relu6Grad", output), Loops: loop.Loops{
		clamp(6), loop.Map1(relu6[float64]), loop.Map1(relu6[int32]), loop.Map1(relu6[int64]), loop.Map1(relu6[uint32]),
		loop.Map1(relu6[uint64]),
	}})
	loop.Define("Relu6Grad", loop.Op{Shape: sameShapes, Grad: flat, Loops: loop.Loops{
		loop.Map2(vec.Relu6Grad), loop.Map2(relu6Grad[float64]), loop.Map2(relu6Grad[int32]), loop.Map2(relu6Grad[int64]),
		loop.Map2(relu6Grad[uint32]), loop.Map2(relu6Grad[uint64]),
	}})
	loop.Define("LeakyRelu", loop.Op{Grad: gated("LeakyReluGrad", input), Configure: func(n *op.Node) loop.Loops {
		slope := n.Float("alpha")
		leak := leakyReluGrad(float64(slope))
		return loop.Loops{
			loop.Activate(vec.Activation{Kind: vec.KindLeakyRelu, Alpha: slope}),
			loop.Map1(func(dst, x []float64) { leak(dst, x, x) }),
		}
	}})
	loop.Define("LeakyReluGrad", loop.Op{Shape: sameShapes, Grad: flat, Configure: func(n *op.Node) loop.Loops {
		slope := n.Float("alpha")
		return loop.Loops{loop.Map2(leakyReluGrad(slope)), loop.Map2(leakyReluGrad(float64(slope)))}
	}})
}

// What an activation's gradient op takes after the upstream gradient.
const input, output = op.SavesInputs, op.SavesOutputs

// gated is the gradient of an activation that has the gradient op name.
func gated(name string, from op.Saved) loop.Gradient {
	return loop.Gradient{Saves: from, Func: func(g *op.Backward) {
		v := g.Input(0)
		if from == output {
			v = g.Output(0)
		}
		g.Set(0, g.OpWith(name, g.Only("alpha"), g.Upstream(0), v))
	}}
}

// linearInUpstream is the gradient of such an op of (dy, x), given its partial in x.
func linearInUpstream(partial func(g *op.Backward, up, dy, x value) value) loop.Gradient {
	return loop.Gradient{Saves: op.SavesInputs, Func: func(g *op.Backward) {
		g.Set(0, g.OpWith(g.Node.Op, g.Only("alpha"), g.Upstream(0), g.Input(1)))
		if g.Wants(1) {
			g.Set(1, partial(g, g.Upstream(0), g.Input(0), g.Input(1)))
		}
	}}
}

// exponentialUnitGrad is the gradient op of an activation that is slope*x above zero and depth*(exp(x)-1) below.
func exponentialUnitGrad(slope, depth float64) loop.Op {
	return loop.Op{
		Loops: loop.Loops{exponentialUnitSlopes(float32(slope), float32(depth)), exponentialUnitSlopes(slope, depth)},
		Shape: sameShapes,
		Grad: linearInUpstream(func(g *op.Backward, up, dy, y value) value {
			return where(g, g.Op("Less", y, g.Number(0, y)), g.Mul(up, dy))
		}),
	}
}

//go:noinline
func exponentialUnitSlopes[T dense.Float](slope, depth T) loop.Loop {
	return loop.Map2(func(dst, dy, y []T) {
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
