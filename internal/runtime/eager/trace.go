package eager

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// tracer builds one graph from the ops issued on its scopes. Whatever they use from outside, be it an eager tensor or
// a symbol of an enclosing graph, is captured: it becomes one more input.
type tracer struct {
	parent *tracer
	home   *Device // where the graph will run, so that its nodes need not say

	mu       sync.Mutex
	graph    *graph.Graph
	args     int                   // the inputs that come before the captures
	captures []*tensor.Handle      // what the other inputs stand for
	edges    map[uint64]graph.Edge // of captures and constants, by ID
	failed   error                 // the first side effect that could not be traced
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

// startTrace returns a scope that adds ops to a new graph, inside s's if it has one.
func (s *Scope) startTrace(name string) *Scope {
	t := &tracer{parent: s.trace, home: s.device, edges: map[uint64]graph.Edge{}}
	if s.trace != nil {
		t.home = s.trace.home
	}
	t.graph = &graph.Graph{Name: name + "_" + strconv.FormatUint(lastID.Add(1), 10)}
	return s.derive(func(d *Scope) { d.trace, d.tapes, d.profile = t, nil, nil })
}

func (t *tracer) handle(e graph.Edge, d *Device) *tensor.Handle {
	return tensor.New(e.DType(), e.Shape(), d.tag(), &symbol{t, e})
}

func (t *tracer) name(kind string) string { return kind + "_" + strconv.Itoa(len(t.graph.Nodes)) }

func (t *tracer) input(dtype dense.DType, fact op.Fact) graph.Edge {
	e := t.graph.AddInput(t.name("input"), dtype, fact.Shape)
	e.Node.Facts[0] = fact
	return e
}

// arg adds an argument. All of them come before the first op.
func (t *tracer) arg(dtype dense.DType, fact op.Fact) *tensor.Handle {
	t.args++
	return t.handle(t.input(dtype, fact), nil)
}

// argsLike adds arguments with the dtypes and shapes of the given handles.
func (t *tracer) argsLike(like []*tensor.Handle) []*tensor.Handle {
	return xslices.Map(like, func(h *tensor.Handle) *tensor.Handle { return t.arg(h.DType(), op.Fact{Shape: h.Shape()}) })
}

var errEscaped = status.Errorf(status.FailedPrecondition,
	"a symbolic tensor has escaped from the traced function, branch or loop body that made it")

var errPackedControl = status.Invalidf("a traced branch or loop may use a packed tensor, but not pass one on")

func (t *tracer) within(outer *tracer) bool {
	return t != nil && (t == outer || t.parent.within(outer))
}

// edge returns what stands for a pinned handle in this graph. The caller holds the lock.
func (t *tracer) edge(s *Scope, h *tensor.Handle) (graph.Edge, error) {
	switch {
	case t.finished:
		return graph.Edge{}, status.Errorf(status.FailedPrecondition, "the scope belongs to a trace that has ended")
	case h.Symbolic() && symbolOf(h).owner == t:
		return symbolOf(h).edge, nil
	case h.Symbolic() && !t.within(symbolOf(h).owner):
		return graph.Edge{}, errEscaped
	case IsPacked(h):
		return graph.Edge{}, errPackedControl
	}
	if err := h.Await(s.env.Context); err != nil {
		return graph.Edge{}, err
	}
	e, ok := t.edges[h.ID()]
	if ok {
		return e, nil
	}
	// Tapes must see any other tensor that could have a gradient, so that stays an input even if its value is known.
	literal := h.IsLiteral() || h.Symbolic() && symbolOf(h).edge.Node.Op == "Const"
	if value, known := h.Constant(); known && h.DType() != dense.Resource && (literal || !tensor.Differentiable(h.DType())) {
		e = t.graph.AddConst(t.name("Const"), value)
	} else {
		e = t.input(h.DType(), h.Fact())
		h.Pin() // for good
		t.captures = append(t.captures, h)
	}
	t.edges[h.ID()] = e
	return e, nil
}

func (t *tracer) edgesOf(s *Scope, list []*tensor.Handle) (edges []graph.Edge, err error) {
	edges = make([]graph.Edge, len(list))
	for i, h := range list {
		if edges[i], err = t.edge(s, h); err != nil {
			return nil, err
		}
	}
	return edges, nil
}

// add appends an op to the graph.
func (t *tracer) add(s *Scope, b *binding, in []*tensor.Handle) ([]*tensor.Handle, error) {
	in, err := unpackFor(cmp.Or(s.device, s.rt.host), in)
	if err != nil {
		return nil, err
	}
	elsewhere := func(h *tensor.Handle) bool { return !deviceOf(h).isCPU() }
	if b.noKernel != nil && s.device.isCPU() && !slices.ContainsFunc(in, elsewhere) {
		return nil, b.noKernel
	}
	return t.addNode(s, b.node, in, func(n *graph.Node) error {
		n.Bodies = b.bodies
		return n.Infer()
	})
}

// addNode appends a node, once complete has set its facts.
func (t *tracer) addNode(s *Scope, bound *op.Node, in []*tensor.Handle, complete func(*graph.Node) error) ([]*tensor.Handle, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !limit.GraphNodes.Allows(len(t.graph.Nodes) + 1) {
		return nil, limit.GraphNodes.Exceeded("the number of nodes in a trace")
	}
	edges, err := t.edgesOf(s, in)
	if err != nil {
		return nil, err
	}
	n := graph.NodeOf(t.name(bound.Op), bound, edges...)
	if n.Site = s.site; n.Site == "" {
		n.Site = callSite().String()
	}
	if s.device != nil && s.device != t.home {
		n.Device = s.device.text
	}
	if err := complete(n); err != nil {
		return nil, err
	}
	t.graph.Nodes = append(t.graph.Nodes, n)
	if bound.Effect() == op.Writes {
		t.graph.Targets = append(t.graph.Targets, n)
	}
	return xslices.Map(n.Outs(), func(e graph.Edge) *tensor.Handle { return t.handle(e, s.device) }), nil
}

func (t *tracer) fail(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failed == nil {
		t.failed = err
	}
}

// failure returns and forgets the first side effect that could not be traced.
func (t *tracer) failure() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.failed
	t.failed = nil
	return err
}

// traced is a finished trace. Each result is one output of the graph, or two or three for a sparse one, or else it is
// nil or a failure.
type traced struct {
	graph    *graph.Graph
	captures []*tensor.Handle
	results  []*tensor.Handle // as they were under the trace
	failed   error            // of a side effect
}

func (f *traced) failure() error { return cmp.Or(f.failed, tensor.FirstFailure(f.results)) }

// finish ends the trace that s belongs to.
func (s *Scope) finish(results []*tensor.Handle) *traced {
	t := s.trace
	t.mu.Lock()
	defer t.mu.Unlock()
	results = slices.Clone(results)
	for i, h := range results {
		if h == nil || h.Failure() != nil {
			continue
		}
		parts, err := h.Parts(), tensor.ErrReleased
		if tensor.PinAll(parts, s.lenient || SparseOf(h) != nil) {
			var edges []graph.Edge
			edges, err = t.edgesOf(s, parts)
			t.graph.Outputs = append(t.graph.Outputs, edges...)
			tensor.UnpinAll(parts)
		}
		if err != nil {
			results[i] = tensor.Failed(h.DType(), err)
		}
	}
	t.finished = true
	t.graph.Prune()
	return &traced{t.graph, t.captures, results, t.failed}
}

// rebuild turns the outputs of one run of the graph into its results.
func (f *traced) rebuild(s *Scope, outputs []*tensor.Handle) []*tensor.Handle {
	if !slices.ContainsFunc(f.results, func(h *tensor.Handle) bool { return !h.Symbolic() }) {
		return outputs
	}
	results := slices.Clone(f.results)
	for i, h := range results {
		if h == nil || h.Failure() != nil {
			continue
		}
		switch {
		case SparseOf(h) != nil:
			results[i] = s.newSparse(outputs[0], outputs[1], outputs[2], h.Shape())
		case Components(h) != nil:
			results[i] = Pack(outputs[:len(Components(h))])
		default:
			results[i] = outputs[0]
		}
		outputs = outputs[len(h.Parts()):]
	}
	return results
}

// replay issues the traced ops on s, with other tensors in place of the captured ones.
func (f *traced) replay(s *Scope, args, captures []*tensor.Handle) []*tensor.Handle {
	if f.failed != nil {
		s.effectFailed(f.failed)
	}
	outputs, _ := replayer{}.run(s.tolerant(), f.graph, slices.Concat(args, captures))
	return f.rebuild(s, outputs)
}

// traceGradient traces a function of the gradients of the given outputs.
func (s *Scope) traceGradient(outputs []*tensor.Handle, f func(*Scope, []*tensor.Handle) []*tensor.Handle) *traced {
	inner := s.startTrace("gradient").tolerant()
	if err := tensor.FirstFailure(outputs); err != nil {
		return inner.finish(nil)
	}
	return inner.finish(f(inner, inner.trace.argsLike(outputs)))
}
