package fallback

import (
	"context"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Device is the Backend that is a device of another runtime, such as a TensorFlow worker's CPU.
type Device struct {
	Runtime *eager.Runtime
	Name    string
	Define  func(ctx context.Context, device string, def []byte) error
}

// HasOp implements Backend. Only running an op can show that the device lacks it.
func (Device) HasOp(name string) bool { return !strings.HasPrefix(name, "_") }

// AddFunction implements Backend.
func (d Device) AddFunction(ctx context.Context, def []byte) error { return d.Define(ctx, d.Name, def) }

// Run implements Backend.
func (d Device) Run(ctx context.Context, n *op.Node, in []dense.Tensor) ([]dense.Tensor, error) {
	args := make([]*tensor.Handle, len(in))
	for i, t := range in {
		if t.DType().IsOpaque() {
			args[i] = dense.Data[any](t)[0].(*tensor.Handle)
		} else {
			args[i] = tensor.Wrap(t.Retain())
			defer args[i].Release()
		}
	}
	scope := d.Runtime.Scope(ctx).On(d.Name)
	results, err := scope.Execute(n.Op, n.Attrs, args...)
	if err == nil {
		err = scope.Wait()
	}
	if err != nil {
		return nil, err
	}
	out := make([]dense.Tensor, len(results))
	for i, h := range results {
		if h.DType().IsOpaque() {
			out[i] = dense.Box(h.DType(), h)
			continue
		}
		if out[i], err = h.Host(ctx); err != nil {
			return nil, err
		}
		h.Release()
	}
	return out, nil
}
