package vec

import "math"

// Sum returns the sum of x. The order of the additions depends only on the length and the implementation.
func Sum(x []float32) float32 { return active.sum.run(x, func(a, b float32) float32 { return a + b }) }

// Max returns the greatest element: -Inf if there is none, and NaN if any is NaN.
func Max(x []float32) float32 {
	return active.max.run(x, func(a, b float32) float32 { return max(a, b) })
}

// Min returns the least element: +Inf if there is none, and NaN if any is NaN.
func Min(x []float32) float32 {
	return active.min.run(x, func(a, b float32) float32 { return min(a, b) })
}

// Dot returns the sum of x[i]*y[i] over the elements of x.
func Dot(x, y []float32) float32 {
	if len(x) > maxCall {
		half := split(len(x))
		return Dot(x[:half], y) + Dot(x[half:], y[half:])
	}
	return active.dot(x, head(y, len(x)))
}

// Window is a grid of Rows by Cols points in a slice, such as the pixels under a pooling window. Point (r, c) is at
// index r*RowStride + c*ColStride. Strides are not negative.
type Window struct{ Rows, RowStride, Cols, ColStride int }

// MaxWindow sets dst[i] to the greatest x[p+i] over the points p of w, as Max does. dst must not overlap x.
func MaxWindow(dst, x []float32, w Window) { active.maxWindow.run(dst, x, w, 1, negativeInfinity) }

// SumWindow sets dst[i] to scale times the sum of x[p+i] over the points p of w. dst must not overlap x.
func SumWindow(dst, x []float32, w Window, scale float32) { active.sumWindow.run(dst, x, w, scale, 0) }

func (k window) run(dst, x []float32, w Window, scale, identity float32) {
	switch {
	case w.Rows <= 0 || w.Cols <= 0:
		fill(dst, identity*scale)
	case len(dst)*w.Rows*w.Cols > 8*maxCall && len(dst) >= 128:
		half := split(len(dst))
		k.run(dst[:half], x, w, scale, identity)
		k.run(dst[half:], x[half:], w, scale, identity)
	default:
		checkGrid(x, len(dst), w.Rows, w.RowStride, w.Cols, w.ColStride)
		k(dst, x, w.Rows, w.RowStride, w.Cols, w.ColStride, scale)
	}
}

var negativeInfinity = float32(math.Inf(-1))

func fill(dst []float32, v float32) {
	for i := range dst {
		dst[i] = v
	}
}

func sumPortable(x []float32) float32 {
	var sum float64
	for _, v := range x {
		sum += float64(v)
	}
	return float32(sum)
}

func maxPortable(x []float32) float32 {
	top := negativeInfinity
	for _, v := range x {
		top = max(top, v)
	}
	return top
}

func minPortable(x []float32) float32 {
	bottom := -negativeInfinity
	for _, v := range x {
		bottom = min(bottom, v)
	}
	return bottom
}

func dotPortable(x, y []float32) float32 {
	var sum float64
	for i, v := range x {
		sum += float64(v) * float64(y[i])
	}
	return float32(sum)
}

func maxWindowPortable(dst, x []float32, rows, rowStride, cols, colStride int, _ float32) {
	fill(dst, negativeInfinity)
	for p := range rows * cols {
		for i, v := range x[p/cols*rowStride+p%cols*colStride:][:len(dst)] {
			dst[i] = max(dst[i], v)
		}
	}
}

func sumWindowPortable(dst, x []float32, rows, rowStride, cols, colStride int, scale float32) {
	clear(dst)
	for p := range rows * cols {
		for i, v := range x[p/cols*rowStride+p%cols*colStride:][:len(dst)] {
			dst[i] += v
		}
	}
	for i := range dst {
		dst[i] *= scale
	}
}
