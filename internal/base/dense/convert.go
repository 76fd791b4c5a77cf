package dense

import "github.com/runnel-ml/runnel/internal/base/status"

// Convert sets each element of dst to that of src, as a Go conversion would. Both have the same length and any numeric
// dtype or bool. A complex number loses its imaginary part on the way to a real type, and a float becomes an integer
// as [Truncate] says.
func Convert(dst, src Tensor) {
	from, to := src.DType().Storage(), dst.DType().Storage()
	switch {
	case from == to:
		Copy(dst, 0, src, 0, src.Len())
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
		cast(Data[float64](parts(dst)), Data[float32](parts(src)))
	case from == Complex128 && to == Complex64:
		cast(Data[float32](parts(dst)), Data[float64](parts(src)))
	case from == Complex128 && to == Float64:
		each(Data[float64](dst), Data[complex128](src), func(v complex128) float64 { return real(v) })
	case from == Float64 && to == Complex128:
		each(Data[complex128](dst), Data[float64](src), func(v float64) complex128 { return complex(v, 0) })
	case from == Complex64 || to == Complex64:
		convertVia(dst, src, Complex128)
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

func parts(t Tensor) Tensor {
	if t.DType() == Complex64 {
		return t.Bitcast(Float32, []int{2 * t.Len()})
	}
	return t.Bitcast(Float64, []int{2 * t.Len()})
}

func convertVia(dst, src Tensor, via DType) {
	middle := src.As(via)
	Convert(dst, middle)
	(*Pool)(nil).Release(middle)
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
