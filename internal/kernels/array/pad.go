package array

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for _, name := range []string{"Pad", "PadV2"} {
		op.Define(name, op.Def{Shape: padShape, Kernel: op.Always(pad), Saves: op.SavesIndices, Grad: padGrad})
	}
	for _, pair := range [][2]string{{"MirrorPad", "MirrorPadGrad"}, {"MirrorPadGrad", "MirrorPad"}} {
		op.Define(pair[0], op.Def{
			Shape: mirrorShape, Kernel: mirror, Saves: op.SavesIndices,
			Grad: func(g *op.Backward) { g.Set(0, g.OpWith(pair[1], g.Only("mode"), g.Upstream(0), g.Input(1))) },
		})
	}
}

// resizeByPaddings sets the output's size along each axis from the input's and the paddings, any of them unknown.
func resizeByPaddings(s *op.Infer, resize func(size, before, after int) int) {
	matrix := s.WithRank(1, 2)
	if !op.CompatibleDims(matrix[1], 2) {
		op.Failf("paddings must have two columns, but has shape %s", s.Input(1))
	}
	from, dims := perAxis(s, "paddings", matrix[0])
	paddings := s.ShapeValue(1)
	for i := range dims {
		dims[i] = resize(from[i], paddings[2*i], paddings[2*i+1])
	}
}

func padShape(s *op.Infer) error {
	if s.NumInputs() == 3 {
		s.Scalars(2)
	}
	resizeByPaddings(s, func(size, before, after int) int { return plus(size, plus(before, after)) })
	return nil
}

func pad(c *op.Call) error {
	x := c.In[0]
	if slices.Equal(x.Shape(), c.OutputDims(0)) {
		c.SetOutput(0, x)
		return nil
	}
	var room [2 * move.MaxAxes]int
	var value dense.Tensor
	if len(c.In) == 3 {
		value = c.In[2]
	} else {
		value = zeroOf(c, x.DType())
	}
	surround(c, c.Output(0), x, c.In[1].AppendInts(room[:0]), value, 0)
	return nil
}

func zeroOf(c *op.Call, dtype dense.DType) dense.Tensor {
	zero := c.Temp(dtype)
	zero.Zero()
	return zero
}

// surround copies x into out, where paddings holds the sizes before and after each axis. It fills the borders with
// value if that is valid, and else with the mirror image of x, less the skip elements at its edges.
func surround(c *op.Call, out, x dense.Tensor, paddings []int, value dense.Tensor, skip int) {
	var rooms [2]axesRoom
	axes, inner, corner := move.Axes(rooms[0][:0], out.Shape()), move.Axes(rooms[1][:0], x.Shape()), 0
	for i := range axes {
		axes[i].N, inner[i].Dst = x.Dim(i), axes[i].Dst
		corner += paddings[2*i] * axes[i].Dst
		if value.Valid() {
			axes[i].Src = 0
		}
	}
	move.Expand(c.Stop(), out, corner, x, 0, inner)
	// The borders of an axis span x along earlier axes, and all of out, by now filled, along later ones.
	for i := len(axes) - 1; i >= 0; i-- {
		a, before := axes[i], paddings[2*i]
		end, mirrored := corner+a.N*a.Dst, [2]int{2*before - 1 + skip, -1 - skip}
		corner -= before * a.Dst
		for side, to := range [2]int{corner, end} {
			axes[i] = move.Axis{N: paddings[2*i+side], Dst: a.Dst, Src: -a.Src}
			if value.Valid() {
				move.Expand(c.Stop(), out, to, value, 0, axes)
			} else {
				move.Expand(c.Stop(), out, to, out, to+mirrored[side]*a.Dst, axes)
			}
		}
		axes[i] = move.Axis{N: out.Dim(i), Dst: a.Dst, Src: a.Src}
	}
}

// padGrad gives the constant no gradient, as in TensorFlow.
func padGrad(g *op.Backward) {
	before := g.Op("GatherV2", int32Of(g, 1), g.Int32(0), g.Int32(1))
	g.Set(0, g.Op("Slice", g.Upstream(0), before, g.ShapeOf(g.Input(0))))
}

// skippedEdge is 1 if a reflection leaves out the element at the edge, and 0 if it repeats it.
func skippedEdge(n *op.Node) int {
	if n.Str("mode") == "REFLECT" {
		return 1
	}
	return 0
}

func mirrorShape(s *op.Infer) error {
	resizeByPaddings(s, func(size, before, after int) int {
		both := plus(before, after)
		if size == op.Unknown || both == op.Unknown {
			return op.Unknown
		}
		original, result := size, plus(size, both)
		if s.Op == "MirrorPadGrad" {
			original, result = size-both, size-both
		}
		if both > 0 && max(before, after) > original-skippedEdge(s.Node) {
			op.Failf("paddings %d and %d are too large to mirror %d elements in mode %s",
				before, after, original, s.Str("mode"))
		}
		return result
	})
	return nil
}

func mirror(n *op.Node) (op.Kernel, error) {
	skip := skippedEdge(n)
	if n.Op == "MirrorPadGrad" {
		return func(c *op.Call) error {
			paddings := c.In[1].Ints()
			return fold(c, paddings, func(axis, i int) int {
				size := c.OutputDims(0)[axis]
				switch i -= paddings[2*axis]; {
				case i < 0:
					return skip - 1 - i
				case i >= size:
					return 2*size - 1 - skip - i
				}
				return i
			})
		}, nil
	}
	return func(c *op.Call) error {
		var room [2 * move.MaxAxes]int
		surround(c, c.Output(0), c.In[0], c.In[1].AppendInts(room[:0]), dense.Tensor{}, skip)
		return nil
	}, nil
}

func paddedDims(dims, paddings []int) []int {
	dims = slices.Clone(dims)
	for i := range dims {
		dims[i] = plus(dims[i], plus(paddings[2*i], paddings[2*i+1]))
	}
	return dims
}

// padded returns x with zeros around it, in a temporary if there are any.
func padded(c *op.Call, x dense.Tensor, paddings []int) dense.Tensor {
	dims := paddedDims(x.Shape(), paddings)
	if slices.Equal(dims, x.Shape()) {
		return x
	}
	out := c.Temp(x.DType(), dims...)
	surround(c, out, x, paddings, zeroOf(c, x.DType()), 0)
	return out
}
