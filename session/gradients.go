package session

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// GradientOption configures [Graph.Gradients].
type GradientOption func(*backward)

// Cotangents weights each of the ys by a tensor of its dtype and shape, instead of by ones.
func Cotangents(tensors ...string) GradientOption { return func(b *backward) { b.weights = tensors } }

// GradientPrefix starts the names of the new nodes with prefix and a slash. No node may have such a name yet.
func GradientPrefix(prefix string) GradientOption { return func(b *backward) { b.prefix = prefix } }

// Gradients adds the nodes that compute the gradient of the sum of ys with respect to each of xs, and returns the names
// of those tensors. An x may be a variable. The name is empty for an x that no gradient reaches. Gradients are dense,
// and can be differentiated again. If it fails, it adds nothing.
//
// A call, an If or a While whose gradient reads values from inside it becomes, under the same name, a call that returns
// those too, so nothing runs twice. Custom gradients are honoured. TensorFlow 1's Switch and Merge have no gradient
// here, though a graph that came with their gradients runs.
func (g *Graph) Gradients(ys, xs []string, options ...GradientOption) ([]string, error) {
	defer g.source().Reserve()()
	b := &backward{
		emitter:  emitter{graph: g, nodes: graph.NewBuilder("gradients"), taken: map[string]bool{}},
		partials: map[graph.Edge][]op.Value{}, wanted: map[graph.Edge]bool{},
	}
	b.added.Functions = map[string]*graph.Graph{}
	if err := status.Apply(b, options); err != nil {
		return nil, err
	}
	b.choosePrefix()
	targets, sources := b.edges(ys), b.edges(xs)
	path := b.between(sources, targets)
	b.seed(targets)
	for _, n := range slices.Backward(path) {
		if err := b.step(n); err != nil {
			return nil, err
		}
	}
	names := make([]string, len(xs))
	for i, x := range sources {
		if total := b.total(x); total != nil {
			names[i] = total.(graph.Edge).String()
		}
	}
	if err := b.commit(); err != nil {
		return nil, err
	}
	return names, nil
}

// backward is one symbolic backward pass.
type backward struct {
	emitter
	prefix   string
	weights  []string
	partials map[graph.Edge][]op.Value
	wanted   map[graph.Edge]bool // the edges that depend on a source
}

func (b *backward) edges(tensors []string) []graph.Edge {
	edges, err := b.graph.edges(tensors)
	b.nodes.Fail(err)
	return edges
}

func (b *backward) choosePrefix() {
	used := map[string]bool{}
	for _, d := range b.graph.source().Nodes() {
		for name := d.Name; !used[name]; name = name[:max(strings.LastIndexByte(name, '/'), 0)] {
			used[name] = true
		}
	}
	if b.prefix == "" {
		b.prefix = b.graph.freeName("gradients", used)
	} else if used[b.prefix] {
		b.nodes.Fail(status.Invalidf("the graph already has nodes with the prefix %q", b.prefix))
	}
	b.nodes.Fail(checkName(b.prefix))
	b.scope = b.prefix
}

// between returns, in order, the nodes through which the targets depend on the sources.
func (b *backward) between(sources, targets []graph.Edge) (path []*graph.Node) {
	for _, x := range sources {
		b.wanted[x] = tensor.Differentiable(x.DType())
	}
	for _, n := range graph.Ancestors(targets) {
		if n.Is("Merge", "RefMerge") && len(n.In) == 0 { // it hides what the loop's body depends on
			b.nodes.Fail(b.checkLoop(n, sources))
		}
		if slices.ContainsFunc(n.In, func(e graph.Edge) bool { return b.wanted[e] }) {
			path = append(path, n)
			for _, e := range n.Outs() {
				b.wanted[e] = tensor.Differentiable(e.DType())
			}
		}
	}
	return path
}

func (b *backward) checkLoop(merge *graph.Node, sources []graph.Edge) error {
	needed, err := b.graph.source().Needed(graphdef.Cut{Targets: []string{merge.Name}})
	for _, d := range needed {
		if slices.ContainsFunc(sources, func(x graph.Edge) bool { return x.Node.Name == d.Name }) {
			return status.Errorf(status.Unimplemented, "cannot differentiate through the TensorFlow 1 loop of %q", merge.Name)
		}
	}
	return err
}

func (b *backward) seed(targets []graph.Edge) {
	weights := b.edges(b.weights)
	if b.weights != nil && len(weights) != len(targets) {
		b.nodes.Fail(status.Invalidf("got %d cotangents for %d tensors", len(weights), len(targets)))
		return
	}
	for i, y := range targets {
		switch {
		case !b.wanted[y]:
		case b.weights == nil:
			b.partials[y] = append(b.partials[y], b.op("OnesLike", y))
		case weights[i].DType() != y.DType() || !weights[i].Shape().Compatible(y.Shape()):
			b.nodes.Fail(status.Invalidf("the cotangent of %s, a %s, is a %s", y, specOf(y), specOf(weights[i])))
		default:
			b.partials[y] = append(b.partials[y], weights[i])
		}
	}
}

// total returns the gradient of e, or nil if none flows.
func (b *backward) total(e graph.Edge) op.Value {
	switch parts := b.partials[e]; len(parts) {
	case 0:
		return nil
	case 1:
	default:
		b.partials[e] = []op.Value{b.op("AddN", parts...)}
	}
	return b.partials[e][0]
}

// step sends the gradients of n's outputs to its inputs.
func (b *backward) step(n *graph.Node) error {
	b.scope = b.prefix + "/" + n.Name + "_grad"
	g := &op.Backward{Node: n.Node, Builder: &b.emitter, Pass: b.prefix}
	for _, e := range n.Outs() {
		g.Outputs, g.Upstreams = append(g.Outputs, e), append(g.Upstreams, b.total(e))
	}
	if b.nodes.Err() != nil || !slices.ContainsFunc(g.Upstreams, func(v op.Value) bool { return v != nil }) {
		return b.nodes.Err()
	}
	for _, e := range n.In {
		g.Inputs, g.Wanted = append(g.Inputs, e), append(g.Wanted, b.wanted[e])
	}
	grads, err := b.differentiate(n, g)
	if err != nil {
		return status.At(err, "gradient of "+n.Op, n.Name, "") // which says more than the builder's own
	}
	for i, e := range n.In {
		if b.wanted[e] && grads[i].Values != nil {
			b.partials[e] = append(b.partials[e], b.dense(grads[i], e))
		}
	}
	return nil
}

func (b *backward) differentiate(n *graph.Node, g *op.Backward) ([]op.Gradient, error) {
	switch {
	case n.Op == "RefIdentity":
		return []op.Gradient{{Values: g.Upstreams[0]}}, nil
	case n.Form() != graph.Plain || b.graph.source().HasFunction(n.Op) || graph.Overridden(n, b.graph.source()):
		return throughFunctions(&b.emitter, n, g)
	case n.Def == nil:
		return nil, status.Errorf(status.NotFound, "this op has no gradient")
	}
	return g.Run()
}

func (b *backward) dense(g op.Gradient, of graph.Edge) op.Value {
	if g.Indices == nil {
		return g.Values
	}
	shapeOp, zero := "Shape", b.Const(dense.Scalar[int32](0))
	if of.DType() == dense.Resource {
		shapeOp = "VariableShape"
	}
	return b.op("UnsortedSegmentSum", g.Values, g.Indices, b.op("GatherV2", b.op(shapeOp, of), zero, zero))
}
