package elementwise

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	defineSelect("SelectV2", loop.Op{Grad: loop.Gradient{Saves: op.SavesIndices, Func: func(g *op.Backward) {
		for i, mask := range []func(*op.Backward, value, value) value{where, unless} {
			if g.Wants(1 + i) {
				g.SetBroadcast(1+i, mask(g, g.Input(0), g.Upstream(0)))
			}
		}
	}}})
	defineSelect("Select", loop.Op{
		Shape: selectShape,
		Align: loop.Alignment(func(in []dense.Tensor) []dense.Tensor {
			if in[0].Rank() != 1 || in[1].Rank() == 1 {
				return in
			}
			return []dense.Tensor{along(in[0], in[1].Rank()-1), in[1], in[2]}
		}).Always,
		Grad: loop.Gradient{Saves: op.SavesIndices, Func: func(g *op.Backward) {
			dz := g.Upstream(0)
			zeros := g.ZerosLike(dz)
			g.Set(1, g.Op("Select", g.Input(0), dz, zeros))
			g.Set(2, g.Op("Select", g.Input(0), zeros, dz))
		}},
	})
	loop.Define("ClipByValue", loop.Op{
		Loops: loop.Loops{loop.Vector(vec.OpClip), loop.Partwise(vec.OpClip)},
		Shape: clipShape,
		Grad: loop.Gradient{Saves: op.SavesInputs, Func: func(g *op.Backward) {
			dz, x := g.Upstream(0), g.Input(0)
			below, above := g.Op("Less", x, g.Input(1)), g.Op("Greater", x, g.Input(2))
			g.Set(0, unless(g, g.Op("LogicalOr", below, above), dz))
			for i, outside := range []value{below, above} {
				if g.Wants(1 + i) {
					g.SetBroadcast(1+i, where(g, outside, dz))
				}
			}
		}},
	})
}

// where emits x where mask holds and zero elsewhere, and unless the reverse.
func where(g *op.Backward, mask, x value) value  { return g.Op("SelectV2", mask, x, g.Number(0, x)) }
func unless(g *op.Backward, mask, x value) value { return g.Op("SelectV2", mask, g.Number(0, x), x) }

// along returns a vector followed by axes of size one, so that it broadcasts along an earlier axis than the last.
func along(vector dense.Tensor, trailing int) dense.Tensor {
	shape := slices.Repeat([]int{1}, 1+trailing)
	shape[0] = vector.Len()
	return vector.Reshape(shape)
}

// defineSelect defines an op that only moves elements, and so widens none.
func defineSelect(name string, o loop.Op) {
	o.Loops = loop.Loops{
		loop.Vector(vec.OpSelect), loop.Masked(choose[complex128]).For(dense.Complex128),
		loop.Masked(choose[string]).For(dense.String), loop.Masked(choose[any]).For(dense.Resource),
		loop.Masked(choose[any]).For(dense.Variant),
	}
	o.Adjust = func(def *op.Def) { def.Widen = 0 }
	loop.Define(name, o)
}

// choose has no branch, which a random mask would mispredict.
func choose[T any](out []T, mask []bool, yes, no []T) {
	from := [2][]T{no, yes}
	for i, holds := range mask {
		out[i] = from[bit(holds)&1][i]
	}
}

// selectShape takes a condition that is a scalar, has the shape of the values, or has an element for each row.
func selectShape(s *op.Infer) error {
	shape := s.SameShape(1, 2)
	s.SetShape(0, shape)
	condition := s.Dims(0)
	switch {
	case len(condition) == 0 || !shape.Ranked:
	case len(condition) == 1 && shape.Rank() > 1:
		s.Same("the length of condition and the number of rows", condition[0], shape.Dims[0])
	case !shape.Compatible(s.Input(0)):
		return status.Invalidf("a condition of shape %s cannot select from values of shape %s", s.Input(0), shape)
	}
	return nil
}

func clipShape(s *op.Infer) error {
	s.SetShape(0, s.Input(0))
	for _, bound := range []int{1, 2} {
		if s.Input(bound).Rank() > 0 {
			s.SameShape(0, bound)
		}
	}
	return nil
}
