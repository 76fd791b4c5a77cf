package conv

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// A spanner runs depthwise kernels of one width and element type.
type spanner struct {
	vector, rest func(*spanArgs) // for whole vectors of channels, and for the channels that remain
	vectorBytes  int
	pixelBytes   int
	downwards    bool // a call goes down some rows, a few channels at a time, rather than across one
}

// Going down keeps the rows that windows share in the first-level cache, where they are too long to stay there whole. It
// is slower for an image that has to be streamed from beyond the second level.
const (
	downRows, downChannelBytes = 16, 256
	longRows, cachedImage      = 20 << 10, 640 << 10 // bytes
)

// newSpanner returns the spanner for a window, and false if the window has no kernel of its own.
func newSpanner[T Number](channels, taps, stride int) (spanner, bool) {
	s := spanner{pixelBytes: channels * dense.SizeOf[T]()}
	table, whole := &kernels.spans, s.pixelBytes-s.pixelBytes%(4*kernels.lanes)
	switch any(T(0)).(type) {
	case float32:
		s.rest, s.vectorBytes = spanPortable[float32], whole
	case float64:
		s.rest, s.vectorBytes, table = spanPortable[float64], whole, &kernels.spans64
	case int32:
		s.rest = spanPortable[int32]
	default:
		s.rest = spanPortable[int64]
	}
	if taps < len(table) && stride <= len(table[0]) {
		s.vector = table[taps][stride-1]
	}
	return s, s.vector != nil
}

func (s *spanner) run(a *spanArgs) {
	chunk := s.vectorBytes
	if s.downwards {
		chunk = downChannelBytes
	}
	if a.channelBytes = s.vectorBytes; 0 < s.vectorBytes && s.vectorBytes <= chunk {
		s.vector(scratch.OnStack(a))
	} else {
		for first := 0; first < s.vectorBytes; first += chunk {
			a.runChannels(s.vector, first, min(first+chunk, s.vectorBytes))
		}
	}
	switch {
	case s.vectorBytes == s.pixelBytes:
	case s.vectorBytes > 0 && a.residual != a.y: // a last vector may overlap the others, and compute some sums again
		a.runChannels(s.vector, s.pixelBytes-4*kernels.lanes, s.pixelBytes)
	default:
		a.runChannels(s.rest, s.vectorBytes, s.pixelBytes)
	}
}

// runChannels runs a kernel on the bytes [lo, hi) of each pixel.
func (a *spanArgs) runChannels(kernel func(*spanArgs), lo, hi int) {
	part := *a
	part.channelBytes = hi - lo
	for _, p := range [...]*unsafe.Pointer{&part.x, &part.w, &part.y, &part.residual, &part.bias} {
		if *p != nil {
			*p = unsafe.Add(*p, lo)
		}
	}
	kernel(scratch.OnStack(&part))
}

// depthwiseArgs is a depthwise convolution with a multiplier of 1. A window without a kernel of its own is summed
// one column at a time.
type depthwiseArgs struct {
	spanner
	height, width           Axis
	taps                    int // columns of the window that a kernel sums
	y, x, w, bias, residual []byte
	activation              vec.Activation
	stop                    team.Stop
}

func depthwise[T Number](stop team.Stop, s *Shape, y, x, w []T, e gemm.Epilogue[T]) {
	x, buffer := repeatChannels(s, x)
	defer buffer.Release()
	if s.isPicture() && e.Residual == nil && as32(y) != nil && isFinite(as32(w)[:s.taps()*s.OutChannels]) {
		picture(stop, s, as32(y), as32(x), as32(w), as32(e.Bias), e.Activation)
		return
	}
	if s.OutChannels < kernels.lanes && as32(y) != nil && e.Residual == nil {
		fewChannels(stop, s, y, x, w, e)
		return
	}
	a := newDepthwiseArgs(stop, s, y, x, w, e)
	rows, grain := s.Batch*s.Height.Out, team.Grain(s.Width.Out*s.OutChannels*s.taps()/8)
	if a.downwards {
		grain = max(grain, ints.CeilDiv(rows, ints.RoundUp(ints.CeilDiv(rows, downRows), team.Size())))
	}
	depthwiseLoop.Run(stop, rows, grain, a)
}

// fewChannels fills up a vector with channels of zeros, which is much quicker than doing without vectors.
func fewChannels[T Number](stop team.Stop, s *Shape, y, x, w []T, e gemm.Epilogue[T]) {
	wide, channels, lanes := *s, s.OutChannels, kernels.lanes
	wide.Batch, wide.InChannels, wide.OutChannels, wide.Groups = 1, lanes, lanes, lanes
	memory, buffer := scratch.Get[T](wide.outSize() + wide.inSize() + (s.taps()+1)*lanes)
	defer buffer.Release()
	clear(memory[wide.outSize():])
	rest := memory[wide.outSize():]
	widen := func(values []T, at int) []T {
		gemm.Copy(rest[at:], lanes, gemm.RowMajor(values, len(values)/channels, channels))
		return rest[at:]
	}
	w, e.Bias = widen(w, wide.inSize()), widen(e.Bias[:min(len(e.Bias), channels)], len(rest)-lanes)
	result := gemm.Matrix[T]{Data: memory, Rows: s.outPixels(), Cols: channels, RowStride: lanes, ColStride: 1}
	for n, size := 0, s.inPixels()*channels; n < s.Batch; n++ {
		depthwise(stop, &wide, memory, widen(x[n*size:][:size], 0), w, e)
		gemm.Copy(y[n*s.outSize():], channels, result)
	}
}

func newDepthwiseArgs[T Number](stop team.Stop, s *Shape, y, x, w []T, e gemm.Epilogue[T]) depthwiseArgs {
	a := depthwiseArgs{
		height: s.Height, width: s.Width, taps: s.Width.Window, activation: e.Activation, stop: stop,
		y: bytesOf(y[:s.Batch*s.outSize()]), x: bytesOf(x[:s.Batch*s.inPixels()*s.OutChannels]),
		w: bytesOf(w[:s.taps()*s.OutChannels]), residual: bytesOf(e.Residual),
	}
	if e.Bias != nil {
		a.bias = bytesOf(e.Bias[:s.OutChannels])
	}
	var ok bool
	if a.spanner, ok = newSpanner[T](s.OutChannels, a.taps, s.Width.Stride); !ok || s.Width.Dilation > 1 {
		a.taps = 1
		a.spanner, _ = newSpanner[T](s.OutChannels, 1, 1)
	}
	h := &s.Height
	a.downwards = h.Window > h.Stride && h.Window*s.Width.In*a.pixelBytes > longRows && s.inPixels()*a.pixelBytes <= cachedImage
	return a
}

var depthwiseLoop = team.Loop[depthwiseArgs]{Body: (*depthwiseArgs).rows}

// rows computes the output rows [lo, hi), counted through the batch.
func (d *depthwiseArgs) rows(lo, hi int) {
	h, w, pixel := &d.height, &d.width, d.pixelBytes
	a := spanArgs{
		xRowStep: h.Dilation * w.In * pixel, xNext: spanPixels * w.Stride * pixel, wRowStep: w.Window * pixel,
		wStep: pixel, yStep: pixel, yNext: spanPixels * pixel, taps: d.taps, stride: w.Stride,
		lo: d.activation.Alpha, hi: d.activation.Beta,
	}
	columnStep, most := 1, 1
	if d.taps == 1 {
		columnStep, a.stride = w.Stride, 1
	}
	if d.downwards {
		most, a.xNext, a.yNext = downRows, h.Stride*w.In*pixel, w.Out*pixel
	}
	a.xStep = columnStep * pixel
	for r, down := lo, 0; r < hi; r += down {
		image, row := r/h.Out, r%h.Out
		top, bottom := h.taps(row)
		for down = 1; down < min(most, hi-r, h.Out-row); down++ {
			if first, end := h.taps(row + down); first != top || end != bottom {
				break
			}
		}
		if a.rows = max(0, bottom-top); a.rows == 0 {
			top, a.x = 0, nil
		} else {
			a.x = pointer(d.x[(image*h.In+row*h.Stride+top*h.Dilation-h.Pad)*w.In*pixel:])
		}
		y := d.y[r*w.Out*pixel:][:down*w.Out*pixel]
		residual := from(d.residual, r*w.Out*pixel)
		a.bias, a.clamp = pointer(d.bias), 0
		for tap := 0; tap < w.Window; tap += d.taps {
			d.stop.Check()
			if tap+d.taps == w.Window && d.activation.Kind == vec.KindClamp {
				a.clamp = 1
			}
			a.w = pointer(d.w[(top*w.Window+tap)*pixel:])
			d.spans(&a, y, residual, tap*w.Dilation-w.Pad, columnStep, down)
			a.bias, residual = nil, y
		}
		if d.activation.Kind > vec.KindClamp {
			values := unsafe.Slice((*float32)(pointer(y)), len(y)/4)
			d.activation.Apply(values, values)
		}
	}
}

// spans computes so many rows of output, whose kernel's columns are input pixels origin, origin+step and so on.
func (d *depthwiseArgs) spans(a *spanArgs, y, residual []byte, origin, step, rows int) {
	begin, end := max(0, -origin), max(0, d.width.In-origin) // the columns that exist
	if step > 1 {
		begin, end = ints.CeilDiv(begin, step), ints.CeilDiv(end, step)
	}
	for p, n := 0, 0; p < d.width.Out; p += n * spanPixels {
		a.pixels, n = min(spanPixels, d.width.Out-p), 1
		first, columns := p*a.stride, (a.pixels-1)*a.stride+a.taps
		lo, hi := min(max(0, begin-first), columns), min(max(0, end-first), columns)
		for !d.downwards && lo == 0 && p+(n+1)*spanPixels <= d.width.Out && first+n*spanPixels*a.stride+columns <= end {
			n++
		}
		a.count, a.columns, a.xStart = n*rows, (1<<hi-1)&^(1<<lo-1), (origin+first*step)*d.pixelBytes
		a.y, a.residual = pointer(y[p*d.pixelBytes:]), pointer(from(residual, p*d.pixelBytes))
		d.run(a)
	}
}

// repeatChannels returns x with a channel for each output channel, and a buffer to release after its use.
func repeatChannels[T Number](s *Shape, x []T) ([]T, *scratch.Buffer) {
	multiplier := s.OutChannels / s.InChannels
	if multiplier == 1 {
		return x, nil
	}
	repeated, buffer := scratch.Get[T](len(x) * multiplier)
	for i, v := range x {
		for j := range multiplier {
			repeated[i*multiplier+j] = v
		}
	}
	return repeated, buffer
}
