package order

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/move"
)

// SuitsLanes reports whether [BestOfRows] is quicker than [Best] for each of many rows.
func SuitsLanes[T dense.Real](k, n int) bool {
	bytes := n * int(unsafe.Sizeof(T(0)))
	return fold.Vectors() && (k > 1 || n <= 128) && bytes <= 8192 && k*bytes <= 1<<17
}

// BestOfRows sets each keep elements of dst to the last positions that [Best] gives for a row of n elements of x. It
// takes the greatest of all the rows at once, k times over, and strikes them out. That cannot rank NaN or the least
// number of all: where one is needed, the row's last position is negative.
func BestOfRows[T dense.Real](dst []int64, x []T, n, k, keep int) {
	least := fold.Identity[T](fold.Max)
	move.AsColumns(x, len(dst)/keep, n, func(lo, hi int, columns []T, stride int) {
		best, buffer := scratch.Get[int64](hi - lo)
		defer buffer.Release()
		for rank := range k {
			fold.ArgColumns(fold.Max, best, columns, n, stride)
			to := dst[lo*keep+max(rank-(k-keep), 0):]
			for i, at := range best {
				v := &columns[int(at)*stride+i]
				if ranked := *v > least; !ranked {
					at = -1
				}
				to[i*keep], *v = at, least
			}
		}
	})
}
