// Package plain is arithmetic in plain Go, for any type of number. Its loops serve the dtypes that have no vector
// kernels, and are the twins of those that the others have.
package plain

import "github.com/runnel-ml/runnel/internal/base/dense"

// Add sets dst[i] to x[i]+y[i].
func Add[T dense.Number](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v + y[i]
	}
}

// Sub sets dst[i] to x[i]-y[i].
func Sub[T dense.Number](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v - y[i]
	}
}

// Mul sets dst[i] to x[i]*y[i].
func Mul[T dense.Number](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v * y[i]
	}
}

// Div sets dst[i] to x[i]/y[i].
func Div[T dense.Number](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v / y[i]
	}
}

// SquaredDifference sets dst[i] to the square of x[i]-y[i].
func SquaredDifference[T dense.Real](dst, x, y []T) {
	for i, v := range x {
		dst[i] = (v - y[i]) * (v - y[i])
	}
}

// Maximum sets dst[i] to the greater of x[i] and y[i], or NaN if either is.
func Maximum[T dense.Real](dst, x, y []T) {
	for i, v := range x {
		dst[i] = max(v, y[i])
	}
}

// Minimum sets dst[i] to the lesser of x[i] and y[i], or NaN if either is.
func Minimum[T dense.Real](dst, x, y []T) {
	for i, v := range x {
		dst[i] = min(v, y[i])
	}
}

// Neg sets dst[i] to -x[i].
func Neg[T dense.Number](dst, x []T) {
	for i, v := range x {
		dst[i] = -v
	}
}

// SigmoidGrad sets dst[i] to x[i]*y[i]*(1-x[i]).
func SigmoidGrad[T dense.Number](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v * y[i] * (1 - v)
	}
}

// TanhGrad sets dst[i] to (1-x[i]*x[i])*y[i].
func TanhGrad[T dense.Number](dst, x, y []T) {
	for i, v := range x {
		dst[i] = (1 - T(v*v)) * y[i]
	}
}

// MulNoNan sets dst[i] to x[i]*y[i], or 0 where y[i] is.
func MulNoNan[T dense.Number](dst, x, y []T) {
	for i, v := range y {
		if v == 0 {
			dst[i] = 0
		} else {
			dst[i] = x[i] * v
		}
	}
}

// Equal sets dst[i] to x[i] == y[i].
func Equal[T comparable](dst []bool, x, y []T) {
	for i, v := range x {
		dst[i] = v == y[i]
	}
}

// NotEqual sets dst[i] to x[i] != y[i].
func NotEqual[T comparable](dst []bool, x, y []T) {
	for i, v := range x {
		dst[i] = v != y[i]
	}
}
