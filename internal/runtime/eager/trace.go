package eager

import (
	"cmp"
	"slices"
	"strconv"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// tracer builds one graph from the ops issued on its scopes. Whatever they use from outside, be it an eager tensor or
// a symbol of an enclosing graph, is captured: it becomes one more input.
type tracer struct {
	parent *tracer
	home   *Device // where the graph will run, so that its nodes need not say

	mu       sync.Mutex
	graph    *graph.Graph
	args     int                   // the inputs that come before the captures
	captures []*Handle             // what the other inputs stand for
	edges    map[uint64]graph.Edge // of captures and constants, by ID
	failed   error                 // the first side effect that could not be traced
	finished bool
}

// symbol is the value of a handle under a trace.
type symbol struct {
	owner *tracer
	edge  graph.Edge
}

// Symbolic reports whether h stands for an edge of a graph.
func (h *Handle) Symbolic() bool { return h.more() != nil && h.more().symbol != nil }

// startTrace returns a scope that adds ops to a new graph, inside s's if it has one.
func (s *Scope) startTrace(name string) *Scope {
	t := &tracer{parent: s.trace, home: s.device, edges: map[uint64]graph.Edge{}}
	if s.trace != nil {
		t.home = s.trace.home
	}
	t.graph = &graph.Graph{Name: name + "_" + strconv.FormatUint(lastID.Add(1), 10)}
	return s.derive(func(d *Scope) { d.trace, d.tapes, d.profile = t, nil, nil })
}

func (t *tracer) handle(e graph.Edge, d *Device) *Handle {
	if d != nil {
		d = d.orNil()
	}
	return (&more{device: d, shape: e.Shape(), symbol: &symbol{t, e}}).handle(e.DType())
}

func (t *tracer) name(kind string) string { return kind + "_" + strconv.Itoa(len(t.graph.Nodes)) }

func (t *tracer) input(dtype dense.DType, fact op.Fact) graph.Edge {
	e := t.graph.AddInput(t.name("input"), dtype, fact.Shape)
	e.Node.Facts[0] = fact
	return e
}

// arg adds an argument. All of them come before the first op.
func (t *tracer) arg(dtype dense.DType, fact op.Fact) *Handle {
	t.args++
	return t.handle(t.input(dtype, fact), nil)
}

// argsLike adds arguments with the dtypes and shapes of the given handles.
func (t *tracer) argsLike(like []*Handle) []*Handle {
	return xslices.Map(like, func(h *Handle) *Handle { return t.arg(h.dtype, op.Fact{Shape: h.Shape()}) })
}

var errEscaped = status.Errorf(status.FailedPrecondition,
	"a symbolic tensor has escaped from the traced function, branch or loop body that made it")

var errPackedControl = status.Invalidf("a traced branch or loop may use a packed tensor, but not pass one on")

func (t *tracer) within(outer *tracer) bool {
	return t != nil && (t == outer || t.parent.within(outer))
}

// edge returns what stands for a pinned handle in this graph. The caller holds the lock.
func (t *tracer) edge(s *Scope, h *Handle) (graph.Edge, error) {
	switch {
	case t.finished:
		return graph.Edge{}, status.Errorf(status.FailedPrecondition, "the scope belongs to a trace that has ended")
	case h.Symbolic() && h.more().symbol.owner == t:
		return h.more().symbol.edge, nil
	case h.Symbolic() && !t.within(h.more().symbol.owner):
		return graph.Edge{}, errEscaped
	case isPacked(h):
		return graph.Edge{}, errPackedControl
	}
	if err := h.await(s.env.Context); err != nil {
		return graph.Edge{}, err
	}
	e, ok := t.edges[h.ID()]
	if ok {
		return e, nil
	}
	// Tapes must see any other tensor that could have a gradient, so that stays an input even if its value is known.
	literal := h.state.Load()&anywhere != 0 || h.Symbolic() && h.more().symbol.edge.Node.Op == "Const"
	if value, known := h.Constant(); known && h.dtype != dense.Resource && (literal || !Differentiable(h.dtype)) {
		e = t.graph.AddConst(t.name("Const"), value)
	} else {
		e = t.input(h.dtype, h.fact())
		h.Pin() // for good
		t.captures = append(t.captures, h)
	}
	t.edges[h.ID()] = e
	return e, nil
}

func (t *tracer) edgesOf(s *Scope, list []*Handle) (edges []graph.Edge, err error) {
	edges = make([]graph.Edge, len(list))
	for i, h := range list {
		if edges[i], err = t.edge(s, h); err != nil {
			return nil, err
		}
	}
	return edges, nil
}

// add appends an op to the graph.
func (t *tracer) add(s *Scope, b *binding, in []*Handle) ([]*Handle, error) {
	in, err := unpackFor(cmp.Or(s.device, s.rt.host), in)
	if err != nil {
		return nil, err
	}
	elsewhere := func(h *Handle) bool { return !h.placed().isCPU() }
	if b.noKernel != nil && s.device.isCPU() && !slices.ContainsFunc(in, elsewhere) {
		return nil, b.noKernel
	}
	return t.addNode(s, b.node, in, (*graph.Node).Infer)
}

// addNode appends a node, once complete has set its facts.
func (t *tracer) addNode(s *Scope, bound *op.Node, in []*Handle, complete func(*graph.Node) error) ([]*Handle, error) {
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
	return xslices.Map(n.Outs(), func(e graph.Edge) *Handle { return t.handle(e, s.device) }), nil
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
	captures []*Handle
	results  []*Handle // as they were under the trace
	failed   error     // of a side effect
}

func (f *traced) failure() error { return cmp.Or(f.failed, firstFailure(f.results)) }

// finish ends the trace that s belongs to.
func (s *Scope) finish(results []*Handle) *traced {
	t := s.trace
	t.mu.Lock()
	defer t.mu.Unlock()
	results = slices.Clone(results)
	for i, h := range results {
		if h == nil || h.Failure() != nil {
			continue
		}
		parts, err := h.parts(), errReleased
		if pinAll(parts, s.lenient || h.Sparse() != nil) {
			var edges []graph.Edge
			edges, err = t.edgesOf(s, parts)
			t.graph.Outputs = append(t.graph.Outputs, edges...)
			unpinAll(parts)
		}
		if err != nil {
			results[i] = Failed(h.dtype, err)
		}
	}
	t.finished = true
	t.graph.Prune()
	return &traced{t.graph, t.captures, results, t.failed}
}

// parts returns the dense tensors that make up h.
func (h *Handle) parts() []*Handle {
	if p := h.Sparse(); p != nil {
		return []*Handle{p.Values, p.Indices, p.rows}
	}
	if h.Components() != nil {
		return h.Components()
	}
	return []*Handle{h}
}

// rebuild turns the outputs of one run of the graph into its results.
func (f *traced) rebuild(s *Scope, outputs []*Handle) []*Handle {
	if !slices.ContainsFunc(f.results, func(h *Handle) bool { return !h.Symbolic() }) {
		return outputs
	}
	results := slices.Clone(f.results)
	for i, h := range results {
		if h == nil || h.Failure() != nil {
			continue
		}
		switch {
		case h.Sparse() != nil:
			results[i] = s.newSparse(outputs[0], outputs[1], outputs[2], h.Shape())
		case h.Components() != nil:
			results[i] = Pack(outputs[:len(h.Components())])
		default:
			results[i] = outputs[0]
		}
		outputs = outputs[len(h.parts()):]
	}
	return results
}

// replay issues the traced ops on s, with other tensors in place of the captured ones.
func (f *traced) replay(s *Scope, args, captures []*Handle) []*Handle {
	if f.failed != nil {
		s.effectFailed(f.failed)
	}
	outputs, _ := replayer{}.run(s.tolerant(), f.graph, slices.Concat(args, captures))
	return f.rebuild(s, outputs)
}

// traceGradient traces a function of the gradients of the given outputs.
func (s *Scope) traceGradient(outputs []*Handle, f func(*Scope, []*Handle) []*Handle) *traced {
	inner := s.startTrace("gradient").tolerant()
	if err := firstFailure(outputs); err != nil {
		return inner.finish(nil)
	}
	return inner.finish(f(inner, inner.trace.argsLike(outputs)))
}
