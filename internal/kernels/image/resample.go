package image

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/compute/raster"
	"github.com/runnel-ml/runnel/internal/op"
)

type tap = raster.Tap

// design appends to an empty list the taps of pixel o, of out that are made from in along an axis, which is 0 for the
// height and 1 for the width.
type design func(taps []tap, axis, in, out, o int) []tap

func (d design) filter(c *op.Call, axis, in, out, length int) *raster.Filter {
	return raster.NewFilter(c.Stop(), in, out, length, func(taps []tap, o int) []tap { return d(taps, axis, in, out, o) })
}

// normalize scales taps to sum to one, and reports false if their sum is too small for that.
func normalize(taps []tap) bool {
	var sum float32
	for _, t := range taps {
		sum += t.Weight
	}
	if max(sum, -sum) < 1000*0x1p-126 {
		return false
	}
	for i := range taps {
		taps[i].Weight *= 1 / sum
	}
	return true
}

// resample sets the float32 output to the first input, filtered down its columns and then along its rows.
func resample(c *op.Call, d design) error {
	if in, out := c.In[0], c.Output(0); out.Len() > 0 {
		separably(c, out, func(axis, length int) *raster.Filter {
			return d.filter(c, axis, in.Dim(1+axis), out.Dim(1+axis), length)
		})
	}
	return nil
}

// resampleGradient applies the transpose of resample to the gradient in the first input.
func resampleGradient(c *op.Call, d design) error {
	grads, out := c.In[0], c.Output(0)
	if out.Len() == 0 {
		return nil
	}
	sums := out
	if out.DType() != dense.Float32 { // TensorFlow rounds each term to float32 too
		sums = c.Temp(dense.Float32, out.Shape()...)
		defer dense.Convert(out, sums)
	}
	separably(c, sums, func(axis, length int) *raster.Filter {
		return d.filter(c, axis, out.Dim(1+axis), grads.Dim(1+axis), length).Transposed()
	})
	return nil
}

// stripRows is how many rows are filtered together where a pixel has too few channels to fill a vector. The strip is
// transposed, so that each of its columns is a run of numbers.
const stripRows = 16

// separably sets out to the first input under a filter for each axis, which is made for runs of a given length.
func separably(c *op.Call, out dense.Tensor, filter func(axis, length int) *raster.Filter) {
	in := c.In[0]
	y, channels, height := dense.Data[float32](out), in.Dim(3), out.Dim(1)
	inSize, outSize, total, strip := in.Dim(2)*channels, out.Dim(2)*channels, out.Dim(0)*height, 1
	if channels < stripRows {
		strip = min(stripRows, total)
	}
	rows, columns, stop := filter(0, inSize), filter(1, strip*channels), c.Stop()
	x := newSource(c, in, rows.Reads)
	c.For(ints.CeilDiv(total, strip), team.Grain(2*strip*(inSize+outSize)), func(lo, hi int) {
		room, buffer := scratch.Get[float32](strip * (inSize + max(inSize, outSize)))
		defer buffer.Release()
		turned, mixed := room[:strip*inSize], room[strip*inSize:]
		for top := lo * strip; top < hi*strip; top += strip {
			count := min(strip, total-top)
			for i := range count {
				x.filter(stop, rows, mixed[i*inSize:][:inSize], (top+i)/height*in.Dim(1)*inSize, (top+i)%height)
			}
			if strip == 1 {
				raster.Apply(stop, columns, y[top*outSize:][:outSize], mixed, 0)
				continue
			}
			clear(mixed[count*inSize:])
			move.Transpose(turned, mixed, strip, inSize, strip, inSize)
			raster.Apply(stop, columns, mixed[:strip*outSize], turned, 0)
			move.Transpose(y[top*outSize:], mixed, outSize, count, outSize, strip)
		}
	})
}
