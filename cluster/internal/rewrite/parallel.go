package rewrite

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/status"
)

// replicator copies the nodes that depend on the batch, once for each device.
type replicator struct {
	builder
	devices  []string
	replicas map[*graph.Node][]*graph.Node
	shards   map[*graph.Node]*graph.Node // the Split of each batched input
}

// AutoParallel turns a training step for one shard of a batch into a step for a shard on each device. The inputs
// numbered in batched are split along their first axis, and whatever depends on them runs on every device. Variables
// stay where they are, and each update is made once, with the mean of the replicas' gradients. A scalar result is
// averaged too, and any other is concatenated.
func AutoParallel(g *graph.Graph, devices []string, batched []int) (*graph.Graph, error) {
	return rewrite(g, func(b builder, nodes []*graph.Node) {
		r := &replicator{b, devices, map[*graph.Node][]*graph.Node{}, map[*graph.Node]*graph.Node{}}
		for _, n := range nodes {
			switch {
			case slices.Contains(batched, slices.Index(b.g.Inputs, n)):
				r.split(n)
			case !slices.ContainsFunc(n.In, r.varies):
				r.shared(n)
			case updates(n) || n.Bool(graph.GradientAttr):
				for i, e := range n.In {
					n.In[i] = r.mean(e)
				}
				r.shared(n)
			default:
				r.replicate(n)
			}
		}
		for i, e := range b.g.Outputs {
			if r.varies(e) && e.Shape().Rank() > 0 {
				b.g.Outputs[i] = b.emit("", "ConcatV2", nil, append(r.each(e), b.scalar(0))...).Out(0)
			} else {
				b.g.Outputs[i] = r.mean(e)
			}
		}
		b.g.Targets = r.all(b.g.Targets)
	})
}

// updates reports whether n changes a whole variable by way of a dense gradient or value.
func updates(n *graph.Node) bool {
	return strings.HasPrefix(n.Op, "ResourceApply") ||
		n.Is("AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp")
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

func (r *replicator) each(e graph.Edge) (edges []graph.Edge) {
	for i := range r.devices {
		edges = append(edges, r.on(i, e))
	}
	return edges
}

// all returns nodes, with its replicas for each that has them.
func (r *replicator) all(nodes []*graph.Node) (expanded []*graph.Node) {
	for _, n := range nodes {
		if expanded = append(expanded, r.replicas[n]...); r.replicas[n] == nil {
			expanded = append(expanded, n)
		}
	}
	return expanded
}

func (r *replicator) shared(n *graph.Node) {
	n.Control = r.all(n.Control)
	r.add(n)
}

func (r *replicator) split(in *graph.Node) {
	shape := in.Shape("shape")
	if shape.Rank() == 0 {
		panic(status.Invalidf("input %q is a scalar, so it has no batch to split", in.Name))
	}
	if shape.Ranked && shape.Dims[0] != op.Unknown {
		shape = op.Dims(slices.Concat([]int{shape.Dims[0] * len(r.devices)}, shape.Dims[1:])...)
	}
	in.Node = op.Must(op.Bind("Placeholder", op.Attrs{"dtype": in.OutTypes[0], "shape": shape}, nil))
	in.Facts[0] = op.Fact{Shape: shape}
	r.add(in)
	r.shards[in] = r.emit("", "Split", op.Attrs{"num_split": len(r.devices)}, r.scalar(0), in.Out(0))
}

func (r *replicator) replicate(n *graph.Node) {
	if n.Sig.Stateful && slices.Contains(n.InTypes, dense.Resource) && !n.Is(graph.VariableReads...) {
		panic(status.Errorf(status.Unimplemented, "%s %q changes state from the batch in a way that cannot be averaged",
			n.Op, n.Name))
	}
	var copies []*graph.Node
	for i, device := range r.devices {
		m := *n
		m.Device, m.In, m.Control, m.Facts = device, nil, r.all(n.Control), slices.Clone(n.Facts)
		for _, e := range n.In {
			m.In = append(m.In, r.on(i, e))
		}
		r.add(&m)
		copies = append(copies, &m)
	}
	r.replicas[n] = copies
}

func (r *replicator) mean(e graph.Edge) graph.Edge {
	if !r.varies(e) {
		return e
	}
	if !e.DType().IsFloat() {
		panic(status.Invalidf("%s is a %s that depends on the batch, and only floats can be averaged", e, e.DType()))
	}
	sum := r.emit("", "AddN", nil, r.each(e)...).Out(0)
	return r.emit("", "RealDiv", nil, sum, r.constant(dense.Scalar(float64(len(r.devices))).As(e.DType()))).Out(0)
}
