package move

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// Gathering says how to see the operands of a gather: the source as [Batches, Outer, Limit, Width], the rows as
// [Batches, n], and the destination as [Batches, Outer, n, Width].
type Gathering struct {
	Batches, Outer, Limit, Width int
	Stop                         team.Stop
}

// Gather sets dst[b, o, i] to src[b, o, rows[b, i]], or to zeros where that row is negative.
func Gather(dst, src dense.Tensor, rows []int64, g Gathering) {
	if dst.Len() == 0 {
		return
	}
	j := gatherJob{dst, src, rows, g}
	if n, grain := len(rows)*g.Outer, team.Grain(g.Width); n <= grain {
		moverOf(dst.DType()).gatherRows(scratch.OnStack(&j), 0, n)
	} else {
		gatherLoop.Run(g.Stop, n, grain, j)
	}
}

// GatherRows sets row i of dst to row rows[i] of src, or to zeros where that is negative.
func GatherRows(dst, src dense.Tensor, rows []int64) {
	if dst.Len() > 0 {
		width := dst.Len() / len(rows)
		Gather(dst, src, rows, Gathering{1, 1, src.Len() / width, width, team.Never})
	}
}

type gatherJob struct {
	dst, src dense.Tensor
	rows     []int64
	Gathering
}

var gatherLoop = team.Loop[gatherJob]{Body: func(j *gatherJob, lo, hi int) {
	moverOf(j.dst.DType()).gatherRows(j, lo, hi)
}}

func (elements[T]) gatherRows(j *gatherJob, lo, hi int) {
	n, width := len(j.rows)/j.Batches, j.Width
	for table, first := lo/n, lo%n; lo < hi; table, first = table+1, 0 {
		rows := j.rows[table/j.Outer*n+first:][:min(n-first, hi-lo)]
		dst := dense.Data[T](j.dst)[lo*width:][:len(rows)*width]
		src := dense.Data[T](j.src)[table*j.Limit*width:][:j.Limit*width]
		for i, row := range rows {
			switch {
			case row < 0:
				dense.ClearSlice(dst[i*width:][:width])
			case width == 1:
				dst[i] = src[row]
			default:
				dense.CopySlice(dst[i*width:][:width], src[int(row)*width:][:width])
			}
		}
		lo += len(rows)
	}
}
