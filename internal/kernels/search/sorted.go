package search

import (
	"math/bits"
	"slices"
	"sort"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	kernels := ordered{bound[float32], bound[float64], bound[int32], bound[int64], bound[uint64]}
	for _, name := range []string{"LowerBound", "UpperBound"} {
		op.Define(name, op.Def{Shape: boundShape, Kernel: kernels.pick, Saves: op.SavesNothing, Grad: op.NoGradient})
	}
	op.Define("Bucketize", op.Def{Shape: op.LikeInput(0), Kernel: bucketize, Saves: op.SavesNothing, Grad: op.NoGradient})
}

// locate sets dst[i] to the number of elements of sorted that are not above values[i], or if lower is set, below it.
// For NaN that is all of them, or else none. exact says that sorted is indeed in order, and has no NaN.
func locate[T dense.Real, I int32 | int64](dst []I, sorted, values []T, lower, exact bool) {
	i := 0
	for ; exact && i+4 <= len(values); i += 4 { // four searches hide each other's latency
		var a, b, c, d int
		v, w, x, y := values[i], values[i+1], values[i+2], values[i+3]
		for n := len(sorted); n > 0 && lower; n >>= 1 { // each answer is at most n further on
			step := (n + 1) >> 1
			probes := sorted[step-1:]
			a, b = a+step&-count(probes[a] < v), b+step&-count(probes[b] < w)
			c, d = c+step&-count(probes[c] < x), d+step&-count(probes[d] < y)
		}
		for n := len(sorted); n > 0 && !lower; n >>= 1 {
			step := (n + 1) >> 1
			probes := sorted[step-1:]
			a, b = a+step&(count(v < probes[a])-1), b+step&(count(w < probes[b])-1)
			c, d = c+step&(count(x < probes[c])-1), d+step&(count(y < probes[d])-1)
		}
		dst[i], dst[i+1], dst[i+2], dst[i+3] = I(a), I(b), I(c), I(d)
	}
	for ; i < len(values); i++ {
		v := values[i]
		dst[i] = I(sort.Search(len(sorted), func(j int) bool {
			if below := sorted[j] < v; lower {
				return !below
			}
			return v < sorted[j]
		}))
	}
}

// inOrder reports whether x rises or stays level throughout, and has no NaN.
func inOrder[T dense.Real](x []T) bool {
	rises := 0
	for i := 1; i < len(x); i++ {
		rises += count(x[i-1] <= x[i])
	}
	return rises == len(x)-1
}

// searchGrain is the grain of a loop over the values that are looked up in n elements.
func searchGrain(n int) int { return team.Grain(2*bits.Len(uint(n))) &^ 7 }

func boundShape(s *op.Infer) error {
	values := s.WithRank(1, 2)
	s.Set(0, s.Same("the rows of sorted_inputs and values", s.WithRank(0, 2)[0], values[0]), values[1])
	return nil
}

func bound[T dense.Real](c *op.Call) error {
	if out := c.Output(0); out.DType() == dense.Int32 {
		boundsInto[T](c, dense.Data[int32](out))
	} else {
		boundsInto[T](c, dense.Data[int64](out))
	}
	return nil
}

func boundsInto[T dense.Real, I int32 | int64](c *op.Call, dst []I) {
	sorted, values, n, columns := input[T](c, 0), input[T](c, 1), c.In[0].Dim(1), c.In[1].Dim(1)
	lower, exact := c.Node.Op == "LowerBound", 32*columns >= n && len(dst) > 0 // enough values to repay the check
	for row := 0; exact && row < len(sorted); row += n {
		exact = inOrder(sorted[row:][:n])
	}
	c.For(len(dst), searchGrain(n), func(lo, hi int) {
		for lo < hi {
			end := min(hi, (lo/columns+1)*columns)
			locate(dst[lo:end], sorted[lo/columns*n:][:n], values[lo:end], lower, exact)
			lo = end
		}
	})
}

func bucketize(n *op.Node) (op.Kernel, error) {
	boundaries := n.Floats("boundaries")
	if !slices.IsSorted(boundaries) {
		return nil, status.Invalidf("boundaries %v must be sorted", boundaries)
	}
	if n.Type("T") == dense.Float64 {
		return bucketsOf(dense.Data[float64](dense.Of(boundaries).As(dense.Float64))), nil
	}
	return bucketsOf(boundaries), nil // integers are compared as float32, as in TensorFlow
}

func bucketsOf[T dense.Float](boundaries []T) op.Kernel {
	exact := inOrder(boundaries)
	return func(c *op.Call) error {
		out, values := dense.Data[int32](c.Output(0)), input[T](c, 0)
		c.For(len(out), searchGrain(len(boundaries)), func(lo, hi int) {
			locate(out[lo:hi], boundaries, values[lo:hi], false, exact)
		})
		return nil
	}
}
