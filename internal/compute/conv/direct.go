package conv

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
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

// buffers is memory to release together.
type buffers [2]*scratch.Buffer

func (b buffers) release() {
	b[0].Release()
	b[1].Release()
}

// windows returns the tables of a convolution without padding, which are empty for a pointwise one.
func (s *Shape) windows(elementSize int) (w gemm.Windows, memory buffers) {
	if s.pointwise() {
		return w, memory
	}
	starts, within := s.steps(elementSize)
	runs := within[:3]
	if s.Groups == 1 && s.Width.Dilation == 1 { // a row of the window is contiguous
		runs = within[:2]
	}
	w.Rows, memory[0] = offsets(starts[:]...)
	w.Runs, memory[1] = offsets(runs...)
	return w, memory
}

// ofGroup returns the epilogue of the output from an element on, for the group that begins at a channel.
func ofGroup[T Number](e *gemm.Epilogue[T], element, channel int) gemm.Epilogue[T] {
	return gemm.Epilogue[T]{
		Scale: from(e.Scale, channel), Bias: from(e.Bias, channel), Residual: from(e.Residual, element+channel),
		Activation: e.Activation,
	}
}

// direct convolves x with w, or with its packed groups if there are any.
func direct[T Number](stop team.Stop, s *Shape, y, x, w []T, packed []gemm.Packed, e gemm.Epilogue[T], serial bool) {
	chunk := s.Batch
	if !s.pointwise() {
		chunk = max(1, imageCache/s.inSize(), 256/s.outPixels())
	}
	for lo := 0; lo < s.Batch; lo += chunk {
		part, padded, buffer := images(stop, s, x, lo, min(lo+chunk, s.Batch))
		windows, tables := part.windows(dense.SizeOf[T]())
		for g := range s.Groups {
			rows, first := part.Batch*s.outPixels(), g*s.OutChannels/s.Groups
			p := gemm.Product[T]{
				C:        group(s, y[lo*s.outSize():], rows, s.OutChannels, g),
				A:        group(s, padded, rows, s.InChannels, g),
				Windows:  windows,
				Serial:   serial,
				Stop:     stop,
				Epilogue: ofGroup(&e, lo*s.outSize(), first),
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
		tables.release()
	}
}
