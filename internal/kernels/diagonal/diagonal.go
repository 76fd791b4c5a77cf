// Package diagonal defines the ops that make, read and replace the diagonals of matrices, and the cross product.
package diagonal

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("Diag", op.Def{
		Shape: func(s *op.Infer) error { s.Set(0, slices.Repeat(s.AtLeastRank(0, 1), 2)...); return nil },
		Kernel: op.Always(func(c *op.Call) error {
			n := c.In[0].Len()
			move.Copy(c.ZeroOutput(0), 0, c.In[0], 0, []move.Axis{{N: n, Dst: n + 1, Src: 1}})
			return nil
		}),
		Saves: op.SavesNothing,
		Grad:  func(g *op.Backward) { g.Set(0, g.Op("DiagPart", g.Upstream(0))) },
	})
	op.Define("DiagPart", op.Def{
		Shape: diagPartShape,
		Kernel: op.Always(func(c *op.Call) error {
			out := c.Output(0)
			move.Copy(out, 0, c.In[0], 0, []move.Axis{{N: out.Len(), Dst: 1, Src: out.Len() + 1}})
			return nil
		}),
		Saves: op.SavesNothing,
		Grad:  func(g *op.Backward) { g.Set(0, g.Op("Diag", g.Upstream(0))) },
	})
	for _, name := range []string{"MatrixBandPart", "BatchMatrixBandPart"} {
		op.Define(name, op.Def{
			Shape: func(s *op.Infer) error {
				s.Scalars(1, 2)
				s.Set(0, s.AtLeastRank(0, 2)...)
				return nil
			},
			Kernel: op.Always(bandPart), Saves: op.SavesIndices,
			Grad: func(g *op.Backward) { g.Set(0, g.Op("MatrixBandPart", g.Upstream(0), g.Input(1), g.Input(2))) },
		})
	}
}

func diagPartShape(s *op.Infer) error {
	dims := s.AtLeastRank(0, 2)
	rows, cols := op.Dims(dims[:len(dims)/2]...), op.Dims(dims[len(dims)/2:]...)
	if !rows.Compatible(cols) {
		return status.Invalidf("the two halves of the shape %s must be the same", s.Input(0))
	}
	s.SetShape(0, rows.Merge(cols))
	return nil
}

// bandPart keeps a whole triangle where its number of diagonals is negative.
func bandPart(c *op.Call) error {
	x, lower, upper := c.In[0], c.In[1].Int(0), c.In[2].Int(0)
	rows, cols := x.Dim(-2), x.Dim(-1)
	if lower > rows || upper > cols {
		return status.Invalidf("num_lower %d and num_upper %d cannot exceed the %d rows and %d columns",
			lower, upper, rows, cols)
	}
	if lower < 0 {
		lower = rows
	}
	if upper < 0 {
		upper = cols
	}
	out := c.Output(0)
	c.For(x.Len()/max(cols, 1), team.Grain(2*cols), func(lo, hi int) {
		move.Flat(out, lo*cols, (hi-lo)*cols).Zero()
		for i := lo; i < hi; i++ {
			if first, end := max(i%rows-lower, 0), min(i%rows+upper+1, cols); first < end {
				dense.Copy(out, i*cols+first, x, i*cols+first, end-first)
			}
		}
	})
	return nil
}
