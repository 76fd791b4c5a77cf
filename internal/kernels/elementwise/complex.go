package elementwise

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	defineMixed("Complex", loop.Binary(vmath.Complex, 1), loop.Partials(op.SavesNothing,
		func(g *op.Backward, dz, x, _ value) value { return g.OpWith("Real", op.Attrs{"Tout": x.DType()}, dz) },
		func(g *op.Backward, dz, x, _ value) value { return g.OpWith("Imag", op.Attrs{"Tout": x.DType()}, dz) }))
	defineMixed("Real", loop.Unary(vmath.Real, 1), loop.Gradient{Saves: op.SavesNothing,
		Func: func(g *op.Backward) { g.Set(0, asComplex(g, g.Upstream(0))) }})
	defineMixed("Imag", loop.Unary(vmath.Imag, 1), loop.Gradient{Saves: op.SavesNothing,
		Func: func(g *op.Backward) { g.Set(0, join(g, g.Number(0, g.Upstream(0)), g.Upstream(0))) }})
	defineMixed("Angle", loop.Unary(vmath.Angle, 4), loop.FromInput(func(g *op.Backward, dy, x value) value {
		return g.Div(join(g, g.Number(0, dy), dy), x)
	}))
	defineMixed("ComplexAbs", loop.Unary(vmath.Abs, 2), loop.Gradient{Saves: op.SavesAll, Func: func(g *op.Backward) {
		g.Set(0, g.Op("DivNoNan", g.Mul(asComplex(g, g.Upstream(0)), g.Input(0)), asComplex(g, g.Output(0))))
	}})
	loop.Define("Conj", loop.Op{
		Loops: loop.Unary(vmath.Conj, 1),
		Grad:  loop.Gradient{Saves: op.SavesNothing, Func: func(g *op.Backward) { g.Set(0, g.Conj(g.Upstream(0))) }},
	})
}

// counterpart pairs each complex dtype with that of its parts.
func counterpart(d dense.DType) dense.DType {
	switch d {
	case dense.Float32:
		return dense.Complex64
	case dense.Float64:
		return dense.Complex128
	case dense.Complex64:
		return dense.Float32
	}
	return dense.Float64
}

// defineMixed defines an op between real and complex numbers, whose attribute Tout must be the counterpart of T.
func defineMixed(name string, loops loop.Loops, grad loop.Gradient) {
	loop.Define(name, loop.Op{Loops: loops, Grad: grad, Adjust: func(def *op.Def) {
		kernel := def.Kernel
		def.Widen, def.Kernel = 0, func(n *op.Node) (op.Kernel, error) {
			if n.Type("Tout") != counterpart(n.Type("T")) {
				return nil, status.Errorf(status.NotFound, "no kernel for T=%s with Tout=%s", n.Type("T"), n.Type("Tout"))
			}
			return kernel(n)
		}
	}})
}

func join(g *op.Backward, re, im value) value {
	return g.OpWith("Complex", op.Attrs{"Tout": counterpart(re.DType())}, re, im)
}

func asComplex(g *op.Backward, re value) value { return join(g, re, g.Number(0, re)) }
