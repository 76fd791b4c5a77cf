package move

import "unsafe"

// transposedBytes is how much of each source row is transposed at a time. That writes few enough rows for their pages
// to stay mapped.
const transposedBytes = 512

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

// transposer returns the best kernels that fit a source of rows by cols elements of a size, or nil if none does.
func transposer(size, rows, cols int) *kernels {
	if isPowerUpTo(size, 16) && cols*size >= 16 {
		for _, k := range runnable {
			if rows*size >= k.band {
				return k
			}
		}
	}
	return nil
}

func transpose(dst, src *byte, dstStep, srcStep, size, rows, cols int) {
	k := transposer(size, rows, cols)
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
func (k *kernels) transposeBands(dst, src *byte, dstStep, srcStep, shift, height, width int) {
	for c := 0; c < width; c += transposedBytes {
		c := min(c, width-16)
		for r, n := 0, min(transposedBytes, width-c); r < height; r += k.band {
			r := min(r, height-k.band)
			k.transpose[shift].run(add(dst, c>>shift*dstStep+r), add(src, r>>shift*srcStep+c), dstStep, srcStep, shift, n)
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
