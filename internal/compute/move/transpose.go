package move

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/scratch"
)

// stripBytes returns how much of each source row is transposed at a time, which decides how many rows are being written.
// Those stay in cache, unless their step puts them all in one or two of its sets.
func stripBytes(dstStep int) int {
	if dstStep%2048 == 0 {
		return 64
	}
	return 512
}

// Transpose sets dst[c*dstStride+r] to x[r*xStride+c] for each r below rows and c below cols. T holds no pointers, and
// dst must not overlap x.
func Transpose[T any](dst, x []T, rows, cols, dstStride, xStride int) {
	if rows <= 0 || cols <= 0 {
		return
	}
	writes, reads := reach{0, rows - 1}, reach{0, cols - 1}
	writes.extend(cols, dstStride)
	reads.extend(rows, xStride)
	writes.check(len(dst))
	reads.check(len(x))
	size := int(unsafe.Sizeof(x[0]))
	transpose(firstByte(dst), firstByte(x), dstStride*size, xStride*size, size, rows, cols)
}

// transposerOf returns the best transposer that fits a source of rows by cols elements of a size, or nil if none does.
func transposerOf(size, rows, cols int) *transposer {
	if isPowerUpTo(size, 16) && cols*size >= 16 {
		for i := range active.transposers {
			if k := &active.transposers[i]; rows*size >= k.band {
				return k
			}
		}
	}
	return nil
}

func transpose(dst, src *byte, dstStep, srcStep, size, rows, cols int) {
	k := transposerOf(size, rows, cols)
	switch {
	case k != nil:
		k.transposeBands(dst, src, dstStep, srcStep, log2(size), rows*size, cols*size)
	case rows < cols:
		for r := range rows {
			active.copyRows(add(dst, r*size), add(src, r*srcStep), dstStep, size, cols, size)
		}
	default:
		for c := range cols {
			active.copyRows(add(dst, c*dstStep), add(src, c*size), size, srcStep, rows, size)
		}
	}
}

// transposeBands takes the height and the width of the source in bytes. The last band, and the last 16 bytes of each,
// overlap their neighbours rather than leave an edge.
func (k *transposer) transposeBands(dst, src *byte, dstStep, srcStep, shift, height, width int) {
	for c, strip := 0, stripBytes(dstStep); c < width; c += strip {
		c := min(c, width-16)
		for r, n := 0, min(strip, width-c); r < height; r += k.band {
			r := min(r, height-k.band)
			k.bySize[shift].run(add(dst, c>>shift*dstStep+r), add(src, r>>shift*srcStep+c), dstStep, srcStep, shift, n)
		}
	}
}

// run transposes width >= 16 bytes of a band. At its entry the scheduler can stop a long job.
//
//go:noinline
func (k bandKernel) run(dst, src *byte, dstStep, srcStep, shift, width int) {
	k(dst, src, dstStep, srcStep, width/16)
	if last := width - 16; last%16 != 0 {
		k(add(dst, last>>shift*dstStep), add(src, last), dstStep, srcStep, 1)
	}
}

// AsColumns transposes the rows of n elements in x, a few at a time, and shows f those from lo to hi, which it may
// change. That puts short rows side by side in the lanes of vectors.
func AsColumns[T scratch.Element](x []T, rows, n int, f func(lo, hi int, columns []T, stride int)) {
	const blockBytes = 1 << 14
	line := 64 / int(unsafe.Sizeof(x[0]))
	wide := max(n, line/4) // reading on into the next row lets vectors transpose even the shortest
	block := max(blockBytes/64/wide, 1) * line
	stride := (block/line | 1) * line // an odd number of cache lines, so that rows do not evict each other
	columns, buffer := scratch.Get[T](wide * stride)
	defer buffer.Release()
	for lo := 0; lo < rows; lo += block {
		hi := min(lo+block, rows)
		safe := min(max((len(x)-wide+n)/n, lo), hi)
		Transpose(columns, x[lo*n:], safe-lo, wide, stride, n)
		Transpose(columns[safe-lo:], x[safe*n:], hi-safe, n, stride, n)
		f(lo, hi, columns, stride)
	}
}
