package conv

import (
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
)

// Method is a way to compute a float32 convolution. Shapes with the same method and groups can share a [Filter].
type Method uint8

// The Winograd methods are in the order of [tilings].
const (
	methodDirect Method = iota
	methodDepthwise
	methodWinograd2
	methodWinograd4
	methodWinograd5x5
)

// Method returns the fastest method for the forward pass. Since the method decides the last bits of the result, it is
// the same for a filter that is prepared once and for one that is prepared at each call.
func (s *Shape) Method() Method { return s.method(0) }

func (s *Shape) method(weightCost float64) Method {
	if s.IsDepthwise() {
		return methodDepthwise
	}
	return s.winogradMethod(weightCost)
}

// NeedsFilter reports whether the convolution gains from a prepared [Filter], which gives the same bits as [Forward].
func (s *Shape) NeedsFilter() bool { return !s.IsDepthwise() && s.OutChannels > 1 }

// Filter is a float32 filter in the form that one method reads. It is safe for concurrent use.
type Filter struct {
	method Method
	parts  []gemm.Packed // one for each group, or for each plane of a Winograd method
	guard  guard         // of a Winograd method
}

// Prepare returns w, which must not change afterwards, in the form for a convolution that [Shape.NeedsFilter].
func Prepare(s *Shape, w []float32) *Filter {
	f := new(Filter)
	f.choose(s.Method(), s, w)
	f.fill(s, w, scratch.Aligned[float32](f.method.filterLen(s)))
	return f
}

// IsProduct reports whether the convolution's method reads its filter as one packed matrix.
func (s *Shape) IsProduct() bool { return s.Groups == 1 && s.Method() == methodDirect }

// FilterOf returns the filter of a convolution that [Shape.IsProduct].
func FilterOf(p *gemm.Packed) Filter { return Filter{method: methodDirect, parts: unsafe.Slice(p, 1)} }

func (m Method) filterLen(s *Shape) int {
	if m == methodDirect {
		return s.Groups * gemm.PackedLen[float32](s.filterRows(), s.OutChannels/s.Groups)
	}
	return m.planes() * gemm.PackedLen[float32](s.terms(), s.OutChannels)
}

// choose gives f the method m, or the direct one if the values of w do not suit m.
func (f *Filter) choose(m Method, s *Shape, w []float32) {
	f.method = m
	if m != methodDirect && !f.guard.measure(s.byTaps(w), m.taps(), s.terms(), s.OutChannels) {
		f.method = methodDirect
	}
}

// fill packs w into memory.
func (f *Filter) fill(s *Shape, w, memory []float32) {
	parts, part := s.Groups, func(g int) gemm.Matrix[float32] { return group(s, w, s.filterRows(), s.OutChannels, g) }
	if f.method != methodDirect {
		size, transform := s.terms()*s.OutChannels, f.method.matrices().filter
		planes, buffer := scratch.Get[float32](f.method.planes() * size)
		defer buffer.Release()
		gemm.Mul(team.Never, gemm.RowMajor(planes, transform.Rows, size), transform, gemm.RowMajor(f.guard.taps, f.method.taps(), size))
		parts, part = f.method.planes(), func(i int) gemm.Matrix[float32] {
			return gemm.RowMajor(planes[i*size:], s.terms(), s.OutChannels)
		}
	}
	if cap(f.parts) < parts {
		f.parts = make([]gemm.Packed, parts)
	}
	f.parts = f.parts[:parts]
	for i := range f.parts {
		gemm.PackInto(&f.parts[i], memory[i*(len(memory)/parts):], part(i))
	}
}

// Forward sets y to the convolution of x, where s has the method that f was prepared for.
func (f *Filter) Forward(stop team.Stop, s *Shape, y, x []float32, e gemm.Epilogue[float32]) {
	switch {
	case s.Groups > 1 && s.Depth == Flat && !s.pointwise():
		(&joined{Shape: *s, Epilogue: e, stop: stop, filter: *f, y: y, x: x}).forwardGroups()
	case f.method == methodDirect && s.padded() && s.Depth == Flat:
		(&joined{Shape: *s, Epilogue: e, stop: stop, filter: *f, y: y, x: x}).forward()
	default:
		f.apply(stop, s, y, x, e, false)
	}
}

// apply is Forward on an image that is read in place. If serial is set, it keeps to the calling thread.
func (f *Filter) apply(stop team.Stop, s *Shape, y, x []float32, e gemm.Epilogue[float32], serial bool) {
	if f.method == methodDirect {
		direct(stop, s, y, x, nil, f.parts, e, serial)
	} else {
		winograd(stop, s, y, x, f, e, serial)
	}
}

var spareFilters = sync.Pool{New: func() any { return new(Filter) }}

// forwardOnce prepares a filter for m in scratch memory and applies it. It does nothing, and reports false, if the
// values of w do not suit m.
func forwardOnce(stop team.Stop, m Method, s *Shape, y, x, w []float32, e gemm.Epilogue[float32]) bool {
	f, _ := spareFilters.Get().(*Filter)
	defer func() {
		f.guard.taps = nil
		spareFilters.Put(f)
	}()
	if f.choose(m, s, w); f.method != m {
		return false
	}
	memory, buffer := scratch.Get[float32](m.filterLen(s))
	defer buffer.Release()
	f.fill(s, w, memory)
	f.Forward(stop, s, y, x, e)
	return true
}

// as32 returns s if T is float32, and otherwise nil.
func as32[T Number](s []T) []float32 {
	same, _ := any(s).([]float32)
	return same
}

// Forward sets y to the convolution of x with w, followed by an epilogue.
func Forward[T Number](stop team.Stop, s *Shape, y, x, w []T, e gemm.Epilogue[T]) {
	switch m := s.Method(); {
	case m == methodDepthwise:
		depthwise(stop, s, y, x, w, e)
	case s.InChannels == 1 && s.OutChannels == 1 && s.isPicture() && as32(y) != nil && e.Residual == nil && e.Scale == nil:
		picture(stop, s, as32(y), as32(x), as32(w), as32(e.Bias), e.Activation)
	case as32(y) == nil || m == methodDirect && (s.Batch == 1 && s.Groups == 1 || s.pointwise()):
		direct(stop, s, y, x, w, nil, e, false)
	default:
		e := gemm.Epilogue[float32]{
			Scale: e.Scale, Bias: as32(e.Bias), Residual: as32(e.Residual), Activation: e.Activation,
		}
		if !forwardOnce(stop, m, s, as32(y), as32(x), as32(w), e) {
			forwardOnce(stop, methodDirect, s, as32(y), as32(x), as32(w), e)
		}
	}
}
