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
	if n := len(rows) * g.Outer; dst.Len() <= team.Grain(1) {
		j.run(0, n)
	} else {
		gatherLoop.Run(g.Stop, n, team.Grain(g.Width), j)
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

var gatherLoop = team.Loop[gatherJob]{Body: (*gatherJob).run}

func (j *gatherJob) run(lo, hi int) {
	const fewRows = 16
	n := len(j.rows) / j.Batches
	if n < fewRows && hi-lo > 2*n {
		j.runShort(lo, hi, n)
		return
	}
	for table, first := lo/n, lo%n; lo < hi; table, first = table+1, 0 {
		rows := j.rows[table/j.Outer*n+first:][:min(n-first, hi-lo)]
		j.gather(lo, table, 1, rows)
		lo += len(rows)
	}
}

// runShort takes the tables for one, since n rows from each do not repay a call.
func (j *gatherJob) runShort(lo, hi, n int) {
	var room [256]int64
	table, i := lo/n, lo%n
	for batch, outer, start := table/j.Outer*n, table%j.Outer, int64(table*j.Limit); lo < hi; lo += len(room) {
		rows := scratch.OnStack(&room)[:min(len(room), hi-lo)]
		for at := range rows {
			row := j.rows[batch+i]
			rows[at] = row + start&^(row>>63)
			if i++; i == n {
				i, start = 0, start+int64(j.Limit)
				if outer++; outer == j.Outer {
					batch, outer = batch+n, 0
				}
			}
		}
		j.gather(lo, 0, j.Batches*j.Outer, rows)
	}
}

// gather fills dst from a row on with rows of some tables.
func (j *gatherJob) gather(row, table, tables int, rows []int64) {
	switch to, from, n := row*j.Width, table*j.Limit*j.Width, tables*j.Limit*j.Width; {
	case j.dst.DType() == dense.String:
		gatherEach(dense.Data[string](j.dst)[to:], dense.Data[string](j.src)[from:][:n], rows, j.Width)
	case j.dst.DType().IsBoxed():
		gatherEach(dense.Data[any](j.dst)[to:], dense.Data[any](j.src)[from:][:n], rows, j.Width)
	default:
		size := j.dst.DType().Size()
		gatherBytes(j.dst.Bytes()[to*size:], j.src.Bytes()[from*size:][:n*size], rows, j.Width*size)
	}
}

func gatherEach[T any](dst, table []T, rows []int64, width int) {
	for i, row := range rows {
		switch {
		case row < 0:
			dense.ClearSlice(dst[i*width:][:width])
		case width == 1:
			dst[i] = table[row]
		default:
			dense.CopySlice(dst[i*width:][:width], table[int(row)*width:][:width])
		}
	}
}

func gatherBytes(dst, table []byte, rows []int64, size int) {
	for i := 0; i < len(rows); i++ {
		if size <= tileBytes {
			i += active.gatherRows.run(dst[i*size:], table, rows[i:], size, size)
		}
		if i < len(rows) {
			gatherEach(dst[i*size:], table, rows[i:i+1], size)
		}
	}
}

// run moves rows of a size, step bytes apart, up to the first index that is not in the table. It returns how many.
//
//go:noinline
func (k indexedKernel) run(rows, table []byte, indices []int64, step, size int) int {
	const aheadBytes = 2048
	_ = rows[(len(indices)-1)*step+size-1]
	done, limit := 0, len(table)/size
	if ahead := aheadBytes/size + 1; size > 64 && len(indices) > ahead {
		done = len(indices) - ahead
		if left := k(&rows[0], firstByte(table), &indices[0], step, done, size, limit, ahead); left > 0 {
			return done - left
		}
	}
	return len(indices) - k(&rows[done*step], firstByte(table), &indices[done], step, len(indices)-done, size, limit, 0)
}
