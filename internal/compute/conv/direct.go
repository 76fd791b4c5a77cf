package conv

import (
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
)

// The direct method is one matrix product per group, whose left operand is read in place through two tables of
// offsets: where each window begins, and where each of its parts lies within it.

// A step is one digit of a table of offsets.
type step struct{ count, bytes int }

// offsets returns every sum of a multiple of each step, the last step varying fastest.
func offsets(steps ...step) ([]int, *scratch.Buffer) {
	n := 1
	for _, s := range steps {
		n *= s.count
	}
	table, buffer := scratch.Get[int](n)
	table[0], n = 0, 1
	for i := len(steps) - 1; i >= 0; i-- {
		for to, s := n, steps[i]; to < n*s.count; to++ {
			table[to] = table[to-n] + s.bytes
		}
		n *= steps[i].count
	}
	return table, buffer
}

// steps returns the digits of the offsets of windows (image, depth, height, width) and of the elements within a window
// (depth, height, width, channel), for images without padding.
func (s *Shape) steps(elementSize int) (windows, within [4]step) {
	bytes := s.InChannels * elementSize
	within[3] = step{s.InChannels / s.Groups, elementSize}
	for i, a := range []Axis{s.Width, s.Height, s.Depth} {
		windows[3-i], within[2-i] = step{a.Out, a.Stride * bytes}, step{a.Window, a.Dilation * bytes}
		bytes *= a.In
	}
	windows[0] = step{s.Batch, bytes}
	return windows, within
}

// direct convolves x with w, or with its packed groups if there are any.
func direct[T Number](stop team.Stop, s *Shape, y, x, w []T, packed []gemm.Packed, e gemm.Epilogue[T], serial bool) {
	chunk := s.Batch
	if !s.pointwise() {
		chunk = max(1, imageCache/s.inSize(), 256/s.outPixels())
	}
	for lo := 0; lo < s.Batch; lo += chunk {
		part, padded, buffer := images(stop, s, x, lo, min(lo+chunk, s.Batch))
		var windows gemm.Windows
		var rowBuffer, runBuffer *scratch.Buffer
		if !part.pointwise() {
			starts, within := part.steps(gemm.SizeOf[T]())
			runs := within[:3]
			if s.Groups == 1 && s.Width.Dilation == 1 { // a row of the window is contiguous
				runs = within[:2]
			}
			windows.Rows, rowBuffer = offsets(starts[:]...)
			windows.Runs, runBuffer = offsets(runs...)
		}
		for g := range s.Groups {
			rows, first := part.Batch*s.outPixels(), g*s.OutChannels/s.Groups
			p := gemm.Product[T]{
				C:       group(s, y[lo*s.outSize():], rows, s.OutChannels, g),
				A:       group(s, padded, rows, s.InChannels, g),
				Windows: windows,
				Serial:  serial,
				Stop:    stop,
				Epilogue: gemm.Epilogue[T]{
					Scale: from(e.Scale, first), Bias: from(e.Bias, first),
					Residual: from(e.Residual, lo*s.outSize()+first), Activation: e.Activation,
				},
			}
			p.A.Cols = s.filterRows()
			if packed != nil {
				p.Packed = &packed[g]
			} else {
				p.B = group(s, w, s.filterRows(), s.OutChannels, g)
			}
			p.Run()
		}
		buffer.Release()
		rowBuffer.Release()
		runBuffer.Release()
	}
}

// directFilterGradient adds to dw the gradient from the images [lo, hi). It is the product of the forward pass with
// the roles of the two tables swapped.
func directFilterGradient[T Number](stop team.Stop, s *Shape, dw, x, dy []T, lo, hi int) {
	part, padded, buffer := images(stop, s, x, lo, hi)
	defer buffer.Release()
	var windows gemm.Windows
	pixels, along := part.Batch*s.outPixels(), s.InChannels
	if !part.pointwise() {
		starts, within := part.steps(gemm.SizeOf[T]())
		var rowBuffer, runBuffer *scratch.Buffer
		windows.Rows, rowBuffer = offsets(within[:]...)
		defer rowBuffer.Release()
		windows.Runs, runBuffer = offsets(starts[:3]...)
		defer runBuffer.Release()
		along *= s.Width.Stride
	}
	for g := range s.Groups {
		p := gemm.Product[T]{
			C:       group(s, dw, s.filterRows(), s.OutChannels, g),
			A:       group(s, padded, pixels, s.InChannels, g).Transposed(),
			B:       group(s, dy[lo*s.outSize():], pixels, s.OutChannels, g),
			Windows: windows,
			Stop:    stop,
		}
		p.A.Rows, p.A.ColStride, p.Residual = s.filterRows(), along, p.C.Data
		p.Run()
	}
}

// directInputGradient multiplies dy by the transposed filter, which gives each window's gradient, and adds those up.
func directInputGradient[T Number](stop team.Stop, s *Shape, dx, w, dy []T) {
	if !s.pointwise() {
		clear(dx)
	}
	for g := range s.Groups {
		p := gemm.Product[T]{B: group(s, w, s.filterRows(), s.OutChannels, g).Transposed(), Stop: stop}
		if s.pointwise() {
			pixels := s.Batch * s.outPixels()
			gemm.Mul(stop, group(s, dx, pixels, s.InChannels, g), group(s, dy, pixels, s.OutChannels, g), p.B)
			continue
		}
		memory, buffer := scratch.Get[T](gemm.PackedLen[T](p.B.Rows, p.B.Cols))
		p.Packed = new(gemm.Packed)
		gemm.PackInto(p.Packed, memory, p.B)
		stop.For(s.Batch, max(1, 64/s.outPixels()), func(lo, hi int) {
			p, end, chunk := p, hi*s.outPixels(), max(48, imageCache/2/s.filterRows())
			windows, buffer := scratch.Get[T](chunk * s.filterRows())
			defer buffer.Release()
			for pixel := lo * s.outPixels(); pixel < end; pixel += chunk {
				rows := min(chunk, end-pixel)
				p.C = gemm.RowMajor(windows, rows, s.filterRows())
				p.A = group(s, dy[pixel*s.OutChannels:], rows, s.OutChannels, g)
				p.Run()
				for i := range rows {
					addWindow(s, dx[g*s.InChannels/s.Groups:], windows[i*s.filterRows():], pixel+i)
				}
			}
		})
		buffer.Release()
	}
}

// addWindow adds one group's gradient of the window of an output pixel to the input pixels that it covers.
func addWindow[T Number](s *Shape, dx, window []T, pixel int) {
	d, h, w, channels := &s.Depth, &s.Height, &s.Width, s.InChannels/s.Groups
	ow, oh, rest := pixel%w.Out, pixel/w.Out%h.Out, pixel/w.Out/h.Out
	od, n := rest%d.Out, rest/d.Out
	front, back := d.taps(od)
	top, bottom := h.taps(oh)
	left, right := w.taps(ow)
	run := 1
	if s.Groups == 1 && w.Dilation == 1 {
		run = max(1, right-left)
	}
	for i := front; i < back; i++ {
		for j := top; j < bottom; j++ {
			row := (n*d.In+od*d.Stride+i*d.Dilation-d.Pad)*h.In + oh*h.Stride + j*h.Dilation - h.Pad
			for k := left; k < right; k += run {
				to := (row*w.In + ow*w.Stride + k*w.Dilation - w.Pad) * s.InChannels
				gemm.Add(dx[to:to+run*channels], window[((i*h.Window+j)*w.Window+k)*channels:])
			}
		}
	}
}
