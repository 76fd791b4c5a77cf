package neural

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("Softmax", op.Def{
		Shape: softmaxShape, Widen: op.Halves, Saves: op.SavesOutputs,
		Kernel: rowKernels(softmaxRows[float32], softmaxRows[float64]),
		Grad:   func(g *op.Backward) { g.Set(0, throughSoftmax(g, g.Upstream(0), g.Output(0))) },
	})
	op.Define("LogSoftmax", op.Def{
		Shape: softmaxShape, Widen: op.Halves, Saves: op.SavesOutputs,
		Kernel: rowKernels(logSoftmaxRows[float32], logSoftmaxRows[float64]),
		Grad: func(g *op.Backward) {
			g.Set(0, g.Sub(g.Upstream(0), g.Mul(sumRows(g, g.Upstream(0)), g.Op("Exp", g.Output(0)))))
		},
	})
	op.Define("SoftmaxCrossEntropyWithLogits", op.Def{
		Shape: crossEntropyShape, Widen: op.Halves,
		Kernel: rowKernels(crossEntropyRows[float32], crossEntropyRows[float64]),
		Grad: func(g *op.Backward) {
			g.SetBroadcast(0, logitsGradient(g))
			if g.Wants(1) {
				g.SetBroadcast(1, g.Mul(lossColumn(g), g.Neg(g.Op("LogSoftmax", g.Input(0)))))
			}
		},
	})
	op.Define("SparseSoftmaxCrossEntropyWithLogits", op.Def{
		Shape: sparseCrossEntropyShape, Widen: op.Halves,
		Kernel: rowKernels(sparseCrossEntropyRows[float32], sparseCrossEntropyRows[float64]),
		Grad:   func(g *op.Backward) { g.Set(0, logitsGradient(g)) },
	})
}

func softmaxShape(s *op.Infer) error {
	s.Set(0, s.AtLeastRank(0, 1)...)
	return nil
}

func crossEntropyShape(s *op.Infer) error {
	s.Set(0, op.Unknown)
	s.Set(1, op.Unknown, op.Unknown)
	dims := s.Broadcast(s.Dims(0), s.Dims(1))
	if len(dims) != 2 {
		return status.Invalidf("logits %s and labels %s must broadcast to rank 2", s.Input(0), s.Input(1))
	}
	s.Set(0, dims[:1]...)
	s.Set(1, dims...)
	return nil
}

func sparseCrossEntropyShape(s *op.Infer) error {
	logits := s.WithRank(0, 2)
	batch := s.Same("the batch sizes of logits and labels", logits[0], s.WithRank(1, 1)[0])
	if logits[1] == 0 {
		return status.Invalidf("logits of shape %s have no classes", s.Input(0))
	}
	s.Set(0, batch)
	s.Set(1, batch, logits[1])
	return nil
}

func sumRows(g *op.Backward, v op.Value) op.Value {
	return g.OpWith("Sum", op.Attrs{"keep_dims": true}, v, g.Int32(-1))
}

// throughSoftmax returns the gradient of the logits, given that of their softmax y.
func throughSoftmax(g *op.Backward, upstream, y op.Value) op.Value {
	return g.Mul(g.Sub(upstream, sumRows(g, g.Mul(upstream, y))), y)
}

// lossColumn returns the gradient of a loss for each example, ready to broadcast over the classes.
func lossColumn(g *op.Backward) op.Value { return g.Op("ExpandDims", g.Upstream(0), g.Int32(-1)) }

func logitsGradient(g *op.Backward) op.Value {
	d := g.Mul(lossColumn(g), g.Output(1))
	if g.Upstreams[1] != nil {
		d = g.Add(d, throughSoftmax(g, g.Upstreams[1], g.Op("Softmax", g.Input(0))))
	}
	return d
}

// rowMath is the arithmetic that a softmax is made of, with the contracts of package vec.
type rowMath[T dense.Float] struct {
	max, sum   func(x []T) T
	dot        func(x, y []T) T
	expSum     func(dst, x []T, shift T) T
	scaleShift func(dst, x []T, scale, shift T)
	axpy       func(dst, x []T, s T)
	softmax    func(dst, x []T)
}

var (
	rowMath32 = rowMath[float32]{vec.Max, vec.Sum, vec.Dot, vec.ExpSum, vec.ScaleShift, vec.Axpy, vec.Softmax}
	rowMath64 = rowMath[float64]{max64, floats.Sum, floats.Dot, expSum64, scaleShift64, axpy64, softmax64}
)

func max64(x []float64) float64 {
	top := math.Inf(-1)
	for _, v := range x {
		top = max(top, v)
	}
	return top
}

func expSum64(dst, x []float64, shift float64) (sum float64) {
	for i, v := range x {
		dst[i] = math.Exp(v - shift)
		sum += dst[i]
	}
	return sum
}

func scaleShift64(dst, x []float64, scale, shift float64) {
	for i, v := range x {
		dst[i] = v*scale + shift
	}
}

func axpy64(dst, x []float64, s float64) { floats.AddScaled(dst, s, x) }

func softmax64(dst, x []float64) { floats.Scale(1/expSum64(dst, x, max64(x)), dst) }

func log[T dense.Float](x T) T { return T(math.Log(float64(x))) }

// rows is the operands of an op on rows of logits. The result y may be in the memory of x.
type rows[T dense.Float] struct {
	*rowMath[T]
	width      int
	x, y, loss []T
	labels     dense.Tensor
}

func (a *rows[T]) row(r int) (y, x []T) { return a.y[r*a.width:][:a.width], a.x[r*a.width:][:a.width] }

func rowKernels(
	single func(*rows[float32], int, int), double func(*rows[float64], int, int),
) func(*op.Node) (op.Kernel, error) {
	return op.ByType("T", op.Kernels{
		dense.Float32: rowKernel(&rowMath32, single), dense.Float64: rowKernel(&rowMath64, double),
	})
}

// rowKernel returns the kernel of a softmax, or of a loss if the op has labels. Its last output is shaped like the
// logits.
func rowKernel[T dense.Float](m *rowMath[T], body func(*rows[T], int, int)) op.Kernel {
	loop := &team.Loop[rows[T]]{Body: body}
	return func(c *op.Call) error {
		last := len(c.Out) - 1
		x, dims := c.In[0], c.OutputDims(last)
		a := rows[T]{rowMath: m, width: dims[len(dims)-1]}
		if last > 0 {
			a.loss, a.labels = dense.Data[T](c.ZeroOutput(0)), c.In[1]
			if a.labels.DType().IsFloat() {
				x, a.labels = broadcastMatrix(c, x, dims), broadcastMatrix(c, a.labels, dims)
			} else {
				checkLabels(a.labels, a.width)
			}
		}
		if slices.Equal(c.In[0].Shape(), dims) {
			a.y = dense.Data[T](c.InPlace(0, last))
		} else {
			a.y = dense.Data[T](c.Output(last))
		}
		if a.x = dense.Data[T](x); len(a.x) > 0 {
			loop.Run(c.Stop(), len(a.x)/a.width, team.Grain(4*a.width+32), a)
		}
		return nil
	}
}

func label(labels dense.Tensor, i int) int {
	if labels.DType() == dense.Int64 {
		return int(dense.Data[int64](labels)[i])
	}
	return labels.Int(i)
}

func checkLabels(labels dense.Tensor, classes int) {
	for i := range labels.Len() {
		if l := label(labels, i); l < 0 || l >= classes {
			op.Failf("label %d is %d, outside the range [0, %d)", i, l, classes)
		}
	}
}

// broadcastMatrix returns the elements of t repeated to fill a matrix of the given dimensions.
func broadcastMatrix(c *op.Call, t dense.Tensor, dims []int) dense.Tensor {
	if t.Len() == dims[0]*dims[1] {
		return t
	}
	from, wide := append([]int{1, 1}, t.Shape()...)[t.Rank():], c.Temp(t.DType(), dims...)
	for i := range wide.Len() {
		dense.Copy(wide, i, t, i/dims[1]%from[0]*from[1]+i%from[1], 1)
	}
	return wide
}

func softmaxRows[T dense.Float](a *rows[T], lo, hi int) {
	if short, ok := any(a).(*rows[float32]); ok && a.width <= maxShortRow && len(a.x) >= 32*a.width {
		softmaxShortRows(short.y[lo*a.width:hi*a.width], short.x[lo*a.width:], a.width)
		return
	}
	for r := lo; r < hi; r++ {
		a.softmax(a.row(r))
	}
}

func logSoftmaxRows[T dense.Float](a *rows[T], lo, hi int) {
	exps, buffer := scratch.Get[T](a.width)
	defer buffer.Release()
	for r := lo; r < hi; r++ {
		y, x := a.row(r)
		a.scaleShift(y, x, 1, -a.max(x))
		a.scaleShift(y, y, 1, -log(a.expSum(exps, y, 0)))
	}
}

func crossEntropyRows[T dense.Float](a *rows[T], lo, hi int) {
	for r := lo; r < hi; r++ {
		y, x := a.row(r)
		labels := dense.Data[T](a.labels)[r*a.width:][:a.width]
		a.scaleShift(y, x, 1, -a.max(x))
		weighted := a.dot(labels, y)
		sum := a.expSum(y, y, 0)
		a.loss[r] = log(sum)*a.sum(labels) - weighted
		a.scaleShift(y, y, 1/sum, 0)
		a.axpy(y, labels, -1)
	}
}

func sparseCrossEntropyRows[T dense.Float](a *rows[T], lo, hi int) {
	for r := lo; r < hi; r++ {
		y, x := a.row(r)
		class, top := label(a.labels, r), a.max(x)
		logit := x[class] - top
		sum := a.expSum(y, x, top)
		a.loss[r] = log(sum) - logit
		a.scaleShift(y, y, 1/sum, 0)
		y[class]--
	}
}
