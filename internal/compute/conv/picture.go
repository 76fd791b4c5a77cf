package conv

import (
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// A picture has too few channels to fill a vector. So the depthwise kernels take it on its side: a stretch of a row,
// under weights that are repeated along it, stands for the channels of a pixel, and a column for a row of pixels.

const (
	maxPictureChannels = 12
	stretchPixels      = 32
)

// isPicture reports whether the method suits a convolution in which each output channel reads one input channel.
func (s *Shape) isPicture() bool {
	return s.OutChannels <= maxPictureChannels && s.Depth == Flat && s.Width.Stride == 1 && s.Width.Out >= stretchPixels &&
		min(s.Height.Pad, s.Width.Pad) >= 0
}

type pictureArgs struct {
	Shape                   // of one image with its padding
	y, x, w, bias []float32 // the last two repeated for a stretch
	activation    vec.Activation
	stop          team.Stop
}

// picture convolves each channel of x, of which there are as many as in y, with its own weights.
func picture(stop team.Stop, s *Shape, y, x, w, bias []float32, activation vec.Activation) {
	own, channels := *s, s.OutChannels
	own.InChannels = channels
	stretch := stretchPixels * channels
	repeated, buffer := scratch.Get[float32]((s.taps() + 1) * stretch)
	defer buffer.Release()
	clear(repeated[s.taps()*stretch:])
	for i := range s.taps() + min(1, len(bias)) {
		to, values := repeated[i*stretch:][:stretch], bias
		if i < s.taps() {
			values = w[i*channels:]
		}
		for n := copy(to, values[:channels]); n < stretch; n *= 2 {
			copy(to[n:], to[:n])
		}
	}
	a := pictureArgs{w: repeated, bias: repeated[s.taps()*stretch:], activation: activation, stop: stop}
	for n := range s.Batch {
		var padBuffer *scratch.Buffer
		a.Shape, a.x, padBuffer = images(stop, &own, x, n, n+1)
		a.y = y[n*s.outSize():][:s.outSize()]
		pictureLoop.Run(stop, s.Height.Out, ints.RoundUp(team.Grain(s.Width.Out*channels*s.taps()/8), spanPixels), a)
		padBuffer.Release()
	}
}

var pictureLoop = team.Loop[pictureArgs]{Body: func(p *pictureArgs, lo, hi int) {
	h, w, channels := &p.Height, &p.Width, p.OutChannels
	stretch, inRow, outRow := stretchPixels*channels, w.In*channels, w.Out*channels
	a := spanArgs{
		rows: w.Window, xRowStep: 4 * w.Dilation * channels, wRowStep: 4 * stretch,
		taps: h.Window, stride: h.Stride, xStep: 4 * inRow, wStep: 4 * w.Window * stretch,
		yStep: 4 * outRow, channelBytes: 4 * stretch, count: 1,
	}
	k, ok := newSpanner[float32](stretch, a.taps, a.stride)
	if !ok || h.Dilation > 1 { // the window is summed a row at a time
		a.taps, a.stride, a.xStep = 1, 1, h.Stride*a.xStep
		k, _ = newSpanner[float32](stretch, 1, 1)
	}
	for top := lo; top < hi; top += spanPixels {
		a.pixels = min(spanPixels, hi-top)
		a.columns = 1<<((a.pixels-1)*a.stride+a.taps) - 1
		for next := 0; next < outRow; next += stretch {
			p.stop.Check()
			left := min(next, outRow-stretch) // the last stretch may overlap the one before
			a.y, a.bias, a.residual = pointer(p.y[top*outRow+left:]), pointer(p.bias), nil
			for tap := 0; tap < h.Window; tap += a.taps {
				a.x, a.w = pointer(p.x[(top*h.Stride+tap*h.Dilation)*inRow+left:]), pointer(p.w[tap*w.Window*stretch:])
				k.vector(scratch.OnStack(&a))
				a.bias, a.residual = nil, a.y
			}
		}
		rows := p.y[top*outRow:][:a.pixels*outRow]
		p.activation.Apply(rows, rows)
	}
}}
