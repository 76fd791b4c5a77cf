package neural

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/move"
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

// rows is the operands of an op on rows of logits. The result y may be in the memory of x.
type rows[T dense.Float] struct {
	width      int
	x, y, loss []T
	labels     dense.Tensor
}

func rowKernels(
	single func(*rows[float32], int, int), double func(*rows[float64], int, int),
) func(*op.Node) (op.Kernel, error) {
	return op.ByType("T", op.Kernels{
		dense.Float32: rowKernel(single), dense.Float64: rowKernel(double),
	})
}

// rowKernel returns the kernel of a softmax, or of a loss if the op has labels. Its last output is shaped like the
// logits.
func rowKernel[T dense.Float](body func(*rows[T], int, int)) op.Kernel {
	loop := &team.Loop[rows[T]]{Body: body}
	return func(c *op.Call) error {
		last := len(c.Out) - 1
		x, dims := c.In[0], c.OutputDims(last)
		a := rows[T]{width: dims[len(dims)-1]}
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
			loop.Run(c.Stop(), len(a.x)/a.width, team.Grain(4*a.width+4), a)
		}
		return nil
	}
}

func label(labels dense.Tensor, i int) int {
	if labels.DType() == dense.Int64 {
		return int(dense.Data[int64](labels)[i])
	}
	return int(dense.Data[int32](labels)[i])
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
	move.Copy(wide, 0, t, 0, []move.Axis{
		{N: dims[0], Dst: dims[1], Src: min(1, from[0]-1) * from[1]}, {N: dims[1], Dst: 1, Src: min(1, from[1]-1)},
	})
	return wide
}

func softmaxRows[T dense.Float](a *rows[T], lo, hi int) {
	if x, ok := any(a.x).([]float32); ok && !a.areShort() {
		y, _ := any(a.y).([]float32)
		for r := lo; r < hi; r++ {
			vec.Softmax(y[r*a.width:][:a.width], x[r*a.width:])
		}
		return
	}
	b := a.blocks(lo, hi)
	defer b.release()
	for b.next() {
		b.exponentials(b.y)
		b.normalize()
	}
}

func logSoftmaxRows[T dense.Float](a *rows[T], lo, hi int) {
	b := a.blocks(lo, hi)
	defer b.release()
	for b.next() {
		b.exponentials(b.spare)
		b.log(b.sums, b.sums)
		b.byRow(b.sub, b.y, b.x, b.tops)
		b.byRow(b.sub, b.y, b.y, b.sums)
	}
}

func crossEntropyRows[T dense.Float](a *rows[T], lo, hi int) {
	b := a.blocks(lo, hi)
	defer b.release()
	for b.next() {
		labels, loss := dense.Data[T](a.labels)[b.first*a.width:][:len(b.x)], a.loss[b.first:][:len(b.tops)]
		b.byRow(b.sub, b.spare, b.x, b.tops)
		apply(b.mul, b.spare, b.spare, labels, 0)
		b.fold(fold.Sum, loss, b.spare)
		b.exponentials(b.y)
		logs, weights := b.tops, b.spare[:len(loss)]
		b.log(logs, b.sums)
		b.fold(fold.Sum, weights, labels)
		for r, weighted := range loss {
			loss[r] = logs[r]*weights[r] - weighted
		}
		b.normalize()
		apply(b.sub, b.y, b.y, labels, 0)
	}
}

func sparseCrossEntropyRows[T dense.Float](a *rows[T], lo, hi int) {
	b := a.blocks(lo, hi)
	defer b.release()
	for b.next() {
		loss := a.loss[b.first:][:len(b.tops)]
		for r, top := range b.tops {
			loss[r] = b.x[r*a.width+label(a.labels, b.first+r)] - top
		}
		b.exponentials(b.y)
		logs := b.tops
		b.log(logs, b.sums)
		b.normalize()
		for r, logit := range loss {
			loss[r] = logs[r] - logit
			b.y[r*a.width+label(a.labels, b.first+r)]--
		}
	}
}
