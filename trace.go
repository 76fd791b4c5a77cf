package runnel

import (
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/trace"
)

// Func is a Go function that runs as an optimized graph. See [Trace].
type Func[In, Out any] struct{ traced *trace.Func[In, Out] }

// TraceOption configures [Trace].
type TraceOption func(*traceConfig)

type traceConfig = trace.Options

// TraceName names the function in errors, logs and profiles.
func TraceName(name string) TraceOption { return func(o *traceConfig) { o.Name = name } }

// TraceShapes declares a shape for each tensor in the input, in order, so that one trace serves every size that is
// left [Open]. The tensors of a map are ordered by key.
func TraceShapes(shapes ...Shape) TraceOption {
	return func(o *traceConfig) { o.Shapes = xslices.Map(shapes, Shape.internal) }
}

// TraceJITCompile marks the function with TensorFlow's _XlaMustCompile, as jit_compile=True does.
func TraceJITCompile() TraceOption {
	return func(o *traceConfig) { o.Attrs = op.Attrs{"_XlaMustCompile": true} }
}

// Trace returns f as a function that is recorded into a graph, optimized and compiled, once for each signature.
//
// In and Out are tensors, or structs, slices, arrays, maps and interfaces that hold them. The signature is the device,
// that structure, each tensor's dtype and shape, and every other value in it; a pointer, such as a *Variable, counts by
// identity. If Out has a place of type error, it receives the call's failure.
//
// While it is traced, f sees symbolic tensors, which have no values, so it must use ops.Cond and ops.While to depend on
// one. Its Go code runs only then, while its ops run on every call, with side effects in program order. Tensors and
// variables that it uses from outside are captured, and gradients reach them. It cannot create variables, and a
// symbolic tensor that outlives it gives an error, as does a side effect or a read of a variable that f issues on the
// caller's scope instead of its own. An op that fails while the graph runs fails the whole call.
func Trace[In, Out any](f func(*Scope, In) Out, options ...TraceOption) *Func[In, Out] {
	var o trace.Options
	if o.Err = status.Apply(&o, options); f == nil {
		o.Err, f = status.Nil("function"), func(*Scope, In) (none Out) { return none }
	}
	return &Func[In, Out]{trace.NewFunc(func(s *eager.Scope, in In) Out { return f((*Scope)(s), in) }, o)}
}

func (f *Func[In, Out]) internal() *trace.Func[In, Out] {
	if f == nil || f.traced == nil {
		return Trace[In, Out](nil).traced
	}
	return f.traced
}

// Call issues the function like one op. Under another trace it is inlined, and under [Grad] its ops are issued one by
// one for the tape to see; to compile the backward pass too, trace the whole of Grad.
func (f *Func[In, Out]) Call(s *Scope, in In) Out { return f.internal().Call(s.internal(), in) }

// Function returns the graph for the signature of in, without running it. Its arguments are the tensors of In, in
// order, and its results those of Out.
func (f *Func[In, Out]) Function(s *Scope, in In) (*Function, error) {
	function, _, err := f.internal().Function(s.internal(), in)
	return (*Function)(function), err
}
