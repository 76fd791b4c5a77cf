package conv

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// A Part gives some channels of a flat image that is never stored whole: Activation((Data-Mean)*Scale+Shift), with
// each step rounded, and each optional.
type Part struct {
	Data            []float32 // from the first channel that is read
	Height, Width   int       // of the images of Data
	Stride          int       // between their pixels
	First, Channels int       // of the image

	// A pixel of Data gives a block of Down by Across pixels of the image. They lie Spread apart in Data, in row-major
	// order, so that a Spread of 0 repeats the pixel.
	Down, Across, Spread int

	Mean, Scale, Shift []float32 // one number for each channel
	ScaleStep          int       // between the scales of the images of the batch
	Activation         vec.Activation

	// These two go with no activation but a clamp.
	Pool int  // a pixel of the image is the mean of a square of so many of Data's on a side, if that is not 1
	Add  bool // the part is added to what an earlier one gave
}

// ForwardJoined is [Filter.Forward] on the image that parts make up.
func (f *Filter) ForwardJoined(stop team.Stop, s *Shape, y []float32, parts []Part, e gemm.Epilogue[float32]) {
	(&joined{Shape: *s, Epilogue: e, stop: stop, filter: *f, y: y, parts: parts}).forward()
}

// joined is a convolution that puts its image together, with the padding, a band of rows at a time, so that the band is
// still in cache when it is read.
type joined struct {
	Shape
	gemm.Epilogue[float32]
	stop   team.Stop
	filter Filter
	y      []float32
	parts  []Part
	x      []float32 // the image, if there are no parts

	bands, unit int       // in an image, and the rows of output that each begins at a multiple of
	image       int       // the first that padded holds
	padded      []float32 // whole images, where there are no bands
}

const (
	bandCache     = 32 << 10  // elements of input in a band
	cachedFilter  = 160 << 10 // elements of a filter that stays in cache from band to band
	minBandPixels = 48
)

func (j *joined) forward() {
	h, threads := &j.Height, team.Size()
	unit, least := 1, ints.CeilDiv(minBandPixels, j.Width.Out)
	if m := j.filter.method; m != methodDirect {
		unit = m.side() * h.Dilation
		least = ints.RoundUp(max(least*m.side()*m.side()/2, 8*h.Dilation), unit)
	}
	large := j.filter.method.filterLen(&j.Shape) > cachedFilter
	if large {
		least *= 4
	}
	least = max(least, h.overlap())
	if h.Out < least || j.Batch*(h.Out/least) < threads || j.Batch > 1 && h.Out < 2*least {
		j.wholeImages()
		return
	}
	bands := ints.CeilDiv(h.Out, max(least, bandCache/(h.Stride*j.rowSize())))
	if j.Batch < 4*threads {
		bands = ints.RoundUp(bands, threads)
	}
	j.unit, j.bands = unit, min(bands, ints.CeilDiv(h.Out, unit))
	bandLoop.Run(j.stop, j.Batch*j.bands, 1, *j)
}

// overlap returns about how many rows of output's worth of input two neighbouring bands both gather.
func (a *Axis) overlap() int { return (a.Window - 1) * a.Dilation / a.Stride }

// locate returns the rows of output in a band, counted through the batch.
func (j *joined) locate(band int) (image, top, rows int) {
	image, band = band/j.bands, band%j.bands
	units := ints.CeilDiv(j.Height.Out, j.unit)
	top = band * units / j.bands * j.unit
	return image, top, min(j.Height.Out, (band+1)*units/j.bands*j.unit) - top
}

// rowSize returns the number of elements in a row of the image with its padding.
func (j *joined) rowSize() int { return j.Width.reach() * j.InChannels }

// unpadded returns the shape of so many images and rows of output, for an input that includes its padding.
func (j *joined) unpadded(images, rows int) Shape {
	s := j.Shape
	s.Batch, s.Height.Out = images, rows
	s.Height.In, s.Height.Pad, s.Width.In, s.Width.Pad = s.Height.reach(), 0, s.Width.reach(), 0
	return s
}

// apply computes the output from a row on, counted through the batch.
func (j *joined) apply(s *Shape, x []float32, row int, serial bool) {
	e, first := j.Epilogue, row*j.Width.Out*j.OutChannels
	e.Residual = from(e.Residual, first)
	j.filter.apply(j.stop, s, j.y[first:], x, e, serial)
}

var bandLoop = team.Loop[joined]{Body: func(j *joined, band, _ int) {
	image, top, rows := j.locate(band)
	s := j.unpadded(1, rows)
	x, buffer := scratch.Get[float32](s.inSize())
	defer buffer.Release()
	for row := range s.Height.In {
		j.gather(x[row*j.rowSize():], image, top*j.Height.Stride+row)
	}
	j.apply(&s, x, image*j.Height.Out+top, true)
}}

// wholeImages is for images too small to cut, or to repay reading the filter for each band.
func (j *joined) wholeImages() {
	chunk := max(1, imageCache/j.inSize(), 256/j.outPixels())
	for ; j.image < j.Batch; j.image += chunk {
		s := j.unpadded(min(chunk, j.Batch-j.image), j.Height.Out)
		var buffer *scratch.Buffer
		j.padded, buffer = scratch.Get[float32](s.Batch * s.inSize())
		gatherLoop.Run(j.stop, s.Batch*s.Height.In, team.Grain(j.rowSize()), *j)
		j.apply(&s, j.padded, j.image*j.Height.Out, false)
		buffer.Release()
	}
}

var gatherLoop = team.Loop[joined]{Body: func(j *joined, lo, hi int) {
	for row, rows := lo, j.Height.reach(); row < hi; row++ {
		j.gather(j.padded[row*j.rowSize():], j.image+row/rows, row%rows)
	}
}}

// gather sets dst to a row of an image with its padding.
func (j *joined) gather(dst []float32, image, row int) {
	dst, row = dst[:j.rowSize()], row-j.Height.Pad
	width := min(j.Width.In, j.Width.reach()-j.Width.Pad) // which the windows cover
	if row < 0 || row >= j.Height.In || width <= 0 {
		clear(dst)
		return
	}
	left, right := j.Width.Pad*j.InChannels, (j.Width.Pad+width)*j.InChannels
	clear(dst[:left])
	clear(dst[right:])
	if dst = dst[left:right]; j.parts == nil {
		copy(dst, j.x[(image*j.Height.In+row)*j.Width.In*j.InChannels:])
	}
	for i := range j.parts {
		j.parts[i].gather(&j.Shape, dst, image, row, width)
	}
}

// gather sets the part's channels in the first so many pixels of a row.
func (p *Part) gather(s *Shape, dst []float32, image, row, width int) {
	n, inf := p.Channels, float32(math.Inf(1))
	a := gatherArgs{xStep: 4 * p.Stride, yStep: 4 * p.Across * s.InChannels, channelBytes: 4 * n, lo: -inf, hi: inf, share: 1}
	steps := 0
	if p.Mean != nil {
		a.mean, steps = pointer(p.Mean[:n]), steps|gatherMean
	}
	if p.Scale != nil {
		a.scale, steps = pointer(p.Scale[image*p.ScaleStep:][:n]), steps|gatherScale
	}
	if p.Shift != nil {
		a.shift, steps = pointer(p.Shift[:n]), steps|gatherShift
	}
	if p.Add {
		steps |= gatherAdd
	}
	if p.Activation.Kind == vec.KindClamp {
		a.lo, a.hi = p.Activation.Alpha, p.Activation.Beta
	}
	run := func(source, first int) {
		a.x = pointer(p.Data[source:][:(a.pixels-1)*a.xStep/4+n])
		a.y = pointer(dst[first:][:(a.pixels-1)*a.yStep/4+n])
		if n&(kernels.lanes-1) == 0 {
			kernels.gathers[steps](scratch.OnStack(&a))
		} else {
			gatherPortable(&a, steps)
		}
	}
	start := func(row int) int { return (image*p.Height + row) * p.Width * p.Stride }
	switch a.pixels = width; {
	case p.Pool > 1:
		a.xStep, a.share = p.Pool*a.xStep, 1/float32(p.Pool*p.Pool)
		for i := range p.Pool * p.Pool {
			run(start(row*p.Pool+i/p.Pool)+i%p.Pool*p.Stride, p.First)
			steps |= gatherAdd
		}
	case p.Down*p.Across > 1:
		for i := range min(p.Across, width) {
			a.pixels = ints.CeilDiv(width-i, p.Across)
			run(start(row/p.Down)+(row%p.Down*p.Across+i)*p.Spread, i*s.InChannels+p.First)
		}
	default:
		run(start(row), p.First)
	}
	if p.Activation.Kind > vec.KindClamp {
		p.Activation.ApplyRows(dst[p.First:], width, n, s.InChannels)
	}
}
