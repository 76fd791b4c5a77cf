package control

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// BatchFunction calls f on its own rows, split and padded to the sizes that f allows. It waits for no other call to
// share a batch with: the server merges requests before they reach a model.
func init() {
	op.Define("BatchFunction", op.Def{Shape: batchShape, Kernel: op.Always(batchFunction)})
}

func batchShape(s *op.Infer) error {
	most, allowed := s.Int("max_batch_size"), s.Ints("allowed_batch_sizes")
	if most <= 0 {
		return status.Invalidf("max_batch_size must be positive, but is %d", most)
	}
	last := 0
	for _, size := range allowed {
		if size <= last {
			return status.Invalidf("allowed_batch_sizes must be positive and increasing, but is %v", allowed)
		}
		last = size
	}
	if last != 0 && last != most && !s.Bool("enable_large_batch_splitting") {
		return status.Invalidf("allowed_batch_sizes must end with max_batch_size, %d, but is %v", most, allowed)
	}
	rows := op.Unknown
	for i := range s.Types("Tin") {
		switch shape := s.Input(i); {
		case !shape.Ranked || len(shape.Dims) > 0 && shape.Dims[0] == op.Unknown:
		case len(shape.Dims) == 0:
			return status.Invalidf("input %d is a scalar, and so has no rows to batch", i)
		case rows != op.Unknown && shape.Dims[0] != rows:
			return status.Invalidf("the inputs have %d and %d rows", rows, shape.Dims[0])
		default:
			rows = shape.Dims[0]
		}
	}
	if rows > most {
		return status.Invalidf("the inputs have %d rows, but max_batch_size is %d", rows, most)
	}
	return nil
}

func batchFunction(c *op.Call) error {
	rows, sizes := c.In[0].Dim(0), c.Node.Ints("allowed_batch_sizes")
	if len(sizes) == 0 {
		sizes = []int{rows}
	}
	for done := 0; ; {
		i, _ := slices.BinarySearch(sizes, rows-done)
		size := sizes[min(i, len(sizes)-1)]
		n := min(size, rows-done)
		if rows == 0 { // there is no row to pad with
			size = 0
		}
		if err := runBatch(c, done, n, size); err != nil {
			return err
		}
		if done += n; done == rows {
			return nil
		}
	}
}

// runBatch computes n rows of the outputs from the given one on, in a batch of the given size.
func runBatch(c *op.Call, first, n, size int) error {
	rows, args, results := c.In[0].Dim(0), slices.Clone(c.In), make([]dense.Tensor, len(c.Out))
	for i := range c.Node.Types("Tin") {
		args[i] = paddedRows(c, c.In[i], first, n, size)
	}
	if err := c.Env.Call(c.Node.Func("f"), args, results); err != nil {
		return err
	}
	for _, t := range results {
		c.Hold(t)
	}
	for i, t := range results {
		switch {
		case t.DType() != c.Node.OutTypes[i]:
			return status.Invalidf("result %d of the function is %s, but Tout says %s", i, t.Type(), c.Node.OutTypes[i])
		case t.Rank() == 0 || t.Dim(0) != size:
			return status.Errorf(status.FailedPrecondition, "result %d of the function is %s, for a batch of %d rows",
				i, t.Type(), size)
		case size == rows:
			c.SetOutput(i, t)
			continue
		case first == 0:
			c.Allocate(i, withRows(t, rows))
		case !slices.Equal(t.Shape()[1:], c.Out[i].Shape()[1:]):
			return status.Invalidf("result %d of the function is %s, which does not continue %s", i, t.Type(),
				c.Out[i].Type())
		}
		width := t.Len() / size
		dense.Copy(c.Out[i], first*width, t, 0, n*width)
	}
	return nil
}

// paddedRows returns n rows of t from the given one on, and then that one again until there are size.
func paddedRows(c *op.Call, t dense.Tensor, first, n, size int) dense.Tensor {
	if t.Len() == 0 {
		return t.Slice(0, withRows(t, size))
	}
	width := t.Len() / t.Dim(0)
	if n == size {
		return t.Slice(first*width, withRows(t, size))
	}
	padded := c.Temp(t.DType(), withRows(t, size)...)
	dense.Copy(padded, 0, t, first*width, n*width)
	for row := n; row < size; row++ {
		dense.Copy(padded, row*width, t, first*width, width)
	}
	return padded
}

func withRows(t dense.Tensor, rows int) []int { return slices.Concat([]int{rows}, t.Shape()[1:]) }
