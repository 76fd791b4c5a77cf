package eager

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tape"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// sparse returns the gradient of x that adds values to the rows named by indices.
func (b *builder) sparse(values, indices *tensor.Handle, x op.Value) *tensor.Handle {
	s, shape, shapeOp := b.scope, x.Shape(), "Shape"
	if x.DType() == dense.Resource {
		shape, shapeOp = op.Shape{}, "VariableShape"
		if v := x.(*tensor.Handle).Variable(); v != nil {
			shape = v.Shape
		}
	}
	if shape.Rank() > 0 && shape.Dims[0] != op.Unknown {
		return s.newSparse(values, indices, int32Of(shape.Dims[0]), shape)
	}
	return s.newSparse(values, indices, s.first("GatherV2", nil, s.first(shapeOp, nil, x.(*tensor.Handle)), zero, zero), shape)
}

func int32Of(n int) *tensor.Handle { return tensor.Literal(dense.Scalar(int32(n))) }

var (
	zero, one = int32Of(0), int32Of(1)

	addV2     = &Op{Name: "AddV2"}
	addN      = &Op{Name: "AddN"}
	concatV2  = &Op{Name: "ConcatV2"}
	zerosLike = &Op{Name: "ZerosLike"}
	onesLike  = &Op{Name: "OnesLike"}
)

func (s *Scope) tolerant() *Scope {
	if s.lenient {
		return s
	}
	return s.derive(func(d *Scope) { d.lenient = true })
}

// pass is one backward pass, whose ops go to scope.
type pass struct{ scope *Scope }

// NewSum implements tape.Pass.
func (p pass) NewSum() tape.Sum[*tensor.Handle] { return &sum{scope: p.scope} }

// sum holds one dense partial sum, pinned, and sparse parts for as long as they are smaller than that would be.
type sum struct {
	scope  *Scope
	dense  *tensor.Handle
	sparse []*tensor.Handle
	rows   int // in the sparse parts, as far as is known
}

// maxSparseParts bounds the handles that a sum holds, and the inputs of the op that joins them.
const maxSparseParts = 256

// Add implements tape.Sum.
func (u *sum) Add(g *tensor.Handle) {
	if SparseOf(g) == nil {
		u.addDense(g)
		return
	}
	u.sparse = append(u.sparse, g)
	u.rows += max(dense.Count(SparseOf(g).Indices.Shape().Dims), 0)
	switch shape := g.Shape(); {
	case len(u.sparse) > 1 && shape.Rank() > 0 && shape.Dims[0] != op.Unknown && u.rows > 2*shape.Dims[0]:
		u.flush()
	case len(u.sparse) == maxSparseParts:
		u.join()
	}
}

func (u *sum) addDense(g *tensor.Handle) {
	if !g.Pin() {
		g = tensor.Failed(g.DType(), tensor.ErrReleased)
	}
	if u.dense != nil {
		add := addV2
		if g.DType() == dense.Variant {
			add = addN
		}
		total := u.scope.One(add, u.dense, g)
		total.Pin()
		total.Disown()
		g.Unpin()
		u.dense.Unpin()
		g = total
	}
	u.dense = g
}

// join replaces the sparse parts by one.
func (u *sum) join() {
	if len(u.sparse) < 2 {
		return
	}
	s, first := u.scope, u.sparse[0]
	values := xslices.Map(u.sparse, func(h *tensor.Handle) *tensor.Handle { return SparseOf(h).Values })
	indices := xslices.Map(u.sparse, func(h *tensor.Handle) *tensor.Handle { return SparseOf(h).Indices })
	if slices.ContainsFunc(indices, func(h *tensor.Handle) bool { return h.DType() != indices[0].DType() }) {
		indices = xslices.Map(indices, func(h *tensor.Handle) *tensor.Handle { return s.first("Cast", op.Attrs{"DstT": dense.Int64}, h) })
	}
	u.sparse = []*tensor.Handle{s.newSparse(
		s.One(concatV2, append(values, zero)...), s.One(concatV2, append(indices, zero)...),
		SparseOf(first).Rows, first.Shape())}
	if SparseOf(u.sparse[0]) == nil {
		u.flush()
	}
}

// flush moves the sparse parts into the dense sum.
func (u *sum) flush() {
	if u.join(); len(u.sparse) > 0 {
		g := u.scope.densify(u.sparse[0])
		u.sparse, u.rows = nil, 0
		u.addDense(g)
		g.Disown()
	}
}

// Total implements tape.Sum.
func (u *sum) Total() *tensor.Handle {
	if u.join(); u.dense == nil {
		return u.sparse[0]
	}
	u.flush()
	return u.dense
}

// Release implements tape.Sum.
func (u *sum) Release() {
	if u.dense != nil {
		u.dense.Unpin()
	}
	u.dense, u.sparse = nil, nil
}
