// Package contract defines the ops that sum products: matrix products, Einsum and convolutions. The arithmetic is in
// internal/compute/gemm and internal/compute/conv.
package contract

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/kernels/internal/product"
	"github.com/runnel-ml/runnel/internal/op"
)

// widen leaves the dtypes that every product takes. Integer products wrap alike at every width.
const widen = op.Halves | op.NarrowInts

func init() {
	matMul := op.Def{
		Shape: matMulShape, SelfChecking: true, Widen: op.NarrowInts, Saves: op.SavesInputs, Grad: matMulGrad,
		Kernel: func(n *op.Node) (op.Kernel, error) {
			if n.OutTypes[0].IsHalf() {
				return halfMatMulKernel(n), nil
			}
			return byType(n, matMulKernel32, matMulKernel[float64], matMulKernel[int32], matMulKernel[int64],
				matMulKernel[complex64], matMulKernel[complex128])
		},
	}
	op.Define("MatMul", matMul)
	matMul.Widen, matMul.Kernel = widen, func(*op.Node) (op.Kernel, error) { return sparseMatMul, nil }
	op.Define("SparseMatMul", matMul)
}

// sparseMatMul leaves out the zeros of the first operand that is said to be sparse. That shows only where they would
// meet a NaN or an infinity, so it computes the dense product, and sums each NaN of that again.
func sparseMatMul(c *op.Call) error {
	t, skipA := transposes[float32]{c.Node.Bool("transpose_a"), c.Node.Bool("transpose_b")}, c.Node.Bool("a_is_sparse")
	if err := t.run(c); err != nil || !skipA && !c.Node.Bool("b_is_sparse") {
		return err
	}
	var a, b gemm.Matrix[float32]
	product.View(&a, dense.Data[float32](c.In[0]), c.In[0].Dim(0), c.In[0].Dim(1), t.a)
	product.View(&b, dense.Data[float32](c.In[1]), c.In[1].Dim(0), c.In[1].Dim(1), t.b)
	y := dense.Data[float32](c.Out[0])
	for i, v := range y {
		if !math.IsNaN(float64(v)) {
			continue
		}
		c.Check()
		y[i] = 0
		for k := range a.Cols {
			u, w := a.Data[i/b.Cols*a.RowStride+k*a.ColStride], b.Data[k*b.RowStride+i%b.Cols*b.ColStride]
			if skipA && u != 0 || !skipA && w != 0 {
				y[i] += u * w
			}
		}
	}
	return nil
}

// byType makes the kernel for the node's widened output dtype. Halves are summed in float32.
func byType(n *op.Node, f32, f64, i32, i64, c64, c128 func(*op.Node) op.Kernel) (op.Kernel, error) {
	switch n.OutTypes[0] {
	case dense.Float32, dense.Float16, dense.BFloat16:
		return f32(n), nil
	case dense.Float64:
		return f64(n), nil
	case dense.Int32, dense.Uint32:
		return i32(n), nil
	case dense.Int64, dense.Uint64:
		return i64(n), nil
	case dense.Complex64:
		return c64(n), nil
	case dense.Complex128:
		return c128(n), nil
	}
	return nil, n.NoKernel("T")
}

func matMulShape(s *op.Infer) error {
	m, n, err := product.Dims(s.WithRank(0, 2), s.WithRank(1, 2), s.Bool("transpose_a"), s.Bool("transpose_b"))
	s.Set(0, m, n)
	return err
}

// transposes is the kernel of MatMul.
type transposes[T gemm.Number] struct{ a, b bool }

func matMulKernel[T gemm.Number](n *op.Node) op.Kernel {
	return transposes[T]{n.Bool("transpose_a"), n.Bool("transpose_b")}.run
}

// matMulKernel32 has a shorter way for small matrices that are not transposed, whose time is all overhead.
func matMulKernel32(n *op.Node) op.Kernel {
	if n.Bool("transpose_a") || n.Bool("transpose_b") {
		return matMulKernel[float32](n)
	}
	return plainProduct
}

func plainProduct(c *op.Call) error {
	a, b := c.In[0], c.In[1]
	aDims, bDims := a.Shape(), b.Shape()
	if len(aDims) != 2 || len(bDims) != 2 || aDims[1] != bDims[0] || !gemm.IsTiny(aDims[0], aDims[1], bDims[1]) {
		return transposes[float32]{}.run(c)
	}
	y := c.NewOutput(0, aDims[0], bDims[1])
	gemm.Tiny(dense.Data[float32](y), dense.Data[float32](a), dense.Data[float32](b), aDims[0], aDims[1], bDims[1])
	return nil
}

func (t transposes[T]) run(c *op.Call) error {
	a, b := c.In[0], c.In[1]
	m, n, err := product.Dims(a.Shape(), b.Shape(), t.a, t.b)
	if err != nil {
		return err
	}
	p := gemm.Product[T]{Stop: c.Stop()}
	product.View(&p.A, dense.Data[T](a), a.Dim(0), a.Dim(1), t.a)
	product.View(&p.B, dense.Data[T](b), b.Dim(0), b.Dim(1), t.b)
	product.View(&p.C, dense.Data[T](c.NewOutput(0, m, n)), m, n, false)
	p.Packed = product.Packed(&c.In[1], &p)
	p.Run()
	return nil
}

func halfMatMulKernel(n *op.Node) op.Kernel {
	transposeA, transposeB := n.Bool("transpose_a"), n.Bool("transpose_b")
	return func(c *op.Call) error {
		a, b := c.In[0], c.In[1]
		m, n, err := product.Dims(a.Shape(), b.Shape(), transposeA, transposeB)
		if err != nil {
			return err
		}
		p := gemm.HalfProduct{DType: a.DType(), Stop: c.Stop()}
		product.View(&p.A, dense.Data[uint16](a), a.Dim(0), a.Dim(1), transposeA)
		product.View(&p.B, dense.Data[uint16](b), b.Dim(0), b.Dim(1), transposeB)
		product.View(&p.C, dense.Data[uint16](c.NewOutput(0, m, n)), m, n, false)
		p.Run()
		return nil
	}
}

// A productOp is a product with attributes that say which of its operands are transposed.
type productOp struct {
	name, flagA, flagB string
	attrs              map[[2]bool]op.Attrs // for each choice, shared by every gradient
}

func newProductOp(name, flagA, flagB string) productOp {
	p := productOp{name, flagA, flagB, map[[2]bool]op.Attrs{}}
	for _, t := range [][2]bool{{false, false}, {false, true}, {true, false}, {true, true}} {
		p.attrs[t] = op.Attrs{flagA: t[0], flagB: t[1]}
	}
	return p
}

var (
	matMulOp      = newProductOp("MatMul", "transpose_a", "transpose_b")
	batchMatMulOp = newProductOp("BatchMatMulV2", "adj_x", "adj_y")
)

// productGrads emits the gradients of the product of a and b.
func productGrads(g *op.Backward, p productOp, a, b op.Value, set func(int, op.Value)) {
	dy, ta, tb := g.Upstream(0), g.Bool(p.flagA), g.Bool(p.flagB)
	emit := func(i int, swap bool, x, y op.Value, tx, ty bool) {
		if swap { // the transpose of the product
			x, y, tx, ty = y, x, !ty, !tx
		}
		if g.Wants(i) {
			set(i, g.OpWith(p.name, p.attrs[[2]bool{tx, ty}], x, y))
		}
	}
	emit(0, ta, dy, b, false, !tb)
	emit(1, tb, a, dy, !ta, false)
}

// operands returns the two inputs in the dtype of the output.
func operands(g *op.Backward) (a, b op.Value) {
	return g.Cast(g.Input(0), g.OutTypes[0]), g.Cast(g.Input(1), g.OutTypes[0])
}

func matMulGrad(g *op.Backward) {
	a, b := operands(g)
	productGrads(g, matMulOp, g.Conj(a), g.Conj(b),
		func(i int, v op.Value) { g.Set(i, g.Cast(v, g.InTypes[i])) })
}

func init() {
	for _, name := range []string{"BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"} {
		op.Define(name, contractionDef(batchMatMulGrad))
	}
}

// batchEquation returns the equation of a batched matrix product.
func batchEquation(n *op.Node) string {
	subscripts := map[bool][2]string{false: {"...ik", "...kj"}, true: {"...ki", "...jk"}}
	return subscripts[n.Bool("adj_x")][0] + "," + subscripts[n.Bool("adj_y")][1] + "->...ij"
}

// checkBatches gives the errors of a batched matrix product in its own terms rather than in those of its equation.
func checkBatches(n *op.Node, x, y []int) error {
	if len(x) < 2 || len(y) < 2 {
		return status.Invalidf("both operands must have rank 2 or more, but they have shapes %s and %s",
			dense.FormatShape(x), dense.FormatShape(y))
	}
	xBatch, yBatch := x[:len(x)-2], y[:len(y)-2]
	if n.Op == "BatchMatMul" && !slices.EqualFunc(xBatch, yBatch, op.CompatibleDims) {
		return status.Invalidf("batch dimensions differ: %s and %s",
			dense.FormatShape(xBatch), dense.FormatShape(yBatch))
	}
	_, _, err := product.Dims(x[len(xBatch):], y[len(yBatch):], n.Bool("adj_x"), n.Bool("adj_y"))
	return err
}

func batchMatMulGrad(g *op.Backward) {
	a, b := operands(g)
	if shared := b.Shape().Rank() == 2 && a.Shape().Rank() > 2; shared && a.DType().IsFloat() &&
		g.InTypes[0] == g.InTypes[1] {
		// Einsum sums the gradient of a matrix that the whole batch shares as it goes.
		e := op.Must(parseEquation(batchEquation(g.Node)))
		e.inputs[1] = e.inputs[1][1:]
		e.grad(g)
		return
	}
	productGrads(g, batchMatMulOp, a, b,
		func(i int, v op.Value) { g.SetBroadcast(i, g.Cast(v, g.InTypes[i])) })
}
