package runnel

import (
	"fmt"
	"math/bits"
	"reflect"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// DType is the type of a tensor's elements, numbered as in TensorFlow's DataType. The zero DType is invalid.
type DType uint8

// TensorFlow's 23 dtypes.
const (
	Float32 DType = iota + 1
	Float64
	Int32
	Uint8
	Int16
	Int8
	String
	Complex64
	Int64
	Bool
	QInt8
	QUint8
	QInt32
	BFloat16
	QInt16
	QUint16
	Uint16
	Complex128
	Float16
	Resource
	Variant
	Uint32
	Uint64
)

// ParseDType returns the dtype with the given name in TensorFlow's Python API, such as "float32".
func ParseDType(name string) (d DType, ok bool) {
	d = DType(dense.ParseDType(name))
	return d, d != 0
}

// String returns the name that [ParseDType] reads.
func (d DType) String() string { return dense.DType(d).String() }

// Size returns the bytes in one element, or 0 for String, Resource and Variant, which have no fixed size.
func (d DType) Size() int {
	if dense.DType(d).IsBoxed() {
		return 0
	}
	return dense.DType(d).Size()
}

// MarshalText returns [DType.String], so that JSON shows a dtype by its name.
func (d DType) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads what [ParseDType] does.
func (d *DType) UnmarshalText(text []byte) error {
	parsed, ok := ParseDType(string(text))
	if !ok {
		return status.Invalidf("there is no dtype named %.40q", text)
	}
	*d = parsed
	return nil
}

// IsFloat reports whether d is Float16, BFloat16, Float32 or Float64.
func (d DType) IsFloat() bool { return dense.DType(d).IsFloat() }

// IsInteger reports whether d is a signed or unsigned integer type, and not a quantized one.
func (d DType) IsInteger() bool { return dense.DType(d).IsInteger() }

// IsComplex reports whether d is Complex64 or Complex128.
func (d DType) IsComplex() bool { return dense.DType(d).IsComplex() }

// F16 holds the bits of an element of dtype Float16.
type F16 uint16

// ToF16 rounds f to the nearest F16, ties to even.
func ToF16(f float32) F16 { return F16(dense.ToF16(f)) }

// Float32 returns h exactly.
func (h F16) Float32() float32 { return dense.F16(h).Float32() }

// String prints the number.
func (h F16) String() string { return fmt.Sprint(h.Float32()) }

// BF16 holds the bits of an element of dtype BFloat16.
type BF16 uint16

// ToBF16 rounds f to the nearest BF16, ties to even.
func ToBF16(f float32) BF16 { return BF16(dense.ToBF16(f)) }

// Float32 returns h exactly.
func (h BF16) Float32() float32 { return dense.BF16(h).Float32() }

// String prints the number.
func (h BF16) String() string { return fmt.Sprint(h.Float32()) }

// Element is a Go type that stands for a dtype. An int is an Int64. A quantized tensor is read as the integer type of
// its width, and made with [FromBytes].
type Element interface {
	float32 | float64 | F16 | BF16 | complex64 | complex128 | bool | string |
		int | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

// DTypeOf returns the dtype whose elements are of type T.
func DTypeOf[T Element]() DType { return DType(elementType(reflect.TypeFor[T]())) }

var dtypeOfKind = [reflect.UnsafePointer + 1]dense.DType{
	reflect.Float32: dense.Float32, reflect.Float64: dense.Float64,
	reflect.Complex64: dense.Complex64, reflect.Complex128: dense.Complex128,
	reflect.Int8: dense.Int8, reflect.Int16: dense.Int16, reflect.Int32: dense.Int32, reflect.Int64: dense.Int64,
	reflect.Uint8: dense.Uint8, reflect.Uint16: dense.Uint16,
	reflect.Uint32: dense.Uint32, reflect.Uint64: dense.Uint64,
	reflect.Int: dense.Int64, reflect.Bool: dense.Bool, reflect.String: dense.String,
}

// An int has the layout of an Int64: this does not compile for a 32-bit target.
var _ [bits.UintSize - 64]struct{}

func elementType(t reflect.Type) dense.DType {
	switch t {
	case reflect.TypeFor[F16]():
		return dense.Float16
	case reflect.TypeFor[BF16]():
		return dense.BFloat16
	}
	return dtypeOfKind[t.Kind()]
}
