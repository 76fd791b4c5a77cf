package trace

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
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/internal/runtime/tree"
)

// Options says how a Go function is traced.
type Options struct {
	Name   string
	Shapes []op.Shape // if set, the shape that each tensor argument is traced with
	Attrs  op.Attrs   // annotations of the graph
	Err    error      // fails every call
}

// Func is a Go function that is turned into a graph once for each signature.
type Func[In, Out any] struct {
	f       func(*eager.Scope, In) Out
	options Options

	last   atomic.Pointer[concrete[Out]] // the most recently used, if it is good
	mu     sync.Mutex
	traces *simplelru.LRU[string, *concrete[Out]]
}

// concrete is the trace for one signature.
type concrete[Out any] struct {
	key      string
	ready    chan struct{} // closed once the rest is set
	function *eager.Function
	trace    *Trace
	out      Out              // as the Go function returned it
	keep     []unsafe.Pointer // see tree.Flat
	good     bool             // nothing failed, so the trace is worth keeping
}

// NewFunc returns f as a traced function.
func NewFunc[In, Out any](f func(*eager.Scope, In) Out, options Options) *Func[In, Out] {
	options.Name = cmp.Or(options.Name, "traced")
	return &Func[In, Out]{f: f, options: options}
}

// Call runs the trace for in's signature, which it makes first if there is none. Under another trace it just calls
// the Go function, so that the outer graph is optimized as a whole.
func (t *Func[In, Out]) Call(s *eager.Scope, in In) Out {
	flat, err := t.flatten(s, &in)
	if err != nil {
		// No op runs on a failing scope, so all that the function does is give the results their structure.
		s.FailEffect(err)
		return tree.Poisoned(t.f(s.Failing(err), in), err)
	}
	if s.Tracing() {
		return t.f(s, in)
	}
	c := t.find(s, in, flat)
	if c == nil {
		return t.Call(s, in) // which now fails at its start
	}
	args := flat.Tensors
	if slices.ContainsFunc(args, eager.IsPacked) {
		args = slices.Concat(xslices.Map(args, (*tensor.Handle).Parts)...)
	}
	outputs, err := s.Call(c.function, args...)
	if c.trace.Failed != nil {
		s.FailEffect(c.trace.Failed)
	}
	return tree.Rebuild(c.out, c.trace.rebuild(s, outputs), cmp.Or(err, c.trace.Failed))
}

// Function returns the graph for in's signature. Its arguments and results are the tensors of the trees, in order.
func (t *Func[In, Out]) Function(s *eager.Scope, in In) (*eager.Function, Out, error) {
	flat, err := t.flatten(s, &in)
	if err != nil {
		return nil, *new(Out), err
	}
	c := t.find(s.WithTracer(nil), in, flat)
	if c == nil {
		return nil, *new(Out), s.Err()
	}
	if err := c.trace.Failure(); err != nil {
		return nil, c.out, err
	}
	return c.function, c.out, nil
}

// flatten returns the arguments, and the whole key of their signature.
func (t *Func[In, Out]) flatten(s *eager.Scope, in *In) (tree.Flat, error) {
	flat, err := tree.Flatten(in)
	if err = cmp.Or(t.options.Err, err, s.Err(), tensor.FirstFailure(flat.Tensors)); err == nil {
		err = t.sign(s, &flat)
	}
	if err != nil {
		return flat, eager.Locate(err, t.options.Name, slices.Clone(flat.Tensors))
	}
	return flat, nil
}

func (t *Func[In, Out]) sign(s *eager.Scope, flat *tree.Flat) error {
	declared := t.options.Shapes
	if declared != nil && len(declared) != len(flat.Tensors) {
		return status.Invalidf("got %d tensors, but %d shapes are declared", len(flat.Tensors), len(declared))
	}
	flat.AddNumber(s.Runtime().Epoch())
	flat.AddNumber(uint64(uintptr(unsafe.Pointer(s.Placement())))) // which lives as long as the epoch
	for i, h := range flat.Tensors {
		shape := t.shapeOf(i, h)
		switch {
		case declared != nil && !shape.Compatible(h.Shape()):
			return status.Invalidf("tensor %d must have the shape %s, but is %s", i, shape, h.Type())
		case declared == nil && !shape.Known() && !h.Symbolic():
			if err := h.Await(s.Context()); err != nil {
				return err
			}
			shape = h.Shape()
		}
		flat.Key = binary.AppendVarint(append(flat.Key, byte(h.DType())), int64(shape.Rank()))
		for _, d := range shape.Dims {
			flat.Key = binary.AppendVarint(flat.Key, int64(d))
		}
		flat.AddNumber(uint64(len(eager.Components(h))))
		for _, part := range eager.Components(h) {
			flat.AddAddress(unsafe.Pointer(eager.DeviceOf(part)))
		}
		if v := h.Variable(); v != nil {
			flat.AddAddress(unsafe.Pointer(v))
		}
	}
	return nil
}

func (t *Func[In, Out]) shapeOf(i int, h *tensor.Handle) op.Shape {
	if t.options.Shapes != nil {
		return t.options.Shapes[i]
	}
	return h.Shape()
}

// find returns the trace for a signature. Of the goroutines that need a new one, one makes it and the others wait.
// It returns nil if the scope's context ends while it waits.
func (t *Func[In, Out]) find(s *eager.Scope, in In, flat tree.Flat) *concrete[Out] {
	if c := t.last.Load(); c != nil && c.key == string(flat.Key) {
		s.Runtime().CountTraceHit()
		return c
	}
	t.mu.Lock()
	if t.traces == nil {
		t.traces, _ = simplelru.NewLRU[string, *concrete[Out]](s.Runtime().Config().TraceCache, nil) // it is positive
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
	case <-s.Context().Done():
		return nil
	}
	if !c.good {
		return t.find(s, in, flat) // it failed for a reason that may be another caller's, and has left the cache
	}
	t.last.Store(c)
	s.Runtime().CountTraceHit()
	return c
}

func (t *Func[In, Out]) trace(s *eager.Scope, c *concrete[Out], in In, flat tree.Flat) {
	defer func() {
		if !c.good {
			t.mu.Lock()
			t.traces.Remove(c.key)
			t.mu.Unlock()
		}
		close(c.ready)
	}()
	s.Runtime().CountTrace()
	c.trace = enclose(s, t.options.Name, func(inner *eager.Scope) []*tensor.Handle {
		tracerOf(inner).builder.Attrs = t.options.Attrs
		args := make([]*tensor.Handle, len(flat.Tensors))
		for i, h := range flat.Tensors {
			args[i] = argFor(inner, h, t.shapeOf(i, h))
		}
		c.out = t.f(inner, tree.Rebuild(in, args, nil))
		results, err := tree.Flatten(&c.out)
		if err != nil {
			inner.FailEffect(err)
			c.out = *new(Out)
		}
		return results.Tensors
	})
	c.function = eager.NewClosure(c.trace.Graph, c.trace.Captures)
	c.good = c.trace.Failure() == nil
}

// argFor adds the arguments that stand for h: one for each component if it is packed.
func argFor(s *eager.Scope, h *tensor.Handle, shape op.Shape) *tensor.Handle {
	if parts := eager.Components(h); parts != nil {
		return eager.Pack(xslices.Map(parts, func(part *tensor.Handle) *tensor.Handle {
			return tracerOf(s).handle(symbolOf(argFor(s, part, shape)).edge, eager.DeviceOf(part))
		}))
	}
	if h.Variable() != nil {
		return Arg(s, h.DType(), h.Fact())
	}
	return Arg(s, h.DType(), op.Fact{Shape: op.Shape{Ranked: shape.Ranked, Dims: slices.Clone(shape.Dims)}})
}
