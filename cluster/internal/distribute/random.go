package distribute

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

func isDraw(n *graph.Node) bool {
	return n.Is("RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal",
		"StatelessRandomUniform", "StatelessRandomUniformInt", "StatelessRandomNormal", "StatelessTruncatedNormal",
		"StatelessRandomUniformV2", "StatelessRandomUniformIntV2", "StatelessRandomNormalV2", "StatelessTruncatedNormalV2")
}

// drawsByCount reports whether n is like one of the draws, with a size that is computed from the number of rows.
func (r *replicator) drawsByCount(n *graph.Node) bool {
	if n.Op == "RngReadAndSkip" {
		return r.proof.CountsRows(n.In[2]) >= 0
	}
	return isDraw(n) && n.In[0].Fact().Value.Valid() && r.proof.CountsRows(n.In[0]) >= 0
}

// draws returns the nodes that draw random numbers for each row of a shard, as dropout does, and those that move a
// generator on for them. Every device would otherwise get the same numbers.
func (r *replicator) draws(nodes []*graph.Node) map[*graph.Node]bool {
	found := map[*graph.Node]bool{}
	for _, n := range nodes {
		if !isDraw(n) {
			continue
		}
		if shape, ok := n.In[0].Value(); !ok || shape.Len() == 0 || shape.Int(0) != r.shard {
			continue
		}
		if found[n] = true; len(n.In) > 1 {
			state := n.In[1].Node
			for state.Is("Slice", "Bitcast") {
				state = state.In[0].Node
			}
			found[state] = state.Op == "RngReadAndSkip"
		}
	}
	return found
}

// drawForAll adds one of the draws, for the whole batch.
func (r *replicator) drawForAll(n *graph.Node) {
	if n.Op == "RngReadAndSkip" {
		times := r.Const(dense.Scalar(uint64(len(r.devices))))
		n.In[2] = r.Op("Mul", n.In[2], times)
		r.shared(n)
		return
	}
	shape, _ := n.In[0].Value()
	dims, axis := shape.Ints(), max(r.proof.CountsRows(n.In[0]), 0)
	value := rows.Blocks(axis, dims[axis]/max(r.shard, 1))
	dims[axis] *= len(r.devices)
	whole := *n
	whole.In, whole.Facts = slices.Clone(n.In), []op.Fact{{Shape: op.Dims(dims...)}}
	whole.In[0] = r.Const(dense.OfInts(shape.DType(), dims))
	if i := slices.IndexFunc(whole.In, r.varies); i >= 0 {
		r.refuseEdge("the seed of "+n.Op, whole.In[i])
	}
	r.shared(&whole)
	r.split(n, &whole, value)
}
