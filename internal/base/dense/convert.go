package dense

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Conversions holds kernels that convert n elements as [Convert] does, by the dtype of dst and then of src. Any may be
// nil. The NaNs that they give may keep more of their payload.
type Conversions [Uint64 + 1][Uint64 + 1]func(dst, src unsafe.Pointer, n int)

var conversions = new(Conversions)

// UseConversions makes Convert prefer some kernels to its loops in Go. Package vec, which knows the processor, calls it
// during initialization.
func UseConversions(c *Conversions) { conversions = c }

// conversionLength is the most elements in one call of a kernel, which cannot be interrupted.
const conversionLength = 1 << 15

// Convert sets each element of dst to that of src, as a Go conversion would. Both have the same length and any numeric
// dtype or bool. A complex number loses its imaginary part on the way to a real type, and a float becomes an integer
// as [Truncate] says.
func Convert(dst, src Tensor) {
	to, from := dst.DType(), src.DType()
	if from.Storage() == to.Storage() {
		Copy(dst, 0, src, 0, src.Len())
		return
	}
	for done, n := 0, dst.Len(); done == 0 || done < n; done += conversionLength {
		ConvertAt(unsafe.Add(dst.data, done*to.Size()), unsafe.Add(src.data, done*from.Size()), to, from,
			min(conversionLength, n-done))
	}
}

// ConvertAt is Convert for n elements at two addresses. It may not be interruptible, so n should be some tens of
// thousands at most.
//
//go:noinline
func ConvertAt(dst, src unsafe.Pointer, to, from DType, n int) {
	to, from = to.Storage(), from.Storage()
	if kernel := conversions[to][from]; kernel != nil {
		kernel(dst, src, n)
	} else {
		convertInGo(Tensor{data: dst}.view(to, nil, n), Tensor{data: src}.view(from, nil, n))
	}
}

// convertInGo takes tensors without shapes.
func convertInGo(dst, src Tensor) {
	switch from, to := src.DType(), dst.DType(); {
	case from == to, to.IsInteger() && (from.IsInteger() || from == Bool) && to.Size() == from.Size():
		copy(dst.Bytes(), src.Bytes())
	case from == Float16 && to == Float32:
		each(Data[float32](dst), Data[F16](src), F16.Float32)
	case from == BFloat16 && to == Float32:
		each(Data[float32](dst), Data[BF16](src), BF16.Float32)
	case from == Float32 && to == Float16:
		each(Data[F16](dst), Data[float32](src), ToF16)
	case from == Float32 && to == BFloat16:
		each(Data[BF16](dst), Data[float32](src), ToBF16)
	case from.IsHalf() || to.IsHalf():
		convertVia(dst, src, Float32)
	case from == Complex64 && to == Complex128:
		ConvertAt(dst.data, src.data, Float64, Float32, 2*src.Len())
	case from == Complex128 && to == Complex64:
		ConvertAt(dst.data, src.data, Float32, Float64, 2*src.Len())
	case from == Complex64 && to == Float32:
		realParts(Data[float32](dst), unsafe.Slice((*[2]float32)(src.data), src.Len()))
	case from == Complex128 && to == Float64:
		realParts(Data[float64](dst), unsafe.Slice((*[2]float64)(src.data), src.Len()))
	case from == Float32 && to == Complex64:
		fromRealParts(unsafe.Slice((*[2]float32)(dst.data), dst.Len()), Data[float32](src))
	case from == Float64 && to == Complex128:
		fromRealParts(unsafe.Slice((*[2]float64)(dst.data), dst.Len()), Data[float64](src))
	case from == Complex64 || to == Complex64:
		convertVia(dst, src, Float32)
	case from == Complex128 || to == Complex128:
		convertVia(dst, src, Float64)
	default:
		convertReal(dst, src)
	}
}

// As returns t converted to dtype, or t itself if it has that dtype.
func (t Tensor) As(dtype DType) Tensor {
	if t.DType() == dtype {
		return t
	}
	c := (*Pool)(nil).New(dtype, t.Shape())
	Convert(c, t)
	return c
}

// Ints returns a copy of the elements of an integer tensor.
func (t Tensor) Ints() []int { return t.AppendInts(make([]int, 0, t.Len())) }

// AppendInts appends the elements of an integer tensor to dst.
func (t Tensor) AppendInts(dst []int) []int {
	if t.DType() == Int32 {
		for _, v := range Data[int32](t) {
			dst = append(dst, int(v))
		}
		return dst
	}
	for _, v := range Data[int64](t.As(Int64)) {
		dst = append(dst, int(v))
	}
	return dst
}

// Int returns the element of an integer tensor at a flat index.
func (t Tensor) Int(i int) int {
	if t.DType() == Int32 {
		return int(Data[int32](t)[i])
	}
	return int(Data[int64](t.Slice(i, nil).As(Int64))[0])
}

// Float returns the element of a real tensor at a flat index.
func (t Tensor) Float(i int) float64 {
	if t.DType() == Float32 {
		return float64(Data[float32](t)[i])
	}
	return Data[float64](t.Slice(i, nil).As(Float64))[0]
}

// SetInts fills an integer tensor from values.
func (t Tensor) SetInts(values []int) {
	switch t.DType() {
	case Int32:
		cast(Data[int32](t), values)
	case Int64:
		cast(Data[int64](t), values)
	default:
		Convert(t, OfInts(Int64, values))
	}
}

// OfInts returns a vector of the given numeric dtype with a copy of values.
func OfInts(dtype DType, values []int) Tensor {
	t := New(dtype, len(values))
	t.SetInts(values)
	return t
}

func realParts[T Float](dst []T, src [][2]T) {
	for i := range src[:len(dst)] {
		dst[i] = src[i][0]
	}
}

func fromRealParts[T Float](dst [][2]T, src []T) {
	for i, v := range src[:len(dst)] {
		dst[i][0], dst[i][1] = v, 0
	}
}

// convertVia converts in blocks, through Float32 or Float64.
func convertVia(dst, src Tensor, via DType) {
	var room [256]float64
	middle, to, from := unsafe.Pointer(&scratch.OnStack(&room)[0]), dst.DType(), src.DType()
	for done := 0; done < dst.Len(); done += len(room) {
		n := min(len(room), dst.Len()-done)
		ConvertAt(middle, unsafe.Add(src.data, done*from.Size()), via, from, n)
		ConvertAt(unsafe.Add(dst.data, done*to.Size()), middle, to, via, n)
	}
}

func each[D, S any](dst []D, src []S, f func(S) D) {
	for i, v := range src[:len(dst)] {
		dst[i] = f(v)
	}
}

func cast[D Real, S Real | int](dst []D, src []S) {
	for i, v := range src[:len(dst)] {
		dst[i] = D(v)
	}
}

func convertReal(dst, src Tensor) {
	switch src.DType().Storage() {
	case Float32:
		convertFrom(dst, Data[float32](src))
	case Float64:
		convertFrom(dst, Data[float64](src))
	case Int8:
		convertFrom(dst, Data[int8](src))
	case Int16:
		convertFrom(dst, Data[int16](src))
	case Int32:
		convertFrom(dst, Data[int32](src))
	case Int64:
		convertFrom(dst, Data[int64](src))
	case Uint8, Bool:
		convertFrom(dst, Data[uint8](src))
	case Uint16:
		convertFrom(dst, Data[uint16](src))
	case Uint32:
		convertFrom(dst, Data[uint32](src))
	case Uint64:
		convertFrom(dst, Data[uint64](src))
	default:
		panic(status.Invalidf("a tensor of dtype %s holds no numbers", src.DType()))
	}
}

func convertFrom[S Real](dst Tensor, src []S) {
	switch dst.DType().Storage() {
	case Float32:
		cast(Data[float32](dst), src)
	case Float64:
		cast(Data[float64](dst), src)
	case Int8:
		castToInteger(Data[int8](dst), src)
	case Int16:
		castToInteger(Data[int16](dst), src)
	case Int32:
		castToInteger(Data[int32](dst), src)
	case Int64:
		castToInteger(Data[int64](dst), src)
	case Uint8:
		castToInteger(Data[uint8](dst), src)
	case Uint16:
		castToInteger(Data[uint16](dst), src)
	case Uint32:
		castToInteger(Data[uint32](dst), src)
	case Uint64:
		castToInteger(Data[uint64](dst), src)
	case Bool:
		each(Data[bool](dst), src, func(v S) bool { return v != 0 })
	default:
		panic(status.Invalidf("a tensor of dtype %s cannot hold numbers", dst.DType()))
	}
}
