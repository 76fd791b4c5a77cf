package random

import (
	"math"
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for _, name := range []string{"RandomShuffle", "StatelessShuffle"} {
		define(name, func(s *op.Infer) error {
			s.SetShape(0, s.Input(0))
			return checkSource(s)
		}, sampling(shuffle))
	}
	for _, name := range []string{"Multinomial", "StatelessMultinomial"} {
		define(name, multinomialShape, func(n *op.Node) (op.Kernel, error) {
			if !n.Type("T").IsFloat() {
				return nil, n.NoKernel("T")
			}
			return sampling(multinomial)(n)
		})
	}
}

func shuffle(c *op.Call, from source) error {
	x := c.In[0]
	if x.Len() <= 1 || x.Dim(0) <= 1 {
		c.SetOutput(0, x)
		return nil
	}
	order := op.Scratch[int64](c, x.Dim(0))
	for i := range order {
		order[i] = int64(i)
	}
	p, b := from(c, (len(order)-1+3)/4), batches.Get().(*batch)
	for i := 0; i < len(order); p = p.Skipped(batchGroups) {
		c.Check()
		left := len(order) - i
		words := view[uint32](b.next(p, min(batchGroups, (left+3)/4)))
		for _, w := range words[:min(len(words), left)] {
			if choices := uint64(len(order) - i); choices <= math.MaxUint32 {
				w %= uint32(choices)
			}
			j := i + int(w)
			order[i], order[j] = order[j], order[i]
			i++
		}
	}
	batches.Put(b)
	out, width := c.Output(0), x.Len()/len(order)
	c.For(len(order), team.Grain(width), func(lo, hi int) {
		move.GatherRows(out.Slice(lo*width, []int{hi - lo, width}), x.Reshape([]int{len(order), width}), order[lo:hi])
	})
	return nil
}

func multinomialShape(s *op.Infer) error {
	logits := s.WithRank(0, 2)
	s.Scalars(1)
	s.Set(0, logits[0], op.Unknown)
	if logits[1] == 0 {
		return status.Invalidf("logits has shape %s, but needs at least one class", s.Input(0))
	}
	s.Set(0, logits[0], s.ShapeValue(1)[0])
	return checkSource(s)
}

// multinomial never picks a class whose logit is not finite. If all are so, it gives the number of classes.
func multinomial(c *op.Call, from source) error {
	out := c.Output(0)
	if out.Len() == 0 {
		return nil
	}
	samples, classes := out.Dim(1), c.In[0].Dim(1)
	reserved := out.Dim(0) * ((samples + 3) &^ 3) * max(c.In[0].DType().Size()/4, 1)
	p, logits, picks := from(c, reserved*perOutput), c.In[0], c.Temp(dense.Int64, out.Len())
	rows := max(1, min(out.Dim(0), mostWeights/classes)) // whose weights are held at once
	weights := dense.Data[float64](c.Temp(dense.Float64, rows*classes))
	for first := 0; first < out.Dim(0); first += rows {
		count := min(rows, out.Dim(0)-first)
		c.For(count, team.Grain(8*classes), func(lo, hi int) {
			accumulateWeights(weights[lo*classes:hi*classes], logits, first+lo)
		})
		c.For(count*samples, 2*batchGroups-1, func(lo, hi int) {
			// Each sample takes the next two words of the stream.
			at, b := first*samples+lo, batches.Get().(*batch)
			words := view[uint32](b.next(p.Skipped(uint64(at/2)), (at%2+hi-lo+1)/2))[at%2*2:]
			for i := range hi - lo {
				totals := weights[(lo+i)/samples*classes:][:classes]
				target := vmath.Unit64(words[2*i], words[2*i+1]) * totals[classes-1]
				dense.Data[int64](picks)[at+i] = int64(countAtMost(totals, target))
			}
			batches.Put(b)
		})
	}
	dense.Convert(out, picks)
	return nil
}

const mostWeights = 1 << 17

// accumulateWeights sets dst to the running totals of the weights of some rows of logits.
func accumulateWeights(dst []float64, logits dense.Tensor, first int) {
	classes, dtype := logits.Dim(1), logits.DType()
	from := unsafe.Add(logits.Pointer(), first*classes*dtype.Size())
	dense.ConvertAt(unsafe.Pointer(&dst[0]), from, dense.Float64, dtype, len(dst))
	for row := range slices.Chunk(dst, classes) {
		most := fold.All(fold.Max, row)
		if !finite(most) {
			most = -math.MaxFloat64
			for i, v := range row {
				if !finite(v) {
					row[i] = math.Inf(-1)
				}
				most = max(most, row[i])
			}
		}
		for i := range row {
			row[i] -= most
		}
	}
	vmath.Exp.Wide(dst, dst)
	for row := range slices.Chunk(dst, classes) {
		total := 0.0
		for i, v := range row {
			total += v
			row[i] = total
		}
	}
}

// countAtMost returns how many of some ascending numbers are at most x. Its branches do not depend on them.
func countAtMost(ascending []float64, x float64) int {
	count := 0
	for left := len(ascending); left > 0; left /= 2 {
		step := 0
		if ascending[count+left/2] <= x {
			step = 1
		}
		count += (left - left/2) & -step
	}
	return count
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }
