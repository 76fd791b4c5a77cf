package elementwise

import (
	"math"

	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	defineSigmoids()
	defineRectifiers()

	loop.Define("Elu", loop.Op{
		Loops: loop.Unary(vmath.Unary{Narrow: vec.Activation{Kind: vec.KindElu}.Apply, Wide: vmath.Elu64}, 2),
		Grad:  gated("EluGrad", output),
	})
	loop.Define("EluGrad", exponentialUnitGrad(vec.OpEluGrad))
	loop.Define("Selu", loop.Op{Loops: loop.Unary(vmath.Selu, 2), Grad: gated("SeluGrad", output)})
	loop.Define("SeluGrad", exponentialUnitGrad(vec.OpSeluGrad))

	loop.Define("Softplus", loop.Op{
		Loops: loop.Unary(vmath.Softplus, 4),
		Grad:  loop.FromInput(func(g *op.Backward, dy, x value) value { return g.Mul(dy, g.Op("Sigmoid", x)) }),
	})
	loop.Define("SoftplusGrad", loop.Op{
		Loops: loop.Binary(vmath.SoftplusGrad, 2),
		Shape: sameShapes,
		Grad: linearInUpstream(func(g *op.Backward, up, dy, x value) value {
			return g.Div(g.Mul(up, dy), g.Add(g.Add(g.Op("Exp", g.Neg(x)), g.Number(2, x)), g.Op("Exp", x)))
		}),
	})
	loop.Define("Softsign", loop.Op{Loops: loop.Loops{loop.Vector(vec.OpSoftsign)}, Grad: gated("SoftsignGrad", input)})
	loop.Define("SoftsignGrad", loop.Op{Loops: loop.Loops{loop.Vector(vec.OpSoftsignGrad)}, Shape: sameShapes})
}

func defineSigmoids() {
	conjugated := func(name string) loop.Gradient {
		return loop.FromOutput(func(g *op.Backward, dy, y value) value { return g.Op(name, y, dy) })
	}
	loop.Define("Tanh", loop.Op{
		Loops: analytic(vmath.Unary{Narrow: vec.Tanh, Wide: vmath.Tanh64}, vmath.ComplexTanh), Grad: conjugated("TanhGrad"),
	})
	loop.Define("TanhGrad", gradOp(
		append(loop.Binary(vmath.ComplexTanhGrad, 2), loop.Vector(vec.OpTanhGrad)),
		secondOrder(func(g *op.Backward, up, y, dy value) value {
			return g.Mul(g.Mul(scale(g, up, -2), g.Conj(dy)), y)
		})))
	loop.Define("Sigmoid", loop.Op{
		Loops: analytic(vmath.Unary{Narrow: vec.Sigmoid, Wide: vmath.Sigmoid64}, vmath.ComplexSigmoid),
		Grad:  conjugated("SigmoidGrad"),
	})
	loop.Define("SigmoidGrad", gradOp(
		append(loop.Binary(vmath.ComplexSigmoidGrad, 2), loop.Vector(vec.OpSigmoidGrad)),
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
	loop.Define("Relu", loop.Op{
		Grad: gated("ReluGrad", output), Loops: loop.Loops{clamp(math.Inf(1)), loop.Vector(vec.OpRelu)},
	})
	loop.Define("ReluGrad", loop.Op{Shape: sameShapes, Grad: flat, Loops: loop.Loops{loop.Vector(vec.OpReluGrad)}})
	loop.Define("Relu6", loop.Op{Grad: gated("Relu6Grad", output), Loops: loop.Loops{clamp(6), loop.Vector(vec.OpRelu6)}})
	loop.Define("Relu6Grad", loop.Op{Shape: sameShapes, Grad: flat, Loops: loop.Loops{loop.Vector(vec.OpRelu6Grad)}})
	leak := func(n *op.Node) loop.Loops {
		return loop.Loops{loop.Vector(vec.OpLeakyReluGrad).Given(n.Float("alpha"), len(n.InTypes))}
	}
	loop.Define("LeakyRelu", loop.Op{Grad: gated("LeakyReluGrad", input), Configure: leak})
	loop.Define("LeakyReluGrad", loop.Op{Shape: sameShapes, Grad: flat, Configure: leak})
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
func exponentialUnitGrad(o vec.Op) loop.Op {
	return loop.Op{
		Loops: loop.Loops{loop.Vector(o)},
		Shape: sameShapes,
		Grad: linearInUpstream(func(g *op.Backward, up, dy, y value) value {
			return where(g, g.Op("Less", y, g.Number(0, y)), g.Mul(up, dy))
		}),
	}
}
