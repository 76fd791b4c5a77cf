package weights

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/op"
)

// A matrix is float32 weights that are packed when a product first reads them. Until then it is open whether one will:
// the shape of an image decides whether its convolution is a product. It is an [op.Replica].
type matrix struct {
	shape  []int // of the tensor that it was made from
	packed atomic.Pointer[gemm.Packed]

	mu    sync.Mutex
	cols  int          // 0 until there is a handle
	plain dense.Tensor // row-major; packing drops it, unless it is kept
	owned bool         // no graph reads plain but through a handle
	kept  bool         // plain has been handed out
}

// matrixKey finds the matrix that was made from a tensor, so that functions with the same weights share it.
type matrixKey struct{}

func newMatrix(t dense.Tensor) *matrix {
	return &matrix{shape: t.Shape(), plain: t.Constant()}
}

// Freeze returns the value of a variable that is to be a constant of one graph. A variable that alone holds large
// weights leaves them to their matrix, from which it gets them back if it is read again.
//
// Call adopt, unless it is nil, when the graph is optimized and before it runs. If the graph has packed the value by
// then, it has no other use for it, and the matrix may overwrite it.
func Freeze(v *op.Variable) (value dense.Tensor, adopt func(), err error) {
	value, err = v.Cede(func(value dense.Tensor, old op.Replica) op.Replica {
		m, ok := old.(*matrix)
		if old != nil && !ok || value.DType() != dense.Float32 || value.Rank() < 2 || value.Len() < Large {
			return nil
		}
		if m == nil {
			m = newMatrix(value)
			adopt = m.adopt
		}
		dense.Derived(value.Constant(), matrixKey{}, func() *matrix { return m })
		return m
	})
	return value, adopt, err
}

func (m *matrix) adopt() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.owned = m.cols != 0
}

// Fetch returns the weights as their variable held them.
func (m *matrix) Fetch() (t dense.Tensor, err error) {
	defer status.Catch(&err)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.kept = m.plain.Valid()
	m.plain.Retain()
	return m.elements(), nil
}

// fixColumns gives m its width, and reports false if it has another.
func (m *matrix) fixColumns(cols int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cols = cmp.Or(m.cols, cols)
	return m.cols == cols
}

func (m *matrix) keepPlain() dense.Tensor {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.plain, m.kept = m.elements().Constant(), true
	return m.plain
}

// elements returns the plain form, or else an unpacked copy. The caller holds the lock.
func (m *matrix) elements() dense.Tensor {
	if m.plain.Valid() {
		return m.plain
	}
	t := (*dense.Pool)(nil).New(dense.Float32, m.shape)
	gemm.Unpack(dense.Data[float32](t), m.packed.Load())
	return t
}

func (m *matrix) pack() *gemm.Packed {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.packed.Load(); p != nil {
		return p
	}
	rows, memory := m.plain.Len()/m.cols, dense.Room[float32](m.plain)
	if m.owned && !m.kept && len(memory) >= gemm.PackedLen[float32](rows, m.cols) {
		m.packed.Store(gemm.PackInPlace(memory, rows, m.cols))
	} else {
		m.packed.Store(gemm.Pack(gemm.RowMajor(memory, rows, m.cols)))
	}
	if !m.kept {
		m.plain = dense.Tensor{}
	}
	return m.packed.Load()
}
