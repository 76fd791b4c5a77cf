package runnel

import (
	"context"
	"reflect"
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// FromValue returns a tensor with a copy of an [Element], or of slices or arrays of them, nested to any depth. Rows of
// different lengths give a poisoned tensor. The axes inside an empty slice have size 0, unless arrays give their size.
func FromValue(value any) *Tensor {
	if value == nil {
		return Poison(status.Invalidf("cannot make a tensor from nil"))
	}
	v := reflect.New(reflect.TypeOf(value)).Elem() // addressable, so that arrays can be copied whole
	v.Set(reflect.ValueOf(value))
	shape, element := measure(v)
	dtype := elementType(element)
	if dtype == dense.Invalid {
		return Poison(status.Invalidf("cannot make a tensor from a %T", value))
	}
	if err := checkRows(v, shape, make([]int, 0, len(shape))); err != nil {
		return Poison(err)
	}
	h, room, err := tensor.Alloc(dtype, shape)
	if err != nil {
		return Poison(err)
	}
	if room.Len() > 0 {
		copyRows(room, 0, v, len(shape))
	}
	return (*Tensor)(h)
}

// measure returns the lengths along the first row of each level, and the type inside them.
func measure(v reflect.Value) (shape []int, element reflect.Type) {
	element = v.Type()
	for (element.Kind() == reflect.Slice || element.Kind() == reflect.Array) && len(shape) <= dense.MaxRank {
		length := 0
		if element.Kind() == reflect.Array {
			length = element.Len()
		} else if v.IsValid() {
			length = v.Len()
		}
		if shape, element = append(shape, length), element.Elem(); v.IsValid() && length > 0 {
			v = v.Index(0)
		} else {
			v = reflect.Value{}
		}
	}
	return shape, element
}

func checkRows(v reflect.Value, shape, index []int) error {
	if len(index) == len(shape) {
		return nil
	}
	if want := shape[len(index)]; v.Len() != want {
		return status.Invalidf("row %v has length %d, but row %v has length %d",
			slices.Clone(index), v.Len(), make([]int, len(index)), want)
	}
	for i := 0; i < v.Len() && len(index)+1 < len(shape); i++ {
		if err := checkRows(v.Index(i), shape, append(index, i)); err != nil {
			return err
		}
	}
	return nil
}

// copyRows copies v to a flat offset of dst, and returns the offset after it.
func copyRows(dst dense.Tensor, offset int, v reflect.Value, rank int) int {
	if rank > 1 {
		for i := range v.Len() {
			offset = copyRows(dst, offset, v.Index(i), rank-1)
		}
		return offset
	}
	n := 1
	if rank == 1 {
		n, v = v.Len(), v.Index(0)
	}
	if start := v.Addr().UnsafePointer(); dst.DType() == dense.String {
		copy(dense.Data[string](dst)[offset:], unsafe.Slice((*string)(start), n))
	} else {
		size := dst.DType().Size()
		copy(dst.Bytes()[offset*size:], unsafe.Slice((*byte)(start), n*size))
	}
	return offset + n
}

// Value waits for the tensor and returns a copy of it as an [Element] in nested slices, such as a [][]float32.
func (t *Tensor) Value() (any, error) { return t.value(false) }

// value is Value, with halves as float32 if widen is set.
func (t *Tensor) value(widen bool) (any, error) {
	value, err := t.handle().Host(context.Background())
	if err != nil {
		return nil, err
	}
	defer tensor.Drop(value)
	if widen && value.DType().IsHalf() {
		value = value.As(dense.Float32)
	}
	read := readers[DType(value.DType().Storage())]
	if read == nil {
		return nil, status.Invalidf("%s has no Go value", value.Type())
	}
	rows, shape := read(value), value.Shape()
	if len(shape) == 0 {
		return rows.Index(0).Interface(), nil
	}
	for axis := len(shape) - 1; axis > 0; axis-- {
		count, length := dense.Count(shape[:axis]), shape[axis]
		// an empty tensor may have any number of rows
		if _, err := dense.CheckShape(dense.String, shape[:axis]); err != nil {
			return nil, err
		}
		outer := reflect.MakeSlice(reflect.SliceOf(rows.Type()), count, count)
		for i := range count {
			outer.Index(i).Set(rows.Slice3(i*length, (i+1)*length, (i+1)*length))
		}
		rows = outer
	}
	return rows.Interface(), nil
}

var readers = [Uint64 + 1]func(dense.Tensor) reflect.Value{
	Float16: flat[F16], BFloat16: flat[BF16], Float32: flat[float32], Float64: flat[float64],
	Complex64: flat[complex64], Complex128: flat[complex128], Bool: flat[bool], String: flat[string],
	Int8: flat[int8], Int16: flat[int16], Int32: flat[int32], Int64: flat[int64],
	Uint8: flat[uint8], Uint16: flat[uint16], Uint32: flat[uint32], Uint64: flat[uint64],
}

func flat[T Element](t dense.Tensor) reflect.Value {
	return reflect.ValueOf(append([]T{}, dense.Data[T](t)...))
}
