package loop

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// A gathering describes n elements by the strides of their axes and the sizes of all axes but the first. No strides at
// all stand for one element repeated.
type gathering struct {
	n             int
	dims, strides []int
}

// Elements of some size are moved by two functions. A spreader is like vec.Spread, and needs the same slack.
type (
	spreader func(dst, src unsafe.Pointer, size, count, times int)
	copier   func(dst, src unsafe.Pointer, size, count int)
)

func gather(dst, src unsafe.Pointer, size int, g gathering, spread spreader, move copier) {
	switch {
	case len(g.strides) == 0 || (len(g.strides) == 1 && g.strides[0] == 0):
		spread(dst, src, size, 1, g.n)
	case len(g.strides) == 1:
		move(dst, src, size, g.n)
	case len(g.strides) == 2 && g.strides[0] == 1 && g.strides[1] == 0:
		spread(dst, src, size, g.n/g.dims[0], g.dims[0])
	case g.strides[0] == 0:
		row := g.row()
		gather(dst, src, size, row, spread, move)
		for done := row.n; done < g.n; done *= 2 {
			move(unsafe.Add(dst, done*size), dst, size, min(done, g.n-done))
		}
	default:
		row := g.row()
		for i := range g.n / row.n {
			gather(unsafe.Add(dst, i*row.n*size), unsafe.Add(src, i*g.strides[0]*size), size, row, spread, move)
		}
	}
}

// row returns what one index along the first axis holds.
func (g gathering) row() gathering { return gathering{dense.Count(g.dims), g.dims[1:], g.strides[1:]} }

// spread is the spreader of elements without pointers.
func spread(dst, src unsafe.Pointer, size, count, times int) {
	if size <= 8 {
		vec.Spread(dst, src, size, count, times)
	} else {
		spreadAny[complex128](dst, src, size, count, times)
	}
}

func spreadAny[T any](dst, src unsafe.Pointer, _, count, times int) {
	out := slice[T](dst, count*times)
	for i, v := range slice[T](src, count) {
		fill(out[i*times:][:times], v)
	}
}

func copyBytes(dst, src unsafe.Pointer, size, count int) { copyAny[byte](dst, src, 1, size*count) }

func copyAny[T any](dst, src unsafe.Pointer, _, count int) {
	copy(slice[T](dst, count), slice[T](src, count))
}

func fill[T any](dst []T, v T) {
	const seed = 32 // beyond so many elements, copying is quicker than storing each
	for i := range dst[:min(seed, len(dst))] {
		dst[i] = v
	}
	for done := seed; done < len(dst); done *= 2 {
		copy(dst[done:], dst[:done])
	}
}
