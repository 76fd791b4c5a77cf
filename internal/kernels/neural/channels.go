package neural

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/product"
	"github.com/runnel-ml/runnel/internal/op"
)

// stripWidth is about how many numbers one vector call should cover.
const stripWidth = 512

// strips works channel by channel on a float32 batch of images. It cuts the data into strips of several whole pixels,
// and repeats each per-channel vector to match, so that even few channels fill the vector kernels.
type strips struct {
	call            *op.Call
	channels, width int
	total           int
	plane           int // the pixels in an image if its channels come first, and otherwise 1
}

func newStrips(c *op.Call, x dense.Tensor, channelsFirst bool) strips {
	s := strips{call: c, channels: x.Dim(-1), total: x.Len(), plane: 1}
	if channelsFirst {
		s.channels, s.plane = x.Dim(1), dense.Count(x.Shape()[2:])
	}
	s.width = max(1, min(stripWidth, s.total/4)/s.channels) * s.channels
	return s
}

func (s *strips) pixels() int { return s.total / s.channels }

func (s *strips) count() int { return (s.total + s.width - 1) / s.width }

// input returns the elements of input i with the channels last.
func (s *strips) input(i int) []float32 {
	x := dense.Data[float32](s.call.In[i])
	if s.plane == 1 {
		return x
	}
	last := op.Scratch[float32](s.call, len(x))
	product.TransposeEach(last, x, s.channels, s.plane)
	return last
}

// repeat returns a per-channel vector repeated to the width of a strip, or nil for nil.
func (s *strips) repeat(v []float32) []float32 {
	if v == nil || s.width == s.channels {
		return v
	}
	wide := op.Scratch[float32](s.call, s.width)
	for n := copy(wide, v); n < len(wide); n *= 2 {
		copy(wide[n:], wide[:n])
	}
	return wide
}

type sumArgs struct {
	width, grain      int
	x, center, weight []float32
	partials          []float32 // for each tile, a strip of sums and a spare one
}

var sumLoop = team.Loop[sumArgs]{Body: func(a *sumArgs, lo, hi int) {
	own := a.partials[lo/a.grain*2*a.width:]
	clear(own[:a.width])
	for at := lo * a.width; at < hi*a.width; at += a.width {
		n := min(a.width, len(a.x)-at)
		sums, centered := own[:n], own[a.width:][:n]
		if a.center == nil {
			vec.Add(sums, sums, a.x[at:])
			continue
		}
		vec.Sub(centered, a.x[at:], a.center)
		weight := centered
		if a.weight != nil {
			weight = a.weight[at:]
		}
		vec.MulAdd(sums, centered, weight, sums)
	}
}}

// sum sets dst to scale times the sum over pixels of x or, given a center, of (x-center)*weight. A nil weight stands
// for x-center.
func (s *strips) sum(dst, x, center, weight []float32, scale float64) {
	grain := max(16, team.Grain(s.width))
	tiles := team.Tiles(s.count(), grain)
	partials := op.Scratch[float32](s.call, tiles*2*s.width)
	sumLoop.Run(s.call.Stop(), s.count(), grain, sumArgs{s.width, grain, x, s.repeat(center), weight, partials})
	totals := op.Scratch[float64](s.call, s.channels)
	clear(totals)
	for tile := range tiles {
		for at := 0; at < s.width; at += s.channels {
			for ch, v := range partials[tile*2*s.width+at:][:s.channels] {
				totals[ch] += float64(v)
			}
		}
	}
	for ch, total := range totals {
		dst[ch] = float32(total * scale)
	}
}

// affine is the function (x-center)*scale + shift + extra*extraScale, where extra may be nil, and all but it and x
// have one value for each channel.
type affine struct {
	x, center, scale, shift, extra, extraScale []float32
}

type affineArgs struct {
	affine
	width int
	dst   []float32
}

var affineLoop = team.Loop[affineArgs]{Body: func(a *affineArgs, lo, hi int) {
	for at := lo * a.width; at < hi*a.width; at += a.width {
		dst := a.dst[at:min(at+a.width, len(a.dst))]
		vec.Sub(dst, a.x[at:], a.center)
		vec.MulAdd(dst, dst, a.scale, a.shift)
		if a.extra != nil {
			vec.MulAdd(dst, a.extra[at:], a.extraScale, dst)
		}
	}
}}

// output makes f the op's first output. f.x must be s.input(from), whose memory it may take.
func (s *strips) output(from int, f affine) {
	out := dense.Data[float32](s.call.InPlace(from, 0))
	f.center, f.scale, f.shift = s.repeat(f.center), s.repeat(f.scale), s.repeat(f.shift)
	f.extraScale = s.repeat(f.extraScale)
	dst := out
	if s.plane > 1 {
		dst = f.x
	}
	affineLoop.Run(s.call.Stop(), s.count(), team.Grain(s.width), affineArgs{f, s.width, dst})
	if s.plane > 1 {
		product.TransposeEach(out, dst, s.plane, s.channels)
	}
}
