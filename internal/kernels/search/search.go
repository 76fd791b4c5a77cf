// Package search defines the ops that compare elements: selecting the largest, finding distinct ones, and looking
// values up in sorted lists.
package search

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

// ordered holds one function for each type that real dtypes widen to without changing their order.
type ordered struct{ float32, float64, int32, int64, uint64 op.Kernel }

// pick returns the function for the node's attribute T.
func (o ordered) pick(n *op.Node) (op.Kernel, error) {
	switch dtype := n.Type("T"); {
	case dtype == dense.Float64:
		return o.float64, nil
	case dtype.IsFloat():
		return o.float32, nil
	case dtype == dense.Uint64:
		return o.uint64, nil
	case dtype == dense.Int64 || dtype == dense.Uint32:
		return o.int64, nil
	case dtype.IsInteger():
		return o.int32, nil
	}
	return nil, n.NoKernel("T")
}

// input returns the elements of input i as T.
func input[T dense.Element](c *op.Call, i int) []T {
	return dense.Data[T](c.Convert(c.In[i], dense.DTypeOf[T]()))
}

// pace heeds stop now and then in a loop over i whose steps are short.
func pace(stop team.Stop, i int) {
	if i%256 == 0 {
		stop.Check()
	}
}

// setIndices fills out, of any integer dtype, from positions.
func setIndices(out dense.Tensor, positions []int64) { dense.Convert(out, move.FlatOf(positions)) }

// count is 1 if something holds, without a branch.
func count(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
