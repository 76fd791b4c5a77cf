package distribute

import (
	"cmp"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

// replicator copies the nodes that depend on the batch, once for each device.
type replicator struct {
	*graph.Builder
	devices  []string
	shard    int // the rows that the graph was traced for, or op.Unknown
	proof    rows.Proof
	replicas map[*graph.Node][]*graph.Node
	shards   map[*graph.Node]*graph.Node // the Split of each batched input and random draw

	backward  map[*graph.Node]*graph.Backward
	means     map[graph.Edge]graph.Edge // for an edge whose replicas average to the whole batch's: that, once made
	whole     map[*graph.Node]bool      // computed from such an average
	gradients []graph.Edge              // that were averaged
}

func (r *replicator) refuse(format string, args ...any) {
	r.Fail(status.Errorf(status.Unimplemented, "AutoParallel cannot give what the whole batch would: "+format, args...))
}

func (r *replicator) refuseEdge(what string, e graph.Edge) {
	const rule = " depends on the batch, other than through a Mean over it or the gradient of one"
	if v := r.proof.Of(e); v.Kind == rows.Mixed {
		r.refuse("%s"+rule+": %w", what, rows.Lost(v.Cause))
	} else {
		r.refuse("%s"+rule, what)
	}
}

func (r *replicator) varies(e graph.Edge) bool {
	return r.replicas[e.Node] != nil || r.shards[e.Node] != nil
}

// on returns e as replica i sees it.
func (r *replicator) on(i int, e graph.Edge) graph.Edge {
	if split := r.shards[e.Node]; split != nil {
		return split.Out(i)
	}
	if copies := r.replicas[e.Node]; copies != nil {
		return copies[i].Out(e.Index)
	}
	return e
}

func (r *replicator) each(e graph.Edge) []graph.Edge {
	return xslices.Map(xslices.Iota(len(r.devices)), func(i int) graph.Edge { return r.on(i, e) })
}

// all returns nodes, with its replicas for each that has them.
func (r *replicator) all(nodes []*graph.Node) (expanded []*graph.Node) {
	for _, n := range nodes {
		if expanded = append(expanded, r.replicas[n]...); r.replicas[n] == nil {
			expanded = append(expanded, cmp.Or(r.shards[n], n))
		}
	}
	return expanded
}

func (r *replicator) shared(n *graph.Node) {
	n.Control = r.all(n.Control)
	r.Add(n)
}

// split gives each replica its rows of whole in place of n.
func (r *replicator) split(n, whole *graph.Node, v rows.Value) {
	r.shards[n] = r.Node("Split", op.Attrs{"num_split": len(r.devices)}, r.Int32(v.Axis), whole.Out(0))
	r.proof.Set(n.Out(0), v)
}
