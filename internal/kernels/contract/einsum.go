package contract

import (
	"slices"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/kernels/internal/product"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("Einsum", contractionDef(func(g *op.Backward) { op.Must(equationOf(g.Node)).grad(g) }))
}

// contractionDef defines Einsum or a batched matrix product, which is Einsum with a fixed equation.
func contractionDef(grad func(*op.Backward)) op.Def {
	return op.Def{
		SelfChecking: true, Widen: op.NarrowInts, Saves: op.SavesInputs, Grad: grad,
		Shape: func(s *op.Infer) error {
			shapes := make([][]int, s.NumInputs())
			for i := range shapes {
				shapes[i] = s.Dims(i)
			}
			s.Set(0, op.Must(bindNode(s.Node, shapes)).outputDims()...)
			return nil
		},
		Kernel: func(n *op.Node) (op.Kernel, error) {
			return byType(n, einsumKernel[float32], einsumKernel[float64], einsumKernel[int32], einsumKernel[int64],
				einsumKernel[complex64], einsumKernel[complex128])
		},
	}
}

func equationOf(n *op.Node) (equation, error) {
	if n.Op != "Einsum" {
		return parseEquation(batchEquation(n))
	}
	e, err := parseEquation(n.Str("equation"))
	if err == nil && len(e.inputs) != len(n.InTypes) {
		err = status.Invalidf("equation %q has %d inputs, but %d were given", e, len(e.inputs), len(n.InTypes))
	}
	return e, err
}

func bindNode(n *op.Node, shapes [][]int) (*binding, error) {
	e, err := equationOf(n)
	if err == nil && n.Op != "Einsum" {
		err = checkBatches(n, shapes[0], shapes[1])
	}
	if err != nil {
		return nil, err
	}
	return e.bind(shapes)
}

// An einsum is the kernel of one node. It remembers the schedule for the shapes that it saw last.
type einsum[T gemm.Number] struct {
	node      *op.Node
	conjugate [2]bool
	last      atomic.Pointer[schedule]
	loop      team.Loop[batch[T]]
}

func einsumKernel[T gemm.Number](n *op.Node) op.Kernel {
	e := &einsum[T]{node: n, loop: team.Loop[batch[T]]{Body: (*batch[T]).products}}
	if n.OutTypes[0].IsComplex() {
		e.conjugate = [2]bool{n.Bool("adj_x"), n.Bool("adj_y")}
	}
	return e.run
}

func (e *einsum[T]) schedule(in []dense.Tensor) (*schedule, error) {
	s := e.last.Load()
	fits := func(dims []int, t dense.Tensor) bool { return slices.Equal(dims, t.Shape()) }
	if s != nil && slices.EqualFunc(s.shapes, in, fits) {
		return s, nil
	}
	var shapes [][]int
	for _, t := range in {
		shapes = append(shapes, slices.Clone(t.Shape()))
	}
	b, err := bindNode(e.node, shapes)
	if err != nil {
		return nil, err
	}
	s = newSchedule(b, shapes)
	e.last.Store(s)
	return s, nil
}

func (e *einsum[T]) run(c *op.Call) error {
	s, err := e.schedule(c.In)
	if err != nil {
		return err
	}
	y := c.NewOutput(0, s.output...)
	switch {
	case !y.DType().IsHalf():
		e.contract(c, s, y)
	case s.takesHalves(c.In, y.DType()):
		contractHalves(c, s, y)
	default:
		wide := c.Temp(dense.Float32, s.output...)
		e.contract(c, s, wide)
		dense.Convert(y, wide)
	}
	return nil
}

// contract sets y, which holds Ts, and converts the inputs to match.
func (e *einsum[T]) contract(c *op.Call, s *schedule, y dense.Tensor) {
	tensors := [3]dense.Tensor{out: y}
	if s.empty || s.sparse {
		tensors[out].Zero()
	}
	if s.empty {
		return
	}
	for i, t := range c.In {
		tensors[i] = c.Convert(t, tensors[out].DType())
	}
	one := [1]T{1}
	if s.plain != nil {
		other := one[:]
		if len(c.In) > 1 {
			other = dense.Data[T](tensors[right])
		}
		x, other := conjugated(c, dense.Data[T](tensors[left]), e.conjugate[left]), conjugated(c, other, e.conjugate[right])
		accumulate(c.Stop(), dense.Data[T](tensors[out]), x, other, s.plain)
		return
	}
	b := batch[T]{schedule: s, conjugate: e.conjugate, stop: c.Stop()}
	if s.swapped {
		tensors[left], tensors[right] = tensors[right], tensors[left]
		b.conjugate[left], b.conjugate[right] = b.conjugate[right], b.conjugate[left]
	}
	for i, t := range tensors {
		b.data[i] = dense.Data[T](t)
		if via := s.copies[i]; via.size > 0 {
			b.data[i] = op.Scratch[T](c, via.size)
			if i != out {
				if adds(via.axes) {
					clear(b.data[i])
				}
				accumulate(c.Stop(), b.data[i], dense.Data[T](t), one[:], via.axes)
			}
		}
	}
	if s.copies[right].size == 0 && !slices.ContainsFunc(s.batch, func(a axis) bool { return a.strides[right] != 0 }) {
		shared := gemm.Product[T]{A: matrixOf(b.data[left], left, s.m, s.k), B: matrixOf(b.data[right], right, s.k, s.n)}
		b.packed = product.Packed(&tensors[right], &shared)
	}
	var count, grain int
	if count, grain, b.serial = s.share(); b.serial {
		e.loop.Run(b.stop, count, grain, b)
	} else {
		b.products(0, count)
	}
	if via := s.copies[out]; via.size > 0 {
		accumulate(c.Stop(), dense.Data[T](tensors[out]), b.data[out], one[:], via.axes)
	}
}

// takesHalves reports whether the inputs have that dtype, and products can read and write everything where it lies.
func (s *schedule) takesHalves(in []dense.Tensor, dtype dense.DType) bool {
	if s.empty || s.sparse || s.copies[left].size+s.copies[right].size > 0 || in[0].DType() != dtype || in[1].DType() != dtype {
		return false
	}
	a, b := matrixOf[uint16](nil, left, s.m, s.k), matrixOf[uint16](nil, right, s.k, s.n)
	return a.IsStriped() && b.IsStriped() && s.m.size*s.k.size*s.n.size >= minHalfWork
}

// minHalfWork is the fewest multiplications for which converting each matrix by itself is no slower than all at once.
const minHalfWork = 1 << 13

func contractHalves(c *op.Call, s *schedule, y dense.Tensor) {
	data := [3][]uint16{dense.Data[uint16](c.In[0]), dense.Data[uint16](c.In[1]), dense.Data[uint16](y)}
	if s.swapped {
		data[left], data[right] = data[right], data[left]
	}
	count, grain, serial := s.share()
	products := func(lo, hi int) {
		for i := lo; i < hi; i++ {
			at := s.offsets(i)
			p := gemm.HalfProduct{
				A: matrixOf(data[left][at.left:], left, s.m, s.k), B: matrixOf(data[right][at.right:], right, s.k, s.n),
				C: matrixOf(data[out][at.out:], out, s.m, s.n), DType: y.DType(), Serial: serial, Stop: c.Stop(),
			}
			p.Run()
		}
	}
	if serial {
		c.For(count, grain, products)
	} else {
		products(0, count)
	}
}

// conjugated returns x, or if asked the conjugates of its complex numbers.
func conjugated[T gemm.Number](c *op.Call, x []T, conjugate bool) []T {
	if !conjugate {
		return x
	}
	y := op.Scratch[T](c, len(x))
	copy(y, x)
	switch values := any(y).(type) {
	case []complex64:
		for i, v := range values {
			values[i] = complex(real(v), -imag(v))
		}
	case []complex128:
		for i, v := range values {
			values[i] = complex(real(v), -imag(v))
		}
	}
	return y
}

// A batch is the matrix products of one call.
type batch[T gemm.Number] struct {
	*schedule
	data      [3][]T
	packed    *gemm.Packed
	conjugate [2]bool
	serial    bool
	stop      team.Stop
}

func matrixOf[T gemm.Element](data []T, operand int, rows, cols axis) gemm.Matrix[T] {
	return gemm.Matrix[T]{
		Data: data, Rows: rows.size, Cols: cols.size, RowStride: rows.strides[operand], ColStride: cols.strides[operand],
	}
}

func (b *batch[T]) products(lo, hi int) {
	p := gemm.Product[T]{Packed: b.packed, Serial: b.serial, Stop: b.stop}
	p.ConjugateA, p.ConjugateB = b.conjugate[left], b.conjugate[right]
	p.A, p.B, p.C = matrixOf[T](nil, left, b.m, b.k), matrixOf[T](nil, right, b.k, b.n), matrixOf[T](nil, out, b.m, b.n)
	inner := axis{size: 1}
	if len(b.batch) > 0 {
		inner = b.batch[len(b.batch)-1]
	}
	for lo < hi {
		at, count := b.offsets(lo), min(hi-lo, inner.size-lo%inner.size)
		p.A.Data, p.B.Data, p.C.Data = b.data[left][at.left:], b.data[right][at.right:], b.data[out][at.out:]
		p.RunBatch(gemm.Batch{Count: count, A: inner.strides[left], B: inner.strides[right], C: inner.strides[out]})
		lo += count
	}
}
