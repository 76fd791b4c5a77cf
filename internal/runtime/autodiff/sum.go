package autodiff

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

var (
	zero, one = tensor.Int32(0), tensor.Int32(1)

	addV2    = &eager.Op{Name: "AddV2"}
	addN     = &eager.Op{Name: "AddN"}
	concatV2 = &eager.Op{Name: "ConcatV2"}
	onesLike = &eager.Op{Name: "OnesLike"}
)

// sum adds up the partial gradients of one tensor as they arrive.
// It holds one dense partial sum, pinned, and sparse parts for as long as they are smaller than that would be.
type sum struct {
	dense  *tensor.Handle
	sparse []*tensor.Handle
	rows   int // in the sparse parts, as far as is known

	ofSource bool // it outlasts the op that made its tensor
}

// maxSparseParts bounds the handles that a sum holds, and the inputs of the op that joins them.
const maxSparseParts = 256

func (u *sum) Add(s *eager.Scope, g *tensor.Handle) {
	if eager.SparseOf(g) == nil {
		u.addDense(s, g)
		return
	}
	u.sparse = append(u.sparse, g)
	u.rows += max(dense.Count(eager.SparseOf(g).Indices.Shape().Dims), 0)
	switch shape := g.Shape(); {
	case len(u.sparse) > 1 && shape.Rank() > 0 && shape.Dims[0] != op.Unknown && u.rows > 2*shape.Dims[0]:
		u.flush(s)
	case len(u.sparse) == maxSparseParts:
		u.join(s)
	}
}

func (u *sum) addDense(s *eager.Scope, g *tensor.Handle) {
	if !g.Pin() {
		g = tensor.Failed(g.DType(), tensor.ErrReleased)
	}
	if u.dense != nil {
		add := addV2
		if g.DType() == dense.Variant {
			add = addN
		}
		total := s.One(add, u.dense, g)
		total.Pin()
		total.Disown()
		g.Unpin()
		u.dense.Unpin()
		g = total
	}
	u.dense = g
}

// join replaces the sparse parts by one.
func (u *sum) join(s *eager.Scope) {
	if len(u.sparse) < 2 {
		return
	}
	first := u.sparse[0]
	values := xslices.Map(u.sparse, func(h *tensor.Handle) *tensor.Handle { return eager.SparseOf(h).Values })
	indices := xslices.Map(u.sparse, func(h *tensor.Handle) *tensor.Handle { return eager.SparseOf(h).Indices })
	if slices.ContainsFunc(indices, func(h *tensor.Handle) bool { return h.DType() != indices[0].DType() }) {
		indices = xslices.Map(indices, func(h *tensor.Handle) *tensor.Handle {
			return s.Apply("Cast", op.Attrs{"DstT": dense.Int64}, h)
		})
	}
	u.sparse = []*tensor.Handle{s.NewSparse(
		s.One(concatV2, append(values, zero)...), s.One(concatV2, append(indices, zero)...),
		eager.SparseOf(first).Rows, first.Shape())}
	if eager.SparseOf(u.sparse[0]) == nil {
		u.flush(s)
	}
}

// flush moves the sparse parts into the dense sum.
func (u *sum) flush(s *eager.Scope) {
	u.join(s)
	if len(u.sparse) > 0 {
		g := s.Densify(u.sparse[0])
		u.sparse, u.rows = nil, 0
		u.addDense(s, g)
		g.Disown()
	}
}

// Empty reports whether nothing was added.
func (u *sum) Empty() bool { return u.dense == nil && len(u.sparse) == 0 }

// Total returns the sum, which is valid until Release, or nil if it is empty.
func (u *sum) Total(s *eager.Scope) *tensor.Handle {
	if len(u.sparse) == 0 {
		return u.dense
	}
	u.join(s)
	if u.dense == nil {
		return u.sparse[0]
	}
	u.flush(s)
	return u.dense
}

func (u *sum) Release() {
	if u.dense != nil {
		u.dense.Unpin()
	}
	u.dense, u.sparse = nil, nil
}
