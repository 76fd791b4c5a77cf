package autodiff

import (
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/internal/runtime/trace"
	"github.com/runnel-ml/runnel/internal/runtime/vjp"
)

// CustomGradient returns copies of outputs whose gradient goes to the inputs, as backward computes it, instead of back
// through the ops that made them. Backward gets zeros for an output that has no gradient.
func CustomGradient(
	s *eager.Scope, inputs, outputs []*tensor.Handle, backward func(*eager.Scope, []*tensor.Handle) []*tensor.Handle,
) []*tensor.Handle {
	if len(outputs) == 0 {
		return nil
	}
	inputs = append([]*tensor.Handle{}, inputs...)
	if !s.Tracing() {
		return vjp.Replace(s, outputs, inputs, nil,
			func(s *eager.Scope, upstream, _ []*tensor.Handle) []*tensor.Handle { return backward(s, upstream) })
	}
	// The graph outlives what the closure refers to, so backward is traced now, and those tensors go along.
	f := trace.Gradient(s, outputs, backward)
	return vjp.Replace(s, outputs, inputs, f.Captures, f.Replay)
}
