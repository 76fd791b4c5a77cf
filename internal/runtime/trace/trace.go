package trace

import (
	"cmp"
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/internal/runtime/vjp"
)

// Trace is a finished trace. Each result is one output of the graph, or two or three for a sparse one, or else it is
// nil or a failure.
type Trace struct {
	Graph    *graph.Graph
	Captures []*tensor.Handle
	Results  []*tensor.Handle // as they were under the trace
	Failed   error            // of a side effect
}

// Failure returns the first error of a side effect or a result.
func (f *Trace) Failure() error { return cmp.Or(f.Failed, tensor.FirstFailure(f.Results)) }

// Finish ends the trace that s belongs to.
func Finish(s *eager.Scope, results []*tensor.Handle) *Trace {
	t := tracerOf(s)
	t.mu.Lock()
	defer t.mu.Unlock()
	results = slices.Clone(results)
	for i, h := range results {
		if h == nil || h.Failure() != nil {
			continue
		}
		parts, err := h.Parts(), tensor.ErrReleased
		if s.Pin(parts...) || eager.SparseOf(h) != nil && tensor.PinAll(parts, true) {
			var edges []graph.Edge
			edges, err = t.edgesOf(s, parts)
			t.builder.Outputs = append(t.builder.Outputs, edges...)
			tensor.UnpinAll(parts)
		}
		if err != nil {
			results[i] = tensor.Failed(h.DType(), err)
		}
	}
	t.finished = true
	t.builder.Prune()
	return &Trace{t.builder.Graph, t.captured, results, t.err}
}

// rebuild turns the outputs of one run of the graph into its results.
func (f *Trace) rebuild(s *eager.Scope, outputs []*tensor.Handle) []*tensor.Handle {
	if !slices.ContainsFunc(f.Results, func(h *tensor.Handle) bool { return !h.Symbolic() }) {
		return outputs
	}
	results := slices.Clone(f.Results)
	for i, h := range results {
		if h == nil || h.Failure() != nil {
			continue
		}
		switch {
		case eager.SparseOf(h) != nil:
			results[i] = s.NewSparse(outputs[0], outputs[1], outputs[2], h.Shape())
		case eager.Components(h) != nil:
			results[i] = eager.Pack(outputs[:len(eager.Components(h))])
		default:
			results[i] = outputs[0]
		}
		outputs = outputs[len(h.Parts()):]
	}
	return results
}

// Replay issues the traced ops on s, with other tensors in place of the captured ones.
func (f *Trace) Replay(s *eager.Scope, args, captures []*tensor.Handle) []*tensor.Handle {
	if f.Failed != nil {
		s.FailEffect(f.Failed)
	}
	return f.rebuild(s, vjp.Replay(s, f.Graph, slices.Concat(args, captures)))
}

// Gradient traces a function of the gradients of the given outputs.
func Gradient(
	s *eager.Scope, outputs []*tensor.Handle, f func(*eager.Scope, []*tensor.Handle) []*tensor.Handle,
) *Trace {
	inner := Start(s, "gradient").AllowReleased()
	if err := tensor.FirstFailure(outputs); err != nil {
		return Finish(inner, nil)
	}
	return Finish(inner, f(inner, ArgsLike(inner, outputs)))
}

// enclose traces the user's code in a new graph.
func enclose(s *eager.Scope, name string, body func(inner *eager.Scope) []*tensor.Handle) (f *Trace) {
	s.Enclose(newTracer(s, name), func(inner *eager.Scope) { f = Finish(inner, body(inner)) })
	return f
}
