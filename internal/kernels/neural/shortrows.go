package neural

import (
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// maxShortRow is the length of the longest rows that softmaxShortRows takes.
const maxShortRow = 24

// softmaxShortRows is [vec.Softmax] on each row of cols > 0 elements, as the classes of pixels are. Such rows would leave
// most lanes idle, so it works on the transposes of blocks of them.
func softmaxShortRows(dst, x []float32, cols int) {
	const most = 128
	block, buffer := scratch.Get[float32]((cols + 1) * most)
	defer buffer.Release()
	for len(dst) > 0 {
		n := min(most, len(dst)/cols)
		classes, each := block[n:][:cols*n], block[:n]
		all := vec.Window{Rows: cols, RowStride: n, Cols: 1}
		move.Transpose(classes, x, n, cols, n, cols)
		vec.MaxWindow(each, classes, all)
		for c := range cols {
			vec.Sub(classes[c*n:][:n], classes[c*n:], each)
		}
		vec.Exp(classes, classes)
		vec.SumWindow(each, classes, all, 1)
		for c := range cols {
			vec.Div(classes[c*n:][:n], classes[c*n:], each)
		}
		move.Transpose(dst, classes, cols, n, cols, n)
		dst, x = dst[n*cols:], x[n*cols:]
	}
}
