package segment

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/kernels/index"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for _, name := range []string{"Bincount", "DenseBincount"} {
		op.Define(name, op.Def{
			Shape: bincountShape, Kernel: op.Always(bincount), Saves: op.SavesNothing, Grad: op.NoGradient,
		})
	}
	op.Define("HistogramFixedWidth", op.Def{
		Shape: histogramShape, Kernel: op.Always(histogram), Saves: op.SavesNothing, Grad: op.NoGradient,
	})
}

func bincountShape(s *op.Infer) error {
	s.Scalars(1)
	size := op.Unknown
	if s.HasValue(1) {
		size = s.ShapeValue(1)[0]
	}
	switch {
	case s.Op == "Bincount" || len(s.Dims(0)) < 2:
		s.Set(0, size)
	case len(s.Dims(0)) == 2:
		s.Set(0, s.Dims(0)[0], size)
	default:
		return status.Invalidf("input must have rank 2 at most, but has shape %s", s.Input(0))
	}
	if weights := dense.Count(s.Dims(2)); weights > 0 && s.Op == "Bincount" {
		s.Same("the numbers of values and weights", dense.Count(s.Dims(0)), weights)
	} else if weights > 0 {
		s.SameShape(0, 2)
	}
	return nil
}

// bincount ignores values of size or more. Each row of a matrix of bins counts one row of the input.
func bincount(c *op.Call) error {
	out, values := c.ZeroOutput(0), index.Int64s(c, c.In[0])
	size, columns := int64(out.Dim(-1)), len(values)
	if out.Rank() == 2 {
		columns = c.In[0].Dim(1)
	}
	bins := op.Scratch[int64](c, len(values))
	for i, v := range values {
		switch {
		case v < 0:
			return status.Invalidf("values cannot be negative, but element %d is %d", i, v)
		case v < size:
			bins[i] = int64(i/columns)*size + v
		default:
			bins[i] = -1
		}
	}
	switch {
	case c.Node.Bool("binary_output"):
		return move.Scatter(move.Assign, out, c.Convert(one, out.DType()), bins, 1)
	case c.In[2].Len() == 0:
		return move.Scatter(move.Add, out, c.Convert(one, out.DType()), bins, 1)
	}
	return move.Scatter(move.Add, out, c.In[2], bins, 1)
}

func histogramShape(s *op.Infer) error {
	s.Scalars(2)
	if !s.Input(1).Compatible(op.Dims(2)) {
		return status.Invalidf("value_range must be a vector of two, but has shape %s", s.Input(1))
	}
	s.Set(0, op.Unknown)
	bins := s.IntValue(2)
	if bins < 1 {
		return status.Invalidf("nbins must be positive, but is %d", bins)
	}
	s.Set(0, bins)
	return nil
}

// histogram counts the values beyond either end in the bin at that end.
func histogram(c *op.Call) error {
	out, lo, hi := c.ZeroOutput(0), c.In[1].Float(0), c.In[1].Float(1)
	if !(lo < hi) {
		return status.Invalidf("value_range must rise, but is %s", c.In[1])
	}
	n := float64(out.Len())
	step, bins := hi/n-lo/n, op.Scratch[int64](c, c.In[0].Len())
	for i, v := range dense.Data[float64](c.Convert(c.In[0], dense.Float64)) {
		if math.IsNaN(v) {
			return status.Invalidf("values cannot be NaN, but element %d is", i)
		}
		if at := (v - lo) / step; at > 0 {
			bins[i] = int64(min(at, n-1))
		} else {
			bins[i] = 0
		}
	}
	return move.Scatter(move.Add, out, c.Convert(one, out.DType()), bins, 1)
}
