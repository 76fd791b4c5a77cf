package eager

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/internal/runtime/tree"
)

// TraceOptions says how a Go function is traced.
type TraceOptions struct {
	Name   string
	Shapes []op.Shape // if set, the shape that each tensor argument is traced with
	Attrs  op.Attrs   // annotations of the graph
	Err    error      // fails every call
}

// Traced is a Go function that is turned into a graph once for each signature.
type Traced[In, Out any] struct {
	f       func(*Scope, In) Out
	options TraceOptions

	last   atomic.Pointer[concrete[Out]] // the most recently used, if it is good
	mu     sync.Mutex
	traces *simplelru.LRU[string, *concrete[Out]]
}

// concrete is the trace for one signature.
type concrete[Out any] struct {
	key      string
	ready    chan struct{} // closed once the rest is set
	function *Function
	traced   *traced
	out      Out              // as the Go function returned it
	keep     []unsafe.Pointer // see Flat
	good     bool             // nothing failed, so the trace is worth keeping
}

// NewTraced returns f as a traced function.
func NewTraced[In, Out any](f func(*Scope, In) Out, options TraceOptions) *Traced[In, Out] {
	options.Name = cmp.Or(options.Name, "traced")
	return &Traced[In, Out]{f: f, options: options}
}

// Call runs the trace for in's signature, which it makes first if there is none. Under another trace it just calls
// the Go function, so that the outer graph is optimized as a whole.
func (t *Traced[In, Out]) Call(s *Scope, in In) Out {
	flat, err := t.flatten(s, &in)
	if err != nil {
		// No op runs on a failing scope, so all that the function does is give the results their structure.
		s.effectFailed(err)
		return tree.Poisoned(t.f(s.Failing(err), in), err)
	}
	if s.trace != nil {
		return t.f(s, in)
	}
	c := t.find(s, in, flat)
	if c == nil {
		return t.Call(s, in) // which now fails at its start
	}
	args := flat.Tensors
	if slices.ContainsFunc(args, IsPacked) {
		args = slices.Concat(xslices.Map(args, (*tensor.Handle).Parts)...)
	}
	outputs, err := s.Call(c.function, args...)
	if c.traced.failed != nil {
		s.effectFailed(c.traced.failed)
	}
	return tree.Rebuild(c.out, c.traced.rebuild(s, outputs), cmp.Or(err, c.traced.failed))
}

// Function returns the graph for in's signature. Its arguments and results are the tensors of the trees, in order.
func (t *Traced[In, Out]) Function(s *Scope, in In) (*Function, Out, error) {
	flat, err := t.flatten(s, &in)
	if err != nil {
		return nil, *new(Out), err
	}
	c := t.find(s.derive(func(d *Scope) { d.trace = nil }), in, flat)
	if c == nil {
		return nil, *new(Out), s.Err()
	}
	if err := c.traced.failure(); err != nil {
		return nil, c.out, err
	}
	return c.function, c.out, nil
}

// flatten returns the arguments, and the whole key of their signature.
func (t *Traced[In, Out]) flatten(s *Scope, in *In) (tree.Flat, error) {
	flat, err := tree.Flatten(in)
	if err = cmp.Or(t.options.Err, err, s.Err(), tensor.FirstFailure(flat.Tensors)); err == nil {
		err = t.sign(s, &flat)
	}
	if err != nil {
		return flat, locate(err, t.options.Name, slices.Clone(flat.Tensors), callSite())
	}
	return flat, nil
}

func (t *Traced[In, Out]) sign(s *Scope, flat *tree.Flat) error {
	declared := t.options.Shapes
	if declared != nil && len(declared) != len(flat.Tensors) {
		return status.Invalidf("got %d tensors, but %d shapes are declared", len(flat.Tensors), len(declared))
	}
	flat.AddNumber(s.rt.epoch.Load())
	flat.AddNumber(uint64(uintptr(unsafe.Pointer(s.device)))) // which lives as long as the epoch
	for i, h := range flat.Tensors {
		if declared == nil && !h.Shape().Known() && !h.Symbolic() {
			if err := h.Await(s.env.Context); err != nil {
				return err
			}
		}
		shape := t.shapeOf(i, h)
		if !shape.Compatible(h.Shape()) {
			return status.Invalidf("tensor %d must have the shape %s, but is %s", i, shape, h.Type())
		}
		flat.Key = binary.AppendVarint(append(flat.Key, byte(h.DType())), int64(shape.Rank()))
		for _, d := range shape.Dims {
			flat.Key = binary.AppendVarint(flat.Key, int64(d))
		}
		flat.AddNumber(uint64(len(Components(h))))
		for _, part := range Components(h) {
			flat.AddAddress(unsafe.Pointer(deviceOf(part)))
		}
		if v := h.Variable(); v != nil {
			flat.AddAddress(unsafe.Pointer(v))
		}
	}
	return nil
}

func (t *Traced[In, Out]) shapeOf(i int, h *tensor.Handle) op.Shape {
	if t.options.Shapes != nil {
		return t.options.Shapes[i]
	}
	return h.Shape()
}

// find returns the trace for a signature. Of the goroutines that need a new one, one makes it and the others wait.
// It returns nil if the scope's context ends while it waits.
func (t *Traced[In, Out]) find(s *Scope, in In, flat tree.Flat) *concrete[Out] {
	if c := t.last.Load(); c != nil && c.key == string(flat.Key) {
		s.rt.stats.traceHits.Add(1)
		return c
	}
	t.mu.Lock()
	if t.traces == nil {
		t.traces, _ = simplelru.NewLRU[string, *concrete[Out]](s.rt.config.TraceCache, nil) // the size is positive
	}
	c, found := t.traces.Get(string(flat.Key))
	if !found {
		c = &concrete[Out]{ready: make(chan struct{}), key: string(flat.Key), keep: flat.Keep}
		t.traces.Add(c.key, c)
	}
	t.last.Store(nil)
	t.mu.Unlock()
	if !found {
		t.trace(s, c, in, flat)
		return c
	}
	select {
	case <-c.ready:
	case <-s.env.Context.Done():
		return nil
	}
	if !c.good {
		return t.find(s, in, flat) // it failed for a reason that may be another caller's, and has left the cache
	}
	t.last.Store(c)
	s.rt.stats.traceHits.Add(1)
	return c
}

func (t *Traced[In, Out]) trace(s *Scope, c *concrete[Out], in In, flat tree.Flat) {
	defer func() {
		if !c.good {
			t.mu.Lock()
			t.traces.Remove(c.key)
			t.mu.Unlock()
		}
		close(c.ready)
	}()
	s.rt.stats.traces.Add(1)
	c.traced = s.traceBody(t.options.Name, bodiesOnStack()+1, func(inner *Scope) []*tensor.Handle {
		inner.trace.graph.Attrs = t.options.Attrs
		args := make([]*tensor.Handle, len(flat.Tensors))
		for i, h := range flat.Tensors {
			args[i] = inner.trace.argFor(h, t.shapeOf(i, h))
		}
		c.out = t.f(inner, tree.Rebuild(in, args, nil))
		results, err := tree.Flatten(&c.out)
		if err != nil {
			inner.effectFailed(err)
			c.out = *new(Out)
		}
		return results.Tensors
	})
	c.function = NewFunction(c.traced.graph, FunctionOptions{})
	c.function.captures, c.good = c.traced.captures, c.traced.failure() == nil
}

// argFor adds the arguments that stand for h: one for each component if it is packed.
func (t *tracer) argFor(h *tensor.Handle, shape op.Shape) *tensor.Handle {
	if parts := Components(h); parts != nil {
		return Pack(xslices.Map(parts, func(part *tensor.Handle) *tensor.Handle {
			return t.handle(symbolOf(t.argFor(part, shape)).edge, deviceOf(part))
		}))
	}
	if h.Variable() != nil {
		return t.arg(h.DType(), h.Fact())
	}
	return t.arg(h.DType(), op.Fact{Shape: op.Shape{Ranked: shape.Ranked, Dims: slices.Clone(shape.Dims)}})
}
