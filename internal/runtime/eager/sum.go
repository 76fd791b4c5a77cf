package eager

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tape"
)

// Sparse is a gradient that is zero outside a few rows: Values[i] adds to row Indices[i]. Its handle works like any
// other, and is made dense wherever an op or a reader needs that.
type Sparse struct {
	Values, Indices *Handle
	rows            *Handle // the length of the first axis
	scope           *Scope  // for making it dense outside any op
}

// Sparse returns the parts of a sparse gradient, or nil.
func (h *Handle) Sparse() *Sparse {
	if h.more() == nil {
		return nil
	}
	return h.more().sparse
}

func (s *Scope) newSparse(values, indices, rows *Handle, shape op.Shape) *Handle {
	parts := []*Handle{values, indices, rows}
	if err := firstFailure(parts); err != nil {
		return Failed(values.DType(), err)
	}
	pinAll(parts, true) // for good
	return (&more{
		device: values.placed(), shape: shape, sparse: &Sparse{values, indices, rows, s.NoGrad()},
	}).handle(values.dtype)
}

// sparse returns the gradient of x that adds values to the rows named by indices.
func (b *builder) sparse(values, indices *Handle, x op.Value) *Handle {
	s, shape, shapeOp := b.scope, x.Shape(), "Shape"
	if x.DType() == dense.Resource {
		shape, shapeOp = op.Shape{}, "VariableShape"
		if v := x.(*Handle).variable(); v != nil {
			shape = v.Shape
		}
	}
	if shape.Rank() > 0 && shape.Dims[0] != op.Unknown {
		return s.newSparse(values, indices, int32Of(shape.Dims[0]), shape)
	}
	return s.newSparse(values, indices, s.first("GatherV2", nil, s.first(shapeOp, nil, x.(*Handle)), zero, zero), shape)
}

func int32Of(n int) *Handle { return Literal(dense.Scalar(int32(n))) }

var (
	zero, one = int32Of(0), int32Of(1)

	addV2              = &Op{Name: "AddV2"}
	addN               = &Op{Name: "AddN"}
	concatV2           = &Op{Name: "ConcatV2"}
	unsortedSegmentSum = &Op{Name: "UnsortedSegmentSum"}
	zerosLike          = &Op{Name: "ZerosLike"}
	onesLike           = &Op{Name: "OnesLike"}
)

func (s *Scope) tolerant() *Scope {
	if s.lenient {
		return s
	}
	return s.derive(func(d *Scope) { d.lenient = true })
}

// densify returns h, or its dense form if it is sparse.
func (s *Scope) densify(h *Handle) *Handle {
	p := h.Sparse()
	switch {
	case p == nil:
		return h
	case !h.pin(s.lenient):
		return Failed(h.dtype, errReleased)
	}
	return s.tolerant().One(unsortedSegmentSum, p.Values, p.Indices, p.rows)
}

// pass is one backward pass, whose ops go to scope.
type pass struct{ scope *Scope }

// NewSum implements tape.Pass.
func (p pass) NewSum() tape.Sum[*Handle] { return &sum{scope: p.scope} }

// sum holds one dense partial sum, pinned, and sparse parts for as long as they are smaller than that would be.
type sum struct {
	scope  *Scope
	dense  *Handle
	sparse []*Handle
	rows   int // in the sparse parts, as far as is known
}

// maxSparseParts bounds the handles that a sum holds, and the inputs of the op that joins them.
const maxSparseParts = 256

// Add implements tape.Sum.
func (u *sum) Add(g *Handle) {
	if g.Sparse() == nil {
		u.addDense(g)
		return
	}
	u.sparse = append(u.sparse, g)
	u.rows += max(dense.Count(g.Sparse().Indices.Shape().Dims), 0)
	switch shape := g.Shape(); {
	case len(u.sparse) > 1 && shape.Rank() > 0 && shape.Dims[0] != op.Unknown && u.rows > 2*shape.Dims[0]:
		u.flush()
	case len(u.sparse) == maxSparseParts:
		u.join()
	}
}

func (u *sum) addDense(g *Handle) {
	if !g.Pin() {
		g = Failed(g.dtype, errReleased)
	}
	if u.dense != nil {
		add := addV2
		if g.dtype == dense.Variant {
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
	values := xslices.Map(u.sparse, func(h *Handle) *Handle { return h.Sparse().Values })
	indices := xslices.Map(u.sparse, func(h *Handle) *Handle { return h.Sparse().Indices })
	if slices.ContainsFunc(indices, func(h *Handle) bool { return h.dtype != indices[0].dtype }) {
		indices = xslices.Map(indices, func(h *Handle) *Handle { return s.first("Cast", op.Attrs{"DstT": dense.Int64}, h) })
	}
	u.sparse = []*Handle{s.newSparse(
		s.One(concatV2, append(values, zero)...), s.One(concatV2, append(indices, zero)...),
		first.Sparse().rows, first.Shape())}
	if u.sparse[0].Sparse() == nil {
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
func (u *sum) Total() *Handle {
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
