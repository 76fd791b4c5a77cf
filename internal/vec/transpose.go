package vec

// Transpose sets dst[c*dstStride+r] to x[r*xStride+c] for each r below rows and c below cols. It copies bits, so it
// serves every 32-bit type. dst must not overlap x.
func Transpose(dst, x []float32, rows, cols, dstStride, xStride int) {
	if rows <= 0 || cols <= 0 {
		return
	}
	checkGrid(x, cols, rows, xStride, 1, 0)
	checkGrid(dst, rows, cols, dstStride, 1, 0)
	const side = 32
	for r := 0; r < rows; r += side {
		for c := 0; c < cols; c += side {
			transposeBlock(dst[c*dstStride+r:], x[r*xStride+c:], min(side, rows-r), min(side, cols-c), dstStride, xStride)
		}
	}
}

func transposeBlock(dst, x []float32, rows, cols, dstStride, xStride int) {
	if rows < 8 || cols < 4 {
		transposePortable(dst, x, rows, cols, dstStride, xStride)
		return
	}
	// The last strip, and the last four columns of each, overlap their neighbours rather than leave an edge.
	for r := 0; r < rows; r += 8 {
		r := min(r, rows-8)
		active.transposeStrip(dst[r:], x[r*xStride:], dstStride, xStride, cols/4)
		if c := cols - 4; c%4 != 0 {
			active.transposeStrip(dst[c*dstStride+r:], x[r*xStride+c:], dstStride, xStride, 1)
		}
	}
}

func transposeStripPortable(dst, x []float32, dstStride, xStride, quads int) {
	transposePortable(dst, x, 8, 4*quads, dstStride, xStride)
}

func transposePortable(dst, x []float32, rows, cols, dstStride, xStride int) {
	for c := range cols {
		for r := range dst[c*dstStride:][:rows] {
			dst[c*dstStride+r] = x[r*xStride+c]
		}
	}
}
