package image

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// tap is an input pixel's share in an output pixel.
type tap struct {
	index  int
	weight float32
}

// filter is a linear map along one axis of an image: the taps of each output pixel.
type filter [][]tap

// design returns the taps of pixel o, of out that are made from in along an axis, which is 0 for the height and 1 for
// the width.
type design func(axis, in, out, o int) []tap

func (d design) filter(c *op.Call, axis, in, out int) filter {
	f, taps := limit.Make[[]tap](out), []tap(nil)
	for o := range f {
		c.Check()
		own := d(axis, in, out, o)
		taps = append(limit.Grow(taps, len(own)), own...)
		f[o] = taps[len(taps)-len(own):]
	}
	return f
}

// normalize scales taps to sum to one, and reports false if their sum is too small for that.
func normalize(taps []tap) bool {
	var sum float32
	for _, t := range taps {
		sum += t.weight
	}
	if max(sum, -sum) < 1000*0x1p-126 {
		return false
	}
	for i := range taps {
		taps[i].weight *= 1 / sum
	}
	return true
}

// resample sets the float32 output to the first input, filtered down its columns and then along its rows.
func resample(c *op.Call, d design) error {
	in, out := c.In[0], c.Output(0)
	if out.Len() == 0 {
		return nil
	}
	rows, columns := d.filter(c, 0, in.Dim(1), out.Dim(1)), d.filter(c, 1, in.Dim(2), out.Dim(2))
	x, y, channels := float32s(c, in), dense.Data[float32](out), in.Dim(3)
	inSize, outSize := in.Dim(2)*channels, len(columns)*channels
	c.For(out.Dim(0)*len(rows), team.Grain(4*(inSize+outSize)), func(lo, hi int) {
		mixed, buffer := scratch.Get[float32](inSize)
		defer buffer.Release()
		for row := lo; row < hi; row++ {
			mix(mixed, x[row/len(rows)*in.Dim(1)*inSize:], rows[row%len(rows)])
			for o, taps := range columns {
				if o%64 == 0 {
					c.Check()
				}
				mix(y[row*outSize+o*channels:][:channels], mixed, taps)
			}
		}
	})
	return nil
}

// mix sets dst to a weighted sum of those runs of x, each as long as dst, that the taps name.
func mix(dst, x []float32, taps []tap) {
	n := len(dst)
	if n >= vectorChannels {
		clear(dst)
		for _, t := range taps {
			vec.Axpy(dst, x[t.index*n:], t.weight)
		}
		return
	}
	for i := range dst {
		var sum float32
		for _, t := range taps {
			sum += x[t.index*n+i] * t.weight
		}
		dst[i] = sum
	}
}

// resampleGradient applies the transpose of resample to the gradient in the first input.
func resampleGradient(c *op.Call, d design) error {
	grads, out := c.In[0], c.ZeroOutput(0)
	if out.Len() == 0 {
		return nil
	}
	rows, columns := d.filter(c, 0, out.Dim(1), grads.Dim(1)), d.filter(c, 1, out.Dim(2), grads.Dim(2))
	if out.DType() == dense.Float64 {
		spread[float64](c, out, grads, rows, columns)
	} else {
		spread[float32](c, out, grads, rows, columns)
	}
	return nil
}

// spread rounds each term to float32 whatever the type of the sums, as TensorFlow does.
func spread[T dense.Float](c *op.Call, out, grads dense.Tensor, rows, columns filter) {
	channels := out.Dim(3)
	c.For(out.Dim(0), team.Grain(4*grads.Len()/out.Dim(0)), func(lo, hi int) {
		for image := lo; image < hi; image++ {
			dx, dy := dense.Data[T](out.Row(image)), dense.Data[float32](grads.Row(image))
			for p := range len(rows) * len(columns) {
				if p%16 == 0 {
					c.Check()
				}
				for _, row := range rows[p/len(columns)] {
					for _, column := range columns[p%len(columns)] {
						pixel := dx[(row.index*out.Dim(2)+column.index)*channels:][:channels]
						for ch, v := range dy[p*channels:][:channels] {
							pixel[ch] += T(v * row.weight * column.weight)
						}
					}
				}
			}
		}
	})
}
