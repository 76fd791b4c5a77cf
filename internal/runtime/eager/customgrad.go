package eager

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// A custom gradient, be it a Go function or part of a file, hangs on an IdentityN. That takes the values of the forward
// pass, the inputs that their gradients go to instead, and whatever else the gradient reads.

// withGradient returns copies of values, made by an op that also takes inputs and captures, and whose gradient is grad.
func (s *Scope) withGradient(values, inputs, captures []*tensor.Handle, grad func(*Backward) []*tensor.Handle) []*tensor.Handle {
	in := slices.Concat(values, inputs, captures)
	err := tensor.FirstFailure(in)
	var node *op.Node
	if err == nil {
		node, err = op.Bind("IdentityN", op.Attrs{graph.CapturesAttr: len(captures)}, tensor.DTypes(in))
	}
	if err != nil {
		return tensor.FailAll(values, err)
	}
	def := *node.Def
	def.Grad, def.Saves = GradientOf(grad), op.SavesInputs
	node.Def = &def
	out, _ := s.dispatch(s.rt.bindNode(node, 0), in)
	return out[:len(values)]
}

// replaceGradient is withGradient for a function that gets a gradient for every value, and returns one for each input.
// If inputs is nil, the values are the inputs too.
func (s *Scope) replaceGradient(
	values, inputs, captures []*tensor.Handle, grad func(s *Scope, upstream, captures []*tensor.Handle) []*tensor.Handle,
) []*tensor.Handle {
	n, start, end := len(values), len(values), len(values)+len(inputs)
	if inputs == nil {
		start = 0
	}
	return s.withGradient(values, inputs, captures, func(b *Backward) []*tensor.Handle {
		given := grad(b.Scope, b.Scope.orZeros(b.Upstreams[:n], b.Inputs), b.Inputs[end:])
		if len(given) != end-start {
			err := status.Invalidf("a custom gradient returned %d tensors for %d inputs", len(given), end-start)
			given = tensor.FailAll(b.Inputs[start:end], err)
		}
		grads := make([]*tensor.Handle, len(b.Inputs))
		copy(grads[start:], given)
		return grads
	})
}

// CustomGradient returns copies of outputs whose gradient goes to the inputs, as backward computes it, instead of back
// through the ops that made them. Backward gets zeros for an output that has no gradient.
func (s *Scope) CustomGradient(inputs, outputs []*tensor.Handle, backward func(*Scope, []*tensor.Handle) []*tensor.Handle) []*tensor.Handle {
	if len(outputs) == 0 {
		return nil
	}
	inputs = append([]*tensor.Handle{}, inputs...)
	if s.trace == nil {
		return s.replaceGradient(outputs, inputs, nil,
			func(s *Scope, upstream, _ []*tensor.Handle) []*tensor.Handle { return backward(s, upstream) })
	}
	// The graph outlives what the closure refers to, so backward is traced now, and those tensors go along.
	f := s.traceGradient(outputs, backward)
	return s.replaceGradient(outputs, inputs, f.captures, f.replay)
}

// differentiable issues a node with the gradient that its file asks for. If that cannot be had, it is a backward pass
// through the node that fails.
func (r replayer) differentiable(s *Scope, n *graph.Node, in []*tensor.Handle) (out []*tensor.Handle, fresh bool, err error) {
	var lib graph.Library
	if r.function != nil {
		lib = r.function.options.Library
	}
	if !graph.Overridden(n, lib) || s.trace == nil && !s.watches(in) {
		return r.node(s, n, in)
	}
	values, inputs := in, []*tensor.Handle(nil)
	if n.Op != "IdentityN" {
		plain := *n
		plain.Node = n.Twin()
		plain.Attrs = maps.Clone(n.Attrs)
		delete(plain.Attrs, graph.OverrideAttr)
		if values, _, err = r.node(s, &plain, in); err != nil || len(values) == 0 {
			return values, false, err
		}
		inputs = append([]*tensor.Handle{}, in...)
	}
	g, missing := graph.GradientOf(n, lib)
	var captures []*tensor.Handle
	if missing == nil {
		captures, missing = r.captures(s, g, in, values)
	}
	count := len(in)
	r.frame = nil // or the gradient would keep every value of the forward pass
	out = s.replaceGradient(values, inputs, captures, func(s *Scope, upstream, captures []*tensor.Handle) []*tensor.Handle {
		var grads []*tensor.Handle
		err := missing
		if err == nil {
			grads, err = r.backward(s.tolerant(), n, g, upstream, captures)
		}
		if err != nil {
			return slices.Repeat([]*tensor.Handle{tensor.Failed(dense.Invalid, err)}, count)
		}
		return grads
	})
	return out, true, tensor.FirstFailure(out)
}

// captures returns what g reads of the forward pass, for a node with the given inputs and outputs.
func (r replayer) captures(s *Scope, g *graph.Gradient, in, out []*tensor.Handle) (captures []*tensor.Handle, err error) {
	if g.Like != nil {
		return slices.Concat(in, out), nil
	}
	for _, c := range g.Captures {
		var h *tensor.Handle
		switch {
		case c.Tensor == "":
			h = in[c.Input]
		case c.Function == "":
			h, err = r.fromMainGraph(s, c.Tensor)
		default:
			h, err = r.frame.find(c)
		}
		if err != nil {
			return nil, fmt.Errorf("the custom gradient %q: %w", g.Name, err)
		}
		captures = append(captures, h)
	}
	return captures, nil
}

// fromMainGraph returns a constant or a handle of the model that the function belongs to.
func (r replayer) fromMainGraph(s *Scope, tensor string) (*tensor.Handle, error) {
	g, err := r.function.options.Library.(*graphdef.Source).Import(graphdef.Cut{Fetches: []string{tensor}})
	if err != nil {
		return nil, err
	}
	out, err := r.run(s, g, nil)
	return out[0], err
}

// find returns a value of this run or of a caller's.
func (a *activation) find(c graph.Capture) (*tensor.Handle, error) {
	for a != nil && a.graph.Name != c.Function {
		a = a.caller
	}
	if a != nil && a.named == nil {
		a.named = make(map[string]*graph.Node, len(a.graph.Nodes))
		for _, n := range a.graph.Nodes {
			a.named[n.Name] = n
		}
	}
	if node, index := c.Port(); a != nil && index < len(a.values[a.named[node]]) {
		return a.values[a.named[node]][index], nil
	}
	return nil, status.Errorf(status.Unimplemented, "it reads %q of the function %q, which has no value at that point",
		c.Tensor, c.Function)
}

// backward returns the gradient of each input of n, or nil where none flows.
func (r replayer) backward(
	s *Scope, n *graph.Node, g *graph.Gradient, upstream, captures []*tensor.Handle,
) ([]*tensor.Handle, error) {
	grads := make([]*tensor.Handle, len(n.In))
	if g.Like != nil {
		in, out := captures[:len(grads)], captures[len(grads):]
		st := newStep(g.Like, in, out)
		defer st.Release()
		st.Backward(pass{s}, upstream, differentiables(in), func(i int, h *tensor.Handle) { grads[i] = s.alias(h) })
		return grads, nil
	}
	results, err := r.run(s, g.Body, slices.Concat(upstream, captures))
	for i, at := range g.Results {
		if at >= 0 {
			grads[i] = results[at]
			err = cmp.Or(err, grads[i].Failure())
		}
	}
	return grads, err
}

func differentiables(list []*tensor.Handle) []bool {
	mask := make([]bool, len(list))
	for i, h := range list {
		mask[i] = tensor.Differentiable(h.DType())
	}
	return mask
}
