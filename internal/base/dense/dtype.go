package dense

import "fmt"

// DType is the type of a tensor's elements, numbered as in TensorFlow's DataType.
type DType uint8

// TensorFlow's 23 dtypes.
const (
	Invalid DType = iota
	Float32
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

type traits uint8

const (
	floating traits = 1 << iota
	signed
	unsigned
	complexValued
	quantized
	boxed
)

var dtypes = [256]struct {
	name   string
	size   uint8
	traits traits
}{
	Float32: {"float32", 4, floating}, Float64: {"float64", 8, floating},
	Float16: {"float16", 2, floating}, BFloat16: {"bfloat16", 2, floating},
	Int8: {"int8", 1, signed}, Int16: {"int16", 2, signed}, Int32: {"int32", 4, signed}, Int64: {"int64", 8, signed},
	Uint8: {"uint8", 1, unsigned}, Uint16: {"uint16", 2, unsigned},
	Uint32: {"uint32", 4, unsigned}, Uint64: {"uint64", 8, unsigned},
	Complex64: {"complex64", 8, complexValued}, Complex128: {"complex128", 16, complexValued},
	QInt8: {"qint8", 1, quantized}, QUint8: {"quint8", 1, quantized}, QInt16: {"qint16", 2, quantized},
	QUint16: {"quint16", 2, quantized}, QInt32: {"qint32", 4, quantized},
	Bool:   {"bool", 1, 0},
	String: {"string", 16, boxed}, Resource: {"resource", 16, boxed}, Variant: {"variant", 16, boxed},
}

// ParseDType returns the dtype that TensorFlow's Python API calls name, or Invalid.
func ParseDType(name string) DType {
	for d := Float32; d <= Uint64; d++ {
		if dtypes[d].name == name {
			return d
		}
	}
	return Invalid
}

func (d DType) String() string {
	if !d.Valid() {
		return fmt.Sprintf("dtype(%d)", uint8(d))
	}
	return dtypes[d].name
}

// Valid reports whether d is one of the 23 dtypes.
func (d DType) Valid() bool { return dtypes[d].size != 0 }

// Size is the width of an element in memory, in bytes.
func (d DType) Size() int { return int(dtypes[d].size) }

// IsFloat reports whether d is a real floating-point type, the two halves included.
func (d DType) IsFloat() bool { return dtypes[d].traits&floating != 0 }

// IsHalf reports whether d is float16 or bfloat16.
func (d DType) IsHalf() bool { return d == Float16 || d == BFloat16 }

// IsInteger reports whether d is a signed or unsigned integer type, and not a quantized one.
func (d DType) IsInteger() bool { return dtypes[d].traits&(signed|unsigned) != 0 }

// IsUnsigned reports whether d is an unsigned integer type.
func (d DType) IsUnsigned() bool { return dtypes[d].traits&unsigned != 0 }

// IsComplex reports whether d is complex64 or complex128.
func (d DType) IsComplex() bool { return dtypes[d].traits&complexValued != 0 }

// IsQuantized reports whether d is one of the five quantized types.
func (d DType) IsQuantized() bool { return dtypes[d].traits&quantized != 0 }

// IsBoxed reports whether elements hold pointers (string, resource, variant), and so must never be moved as bytes.
func (d DType) IsBoxed() bool { return dtypes[d].traits&boxed != 0 }

// IsOpaque reports whether elements are objects of the runtime (resource, variant), which no file can hold.
func (d DType) IsOpaque() bool { return d == Resource || d == Variant }

// Storage returns the integer type that holds a quantized type, and d itself for any other.
func (d DType) Storage() DType {
	switch d {
	case QInt8:
		return Int8
	case QUint8:
		return Uint8
	case QInt16:
		return Int16
	case QUint16:
		return Uint16
	case QInt32:
		return Int32
	}
	return d
}

// Constraints for generic kernels. They leave out the halves, which have no arithmetic of their own.
type (
	// Signed is a signed integer element.
	Signed interface{ int8 | int16 | int32 | int64 }
	// Unsigned is an unsigned integer element.
	Unsigned interface {
		uint8 | uint16 | uint32 | uint64
	}
	// Integer is any integer element.
	Integer interface{ Signed | Unsigned }
	// Float is a floating-point element.
	Float interface{ float32 | float64 }
	// Complex is a complex element.
	Complex interface{ complex64 | complex128 }
	// Real is an ordered number.
	Real interface{ Integer | Float }
	// Number is any element with arithmetic.
	Number interface{ Real | Complex }
	// Element is a Go type that stands for exactly one dtype.
	Element interface {
		Number | F16 | BF16 | bool | string
	}
)

// DTypeOf returns the dtype whose elements are of type T.
func DTypeOf[T Element]() DType {
	switch any((*T)(nil)).(type) {
	case *float32:
		return Float32
	case *float64:
		return Float64
	case *int8:
		return Int8
	case *int16:
		return Int16
	case *int32:
		return Int32
	case *int64:
		return Int64
	case *uint8:
		return Uint8
	case *uint16:
		return Uint16
	case *uint32:
		return Uint32
	case *uint64:
		return Uint64
	case *complex64:
		return Complex64
	case *complex128:
		return Complex128
	case *F16:
		return Float16
	case *BF16:
		return BFloat16
	case *bool:
		return Bool
	}
	return String
}
