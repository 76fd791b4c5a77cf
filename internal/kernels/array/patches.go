package array

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for name, rank := range map[string]int{"ExtractImagePatches": 4, "ExtractVolumePatches": 5} {
		op.Define(name, op.Def{
			Shape: func(s *op.Infer) error {
				s.Set(0, op.Must(newPatching(s.Node, rank)).dims(s.WithRank(0, rank))...)
				return nil
			},
			Kernel: func(n *op.Node) (op.Kernel, error) {
				p, err := newPatching(n, rank)
				return p.extract, err
			},
			Saves: op.SavesNothing,
			Grad:  func(g *op.Backward) { patchesGrad(g, rank-2) },
		})
	}
}

// patching describes a sliding window. Each list has an entry for every axis, batch and depth included.
type patching struct {
	sizes, strides, rates []int
	same                  bool
}

func newPatching(n *op.Node, rank int) (patching, error) {
	p := patching{n.Ints("ksizes"), n.Ints("strides"), n.Ints("rates"), n.Str("padding") == "SAME"}
	if p.rates == nil {
		p.rates = slices.Repeat([]int{1}, rank)
	}
	for i, list := range [][]int{p.sizes, p.strides, p.rates} {
		name := [...]string{"ksizes", "strides", "rates"}[i]
		switch {
		case len(list) != rank:
			return p, status.Invalidf("%s is %v, but must have %d entries", name, list, rank)
		case list[0] != 1 || list[rank-1] != 1:
			return p, status.Errorf(status.Unimplemented, "%s is %v, but must be 1 for the batch and the depth", name, list)
		case slices.Min(list) < 1:
			return p, status.Errorf(status.OutOfRange, "%s is %v, but must be positive", name, list)
		}
	}
	return p, nil
}

// reach is the distance that a patch spans along an axis.
func (p patching) reach(axis int) int { return plus(times(p.sizes[axis]-1, p.rates[axis]), 1) }

func (p patching) dims(input []int) []int {
	dims, depth := slices.Clone(input), len(input)-1
	for i := 1; i < depth; i++ {
		dims[depth] = times(dims[depth], p.sizes[i])
		switch {
		case dims[i] == op.Unknown:
		case p.same:
			dims[i] = plus(dims[i], p.strides[i]-1) / p.strides[i]
		default:
			if dims[i] = (plus(dims[i], p.strides[i]) - p.reach(i)) / p.strides[i]; dims[i] < 0 {
				op.Failf("a patch spans %d elements, but axis %d has %d", p.reach(i), i, input[i])
			}
		}
	}
	return dims
}

func (p patching) extract(c *op.Call) error {
	x, out := c.In[0], c.Output(0)
	if out.Len() == 0 {
		return nil
	}
	depth, margins := x.Rank()-1, make([]int, 2*x.Rank())
	skipped := make([]int, depth)
	for i := 1; p.same && i < depth; i++ {
		if missing := plus((out.Dim(i)-1)*p.strides[i], p.reach(i)) - x.Dim(i); missing > 0 {
			margins[2*i], margins[2*i+1] = missing/2, missing-missing/2
		} else if x.Rank() == 5 { // TensorFlow centres patches that fall short of a volume, but not of an image
			skipped[i] = -missing / 2
		}
	}
	x = padded(c, x, margins)
	input, offset := move.Axes(nil, x.Shape()), 0
	var axes []move.Axis
	for i := range depth {
		offset += skipped[i] * input[i].Src
		axes = append(axes, move.Axis{N: out.Dim(i), Src: input[i].Src * p.strides[i]})
	}
	for i := 1; i < depth; i++ {
		axes = append(axes, move.Axis{N: p.sizes[i], Src: input[i].Src * p.rates[i]})
	}
	axes = append(axes, input[depth])
	move.PackDst(axes)
	move.Expand(c.Stop(), out, 0, x, offset, axes)
	return nil
}

// patchesGrad extracts the same patches from an image of pixel numbers, to learn where each part of the gradient goes.
// The padding gets the number -1, which a segment sum drops.
func patchesGrad(g *op.Backward, spatial int) {
	shape, zero, unit := g.ShapeOf(g.Input(0)), g.Int32(0), g.Int32(1)
	grid := g.Op("Slice", shape, g.Int32s(0), g.Int32s(1+spatial))
	pixels := g.Op("Prod", grid, zero)
	numbers := g.Op("Range", unit, g.Add(pixels, unit), unit)
	numbers = g.Op("Reshape", numbers, g.Op("ConcatV2", grid, g.Int32s(1), zero))
	sources := g.Sub(g.OpWith(g.Node.Op, g.Only("ksizes", "strides", "rates", "padding"), numbers), unit)
	depth := g.Op("Slice", shape, g.Int32s(1+spatial), g.Int32s(1))
	dy := g.Op("Reshape", g.Upstream(0), g.Op("ConcatV2", g.ShapeOf(sources), depth, zero))
	g.Set(0, g.Op("Reshape", g.Op("UnsortedSegmentSum", dy, sources, pixels), shape))
}
