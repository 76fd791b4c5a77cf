package eager

import (
	"context"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Sparse is the payload of a gradient that is zero outside a few rows: Values[i] adds to row Indices[i]. Its handle
// works like any other, and is made dense wherever an op or a reader needs that.
type Sparse struct {
	Values, Indices *tensor.Handle
	Rows            *tensor.Handle // the length of the first axis
	scope           *Scope         // for making it dense outside any op
}

// Parts implements tensor.Composite.
func (p *Sparse) Parts() []*tensor.Handle { return []*tensor.Handle{p.Values, p.Indices, p.Rows} }

// Fetch implements tensor.Payload.
func (p *Sparse) Fetch(ctx context.Context) (dense.Tensor, error) {
	return p.toDense(p.scope.WithContext(ctx)).Host(ctx)
}

var unsortedSegmentSum = &Op{Name: "UnsortedSegmentSum"}

func (p *Sparse) toDense(s *Scope) *tensor.Handle {
	return s.AllowReleased().One(unsortedSegmentSum, p.Parts()...)
}

// SparseOf returns the parts of a sparse gradient, or nil.
func SparseOf(h *tensor.Handle) *Sparse {
	p, _ := h.Payload().(*Sparse)
	return p
}

// NewSparse returns a handle of the given shape whose payload is a Sparse.
func (s *Scope) NewSparse(values, indices, rows *tensor.Handle, shape op.Shape) *tensor.Handle {
	parts := []*tensor.Handle{values, indices, rows}
	if err := tensor.FirstFailure(parts); err != nil {
		return tensor.Failed(values.DType(), err)
	}
	tensor.PinAll(parts, true) // for good
	return tensor.New(values.DType(), shape, values.Device(), &Sparse{values, indices, rows, s.NoGrad()})
}

// Densify returns h, or its dense form if it is sparse.
func (s *Scope) Densify(h *tensor.Handle) *tensor.Handle {
	p := SparseOf(h)
	switch {
	case p == nil:
		return h
	case !h.TryPin(s.allowReleased):
		return tensor.Failed(h.DType(), tensor.ErrReleased)
	}
	return p.toDense(s)
}
