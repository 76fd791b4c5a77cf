package conv

import (
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
)

// stripCache is the number of elements between two layers of a [Separable] that the second-level cache holds with ease.
const stripCache = 80 << 10

// Separable is a float32 depthwise convolution with a multiplier of 1, with a pointwise one before it, after it, or
// both. It runs over strips of rows, so that the wide images between the layers never leave the cache.
type Separable struct {
	Shape                      // of the depthwise layer
	Expand, Depthwise, Project Layer
	Stop                       team.Stop
}

// Layer is one layer of a [Separable]. Only the last may have a residual.
type Layer struct {
	gemm.Epilogue[float32]
	Weights gemm.Matrix[float32] // row-major; the zero Matrix for a layer that is absent
	Packed  *gemm.Packed         // optional, for a pointwise layer, whose Weights then need no data
}

func (l *Layer) present() bool { return l.Weights.Cols > 0 }

func (l *Layer) size() int { return l.Weights.Rows * l.Weights.Cols }

// pointwise applies the layer to the pixels of x, which begin at the given pixel of the residual.
func (l *Layer) pointwise(stop team.Stop, y, x []float32, pixel int, serial bool) {
	in, out := l.Weights.Rows, l.Weights.Cols
	p := gemm.Product[float32]{
		C: gemm.RowMajor(y, len(x)/in, out), A: gemm.RowMajor(x, len(x)/in, in), B: l.Weights, Packed: l.Packed,
		Epilogue: l.Epilogue, Serial: serial, Stop: stop,
	}
	p.Residual = from(p.Residual, pixel*out)
	p.Run()
}

type separableArgs struct {
	Separable
	y, x []float32
}

var separableLoop = team.Loop[separableArgs]{Body: func(a *separableArgs, lo, hi int) {
	for rows := a.Height.Out; lo < hi; lo = (lo/rows + 1) * rows {
		a.band(lo/rows, lo%rows, min(rows, lo%rows+hi-lo))
	}
}}

// Forward sets y to the result of the layers on x.
func (s *Separable) Forward(y, x []float32) {
	// Each band of rows expands the rows that it shares with its neighbours again, so bands are few and tall.
	const minBand = 7
	rows, threads := s.Batch*s.Height.Out, team.Size()
	weights := s.Expand.size() + s.Project.size()
	heavy := weights > s.inSize()+s.outSize() // every strip would read the weights again
	if heavy || rows < threads*minBand || s.InChannels < kernels.lanes || s.isPicture() {
		s.wholeImages(y, x)
		return
	}
	bands := 1
	if threads > 1 {
		bands = threads * max(1, min(4, rows/threads/(2*minBand)))
	}
	separableLoop.Run(s.Stop, rows, ints.CeilDiv(rows, bands), separableArgs{*s, y, x})
}

// wholeImages runs one layer after the other.
func (s *Separable) wholeImages(y, x []float32) {
	if s.Expand.present() {
		wide, buffer := scratch.Get[float32](s.Batch * s.inSize())
		defer buffer.Release()
		s.Expand.pointwise(s.Stop, wide, x, 0, false)
		x = wide
	}
	if !s.Project.present() {
		depthwise(s.Stop, &s.Shape, y, x, s.Depthwise.Weights.Data, s.Depthwise.Epilogue)
		return
	}
	filtered, buffer := scratch.Get[float32](s.Batch * s.outSize())
	defer buffer.Release()
	depthwise(s.Stop, &s.Shape, filtered, x, s.Depthwise.Weights.Data, s.Depthwise.Epilogue)
	s.Project.pointwise(s.Stop, y, filtered, 0, false)
}

// band computes the output rows [top, bottom) of one image.
func (a *separableArgs) band(image, top, bottom int) {
	h, inRow, outRow := a.Height, a.Width.In*a.InChannels, a.Width.Out*a.OutChannels
	extent := (h.Window-1)*h.Dilation + 1
	strip := max(1, (stripCache-(extent-h.Stride)*inRow)/(h.Stride*inRow+outRow), ints.CeilDiv(48, a.Width.Out))
	strip = ints.CeilDiv(bottom-top, ints.CeilDiv(bottom-top, strip))
	memory, buffer := scratch.Get[float32](strip*outRow + min(h.In, (strip-1)*h.Stride+extent)*inRow)
	defer buffer.Release()
	filtered, wide := memory[:strip*outRow], memory[strip*outRow:]

	inputRow := func(row int) int { return image*h.In + min(max(0, row), h.In) } // counted through the batch
	first, last := 0, 0                                                          // the input rows that wide holds
	for row := top; row < bottom; row += strip {
		rows, start := min(strip, bottom-row), row*h.Stride-h.Pad
		lo, hi := inputRow(start), inputRow(start+(rows-1)*h.Stride+extent)
		if a.Expand.present() {
			kept, xRow := max(0, last-lo), a.Width.In*a.Expand.Weights.Rows
			if kept > 0 {
				copy(wide, wide[(lo-first)*inRow:][:kept*inRow])
			}
			a.Expand.pointwise(a.Stop, wide[kept*inRow:], a.x[(lo+kept)*xRow:hi*xRow], 0, true)
			first, last = lo, hi
		} else {
			wide = a.x[lo*inRow:]
		}
		part, e, pixel := a.Shape, a.Depthwise.Epilogue, (image*h.Out+row)*a.Width.Out
		part.Batch, part.Height.In, part.Height.Out, part.Height.Pad = 1, hi-lo, rows, max(0, -start)
		if !a.Project.present() {
			filtered, e.Residual = a.y[pixel*a.OutChannels:], from(e.Residual, pixel*a.OutChannels)
		}
		d := newDepthwiseArgs(a.Stop, &part, filtered, wide, a.Depthwise.Weights.Data, e)
		d.rows(0, rows)
		if a.Project.present() {
			a.Project.pointwise(a.Stop, a.y[pixel*a.Project.Weights.Cols:], filtered[:rows*outRow], pixel, true)
		}
	}
}
