package simplify

import (
	"math"

	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
)

// countStack tells a TensorListStack the length of its list, which no fact holds, so that the layers after a loop know
// how long its sequence is.
func countStack(r *rewriter, n *node) []edge {
	length, known := listLength(r, n.In[0])
	if n.Int("num_elements") >= 0 || !known {
		return nil
	}
	attrs := n.Only("element_dtype")
	attrs["num_elements"] = length
	return r.Emit(n.Op, attrs, n.In...)
}

// beforeSets returns a list as it was before items were set that cannot have made it longer.
func beforeSets(r *rewriter, list edge) edge {
	for r.Producer(list, "TensorListSetItem") != nil && !list.Node.Bool("resize_if_index_out_of_bounds") {
		list = list.Node.In[0]
	}
	return list
}

func listLength(r *rewriter, list edge) (int, bool) {
	list = beforeSets(r, list)
	if n := r.Producer(list, "TensorListReserve"); n != nil {
		length, ok := rewrite.ScalarOf(n.In[1])
		return int(length), ok && length > 0 && length <= math.MaxInt32
	}
	if n := r.Producer(list, rewrite.Whiles...); n != nil && n.Bodies != nil {
		if body := n.Bodies[1]; beforeSets(r, body.Outputs[list.Index]).Node == body.Inputs[list.Index] {
			return listLength(r, n.In[list.Index])
		}
	}
	return 0, false
}
