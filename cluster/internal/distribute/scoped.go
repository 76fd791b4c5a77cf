package distribute

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

const (
	// maxMergedBytes is the size of the largest all-reduce that is merged. Above it the two copies cost more than the
	// round trips that they save.
	maxMergedBytes = 1 << 20
	// mergedKeys is added to the instance key of a merged all-reduce, whose shape is no longer that of the original.
	mergedKeys = 1 << 30
)

// class is what all-reduces must share to be merged.
type class struct {
	device, merge, final string
	dtype                dense.DType
	size, group          int
}

// ScopedAllocation merges small all-reduces of known shape into one over a single buffer. Each is put off until
// something needs its result or changes state on its device, and those that wait together are merged.
func ScopedAllocation(g *graph.Graph) (*graph.Graph, error) {
	b := &graph.Builder{Graph: g.Clone()}
	nodes := b.Nodes
	b.Nodes = nil
	var classes []class // in the order of their first members
	waiting := map[class][]*graph.Node{}
	flush := func(due func(class) bool) {
		for _, c := range classes {
			if len(waiting[c]) > 0 && due(c) {
				merge(b, c, waiting[c])
				delete(waiting, c)
			}
		}
	}
	for _, n := range nodes {
		own, mergeable := classOf(n)
		writes := !mergeable && (n.Effect() == op.Writes || n.Form() != graph.Plain)
		flush(func(c class) bool { return usesAny(n, waiting[c]) || writes && c.device == n.Device })
		if !mergeable {
			b.Add(n)
			continue
		}
		if waiting[own] = append(waiting[own], n); !slices.Contains(classes, own) {
			classes = append(classes, own)
		}
	}
	flush(func(class) bool { return true })
	return finish(b)
}

func usesAny(n *graph.Node, nodes []*graph.Node) bool {
	return slices.ContainsFunc(n.Predecessors(), func(m *graph.Node) bool { return slices.Contains(nodes, m) })
}

// key returns an integer that is an attribute of CollectiveReduce, and an input of CollectiveReduceV2.
func key(n *graph.Node, name string) (value int, known bool) {
	at, _ := n.InputRange(name)
	if at < 0 {
		return n.Int(name), true
	}
	if t, ok := n.In[at].Value(); ok && t.Len() == 1 {
		return t.Int(0), true
	}
	return 0, false
}

func classOf(n *graph.Node) (c class, mergeable bool) {
	if !n.Is("CollectiveReduce", "CollectiveReduceV2") || n.Int("Nordering_token") > 0 {
		return c, false
	}
	shape, dtype := n.In[0].Shape(), n.OutTypes[0]
	size, hasSize := key(n, "group_size")
	group, hasGroup := key(n, "group_key")
	instance, hasInstance := key(n, "instance_key")
	return class{n.Device, n.Str("merge_op"), n.Str("final_op"), dtype, size, group},
		hasSize && hasGroup && hasInstance && instance < mergedKeys &&
			shape.Known() && dense.Count(shape.Dims)*dtype.Size() <= maxMergedBytes
}

// merge adds one all-reduce for all members, each of which then passes on its share.
func merge(b *graph.Builder, c class, members []*graph.Node) {
	if len(members) == 1 {
		b.Add(members[0])
		return
	}
	b.Device = c.device
	var flat []graph.Edge
	var sizes []int
	var control []*graph.Node
	for _, n := range members {
		sizes, control = append(sizes, dense.Count(n.In[0].Shape().Dims)), append(control, n.Control...)
		flat = append(flat, b.Reshape(n.In[0], sizes[len(sizes)-1]))
	}
	buffer := b.Op("ConcatV2", append(flat, b.Int32(0))...)
	instance, _ := key(members[0], "instance_key")
	attrs := members[0].Only("merge_op", "final_op", "communication_hint", "timeout_seconds")
	reduce := b.Node("CollectiveReduceV2", attrs, buffer, b.Int32(c.size), b.Int32(c.group), b.Int32(instance+mergedKeys))
	reduce.Control = control
	shares := b.Node("SplitV", op.Attrs{"num_split": len(members)}, reduce.Out(0), b.Int64s(sizes...), b.Int32(0))
	for i, n := range members {
		share := b.Reshape(shares.Out(i), n.In[0].Shape().Dims...)
		n.Become(share)
		n.Control = nil
		b.Add(n)
	}
}
