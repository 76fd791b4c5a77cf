package pool

import (
	"math"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

func twins[T Number]() kernels {
	return kernels{
		kindMax: maxPortable[T], kindDilate: dilatePortable[T], kindMean: meanPortable[T],
		kindSpread: spreadPortable[T], kindRoute: routePortable[T], kindRouteNear: routeNearPortable[T],
		kindPick: pickPortable[T], kindArgmax: argmaxPortable[T], kindDilateArgmax: dilateArgmaxPortable[T],
	}
}

// lowest returns the least finite value of T.
func lowest[T Number]() T {
	floor := -math.Ldexp(1, 8*dense.SizeOf[T]()-1)
	switch any(T(0)).(type) {
	case float32:
		floor = -math.MaxFloat32
	case float64:
		floor = -math.MaxFloat64
	case uint8, uint16, uint32, uint64:
		floor = 0
	}
	return T(floor)
}

func (a *runArgs) window() []tap { return unsafe.Slice(a.taps, a.tapCount) }

// pixel returns the channels at an offset from p.
func pixel[T any](a *runArgs, p unsafe.Pointer, offset int) []T {
	return unsafe.Slice((*T)(unsafe.Add(p, offset)), a.channels)
}

func element[T any](p unsafe.Pointer, offset int) *T { return (*T)(unsafe.Add(p, offset)) }

func fill[T any](dst []T, v T) {
	for i := range dst {
		dst[i] = v
	}
}

func maxPortable[T Number](a *runArgs) {
	floor := lowest[T]()
	for p := range a.count {
		y := pixel[T](a, a.y, p*a.yStep)
		fill(y, floor)
		for _, t := range a.window() {
			for c, v := range pixel[T](a, a.x, p*a.xStep+t.x) {
				top := y[c]
				if v > top {
					top = v
				}
				y[c] = top
			}
		}
	}
}

func dilatePortable[T Number](a *runArgs) {
	floor := lowest[T]()
	for p := range a.count {
		y := pixel[T](a, a.y, p*a.yStep)
		fill(y, floor)
		for _, t := range a.window() {
			w := pixel[T](a, a.w, t.w)
			for c, v := range pixel[T](a, a.x, p*a.xStep+t.x) {
				top := y[c]
				if v += w[c]; v > top {
					top = v
				}
				y[c] = top
			}
		}
	}
}

func meanPortable[T Number](a *runArgs) {
	for p := range a.count {
		y := pixel[T](a, a.y, p*a.yStep)
		clear(y)
		for _, t := range a.window() {
			for c, v := range pixel[T](a, a.x, p*a.xStep+t.x) {
				y[c] += v
			}
		}
		for c := range y {
			y[c] /= T(a.divisor)
		}
	}
}

// spreadPortable adds an equal share of dy to each tap of dx.
func spreadPortable[T Number](a *runArgs) {
	for p := range a.count {
		for c, v := range pixel[T](a, a.dy, p*a.yStep) {
			share, at := v/T(a.divisor), p*a.xStep+c*dense.SizeOf[T]()
			for _, t := range a.window() {
				*element[T](a.dx, at+t.x) += share
			}
		}
	}
}

// greatest returns the first tap with the greatest value at an offset. A NaN wins only if it comes first.
func greatest[T Number](a *runArgs, at int) (best int, top T) {
	top = *element[T](a.x, at)
	for i, t := range a.window() {
		if v := *element[T](a.x, at+t.x); v > top {
			best, top = i, v
		}
	}
	return best, top
}

// routePortable adds dy to the greatest tap of dx.
func routePortable[T Number](a *runArgs) {
	for p := range a.count {
		for c, v := range pixel[T](a, a.dy, p*a.yStep) {
			at := p*a.xStep + c*dense.SizeOf[T]()
			best, _ := greatest[T](a, at)
			*element[T](a.dx, at+a.window()[best].x) += v
		}
	}
}

// routeNearPortable adds dy to each tap of dx at which x is near y.
func routeNearPortable[T Number](a *runArgs) {
	limit := float64(nearness)
	for p := range a.count {
		y, dy := pixel[T](a, a.y, p*a.yStep), pixel[T](a, a.dy, p*a.yStep)
		for _, t := range a.window() {
			dx := pixel[T](a, a.dx, p*a.xStep+t.x)
			for c, v := range pixel[T](a, a.x, p*a.xStep+t.x) {
				if d := v - y[c]; -T(limit) < d && d < T(limit) {
					dx[c] += dy[c]
				}
			}
		}
	}
}

// pickPortable sets dy to dx at the first tap at which x equals y.
func pickPortable[T Number](a *runArgs) {
	for p := range a.count {
		dy := pixel[T](a, a.dy, p*a.yStep)
		clear(dy)
		for c, top := range pixel[T](a, a.y, p*a.yStep) {
			for _, t := range a.window() {
				if at := p*a.xStep + c*dense.SizeOf[T]() + t.x; *element[T](a.x, at) == top {
					dy[c] = *element[T](a.dx, at)
					break
				}
			}
		}
	}
}

// argmaxPortable sets y and which for one pixel.
func argmaxPortable[T Number](a *runArgs) {
	y, which := pixel[T](a, a.y, 0), pixel[int32](a, a.which, 0)
	for c := range y {
		best, top := greatest[T](a, c*dense.SizeOf[T]())
		y[c], which[c] = top, int32(best)
	}
}

// dilateArgmaxPortable sets which for one pixel.
func dilateArgmaxPortable[T Number](a *runArgs) {
	floor, which := lowest[T](), pixel[int32](a, a.which, 0)
	for c := range which {
		top, best, at := floor, 0, c*dense.SizeOf[T]()
		for i, t := range a.window() {
			if v := *element[T](a.x, at+t.x) + *element[T](a.w, at+t.w); v > top {
				top, best = v, i
			}
		}
		which[c] = int32(best)
	}
}
