// Package trace turns the ops that Go code issues into a graph.
package trace

import (
	"cmp"
	"context"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/internal/runtime/vjp"
)

// tracer builds one graph from the ops issued on its scopes. Whatever they use from outside, be it an eager tensor or
// a symbol of an enclosing graph, is captured: it becomes one more input.
type tracer struct {
	parent *tracer
	home   *eager.Device // where the graph will run, so that its nodes need not say

	mu       sync.Mutex
	builder  *graph.Builder
	captured []*tensor.Handle      // what the last inputs stand for
	edges    map[uint64]graph.Edge // of captures and constants, by ID
	err      error                 // the first side effect that could not be traced
	finished bool
}

// symbol is the value of a handle under a trace.
type symbol struct {
	owner *tracer
	edge  graph.Edge
}

// Fact implements tensor.Symbol.
func (s *symbol) Fact() op.Fact { return s.edge.Fact() }

// Fetch implements tensor.Payload.
func (*symbol) Fetch(context.Context) (dense.Tensor, error) {
	return dense.Tensor{}, tensor.ErrSymbolic
}

func symbolOf(h *tensor.Handle) *symbol {
	s, _ := h.Payload().(*symbol)
	return s
}

var lastGraph atomic.Uint64

func uniqueName(name string) string { return name + "_" + strconv.FormatUint(lastGraph.Add(1), 10) }

// newTracer returns the tracer of a new graph, inside s's if it has one.
func newTracer(s *eager.Scope, name string) *tracer {
	t := &tracer{parent: tracerOf(s), home: s.Placement(), edges: map[uint64]graph.Edge{}}
	if t.parent != nil {
		t.home = t.parent.home
	}
	t.builder = graph.NewBuilder(uniqueName(name))
	return t
}

func tracerOf(s *eager.Scope) *tracer {
	t, _ := s.Tracer().(*tracer)
	return t
}

// Start returns a scope that adds ops to a new graph, until Finish.
func Start(s *eager.Scope, name string) *eager.Scope { return s.WithTracer(newTracer(s, name)) }

func (t *tracer) handle(e graph.Edge, d *eager.Device) *tensor.Handle {
	return tensor.New(e.DType(), e.Shape(), d.Tag(), &symbol{t, e})
}

func (t *tracer) name(kind string) string { return kind + "_" + strconv.Itoa(len(t.builder.Nodes)) }

func (t *tracer) input(dtype dense.DType, fact op.Fact) graph.Edge {
	e := t.builder.AddInput(t.name("input"), dtype, fact.Shape)
	e.Node.Facts[0] = fact
	return e
}

// Arg adds an argument to the scope's graph. All of them come before the first op.
func Arg(s *eager.Scope, dtype dense.DType, fact op.Fact) *tensor.Handle {
	t := tracerOf(s)
	return t.handle(t.input(dtype, fact), nil)
}

// ArgsLike adds arguments with the dtypes and shapes of the given handles.
func ArgsLike(s *eager.Scope, like []*tensor.Handle) []*tensor.Handle {
	return xslices.Map(like, func(h *tensor.Handle) *tensor.Handle {
		return Arg(s, h.DType(), op.Fact{Shape: h.Shape()})
	})
}

var errEscaped = status.Errorf(status.FailedPrecondition,
	"a symbolic tensor has escaped from the traced function, branch or loop body that made it")

var errPackedControl = status.Invalidf("a traced branch or loop may use a packed tensor, but not pass one on")

func (t *tracer) within(outer *tracer) bool {
	return t != nil && (t == outer || t.parent.within(outer))
}

// edge returns what stands for a pinned handle in this graph. The caller holds the lock.
func (t *tracer) edge(s *eager.Scope, h *tensor.Handle) (graph.Edge, error) {
	switch {
	case t.finished:
		return graph.Edge{}, status.Errorf(status.FailedPrecondition, "the scope belongs to a trace that has ended")
	case h.Symbolic() && symbolOf(h).owner == t:
		return symbolOf(h).edge, nil
	case h.Symbolic() && !t.within(symbolOf(h).owner):
		return graph.Edge{}, errEscaped
	case eager.IsPacked(h):
		return graph.Edge{}, errPackedControl
	}
	if err := h.Await(s.Context()); err != nil {
		return graph.Edge{}, err
	}
	e, ok := t.edges[h.ID()]
	if ok {
		return e, nil
	}
	// Tapes must see any other tensor that could have a gradient, so that stays an input even if its value is known.
	literal := h.IsLiteral() || h.Symbolic() && symbolOf(h).edge.Node.Op == "Const"
	value, known := h.Constant()
	if known && h.DType() != dense.Resource && (literal || !tensor.Differentiable(h.DType())) {
		e = t.builder.AddConst(t.name("Const"), value)
	} else {
		e = t.input(h.DType(), h.Fact())
		h.Pin() // for good
		t.captured = append(t.captured, h)
	}
	t.edges[h.ID()] = e
	return e, nil
}

func (t *tracer) edgesOf(s *eager.Scope, list []*tensor.Handle) ([]graph.Edge, error) {
	return xslices.TryMap(list, func(h *tensor.Handle) (graph.Edge, error) { return t.edge(s, h) })
}

// Op implements eager.Recorder.
func (t *tracer) Op(s *eager.Scope, bound eager.Node, in, _ []*tensor.Handle) ([]*tensor.Handle, error) {
	in, err := s.Unpack(in)
	if err != nil {
		return nil, err
	}
	return t.add(s, bound.Node, in, func(n *graph.Node) error {
		for _, body := range bound.Bodies {
			n.Bodies = append(n.Bodies, body.Clone())
		}
		renameBodies(n)
		return n.Infer()
	})
}

// renameBodies gives the bodies below n names of their own. A trace may join functions of several libraries, which use
// the same names for different ones.
func renameBodies(n *graph.Node) {
	for _, body := range n.Bodies {
		body.Name = uniqueName(body.Name)
		for _, inner := range body.Nodes {
			renameBodies(inner)
		}
	}
	if n.Bodies != nil {
		n.Node = n.WithCallees(xslices.Map(n.Bodies, func(g *graph.Graph) op.Func { return op.Func{Name: g.Name} }))
	}
}

// Call implements eager.Recorder. Every call is inlined, with its custom gradients.
func (*tracer) Call(*eager.Scope, *eager.Function, []*tensor.Handle) eager.NodeFunc { return vjp.Issue }

// add appends a node, once complete has set its facts.
func (t *tracer) add(
	s *eager.Scope, bound *op.Node, in []*tensor.Handle, complete func(*graph.Node) error,
) ([]*tensor.Handle, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !limit.GraphNodes.Allows(len(t.builder.Nodes) + 1) {
		return nil, limit.GraphNodes.Exceeded("the number of nodes in a trace")
	}
	edges, err := t.edgesOf(s, in)
	if err != nil {
		return nil, err
	}
	n := graph.NodeOf(t.name(bound.Op), bound, edges...)
	n.Site = s.Site()
	d := s.Placement()
	if d != nil && d != t.home {
		n.Device = d.LocalName()
	}
	if err := complete(n); err != nil {
		return nil, err
	}
	out := xslices.Map(t.builder.Add(n).Outs(), func(e graph.Edge) *tensor.Handle { return t.handle(e, d) })
	if eager.HasGradient(bound) {
		s.Lineage(in).Mark(out)
	}
	return out, nil
}

// Fail implements eager.Tracer.
func (t *tracer) Fail(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.err = cmp.Or(t.err, err)
}

// Wait implements eager.Tracer.
func (t *tracer) Wait() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.err
	t.err = nil
	return err
}
