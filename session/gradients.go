package session

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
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
func (g *Graph) Gradients(ys, xs []string, options ...GradientOption) (names []string, err error) {
	g.naming.Lock()
	defer g.naming.Unlock()
	defer status.Catch(&err)
	b := &backward{
		addition: g.newAddition(), partials: map[graph.Edge][]op.Value{}, wanted: map[graph.Edge]bool{},
		widened: map[string]tfpb.Raw{},
	}
	fail(status.Apply(b, options))
	b.choosePrefix()
	targets, sources := op.Must(g.edges(ys)), op.Must(g.edges(xs))
	path := b.between(sources, targets)
	b.seed(targets)
	for _, n := range slices.Backward(path) {
		b.step(n)
	}
	names = make([]string, len(sources))
	for i, x := range sources {
		if total := b.total(x); total != nil {
			names[i] = total.(graph.Edge).String()
		}
	}
	if err := b.commit(); err != nil {
		return nil, err
	}
	g.source.Widen(b.widened)
	return names, nil
}

// backward is one symbolic backward pass. Its methods report failure by unwinding to Gradients.
type backward struct {
	*addition
	prefix   string
	weights  []string
	scope    string // of the nodes being added
	partials map[graph.Edge][]op.Value
	wanted   map[graph.Edge]bool // the edges that depend on a source
	widened  map[string]tfpb.Raw // the nodes to replace, by name
}

func fail(err error) { op.Must(0, err) }

func (b *backward) choosePrefix() {
	used := map[string]bool{}
	for _, d := range b.source.Nodes() {
		for name := d.Name; !used[name]; name = name[:max(strings.LastIndexByte(name, '/'), 0)] {
			used[name] = true
		}
	}
	if b.prefix == "" {
		b.prefix = b.freeName("gradients", used)
	} else if used[b.prefix] {
		fail(status.Invalidf("the graph already has nodes with the prefix %q", b.prefix))
	}
	fail(checkName(b.prefix))
	b.scope = b.prefix
}

// between returns, in order, the nodes through which the targets depend on the sources.
func (b *backward) between(sources, targets []graph.Edge) (path []*graph.Node) {
	for _, x := range sources {
		b.wanted[x] = tensor.Differentiable(x.DType())
	}
	for _, n := range graph.Ancestors(targets) {
		if n.Is("Merge", "RefMerge") && len(n.In) == 0 { // it hides what the loop's body depends on
			fail(b.checkLoop(n, sources))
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
	for _, d := range op.Must(b.source.Needed(graphdef.Cut{Targets: []string{merge.Name}})) {
		if slices.ContainsFunc(sources, func(x graph.Edge) bool { return x.Node.Name == d.Name }) {
			return status.Errorf(status.Unimplemented, "cannot differentiate through the TensorFlow 1 loop of %q", merge.Name)
		}
	}
	return nil
}

func (b *backward) seed(targets []graph.Edge) {
	weights := op.Must(b.edges(b.weights))
	if b.weights != nil && len(weights) != len(targets) {
		fail(status.Invalidf("got %d cotangents for %d tensors", len(weights), len(targets)))
	}
	for i, y := range targets {
		switch {
		case !b.wanted[y]:
		case b.weights == nil:
			b.partials[y] = append(b.partials[y], b.op("OnesLike", y))
		case weights[i].DType() != y.DType() || !weights[i].Shape().Compatible(y.Shape()):
			fail(status.Invalidf("the cotangent of %s, a %s, is a %s", y, specOf(y), specOf(weights[i])))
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
func (b *backward) step(n *graph.Node) {
	b.scope = b.prefix + "/" + n.Name + "_grad"
	g := &op.Backward{Node: n.Node, Builder: b, Pass: b.prefix}
	for _, e := range n.Outs() {
		g.Outputs, g.Upstreams = append(g.Outputs, e), append(g.Upstreams, b.total(e))
	}
	if !slices.ContainsFunc(g.Upstreams, func(v op.Value) bool { return v != nil }) {
		return
	}
	for _, e := range n.In {
		g.Inputs, g.Wanted = append(g.Inputs, e), append(g.Wanted, b.wanted[e])
	}
	grads, err := b.differentiate(n, g)
	if err != nil {
		fail(status.At(err, "gradient of "+n.Op, n.Name, ""))
	}
	for i, e := range n.In {
		if b.wanted[e] && grads[i].Values != nil {
			b.partials[e] = append(b.partials[e], b.dense(grads[i], e))
		}
	}
}

func (b *backward) differentiate(n *graph.Node, g *op.Backward) ([]op.Gradient, error) {
	switch {
	case n.Op == "RefIdentity":
		return []op.Gradient{{Values: g.Upstreams[0]}}, nil
	case n.Form() != graph.Plain || b.source.HasFunction(n.Op) || graph.Overridden(n, b.source):
		return b.throughFunctions(n, g)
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

func (b *backward) op(name string, inputs ...op.Value) op.Value {
	return op.Must(b.Emit(name, nil, inputs...))[0]
}

// Emit implements op.Builder.
func (b *backward) Emit(name string, attrs op.Attrs, inputs ...op.Value) (outputs []op.Value, err error) {
	in := make([]graph.Edge, len(inputs))
	for i, v := range inputs {
		in[i] = v.(graph.Edge)
	}
	n, err := b.add(b.freeName(b.scope+"/"+name, b.taken), name, attrs, in)
	if err != nil {
		return nil, err
	}
	for _, e := range n.Outs() {
		outputs = append(outputs, e)
	}
	return outputs, nil
}

// Const implements op.Builder.
func (b *backward) Const(t dense.Tensor) op.Value {
	return op.Must(b.Emit("Const", op.Attrs{"dtype": t.DType(), "value": t.Constant()}))[0]
}

// Constant implements op.Builder.
func (b *backward) Constant(v op.Value) (dense.Tensor, bool) { return v.(graph.Edge).Value() }
