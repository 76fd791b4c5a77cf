package vec

// Transpose sets dst[c*dstStride+r] to x[r*xStride+c] for each r below rows and c below cols. It copies bits, so it
// serves every 32-bit type. dst must not overlap x.
func Transpose(dst, x []float32, rows, cols, dstStride, xStride int) {
	if rows <= 0 || cols <= 0 {
		return
	}
	checkGrid(x, cols, rows, xStride, 1, 0)
	checkGrid(dst, rows, cols, dstStride, 1, 0)
	const tile, band = 16, 128 // a band of columns writes few enough rows of dst for their pages to stay mapped
	tiledRows, tiledCols := rows&^(tile-1), cols&^(tile-1)
	for c := 0; c < tiledCols; c += band {
		for r := 0; r < tiledRows; r += tile {
			transposeTiles(dst[c*dstStride+r:], x[r*xStride+c:], dstStride, xStride, min(band, tiledCols-c)/tile)
		}
	}
	// The edges overlap the tiles where that makes them wide enough for vectors.
	if r := max(min(tiledRows, rows-8), 0); tiledRows < rows {
		transposeEdge(dst[r:], x[r*xStride:], rows-r, cols, dstStride, xStride)
	}
	if c := max(min(tiledCols, cols-4), 0); tiledCols < cols {
		transposeEdge(dst[c*dstStride:], x[c:], tiledRows, cols-c, dstStride, xStride)
	}
}

//go:noinline
func transposeTiles(dst, x []float32, dstStride, xStride, count int) {
	active.transposeTiles(dst, x, dstStride, xStride, count)
}

func transposeEdge(dst, x []float32, rows, cols, dstStride, xStride int) {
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

func transposeStripPortable(dst, x []float32, dstStride, xStride, count int) {
	transposePortable(dst, x, 8, 4*count, dstStride, xStride)
}

func transposeTilesPortable(dst, x []float32, dstStride, xStride, count int) {
	transposePortable(dst, x, 16, 16*count, dstStride, xStride)
}

func transposePortable(dst, x []float32, rows, cols, dstStride, xStride int) {
	for c := range cols {
		for r := range dst[c*dstStride:][:rows] {
			dst[c*dstStride+r] = x[r*xStride+c]
		}
	}
}
