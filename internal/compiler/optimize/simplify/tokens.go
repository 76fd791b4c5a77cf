package simplify

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/op"
)

// countSentences says that the padded tokens of split strings have a row for each string. The graph takes that number
// from the split's result, which would leave the batch size open in all the layers that follow.
func countSentences(r *rewriter, n *node) []edge {
	const rows = 3 // among the inputs
	shape, _ := rewrite.IntsOf(n.In[0])
	if len(shape) < 2 || shape[0] != op.Unknown || slices.Min(shape[1:]) < 0 || len(n.In) <= rows ||
		!slices.Equal(op.Get[[]string](n.Attrs, "row_partition_types"), []string{"FIRST_DIM_SIZE", "VALUE_ROWIDS"}) {
		return nil
	}
	pick := r.Producer(n.In[rows], "StridedSlice")
	if pick == nil || pick.Out(0).Shape().Rank() != 0 || pick.Int("begin_mask") != 0 || pick.In[0].Index != 2 {
		return nil
	}
	split := r.Producer(pick.In[0], "StringSplit", "StringSplitV2")
	if begin, _ := rewrite.IntsOf(pick.In[1]); split == nil || !slices.Equal(begin, []int{0}) {
		return nil
	}
	in := slices.Clone(n.In)
	in[rows] = r.Emit("Size", op.Attrs{"out_type": dense.Int64}, split.In[0])[0]
	dims := r.Op("ConcatV2", r.Reshape(in[rows], 1), r.Ints(shape[1:]...), r.Constant(dense.Scalar(int32(0))))
	return []edge{r.Op("Reshape", r.Again(n, in...)[0], dims)}
}
