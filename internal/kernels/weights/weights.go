// Package weights lets a model hold one copy of a large matrix: the packed one that its layers read. The variable that
// it came from gives up its memory, and gets its value back by unpacking if anyone asks for it.
//
// In a graph such a matrix is the output of a [ReadOp]. That is a stand-in with a shape but no elements, so only the
// kernels that call [Packed] or [Plain] may be given it. See docs/architecture.md, "Memory".
package weights

import (
	"sync"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/op"
)

// Matrix is float32 weights that are packed where they lie when a product first needs them. It is an [op.Replica].
type Matrix struct {
	shape      []int // of the variable
	rows, cols int
	packed     atomic.Pointer[gemm.Packed]

	mu     sync.Mutex
	plain  dense.Tensor // row-major; not valid from when it is packed until a kernel needs it again
	shared bool         // plain has been handed out, so it must stay as it is
}

// New takes over the memory of t, which nobody else may read from now on, as a matrix with the given columns.
func New(t dense.Tensor, cols int) *Matrix {
	return &Matrix{shape: t.Shape(), rows: t.Len() / cols, cols: cols, plain: t.Constant()}
}

// Cols returns the number of columns.
func (m *Matrix) Cols() int { return m.cols }

// Fetch returns the weights as their variable held them.
func (m *Matrix) Fetch() (t dense.Tensor, err error) {
	defer status.Catch(&err)
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.plain.Valid() {
		return m.unpack(), nil
	}
	m.shared = true
	return m.plain.Retain(), nil
}

// Plain returns the weights as a constant, which m keeps from then on.
func (m *Matrix) Plain() dense.Tensor {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.plain.Valid() {
		m.plain = m.unpack().Constant()
	}
	m.shared = true
	return m.plain
}

func (m *Matrix) unpack() dense.Tensor {
	t := (*dense.Pool)(nil).New(dense.Float32, m.shape)
	gemm.Unpack(dense.Data[float32](t), m.packed.Load())
	return t
}

func (m *Matrix) pack() *gemm.Packed {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.packed.Load(); p != nil {
		return p
	}
	var p *gemm.Packed
	if memory := dense.Room[float32](m.plain); !m.shared && len(memory) >= gemm.PackedLen[float32](m.rows, m.cols) {
		p = gemm.PackInPlace(memory, m.rows, m.cols)
	} else {
		p = gemm.Pack(gemm.RowMajor(dense.Data[float32](m.plain), m.rows, m.cols))
	}
	if !m.shared {
		m.plain = dense.Tensor{}
	}
	m.packed.Store(p)
	return p
}

// Packed returns the packed form of the matrix that t stands in for, or nil if t is an ordinary tensor.
func Packed(t dense.Tensor) *gemm.Packed {
	m, ok := t.StandsFor().(*Matrix)
	if !ok {
		return nil
	}
	if p := m.packed.Load(); p != nil {
		return p
	}
	return m.pack()
}

// Plain returns the tensor that t stands in for, or else t.
func Plain(t dense.Tensor) dense.Tensor {
	if m, ok := t.StandsFor().(*Matrix); ok {
		return m.Plain().Reshape(t.Shape())
	}
	return t
}

// ReadOp gives a stand-in, with the shape in its attribute, for the Matrix that its input is a handle of.
const ReadOp = "_ReadWeights"

func init() {
	op.Define(ReadOp, op.Def{
		Signature: &op.Signature{
			Inputs:  []op.Arg{{Name: "handle", Type: dense.Resource}},
			Outputs: []op.Arg{{Name: "weights", Type: dense.Float32}},
			Attrs:   []op.AttrDef{{Name: "shape", Kind: "list(int)"}},
		},
		Shape: func(s *op.Infer) error {
			s.Set(0, s.Ints("shape")...)
			_, err := dense.CheckShape(dense.Float32, s.Ints("shape"))
			return err
		},
		Kernel: readKernel, SelfChecking: true,
	})
}

func readKernel(n *op.Node) (op.Kernel, error) {
	shape := n.Ints("shape")
	return func(c *op.Call) error {
		m, err := op.Unbox[*Matrix](c.In[0], "handle of weights")
		if err != nil {
			return err
		}
		if len(shape) < 2 || shape[len(shape)-1] != m.cols || dense.Count(shape) != m.rows*m.cols {
			return status.Invalidf("%dx%d weights cannot have the shape %s", m.rows, m.cols, dense.FormatShape(shape))
		}
		c.Out[0] = dense.StandIn(dense.Float32, shape, c.In[0])
		return nil
	}, nil
}
