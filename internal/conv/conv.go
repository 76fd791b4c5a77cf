package conv

import (
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/gemm"
	"github.com/runnel-ml/runnel/internal/scratch"
	"github.com/runnel-ml/runnel/internal/team"
)

// Method is a way to compute a float32 convolution. Shapes with the same method and groups can share a [Filter].
type Method uint8

// The Winograd methods are numbered by the side of their output tiles.
const (
	methodDirect    Method = 0
	methodDepthwise Method = 1
	methodWinograd2 Method = 2
	methodWinograd4 Method = 4
)

// Method returns the fastest method for a filter that is prepared once.
func (s *Shape) Method() Method { return s.method(true) }

// NeedsFilter reports whether the method gains from a prepared [Filter].
func (m Method) NeedsFilter() bool { return m != methodDepthwise }

func (s *Shape) method(prepared bool) Method {
	if s.depthwise() {
		return methodDepthwise
	}
	return s.winogradMethod(prepared)
}

// Filter is a float32 filter in the form that one method reads. It is safe for concurrent use.
type Filter struct {
	method Method
	parts  []gemm.Packed // one for each group, or for each plane of a Winograd method
}

// Prepare returns w in the form for s.Method(), which needs a filter.
func Prepare(s *Shape, w []float32) *Filter {
	f := &Filter{method: s.Method()}
	f.fill(s, w, false, scratch.Aligned[float32](f.method.filterLen(s)))
	return f
}

// IsProduct reports whether the convolution's method reads its filter as one packed matrix.
func (s *Shape) IsProduct() bool { return s.Groups == 1 && s.Method() == methodDirect }

// FilterOf returns the filter of a convolution that [Shape.IsProduct].
func FilterOf(p *gemm.Packed) Filter { return Filter{methodDirect, unsafe.Slice(p, 1)} }

// Bytes returns the memory that f occupies.
func (f *Filter) Bytes() int { return len(f.parts) * f.parts[0].Bytes() }

func (m Method) filterLen(s *Shape) int {
	if m == methodDirect {
		return s.Groups * gemm.PackedLen(s.filterRows(), s.OutChannels/s.Groups)
	}
	return m.planes() * gemm.PackedLen(s.InChannels, s.OutChannels)
}

// fill packs w into memory. If mirror is set, w is the filter of the convolution whose input gradient s computes.
func (f *Filter) fill(s *Shape, w []float32, mirror bool, memory []float32) {
	parts, part := s.Groups, func(g int) gemm.Matrix[float32] { return group(s, w, s.filterRows(), s.OutChannels, g) }
	if f.method != methodDirect {
		size := s.InChannels * s.OutChannels
		planes, buffer := scratch.Get[float32](f.method.planes() * size)
		defer buffer.Release()
		transform := f.method.filterTransform(mirror)
		gemm.Mul(gemm.RowMajor(planes, transform.Rows, size), transform, gemm.RowMajor(w, 9, size))
		parts, part = f.method.planes(), func(i int) gemm.Matrix[float32] {
			if mirror {
				return gemm.RowMajor(planes[i*size:], s.OutChannels, s.InChannels).Transposed()
			}
			return gemm.RowMajor(planes[i*size:], s.InChannels, s.OutChannels)
		}
	}
	if cap(f.parts) < parts {
		f.parts = make([]gemm.Packed, parts)
	}
	f.parts = f.parts[:parts]
	for i := range f.parts {
		f.parts[i].Fill(memory[i*(len(memory)/parts):], part(i))
	}
}

// Forward sets y to the convolution of x, where s has the method that f was prepared for.
func (f *Filter) Forward(s *Shape, y, x []float32, e gemm.Epilogue[float32]) {
	if f.method == methodDirect {
		direct(s, y, x, nil, f.parts, e)
	} else {
		winograd(s, y, x, f, e)
	}
}

var spareFilters = sync.Pool{New: func() any { return new(Filter) }}

// forwardOnce prepares a filter in scratch memory and applies it.
func forwardOnce(m Method, s *Shape, y, x, w []float32, mirror bool, e gemm.Epilogue[float32]) {
	memory, buffer := scratch.Get[float32](m.filterLen(s))
	defer buffer.Release()
	f, _ := spareFilters.Get().(*Filter)
	defer spareFilters.Put(f)
	f.method = m
	f.fill(s, w, mirror, memory)
	f.Forward(s, y, x, e)
}

// as32 returns s if T is float32, and otherwise nil.
func as32[T Number](s []T) []float32 {
	same, _ := any(s).([]float32)
	return same
}

// Forward sets y to the convolution of x with w, followed by an epilogue. A depthwise one takes no scale.
func Forward[T Number](s *Shape, y, x, w []T, e gemm.Epilogue[T]) {
	switch m := s.method(false); {
	case m == methodDepthwise:
		depthwise(s, y, x, w, e)
	case as32(y) == nil || m == methodDirect && (s.Batch == 1 || s.pointwise()):
		direct(s, y, x, w, nil, e)
	default:
		e := gemm.Epilogue[float32]{
			Scale: e.Scale, Bias: as32(e.Bias), Residual: as32(e.Residual), Activation: e.Activation,
		}
		forwardOnce(m, s, as32(y), as32(x), as32(w), false, e)
	}
}

// InputGradient sets dx to the gradient of the input, given the gradient dy of the output.
func InputGradient[T Number](s *Shape, dx, w, dy []T) {
	back := Shape{s.Batch, Flat, s.Height.mirrored(), s.Width.mirrored(), s.OutChannels, s.InChannels, s.Groups}
	switch m := s.method(false); {
	case m == methodDepthwise:
		depthwiseInputGradient(s, dx, w, dy)
	case m == methodDirect || as32(dx) == nil:
		directInputGradient(s, dx, w, dy)
	default:
		forwardOnce(m, &back, as32(dx), as32(dy), as32(w), true, gemm.Epilogue[float32]{})
	}
}

// FilterGradient sets dw to the gradient of the filter, given the gradient dy of the output.
func FilterGradient[T Number](s *Shape, dw, x, dy []T) {
	chunk := max(1, imageCache/s.inSize(), 512/s.outPixels())
	switch m := s.method(false); {
	case m == methodDepthwise:
		sum(dw, s.Batch, chunk, func(dw []T, lo, hi int) { depthwiseFilterGradient(s, dw, x, dy, lo, hi) })
	case m == methodDirect || as32(dw) == nil:
		sum(dw, s.Batch, chunk, func(dw []T, lo, hi int) { directFilterGradient(s, dw, x, dy, lo, hi) })
	default:
		winogradFilterGradient(s, m, as32(dw), as32(x), as32(dy))
	}
}

// sum sets total to what add accumulates over [0, n), at most chunk items at a time. A total too small to share out
// is summed in several parts, whose number does not depend on the number of threads.
func sum[T Number](total []T, n, chunk int, add func(total []T, lo, hi int)) {
	const maxParts, partsMemory = 8, 320 << 10
	grain := ceilDiv(n, max(1, min(maxParts, partsMemory/len(total), ceilDiv(n, chunk))))
	others, buffer := scratch.Get[T]((team.Tiles(n, grain) - 1) * len(total))
	defer buffer.Release()
	team.For(n, grain, func(lo, hi int) {
		part := total
		if lo > 0 {
			part = others[(lo/grain-1)*len(total):][:len(total)]
		}
		clear(part)
		for chunk := ceilDiv(hi-lo, ceilDiv(hi-lo, chunk)); lo < hi; lo += chunk {
			add(part, lo, min(lo+chunk, hi))
		}
	})
	for i := 0; i < len(others); i += len(total) {
		gemm.Add(total, others[i:])
	}
}
