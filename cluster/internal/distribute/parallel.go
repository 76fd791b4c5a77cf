package distribute

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

// AutoParallel turns a training step for one shard of a batch into a step for a shard on each device, which gives what
// the whole batch would. It takes a graph with its backward passes.
//
// The inputs numbered in batched are split along their first axis, and whatever depends on them runs on every device.
// The replicas come together in three ways: rows are concatenated, and a mean over rows, or a gradient of one, is
// averaged before anything else sees it. A step that needs another way is refused.
func AutoParallel(g *graph.Graph, devices []string, batched []int) (*graph.Graph, error) {
	r := &replicator{
		Builder: &graph.Builder{Graph: g}, devices: devices, shard: op.Unknown,
		replicas: map[*graph.Node][]*graph.Node{}, shards: map[*graph.Node]*graph.Node{},
		backward: map[*graph.Node]*graph.Backward{}, means: map[graph.Edge]graph.Edge{}, whole: map[*graph.Node]bool{},
	}
	for i, b := range g.Backward {
		for _, n := range b.Nodes {
			r.backward[n] = &g.Backward[i]
		}
	}
	if shape := g.Inputs[batched[0]].Shape("shape"); shape.Rank() > 0 {
		r.shard, r.proof.Fixed = shape.Dims[0], shape.Dims[0] != op.Unknown
	}
	nodes, original := g.Nodes, map[*graph.Node][]graph.Edge{}
	draws := r.draws(nodes)
	g.Nodes = nil
	for _, n := range nodes {
		original[n] = slices.Clone(n.In)
		switch {
		case n.Op == "Placeholder" && slices.Contains(batched, slices.Index(g.Inputs, n)):
			r.splitInput(n)
		case n.Op == "Placeholder":
			r.Add(n)
		case draws[n] || r.drawsByCount(n):
			r.drawForAll(n)
		case r.backward[n] != nil:
			r.differentiate(n)
		default:
			r.compute(n)
		}
		if err := r.Err(); err != nil {
			return nil, err
		}
	}
	if n := r.proof.Miscount; n != nil {
		r.refuse("%s %q computes with the number of rows, which is that of a shard", n.Op, n.Name)
	}
	for i, e := range g.Outputs {
		g.Outputs[i] = r.result(e)
	}
	for _, gradient := range r.gradients {
		r.checkGradient(gradient, original)
	}
	g.Targets, g.Backward = r.all(g.Targets), nil
	return finish(r.Builder)
}

// needsReplicas reports whether n depends on the batch, or makes a list, which cannot move between tasks.
func (r *replicator) needsReplicas(n *graph.Node) bool {
	return slices.ContainsFunc(n.In, r.varies) || !n.IsEffect() && slices.Contains(n.OutTypes, dense.Variant)
}

// compute adds a node that is not part of a backward pass.
func (r *replicator) compute(n *graph.Node) {
	for i, e := range n.In {
		n.In[i] = r.settle(e)
		r.whole[n] = r.whole[n] || r.whole[n.In[i].Node]
	}
	if r.proof.Add(n); !r.needsReplicas(n) {
		r.shared(n)
		return
	}
	if shape, ok := constantOf(n); ok { // the shape of a shard is the same on all devices
		*n = *graph.NewConst(n.Name, shape)
		r.Add(n)
		return
	}
	r.replicate(n)
	switch {
	case r.averagesRows(n):
		r.means[n.Out(0)] = graph.Edge{}
	case r.whole[n] && len(n.OutTypes) > 0: // as in a batch norm, whose gradient crosses the shards
		for _, e := range n.Outs() {
			r.proof.Set(e, rows.Value{Kind: rows.Mixed})
		}
	}
}

func constantOf(n *graph.Node) (dense.Tensor, bool) {
	if !n.Is("Shape", "Size", "Rank") {
		return dense.Tensor{}, false
	}
	return n.Out(0).Value()
}

func (r *replicator) averagesRows(n *graph.Node) bool {
	if n.Op != "Mean" || r.whole[n] || !n.OutTypes[0].IsFloat() {
		return false
	}
	v, rank := r.proof.Of(n.In[0]), n.In[0].Shape().Rank()
	axes, known := n.In[1].Value()
	return v.Kind == rows.Apart && known && rank > 0 &&
		slices.ContainsFunc(axes.Ints(), func(axis int) bool { return axis == v.Axis || axis+rank == v.Axis })
}

// differentiate adds a node of a backward pass, which each replica runs for its own shard's loss.
func (r *replicator) differentiate(n *graph.Node) {
	if !r.needsReplicas(n) {
		r.whole[n] = slices.ContainsFunc(n.In, func(e graph.Edge) bool { return r.whole[e.Node] })
		r.shared(n)
		return
	}
	r.replicate(n)
	for _, e := range n.Outs() {
		if r.proof.Set(e, rows.Value{Kind: rows.Mixed}); r.isGradient(e) {
			r.means[e] = graph.Edge{}
		}
	}
}

func (r *replicator) isGradient(e graph.Edge) bool {
	if b := r.backward[e.Node]; b != nil {
		_, ok := b.Gradients[e]
		return ok
	}
	return false
}

// settle returns the whole batch's value of an edge if that is the average of its replicas, and otherwise the edge.
func (r *replicator) settle(e graph.Edge) graph.Edge {
	if r.isGradient(e) && !slices.Contains(r.gradients, e) && (r.varies(e) || r.whole[e.Node]) {
		r.gradients = append(r.gradients, e)
	}
	mean, ok := r.means[e]
	if !ok {
		return e
	}
	if mean.Node == nil {
		sum := r.Op("AddN", r.each(e)...)
		mean = r.Op("RealDiv", sum, r.Number(float64(len(r.devices)), e.DType()))
		r.means[e], r.whole[mean.Node] = mean, true
	}
	return mean
}

// checkGradient refuses unless the replicas' gradients average to the whole batch's. Inputs are as they were traced.
func (r *replicator) checkGradient(gradient graph.Edge, inputs map[*graph.Node][]graph.Edge) {
	b := r.backward[gradient.Node]
	depends := func(e graph.Edge) bool { return r.varies(e) || r.whole[e.Node] }
	if len(b.Targets) == 0 || depends(b.Gradients[gradient]) {
		r.refuse("a gradient is weighted, or is with respect to something that depends on the batch")
	}
	for todo, seen := slices.Clone(b.Targets), map[graph.Edge]bool{}; len(todo) > 0 && r.Err() == nil; todo = todo[1:] {
		e := todo[0]
		n, in := e.Node, inputs[e.Node]
		_, averaged := r.means[e]
		switch {
		case seen[e] || !depends(e) || averaged && n.Op == "Mean" && !r.isGradient(e):
		case r.varies(e):
			if v := r.proof.Of(e); v.Kind == rows.Mixed && v.Cause != n {
				r.refuse("%w", rows.Lost(v.Cause))
			}
			r.refuse("the loss must be a Mean over the batch, but comes from %s %q", n.Op, n.Name)
		case n.Is("Add", "AddV2", "AddN", "Sub", "Neg", "Cast", "Identity", "Reshape", "Squeeze", "Sum", "Mean"),
			n.Is("Mul", "RealDiv", "Div") && !depends(in[1]), n.Op == "Mul" && !depends(in[0]):
			todo = append(todo, in...)
		default:
			r.refuse("the loss must be a sum of means over the batch, but passes one through %s %q", n.Op, n.Name)
		}
		seen[e] = true
	}
}

// result returns the whole batch's value of one of the step's results.
func (r *replicator) result(e graph.Edge) graph.Edge {
	if r.proof.CountsRows(e) >= 0 {
		r.refuseEdge("a result", e)
	}
	if e = r.settle(e); !r.varies(e) {
		return e
	}
	v := r.proof.Of(e)
	if v.Kind == rows.Shared {
		return r.on(0, e)
	}
	if !v.InOrder() || e.DType() == dense.Variant {
		r.refuseEdge("a result", e)
	}
	return r.Op("ConcatV2", append(r.each(e), r.Int32(v.Axis))...)
}

// splitInput makes an input take the whole batch. For the nodes that read it, its facts stay those of a shard.
func (r *replicator) splitInput(in *graph.Node) {
	shape := in.Shape("shape")
	if shape.Rank() == 0 {
		r.Fail(status.Invalidf("input %q is a scalar, so it has no batch to split", in.Name))
		return
	}
	if shape.Ranked && shape.Dims[0] != op.Unknown {
		shape = op.Dims(slices.Concat([]int{shape.Dims[0] * len(r.devices)}, shape.Dims[1:])...)
	}
	whole := r.Node("Placeholder", op.Attrs{"dtype": in.OutTypes[0], "shape": shape})
	whole.Name, r.Inputs[slices.Index(r.Inputs, in)] = in.Name, whole
	r.split(in, whole, rows.Input)
}

func (r *replicator) replicate(n *graph.Node) {
	if n.Effect() == op.Writes && n.Form() == graph.Plain && !n.Is("Assert", "CheckNumerics") ||
		slices.ContainsFunc(n.Bodies, writes) {
		r.refuseEdge(n.Op+" "+n.Name+" has an effect, and its input", n.In[slices.IndexFunc(n.In, r.varies)])
	}
	var copies []*graph.Node
	for i, device := range r.devices {
		m := *n
		m.Device, m.Control, m.Facts = device, r.all(n.Control), slices.Clone(n.Facts)
		m.In = xslices.Map(n.In, func(e graph.Edge) graph.Edge { return r.on(i, e) })
		r.Add(&m)
		copies = append(copies, &m)
	}
	r.replicas[n] = copies
}

func writes(g *graph.Graph) bool { return g.Effect() == op.Writes }
