package elementwise

import (
	"math"
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	// TensorFlow's log-sum-exp takes this of each row's maximum. As one op on float32 it can be part of a program.
	Define("_FiniteOrZero", Op{Loops: Loops{Map1(finiteOrZero)}, signature: &op.Signature{
		Inputs:  []op.Arg{{Name: "x", TypeAttr: "T"}},
		Outputs: []op.Arg{{Name: "y", TypeAttr: "T"}},
		Attrs:   []op.AttrDef{{Name: "T", Kind: "type"}},
	}})
	defineSelect("SelectV2", Op{Grad: Gradient{op.SavesIndices, func(g *op.Backward) {
		for i, mask := range []func(*op.Backward, value, value) value{where, unless} {
			if g.Wants(1 + i) {
				g.SetBroadcast(1+i, mask(g, g.Input(0), g.Upstream(0)))
			}
		}
	}}})
	defineSelect("Select", Op{
		Shape: selectShape,
		align: alignment(func(in []dense.Tensor) []dense.Tensor {
			if in[0].Rank() != 1 || in[1].Rank() == 1 {
				return in
			}
			return []dense.Tensor{along(in[0], in[1].Rank()-1), in[1], in[2]}
		}).always,
		Grad: Gradient{op.SavesIndices, func(g *op.Backward) {
			dz := g.Upstream(0)
			zeros := g.ZerosLike(dz)
			g.Set(1, g.Op("Select", g.Input(0), dz, zeros))
			g.Set(2, g.Op("Select", g.Input(0), zeros, dz))
		}},
	})
	Define("ClipByValue", Op{
		Loops: Loops{Map3(clip[float32]), Map3(clip[float64]), Map3(clip[int32]), Map3(clip[int64]),
			Map3(clip[uint32]), Map3(clip[uint64]), Map3(clipParts)},
		Shape: clipShape,
		Grad: Gradient{op.SavesInputs, func(g *op.Backward) {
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

// defineSelect defines an op that only moves elements, and so needs a loop for each width rather than each dtype.
func defineSelect(name string, o Op) {
	o.configure = func(n *op.Node) Loops {
		l := Loop{dtype: n.Type("T"), cost: 2}
		switch size := l.dtype.Size(); {
		case l.dtype == dense.String:
			l.run = choose[string]
		case l.dtype.IsBoxed():
			l.run = choose[any]
		case size == 1:
			l.run = blend[uint8]
		case size == 2:
			l.run = blend[uint16]
		case size == 4:
			l.run = choose32
		case size == 8:
			l.run = blend[uint64]
		default:
			l.run = choose[complex128]
		}
		return Loops{l}
	}
	def := o.def()
	def.Widen = 0
	op.Define(name, def)
}

func choose[T any](dst, mask, x, y unsafe.Pointer, n int) {
	out, yes, no := slice[T](dst, n), slice[T](x, n), slice[T](y, n)
	for i, holds := range slice[bool](mask, n) {
		if holds {
			out[i] = yes[i]
		} else {
			out[i] = no[i]
		}
	}
}

func choose32(dst, mask, x, y unsafe.Pointer, n int) {
	vec.Choose(slice[float32](dst, n), slice[bool](mask, n), slice[float32](x, n), slice[float32](y, n))
}

// blend is choose without a branch, which a random mask would mispredict.
func blend[T uint8 | uint16 | uint64](dst, mask, x, y unsafe.Pointer, n int) {
	out, yes, no := slice[T](dst, n), slice[T](x, n), slice[T](y, n)
	for i, holds := range slice[bool](mask, n) {
		out[i] = no[i] ^ (no[i]^yes[i])&-T(bit(holds))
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

// clip keeps a NaN in x and ignores one in a bound.
func clip[T dense.Real](dst, x, lo, hi []T) {
	for i, v := range x {
		if v > hi[i] {
			v = hi[i]
		}
		if v < lo[i] {
			v = lo[i]
		}
		dst[i] = v
	}
}

// clipParts clips the real and imaginary parts separately.
func clipParts(dst, x, lo, hi []complex128) {
	parts := func(z []complex128) []float64 { return slice[float64](unsafe.Pointer(unsafe.SliceData(z)), 2*len(z)) }
	clip(parts(dst), parts(x), parts(lo), parts(hi))
}

func finiteOrZero(dst, x []float32) {
	for i, v := range x {
		if !(-math.MaxFloat32 <= v && v <= math.MaxFloat32) {
			v = 0
		}
		dst[i] = v
	}
}
