// Package weights holds the constant weights of layers in the one form that their products read.
//
// The op _Pack makes a handle of them, and constant folding leaves only that handle in the graph, where plans for every
// shape share it. Layers take a handle in place of a tensor; for any other reader, _Unpack gives the tensor back. A
// variable that [Freeze] has read is packed where it lies, so that a model holds one copy of it.
package weights

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/op"
)

// The ops. _Pack may take over the memory of a frozen variable, so no other op of the graph may read that.
const (
	PackOp   = "_Pack"
	UnpackOp = "_Unpack"
)

// Large is the number of elements from which a second copy of weights is worth avoiding.
const Large = 16 << 10

// A handle is a matrix, in the shape that one layer gives it. The last axis is the columns.
type handle struct {
	*matrix
	shape []int
}

func init() {
	tensor, packed := []op.Arg{{Name: "weights", Type: dense.Float32}}, []op.Arg{{Name: "handle", Type: dense.Resource}}
	op.Define(PackOp, op.Def{
		Signature: &op.Signature{Inputs: tensor, Outputs: packed},
		Shape: func(s *op.Infer) error {
			s.Set(0)
			if dense.Count(s.AtLeastRank(0, 2)) == 0 {
				return status.Invalidf("the weights have the empty shape %s", s.Input(0))
			}
			return nil
		},
		Kernel: func(*op.Node) (op.Kernel, error) { return packKernel, nil },
	})
	op.Define(UnpackOp, op.Def{
		Signature: &op.Signature{Inputs: packed, Outputs: tensor},
		Shape: func(s *op.Infer) error {
			s.Set(0, Shape(s.Value(0))...)
			return nil
		},
		Kernel: func(*op.Node) (op.Kernel, error) { return unpackKernel, nil },
	})
}

func packKernel(c *op.Call) error {
	w := c.In[0]
	m, ok := dense.Derived(w, matrixKey{}, func() *matrix { return newMatrix(w) })
	if !ok || !m.fixColumns(w.Dim(-1)) {
		m = newMatrix(w)
		m.cols = w.Dim(-1)
	}
	c.Out[0] = dense.Box(dense.Resource, &handle{m, w.Shape()})
	return nil
}

func unpackKernel(c *op.Call) error {
	c.SetOutput(0, Plain(c.In[0]))
	return nil
}

// IsHandle reports whether w is a handle. The other functions take either that or an ordinary tensor.
func IsHandle(w dense.Tensor) bool { return w.DType() == dense.Resource }

func handleOf(w dense.Tensor) *handle { return op.Must(op.Unbox[*handle](w, "handle of weights")) }

// Shape returns the shape of the weights.
func Shape(w dense.Tensor) []int {
	if IsHandle(w) {
		return handleOf(w).shape
	}
	return w.Shape()
}

// WithRank is [op.Infer.WithRank] for an input that may be a handle.
func WithRank(s *op.Infer, i, rank int) []int {
	if s.InTypes[i] != dense.Resource {
		return s.WithRank(i, rank)
	}
	dims := Shape(s.Value(i))
	if len(dims) != rank {
		op.Failf("%s must have rank %d, but has shape %s", s.InputName(i), rank, dense.FormatShape(dims))
	}
	return dims
}

// Packed returns the matrix of a handle, as products read it.
func Packed(w dense.Tensor) *gemm.Packed {
	m := handleOf(w).matrix
	if p := m.packed.Load(); p != nil {
		return p
	}
	return m.pack()
}

// Plain returns the weights as an ordinary tensor, which a handle keeps from then on.
func Plain(w dense.Tensor) dense.Tensor {
	if !IsHandle(w) {
		return w
	}
	h := handleOf(w)
	return h.keepPlain().Reshape(h.shape)
}

// Inspect calls f with the elements of float32 weights, which f must not keep.
func Inspect(w dense.Tensor, f func([]float32)) {
	if IsHandle(w) {
		m := handleOf(w).matrix
		m.mu.Lock()
		defer m.mu.Unlock()
		w = m.elements()
	}
	f(dense.Data[float32](w))
}
