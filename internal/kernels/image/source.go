package image

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/raster"
	"github.com/runnel-ml/runnel/internal/op"
)

// source is a batch of images in a dtype that package raster reads. Places in it are offsets of elements.
type source interface {
	// interpolate sets a row of pixels to points between two rows.
	interpolate(dst []float32, top, bottom int, columns *raster.Columns, down float32)
	// filter sets dst to one output of a filter down an image.
	filter(stop team.Stop, f *raster.Filter, dst []float32, image, output int)
}

// newSource takes a batch, of whose images only the rows that reads marks will be read.
func newSource(c *op.Call, images dense.Tensor, reads func() []bool) source {
	switch images.DType() {
	case dense.Float32:
		return samples[float32](dense.Data[float32](images))
	case dense.Uint8:
		return samples[uint8](dense.Data[uint8](images))
	case dense.Int32:
		return samples[int32](dense.Data[int32](images))
	}
	wide, marked, size := c.Temp(dense.Float32, images.Shape()...), reads(), images.Dim(2)*images.Dim(3)
	c.For(images.Dim(0)*len(marked), team.Grain(size), func(lo, hi int) {
		for from := lo; from < hi; from++ {
			to := from
			for to < hi && marked[to%len(marked)] {
				to++
			}
			if to > from {
				shape := []int{(to - from) * size}
				dense.Convert(wide.Slice(from*size, shape), images.Slice(from*size, shape))
			}
			from = to
		}
	})
	return samples[float32](dense.Data[float32](wide))
}

type samples[T raster.Sample] []T

func (x samples[T]) interpolate(dst []float32, top, bottom int, columns *raster.Columns, down float32) {
	raster.Bilinear(dst, x[top:], x[bottom:], columns, down)
}

func (x samples[T]) filter(stop team.Stop, f *raster.Filter, dst []float32, image, output int) {
	raster.Apply(stop, f, dst, x[image:], output)
}
