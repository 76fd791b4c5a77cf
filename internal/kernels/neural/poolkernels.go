package neural

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/compute/pool"
	"github.com/runnel-ml/runnel/internal/op"
)

func avgPool[T pool.Float](c *op.Call, g geometry, y dense.Tensor) {
	pool.Mean(c.Stop(), &g.Shape, dense.Data[T](y), dense.Data[T](g.input(c, 0)))
}

func avgPoolHalves(c *op.Call, g geometry, y dense.Tensor) {
	pool.MeanOfHalves(c.Stop(), &g.Shape, y.DType(), dense.Data[uint16](y), dense.Data[uint16](g.input(c, 0)))
}

func avgPoolGrad[T pool.Float](c *op.Call, g geometry, dx dense.Tensor) {
	pool.MeanGradient(c.Stop(), &g.Shape, dense.Data[T](dx), dense.Data[T](g.input(c, 1)))
}

func maxPool[T pool.Number](c *op.Call, g geometry, y dense.Tensor) {
	pool.Max(c.Stop(), &g.Shape, dense.Data[T](y), dense.Data[T](g.input(c, 0)))
}

func maxPoolHalves(c *op.Call, g geometry, y dense.Tensor) {
	pool.MaxOfHalves(c.Stop(), &g.Shape, y.DType(), dense.Data[uint16](y), dense.Data[uint16](g.input(c, 0)))
}

func maxPoolGrad[T pool.Number](c *op.Call, g geometry, dx dense.Tensor) {
	pool.MaxGradient(c.Stop(), &g.Shape, dense.Data[T](dx), dense.Data[T](g.input(c, 0)), dense.Data[T](g.input(c, 2)), nil)
}

// maxPool3DGrad follows TensorFlow's CPU, which gives the whole gradient to every input that is near the maximum.
func maxPool3DGrad(c *op.Call, g geometry, dx dense.Tensor) {
	x, y, dy := g.input(c, 0), g.input(c, 1), g.input(c, 2)
	pool.NearMaxGradient(c.Stop(), &g.Shape, float32s(dx), float32s(x), float32s(y), float32s(dy))
}

func maxPoolGradGrad[T pool.Number](c *op.Call, g geometry, ddy dense.Tensor) {
	x, y, ddx := g.input(c, 0), g.input(c, 1), g.input(c, 2)
	pool.MaxSecondGradient(c.Stop(), &g.Shape, dense.Data[T](ddy), dense.Data[T](x), dense.Data[T](y), dense.Data[T](ddx))
}

func maxPoolWithArgmax[T pool.Number](c *op.Call, g geometry, y dense.Tensor) {
	pool.Argmax(c.Stop(), &g.Shape, dense.Data[T](y), dense.Data[int64](c.Output(1)), dense.Data[T](c.In[0]),
		c.Node.Bool("include_batch_in_index"))
}

// eachArgmax calls f for each image with the offset of its outputs, and with the op's argmax input for those: indices
// that are known to lie in the image once they are moved by shift.
func eachArgmax(c *op.Call, g geometry, f func(out int, indices []int64, shift int64)) {
	all, withBatch := dense.Data[int64](c.Convert(c.In[2], dense.Int64)), c.Node.Bool("include_batch_in_index")
	for out, size := 0, int64(g.InSize()); out < len(all); out += g.OutSize() {
		indices, first, shift := all[out:][:g.OutSize()], int64(0), int64(out/g.OutSize())*size
		if withBatch {
			first, shift = shift, 0
		}
		for i, index := range indices {
			if index < first || index >= first+size {
				op.Failf("argmax %d is %d, which is outside its image of %d elements", out+i, index, size)
			}
		}
		c.Check()
		f(out, indices, shift)
	}
}

func scatterArgmax[T pool.Number](c *op.Call, g geometry, result dense.Tensor) {
	dx := dense.Data[T](result)
	clear(dx)
	eachArgmax(c, g, func(out int, indices []int64, shift int64) {
		for i, v := range dense.Data[T](c.In[1])[out:][:len(indices)] {
			dx[indices[i]+shift] += v
		}
	})
}

func gatherArgmax(c *op.Call, g geometry, ddy dense.Tensor) {
	eachArgmax(c, g, func(out int, indices []int64, shift int64) {
		image := c.In[1].Slice(int(shift), []int{c.In[1].Len() - int(shift)})
		move.GatherRows(ddy.Slice(out, []int{len(indices)}), image, indices)
	})
}
