package vmath

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

type (
	float interface{ float32 | float64 }

	// A Map is a function of one operand, for a narrow type and for a wide one.
	Map[N, W, NResult, WResult any] struct {
		Narrow func(dst []NResult, x []N)
		Wide   func(dst []WResult, x []W)
	}
	// A Zip is a function of two operands.
	Zip[N, W, NResult, WResult any] struct {
		Narrow func(dst []NResult, x, y []N)
		Wide   func(dst []WResult, x, y []W)
	}

	// Unary is a function of a real number.
	Unary = Map[float32, float64, float32, float64]
	// Binary is a function of two real numbers.
	Binary = Zip[float32, float64, float32, float64]
)

// Whether a twin gives the same bits as its kernels.
const exactly, nearly = true, false

// Constructors are not inlined: the compiler would copy their closures to each caller.

//go:noinline
func define1[T, U any](i id, exact bool, twin func(dst []U, x []T)) func(dst []U, x []T) {
	f := &functions[i]
	*f = function{i, [3]int{dense.SizeOf[U](), dense.SizeOf[T]()}, func(o operands, n int) {
		twin(slice[U](o.dst, n), slice[T](o.x, n))
	}, exact}
	return func(dst []U, x []T) {
		if exact && len(dst) == 1 {
			twin(dst, x[:1:len(x)])
			return
		}
		f.apply(operands{dst: address(dst, 0), x: address(x, len(dst))}, len(dst))
	}
}

//go:noinline
func define2[T, U any](i id, exact bool, twin func(dst []U, x, y []T)) func(dst []U, x, y []T) {
	f := &functions[i]
	*f = function{i, [3]int{dense.SizeOf[U](), dense.SizeOf[T](), dense.SizeOf[T]()}, func(o operands, n int) {
		twin(slice[U](o.dst, n), slice[T](o.x, n), slice[T](o.y, n))
	}, exact}
	return func(dst []U, x, y []T) {
		if exact && len(dst) == 1 {
			twin(dst, x[:1:len(x)], y[:1:len(y)])
			return
		}
		f.apply(operands{dst: address(dst, 0), x: address(x, len(dst)), y: address(y, len(dst))}, len(dst))
	}
}

// defineWith defines a function of one or two operands, and of parameters that are laid out as a P. Without a second
// operand, y is ignored.
//
//go:noinline
func defineWith[T, U, P any](i id, inputs int, twin func(dst []U, x, y []T, p *P)) func(dst []U, x, y []T, p *P) {
	f := &functions[i]
	*f = function{i, [3]int{dense.SizeOf[U](), dense.SizeOf[T](), (inputs - 1) * dense.SizeOf[T]()}, func(o operands, n int) {
		twin(slice[U](o.dst, n), slice[T](o.x, n), slice[T](o.y, (inputs-1)*n), (*P)(o.parameters))
	}, exactly}
	return func(dst []U, x, y []T, p *P) {
		n := len(dst)
		f.apply(operands{address(dst, 0), address(x, n), address(y, (inputs-1)*n), unsafe.Pointer(p)}, n)
	}
}

func defineMap[N, W, NR, WR any](i id, exact bool, narrow func([]NR, []N), wide func([]WR, []W)) Map[N, W, NR, WR] {
	return Map[N, W, NR, WR]{define1(i, exact, narrow), define1(i+1, exact, wide)}
}

func defineZip[N, W, NR, WR any](i id, exact bool, narrow func([]NR, []N, []N),
	wide func([]WR, []W, []W)) Zip[N, W, NR, WR] {
	return Zip[N, W, NR, WR]{define2(i, exact, narrow), define2(i+1, exact, wide)}
}

func squaring[T any](mul func(dst, x, y []T)) func(dst, x []T) {
	return func(dst, x []T) { mul(dst, x, x) }
}

// unary defines a function whose twin computes each element in float64.
func unary(i id, f func(float64) float64) Unary {
	return defineMap(i, nearly, each[float32](f), each[float64](f))
}

func binary(i id, f func(x, y float64) float64) Binary {
	return defineZip(i, nearly, eachPair[float32](f), eachPair[float64](f))
}

//go:noinline
func each[T float](f func(float64) float64) func(dst, x []T) {
	return func(dst, x []T) {
		for i, v := range x {
			dst[i] = T(f(float64(v)))
		}
	}
}

//go:noinline
func eachPair[T float](f func(x, y float64) float64) func(dst, x, y []T) {
	return func(dst, x, y []T) {
		for i, v := range x {
			dst[i] = T(f(float64(v), float64(y[i])))
		}
	}
}
