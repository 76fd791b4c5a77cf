package segment

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for _, name := range []string{"Bincount", "DenseBincount"} {
		op.Define(name, op.Def{
			Shape: bincountShape, Saves: op.SavesNothing, Grad: op.NoGradient,
			Kernel: op.ByType("T", op.Kernels{
				dense.Float32: floatBincount, dense.Float64: bincount[float64],
				dense.Int32: bincount[int32], dense.Int64: bincount[int64],
			}),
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

// floatBincount counts in integers where it can, which are quicker to increment.
func floatBincount(c *op.Call) error {
	if c.In[2].Len() > 0 || c.In[0].Len() > math.MaxInt32 {
		return bincount[float32](c)
	}
	err := bincount[int32](c)
	dense.Convert(c.Out[0], c.Out[0].Bitcast(dense.Int32, c.Out[0].Shape()))
	return err
}

func bincount[T dense.Real](c *op.Call) error {
	if c.In[0].DType() == dense.Int32 {
		return countValues[T](c, dense.Data[int32](c.In[0]))
	}
	return countValues[T](c, dense.Data[int64](c.In[0]))
}

// countValues ignores values of size or more. Each row of a matrix of bins counts one row of the input.
func countValues[T dense.Real, I int32 | int64](c *op.Call, values []I) error {
	const maxParts, minPart = 8, 1 << 15
	out, weights, binary := c.ZeroOutput(0), dense.Data[T](c.In[2]), c.Node.Bool("binary_output")
	bins, size, columns := dense.Data[T](out), out.Dim(-1), len(values)
	if out.Rank() == 2 {
		columns = c.In[0].Dim(1)
	} else if parts := min(len(values)/max(16*size, minPart), maxParts); parts > 1 && size > 0 {
		// A long vector is counted as if it were a few rows, which are then combined.
		bins, columns = op.Scratch[T](c, parts*size), team.Tiles(len(values), parts)
		clear(bins)
	}
	var negative atomic.Bool
	c.For(team.Tiles(len(values), columns), team.Grain(columns), func(lo, hi int) {
		for row := lo; row < hi; row++ {
			first, end := row*columns, min((row+1)*columns, len(values))
			if !tally(bins[row*size:][:size], values[first:end], weights[min(first, len(weights)):], binary) {
				negative.Store(true)
			}
		}
	})
	if negative.Load() {
		i := slices.IndexFunc(values, func(v I) bool { return v < 0 })
		return status.Invalidf("values cannot be negative, but element %d is %d", i, values[i])
	}
	if how := fold.Sum; len(bins) > out.Len() {
		if binary {
			how = fold.Max
		}
		fold.Columns(how, dense.Data[T](out), bins, len(bins)/size, size)
	}
	return nil
}

// tally counts the values, or adds up their weights if there are any. It reports whether no value is negative.
func tally[T dense.Real, I int32 | int64](bins []T, values []I, weights []T, binary bool) bool {
	var signs I
	switch {
	case binary:
		for _, v := range values {
			if signs |= v; uint64(v) < uint64(len(bins)) {
				bins[v] = 1
			}
		}
	case len(weights) == 0:
		for ; len(values) >= 4; values = values[4:] {
			a, b, c, d, size := uint64(values[0]), uint64(values[1]), uint64(values[2]), uint64(values[3]), uint64(len(bins))
			if a >= size || b >= size || c >= size || d >= size {
				break
			}
			bins[a]++
			bins[b]++
			bins[c]++
			bins[d]++
		}
		for _, v := range values {
			if signs |= v; uint64(v) < uint64(len(bins)) {
				bins[v]++
			}
		}
	default:
		for i, v := range values {
			if signs |= v; uint64(v) < uint64(len(bins)) {
				bins[v] += weights[i]
			}
		}
	}
	return signs >= 0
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
	out, lo, hi := c.Output(0), c.In[1].Float(0), c.In[1].Float(1)
	if !(lo < hi) {
		return status.Invalidf("value_range must rise, but is %s", c.In[1])
	}
	n, x := float64(out.Len()), c.In[0]
	step, counts, block := hi/n-lo/n, op.Scratch[int64](c, out.Len()), op.Scratch[float64](c, min(x.Len(), 2048))
	clear(counts)
	for done := 0; done < x.Len(); done += len(block) {
		c.Check()
		places := block[:min(len(block), x.Len()-done)]
		dense.Convert(move.FlatOf(places), move.Flat(x, done, len(places)))
		if math.IsNaN(fold.All(fold.Max, places)) {
			return status.Invalidf("values cannot be NaN, but element %d is", done+slices.IndexFunc(places, math.IsNaN))
		}
		vec.WithScalar(vec.OpSub.Kernel(dense.Float64), places, places, lo)
		vec.WithScalar(vec.OpDiv.Kernel(dense.Float64), places, places, step)
		vec.WithScalar(vec.OpMinimum.Kernel(dense.Float64), places, places, n-1)
		for _, at := range places {
			if at > 0 {
				counts[int(at)]++
			} else {
				counts[0]++
			}
		}
	}
	dense.Convert(out, move.FlatOf(counts))
	return nil
}
