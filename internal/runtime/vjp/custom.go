package vjp

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// A custom gradient, be it a Go function or part of a file, hangs on an IdentityN. That takes the values of the forward
// pass, the inputs that their gradients go to instead, and whatever else the gradient reads.

// Attach returns copies of values, made by an op that also takes inputs and captures, and whose gradient is grad.
func Attach(
	s *eager.Scope, values, inputs, captures []*tensor.Handle, grad func(*Backward) []*tensor.Handle,
) []*tensor.Handle {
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
	out, _ := s.Dispatch(node, in)
	return out[:len(values)]
}

// Replace is Attach for a function that gets a gradient for every value, and returns one for each input.
// If inputs is nil, the values are the inputs too.
func Replace(
	s *eager.Scope, values, inputs, captures []*tensor.Handle,
	grad func(s *eager.Scope, upstream, captures []*tensor.Handle) []*tensor.Handle,
) []*tensor.Handle {
	n, start, end := len(values), len(values), len(values)+len(inputs)
	if inputs == nil {
		start = 0
	}
	return Attach(s, values, inputs, captures, func(b *Backward) []*tensor.Handle {
		given := grad(b.Scope, OrZeros(b.Scope, b.Upstreams[:n], b.Inputs), b.Inputs[end:])
		if len(given) != end-start {
			err := status.Invalidf("a custom gradient returned %d tensors for %d inputs", len(given), end-start)
			given = tensor.FailAll(b.Inputs[start:end], err)
		}
		grads := make([]*tensor.Handle, len(b.Inputs))
		copy(grads[start:], given)
		return grads
	})
}
