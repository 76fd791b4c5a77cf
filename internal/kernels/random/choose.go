package random

import (
	"math"
	"sort"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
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
	s := stream{philox: from(c, (len(order)-1+3)/4)}
	out, width := c.Output(0), x.Len()/len(order)
	for i := range order {
		c.Check()
		j := i + int(uint64(s.word())%uint64(len(order)-i))
		dense.Copy(out, i*width, x, int(order[j])*width, width)
		order[j] = order[i]
	}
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
	s := stream{philox: from(c, reserved*perOutput)}
	picks, totals := c.Temp(dense.Int64, out.Len()), c.Temp(dense.Float64, classes)
	for row := range out.Dim(0) {
		dense.Convert(totals, c.In[0].Row(row))
		cdf := dense.Data[float64](totals)
		total := accumulateWeights(cdf)
		for i := range samples {
			c.Check()
			target := unit64(s.word(), s.word()) * total
			dense.Data[int64](picks)[row*samples+i] = int64(sort.Search(classes,
				func(j int) bool { return cdf[j] > target }))
		}
	}
	dense.Convert(out, picks)
	return nil
}

// accumulateWeights replaces logits with the running total of their weights, and returns the last.
func accumulateWeights(logits []float64) (total float64) {
	most := -math.MaxFloat64
	for _, v := range logits {
		if v > most && finite(v) {
			most = v
		}
	}
	for i, v := range logits {
		if finite(v) {
			total += math.Exp(v - most)
		}
		logits[i] = total
	}
	return total
}

func finite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }
