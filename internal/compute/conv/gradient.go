package conv

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
)

// InputGradient sets dx to the gradient of the input, given the gradient dy of the output.
func InputGradient[T Number](stop team.Stop, s *Shape, dx, w, dy []T) {
	if s.IsDepthwise() {
		depthwiseInputGradient(stop, s, dx, w, dy)
		return
	}
	if dx, w, dy := as32(dx), as32(w), as32(dy); dx != nil {
		back, m := s.backwards()
		if s.isSparse(dy, back.cost(m)) && isFinite(w) {
			sparseInputGradient(stop, s, dx, w, dy)
			return
		}
		if m != methodDirect && winogradInputGradient(stop, &back, m, dx, w, dy) {
			return
		}
	}
	directInputGradient(stop, s, dx, w, dy)
}

// FilterGradient sets dw to the gradient of the filter, given the gradient dy of the output. The padding counts as zeros.
func FilterGradient[T Number](stop team.Stop, s *Shape, dw, x, dy []T) {
	if s.IsDepthwise() {
		depthwiseFilterGradient(stop, s, dw, x, dy)
		return
	}
	if dw, x, dy := as32(dw), as32(x), as32(dy); dw != nil {
		m := s.filterGradientMethod()
		if s.isSparse(dy, s.cost(m)) && isFinite(x) {
			sparseFilterGradient(stop, s, dw, x, dy)
			return
		}
		if m != methodDirect && winogradFilterGradient(stop, s, m, dw, x, dy) {
			return
		}
	}
	chunk := max(1, imageCache/s.inSize(), 512/s.outPixels())
	sum(stop, dw, s.Batch, chunk, func(dw []T, lo, hi int) { directFilterGradient(stop, s, dw, x, dy, lo, hi) })
}

// DropPadding takes from the result dw of [FilterGradient] the NaNs that came from an infinity or a NaN of dy that met
// the padding, by summing again without that.
func DropPadding[T Number](stop team.Stop, s *Shape, dw, x, dy []T) {
	if !s.padded() || !slices.ContainsFunc(dw, func(v T) bool { return v != v }) {
		return
	}
	clear(dw)
	w, size := &s.Width, s.InChannels/s.Groups*s.OutChannels
	for row := range s.Batch * s.Depth.Out * s.Height.Out {
		s.eachWindowRow(row, func(tapRow, inRow int) {
			w.eachRun(0, w.Out, 1, func(tap, _, o, count int) {
				for g := range s.Groups {
					a := group(s, x[(inRow*w.In+w.input(o, tap))*s.InChannels:], count, s.InChannels, g)
					a.RowStride *= w.Stride
					p := gemm.Product[T]{
						C: group(s, dw[(tapRow*w.Window+tap)*size:], a.Cols, s.OutChannels, g), A: a.Transposed(),
						B: group(s, dy[(row*w.Out+o)*s.OutChannels:], count, s.OutChannels, g), Stop: stop,
					}
					p.Residual = p.C.Data
					p.Run()
				}
			})
		})
	}
}

// input returns what a tap of output o reads.
func (a *Axis) input(o, tap int) int { return o*a.Stride + tap*a.Dilation - a.Pad }

// readers returns the outputs among [from, to) whose tap reads the image.
func (a *Axis) readers(from, to, tap int) (lo, hi int) {
	lo, hi = max(0, -a.input(0, tap)), max(0, a.In-a.input(0, tap))
	if a.Stride > 1 {
		lo, hi = ints.CeilDiv(lo, a.Stride), ints.CeilDiv(hi, a.Stride)
	}
	return min(max(lo, from), to), max(min(hi, to), from)
}

// eachRun covers the taps of the outputs [from, to) that read the image. It calls visit for up to most neighbouring
// taps at a time, with count > 0 outputs from o.
func (a *Axis) eachRun(from, to, most int, visit func(tap, taps, o, count int)) {
	for first := 0; first < a.Window; first += most {
		taps := min(most, a.Window-first)
		lo, _ := a.readers(from, to, first)
		_, hi := a.readers(from, to, first+taps-1)
		if lo < hi {
			visit(first, taps, lo, hi-lo)
		} else {
			lo, hi = to, to
		}
		for tap := first; tap < first+taps && hi-lo < to-from; tap++ {
			begin, end := a.readers(from, to, tap)
			if begin < min(lo, end) {
				visit(tap, 1, begin, min(lo, end)-begin)
			}
			if hi < end {
				visit(tap, 1, hi, end-hi)
			}
		}
	}
}

// eachWindowRow calls visit with each row of the window that reads the image for a row of outputs, and the row that it
// reads. Rows are counted through the depth and the batch.
func (s *Shape) eachWindowRow(row int, visit func(tapRow, inRow int)) {
	d, h := &s.Depth, &s.Height
	layer, oh := row/h.Out, row%h.Out
	n, od := layer/d.Out, layer%d.Out
	front, back := d.taps(od)
	top, bottom := h.taps(oh)
	for i := front; i < back; i++ {
		for j := top; j < bottom; j++ {
			visit(i*h.Window+j, (n*d.In+d.input(od, i))*h.In+h.input(oh, j))
		}
	}
}

// sum sets total to what add accumulates over [0, n), at most chunk items at a time. A total too small to share out
// is summed in several parts, whose number does not depend on the number of threads.
func sum[T Number](stop team.Stop, total []T, n, chunk int, add func(total []T, lo, hi int)) {
	const maxParts, partsMemory = 8, 320 << 10
	grain := ints.CeilDiv(n, max(1, min(maxParts, partsMemory/len(total), ints.CeilDiv(n, chunk))))
	others, buffer := scratch.Get[T]((team.Tiles(n, grain) - 1) * len(total))
	defer buffer.Release()
	stop.For(n, grain, func(lo, hi int) {
		part := total
		if lo > 0 {
			part = others[(lo/grain-1)*len(total):][:len(total)]
		}
		clear(part)
		for chunk := ints.CeilDiv(hi-lo, ints.CeilDiv(hi-lo, chunk)); lo < hi; lo += chunk {
			add(part, lo, min(lo+chunk, hi))
		}
	})
	for i := 0; i < len(others); i += len(total) {
		gemm.Add(total, others[i:])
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
		starts, within := part.steps(dense.SizeOf[T]())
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
			if g == 0 {
				clear(dx[lo*s.inSize() : hi*s.inSize()])
			}
			p, end, chunk := p, hi*s.outPixels(), max(48, imageCache/2/s.filterRows()/48*48)
			windows, buffer := scratch.Get[T](chunk * s.filterRows())
			defer buffer.Release()
			for pixel := lo * s.outPixels(); pixel < end; pixel += chunk {
				rows := min(chunk, end-pixel)
				p.C = gemm.RowMajor(windows, rows, s.filterRows())
				p.A = group(s, dy[pixel*s.OutChannels:], rows, s.OutChannels, g)
				p.Run()
				addWindows(s, dx[g*s.InChannels/s.Groups:], windows, pixel, pixel+rows)
			}
		})
		buffer.Release()
	}
}

// minAddedChannels is the fewest that are added in vectors. With fewer, each would wait for the store before it.
const minAddedChannels = 5

// addWindows adds one group's gradients of the windows of the output pixels [lo, hi) to the inputs that they cover.
func addWindows[T Number](s *Shape, dx, windows []T, lo, hi int) {
	w, channels, size, most := &s.Width, s.InChannels/s.Groups, dense.SizeOf[T](), 1
	few := channels < minAddedChannels
	if s.Groups == 1 && w.Dilation == 1 && !few { // a row of the window is contiguous
		most = w.Window
	}
	add, pitch, length := tapKernelsOf[T]().add, w.Stride*s.InChannels, s.filterRows()
	a := tapArgs{xStep: pitch * size, dyStep: length * size, rows: 1}
	for row := lo / w.Out; row*w.Out < hi; row++ {
		s.eachWindowRow(row, func(tapRow, inRow int) {
			w.eachRun(max(0, lo-row*w.Out), min(w.Out, hi-row*w.Out), most, func(tap, taps, o, count int) {
				a.pixels, a.channels = count, taps*channels
				to := dx[(inRow*w.In+w.input(o, tap))*s.InChannels:][:(count-1)*pitch+a.channels]
				from := windows[(row*w.Out+o-lo)*length+(tapRow*w.Window+tap)*channels:][:(count-1)*length+a.channels]
				if a.x, a.dy = pointer(to), pointer(from); !few {
					add(scratch.OnStack(&a))
					return
				}
				for c := range channels {
					for i, j := c, c; i < len(to); i, j = i+pitch, j+length {
						to[i] += from[j]
					}
				}
			})
		})
	}
}
