package vjp

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Replay issues the nodes of a graph that needs no library, as Issue does, and returns its outputs.
func Replay(s *eager.Scope, g *graph.Graph, args []*tensor.Handle) []*tensor.Handle {
	outputs, _ := eager.Replayer{Each: Issue}.Run(s.AllowReleased(), g, args) // they hold any failure
	return outputs
}

// Issue is the eager.NodeFunc that gives a node the gradient that its file asks for. If that cannot be had, it is a
// backward pass through the node that fails.
func Issue(
	r eager.Replayer, s *eager.Scope, n *graph.Node, in []*tensor.Handle,
) (out []*tensor.Handle, fresh bool, err error) {
	var lib graph.Library
	if r.Function != nil {
		lib = r.Function.Options().Library
	}
	if !graph.Overridden(n, lib) || !s.Tracing() && len(s.Lineage(in)) == 0 {
		return r.Issue(s, inPass(s, n), in)
	}
	values, inputs := in, []*tensor.Handle(nil)
	if n.Op != "IdentityN" {
		plain := withAttr(n, graph.OverrideAttr, "")
		delete(plain.Attrs, graph.OverrideAttr)
		if values, _, err = r.Issue(s, inPass(s, plain), in); err != nil || len(values) == 0 {
			return values, false, err
		}
		inputs = append([]*tensor.Handle{}, in...)
	}
	g, missing := graph.GradientOf(n, lib)
	var captures []*tensor.Handle
	if missing == nil {
		captures, missing = capturesOf(r, s, g, in, values)
	}
	count := len(in)
	r = r.Detached() // or the gradient would keep every value of the forward pass
	gradient := func(s *eager.Scope, upstream, captures []*tensor.Handle) []*tensor.Handle {
		var grads []*tensor.Handle
		err := missing
		if err == nil {
			grads, err = backward(r, s.AllowReleased(), n, g, upstream, captures)
		}
		if err != nil {
			return slices.Repeat([]*tensor.Handle{tensor.Failed(dense.Invalid, err)}, count)
		}
		return grads
	}
	out = Replace(s, values, inputs, captures, gradient)
	return out, true, tensor.FirstFailure(out)
}

// capturesOf returns what g reads of the forward pass, for a node with the given inputs and outputs.
func capturesOf(
	r eager.Replayer, s *eager.Scope, g *graph.Gradient, in, out []*tensor.Handle,
) (captures []*tensor.Handle, err error) {
	if g.Like != nil {
		return slices.Concat(in, out), nil
	}
	for _, c := range g.Captures {
		var h *tensor.Handle
		switch {
		case c.Tensor == "":
			h = in[c.Input]
		case c.Function == "":
			h, err = fromMainGraph(r, s, c.Tensor)
		default:
			h, err = r.Find(c)
		}
		if err != nil {
			return nil, fmt.Errorf("the custom gradient %q: %w", g.Name, err)
		}
		captures = append(captures, h)
	}
	return captures, nil
}

// fromMainGraph returns a constant or a handle of the model that the function belongs to.
func fromMainGraph(r eager.Replayer, s *eager.Scope, name string) (*tensor.Handle, error) {
	g, err := r.Function.Options().Library.(*graphdef.Source).Import(graphdef.Cut{Fetches: []string{name}})
	if err != nil {
		return nil, err
	}
	out, err := r.Run(s, g, nil)
	return out[0], err
}

// backward returns the gradient of each input of n, or nil where none flows.
func backward(
	r eager.Replayer, s *eager.Scope, n *graph.Node, g *graph.Gradient, upstream, captures []*tensor.Handle,
) ([]*tensor.Handle, error) {
	grads := make([]*tensor.Handle, len(n.In))
	if g.Like != nil {
		in, out := captures[:len(grads)], captures[len(grads):]
		st := NewStep(g.Like, in, out)
		defer st.Release()
		st.Backward(s, upstream, Differentiable(in), func(i int, h *tensor.Handle) { grads[i] = s.Alias(h) })
		return grads, nil
	}
	results, err := r.Run(s, g.Body, slices.Concat(upstream, captures))
	for i, at := range g.Results {
		if at >= 0 {
			grads[i] = results[at]
			err = cmp.Or(err, grads[i].Failure())
		}
	}
	return grads, err
}

// Differentiable reports of each handle whether it can have a gradient.
func Differentiable(list []*tensor.Handle) []bool {
	return xslices.Map(tensor.DTypes(list), tensor.Differentiable)
}

// DeferredPass stands for the name of the backward pass, in a body's gradient, until that is replayed as part of one.
const DeferredPass = "<deferred>"

// inPass returns the node as the scope's backward pass needs it. TensorFlow 1's tensor arrays keep one array of
// gradients for each pass, which the ops inside a body must share with those outside.
func inPass(s *eager.Scope, n *graph.Node) *graph.Node {
	prefix, deferred := strings.CutSuffix(n.Str("source"), DeferredPass)
	if !deferred || s.Pass() == "" {
		return n
	}
	return withAttr(n, "source", prefix+s.Pass())
}

func withAttr(n *graph.Node, name, value string) *graph.Node {
	m := *n
	m.Node = n.With(op.Attrs{name: value})
	return &m
}
