package sparse

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/kernels/reduce"
	"github.com/runnel-ml/runnel/internal/op"
)

// A bagging adds row from[i] of a table to row to[i] of out, in order. Neighbours with the same target make a bag.
type bagging[T dense.Real] struct {
	out, table []T
	width      int
	to, from   []int64
	weights    []T     // optional: multiply the rows
	by         divisor // optional: divides the sum of a bag
}

// run spreads the bags over threads if they are sorted, and so each has a row of its own.
func (b *bagging[T]) run(c *op.Call, sorted bool) {
	switch grain := team.Grain(b.width / 2); {
	case b.width == 0:
	case sorted && len(b.to) > grain:
		shared := *b // leaves a small job on the stack
		c.For(len(b.to), grain, func(lo, hi int) { shared.addBags(c.Stop(), lo, hi) })
	default:
		b.addBags(c.Stop(), 0, len(b.to))
	}
}

// addBags adds the bags that start from lo to hi.
func (b *bagging[T]) addBags(stop team.Stop, lo, hi int) {
	for lo > 0 && lo < hi && b.to[lo] == b.to[lo-1] {
		lo++
	}
	meter, band, together := stop.Meter(), team.Grain(1), team.Grain(b.width)
	for end := lo; lo < hi; lo = end {
		for end < len(b.to) && b.to[end] == b.to[lo] {
			end++
		}
		sum := b.out[int(b.to[lo])*b.width:][:b.width]
		for first := lo; first < end; first += together {
			rows, weights := b.from[first:min(first+together, end)], b.weights
			if weights != nil {
				weights = weights[first:]
			}
			for column := 0; column < b.width; column += band {
				part := sum[column:min(column+band, b.width)]
				meter.Add(len(rows) * len(part))
				fold.Bag(part, b.table[column:], b.width, rows, weights)
			}
		}
		if b.by != nil && end-lo > 1 {
			reduce.Divide(sum, T(b.by(float64(end-lo))))
		}
	}
}
