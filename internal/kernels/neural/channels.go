package neural

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

// A layout moves the channels of an op's images last, where the kernels want them, and back.
type layout struct {
	images, channels int
	transposed       bool // the op has them first
}

// input returns input i with its channels last.
func (l layout) input(c *op.Call, i int) dense.Tensor {
	x := c.In[i]
	if !l.transposed || x.Len() == 0 {
		return x
	}
	last := c.Temp(x.DType(), x.Shape()...)
	transposeEach(last, x, l.channels, x.Len()/l.images/l.channels)
	return last
}

// output allocates the first output, and returns where to compute it for finish.
func (l layout) output(c *op.Call) dense.Tensor {
	y := c.Output(0)
	if !l.transposed {
		return y
	}
	return c.Temp(y.DType(), y.Shape()...)
}

// overwrite is output for a kernel that may compute in place of x, which input returned for input i.
func (l layout) overwrite(c *op.Call, i int, x dense.Tensor) dense.Tensor {
	if y := c.InPlace(i, 0); !l.transposed {
		return y
	}
	return x
}

func (l layout) finish(c *op.Call, y dense.Tensor) {
	if l.transposed && y.Len() > 0 {
		transposeEach(c.Out[0], y, y.Len()/l.images/l.channels, l.channels)
	}
}

// transposeEach transposes each of the consecutive matrices of src.
func transposeEach(dst, src dense.Tensor, rows, cols int) {
	size := rows * cols
	move.Copy(dst, 0, src, 0, []move.Axis{
		{N: src.Len() / size, Dst: size, Src: size}, {N: cols, Dst: rows, Src: 1}, {N: rows, Dst: 1, Src: cols},
	})
}
