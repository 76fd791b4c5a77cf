package move

import (
	"bytes"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// Fill sets every element of dst to the first element of value.
func Fill(dst, value dense.Tensor) { Copy(dst, 0, value, 0, []Axis{{dst.Len(), 1, 0}}) }

// Copy walks the axes from flat index to in dst and from in src, and copies each element. The tensors have the same
// dtype, and may be the same tensor if no element is both read and written.
func Copy(dst dense.Tensor, to int, src dense.Tensor, from int, axes []Axis) {
	Expand(team.Never, dst, to, src, from, axes)
}

// Expand is Copy into an output, which can be far larger than the source. It may be stopped.
func Expand(stop team.Stop, dst dense.Tensor, to int, src dense.Tensor, from int, axes []Axis) {
	size := dst.DType().Size()
	total, writes, reads := size, reach{to, to}, reach{from, from}
	for _, a := range axes {
		total *= a.N
		writes.extend(a.N, a.Dst)
		reads.extend(a.N, a.Src)
	}
	if total == 0 {
		return
	}
	writes.check(dst.Len())
	reads.check(src.Len())
	if src.DType().Size() != size || src.DType().IsBoxed() != dst.DType().IsBoxed() {
		panic("move: elements of different kinds")
	}
	j := copyJob{dst: spanOf(dst).from(to * size), src: spanOf(src).from(from * size), cell: size}
	for _, a := range axes {
		a.Dst, a.Src = a.Dst*size, a.Src*size
		switch last := &j.axes[max(j.rank-1, 0)]; {
		case a.N == 1:
		case j.rank > 0 && last.Dst == a.N*a.Dst && last.Src == a.N*a.Src:
			*last = Axis{last.N * a.N, a.Dst, a.Src}
		case j.rank == MaxAxes:
			for i := range axes[0].N {
				Expand(stop, dst, to+i*axes[0].Dst, src, from+i*axes[0].Src, axes[1:])
			}
			return
		default:
			j.axes[j.rank] = a
			j.rank++
		}
	}
	j.copyRows = rowCopier(dst.DType())
	j.chooseMethod(total, dst.DType().IsBoxed())
	if j.pattern != nil {
		defer j.pattern.release()
	}
	switch {
	case total > tileBytes:
		blocks, grain := j.cut()
		copyLoop.Run(stop, blocks, grain, j)
	case j.rank == 0:
		j.method(scratch.OnStack(&j), j.dst.first, j.src, j.rows.N, j.cols.N)
	default:
		blocks, _ := j.cut()
		scratch.OnStack(&j).run(0, blocks)
	}
}

// A copyJob copies planes of rows by cols cells, which the axes enumerate. A cell is a run of the destination: one
// element, a short run of the source, or a group that a pattern describes. Steps count bytes.
type copyJob struct {
	dst, src   span
	axes       [MaxAxes]Axis
	rank       int
	rows, cols Axis
	cell       int

	// method copies a block of a plane. Once the job is cut, two of the axes enumerate the blocks.
	method               func(j *copyJob, dst *byte, src span, rows, cols int)
	blockRows, blockCols int
	rowsAxis, colsAxis   int
	copyRows             rowsKernel
	pattern              *pattern
}

var copyLoop = team.Loop[copyJob]{Body: (*copyJob).run}

// take removes axis i and returns it, or an axis of one step if there is none.
func (j *copyJob) take(i int) Axis {
	if i < 0 {
		return Axis{N: 1}
	}
	a := j.axes[i]
	for j.rank--; i < j.rank; i++ {
		j.axes[i] = j.axes[i+1]
	}
	return a
}

// nearest returns the last axis, unless another reads more of the cache lines that cols leaves partly read.
func (j *copyJob) nearest() int {
	best, least := j.rank-1, min(abs(j.cols.Src), 64)
	for i, a := range j.axes[:j.rank] {
		if a.Src != 0 && abs(a.Src) < least {
			best, least = i, abs(a.Src)
		}
	}
	return best
}

func abs(n int) int { return max(n, -n) }

// chooseMethod takes the cell and the plane out of the axes, for a copy of total bytes.
func (j *copyJob) chooseMethod(total int, boxed bool) {
	const longRun, fewCols = 4096, 8
	j.cols = j.take(j.rank - 1)
	if j.cols.Dst == j.cell && j.cols.Src == j.cell {
		if j.cols.N*j.cell >= longRun || j.rank == 0 {
			j.method, j.rows = (*copyJob).copyRuns, j.take(j.rank-1)
			return
		}
		j.cell, j.cols = j.cols.N*j.cell, j.take(j.rank-1)
	}
	near, packed := j.nearest(), !boxed && j.cols.Dst == j.cell
	// A short row, or a small plane, does not repay a call if there is a long axis to walk instead.
	long := j.longest()
	short := long >= 0 && j.cols.N <= fewCols && j.cell < 64 && j.axes[long].N > 4*j.cols.N
	switch {
	case packed && j.cols.Src == 0 && isPowerUpTo(j.cell, 16) && (j.cols.N*j.cell >= 32 || total <= 4096):
		j.method = (*copyJob).fillRuns
	case packed && near >= 0 && j.axes[near].Src == j.cell && transposerOf(j.cell, j.cols.N, j.axes[near].N) != nil &&
		(!short || j.axes[near].N > fewCols && j.cols.N*j.cell >= 32):
		j.method = (*copyJob).transposeCells
	case packed && total >= minPicked*j.cell && j.choosePattern():
		j.method, near = (*copyJob).pickCells, j.nearest()
	case short:
		j.method, j.rows, j.cols = (*copyJob).copyCells, j.cols, j.take(long)
		return
	default:
		j.method = (*copyJob).copyCells
	}
	j.rows = j.take(near)
}

// longest returns the axis of most steps, or -1 if there is none.
func (j *copyJob) longest() int {
	best := j.rank - 1
	for i, a := range j.axes[:j.rank] {
		if a.N > j.axes[best].N {
			best = i
		}
	}
	return best
}

// choosePattern makes a cell of as many inner axes as fit in a vector, if a pattern can copy such cells.
func (j *copyJob) choosePattern() bool {
	if 2*j.cell > active.pickSize {
		return false
	}
	p, cols, rank := newPattern(), j.cols, j.rank
	p.add(0, 0, j.cell)
	for rank > 0 && j.axes[rank-1].Dst == cols.N*p.size && p.repeat(cols.N, cols.Src) {
		cols, rank = j.axes[rank-1], rank-1
	}
	if p.steps[0] = cols.Src; cols.N*p.size < 3*active.pickSize || !p.compile(active, cols.N) {
		p.release()
		return false
	}
	j.pattern, j.cell, j.cols, j.rank = p, p.size, cols, rank
	return true
}

// cut adds the axes that enumerate the blocks of a plane. It returns the number of blocks, and of those in a tile.
func (j *copyJob) cut() (blocks, grain int) {
	cells, together := max(tileBytes/j.cell, 1), 1 // the rows that should be in one block
	if step := abs(j.rows.Src); step != 0 && step < abs(j.cols.Src) {
		together = min(j.rows.N, max(stripBytes(j.rows.Dst)/step, 1))
	}
	most := max(cells/together, 1)
	j.colsAxis = j.rank + 1
	if step := abs(j.cols.Dst); step > abs(j.rows.Dst) && j.rows.N > 1 {
		// The columns are an outer axis. A block of them stays in cache while the axes inside it are walked.
		most, together = max(tileBytes/4/step, min(most, 64)), min(j.rows.N, 16)
		for j.colsAxis--; j.colsAxis > 0 && abs(j.axes[j.colsAxis-1].Dst) < step; {
			j.colsAxis--
		}
	}
	j.blockCols = evenly(j.cols.N, most)
	j.blockRows = evenly(j.rows.N, max(cells/j.blockCols, together))
	j.axes[j.rank] = Axis{team.Tiles(j.rows.N, j.blockRows), j.blockRows * j.rows.Dst, j.blockRows * j.rows.Src}
	j.rowsAxis, j.rank = j.rank+1, j.rank+2
	if j.colsAxis == j.rowsAxis {
		j.rowsAxis--
	}
	copy(j.axes[j.colsAxis+1:j.rank], j.axes[j.colsAxis:])
	j.axes[j.colsAxis] = Axis{team.Tiles(j.cols.N, j.blockCols), j.blockCols * j.cols.Dst, j.blockCols * j.cols.Src}
	blocks = 1
	for _, a := range j.axes[:j.rank] {
		blocks *= a.N
	}
	return blocks, cells / (j.blockRows * j.blockCols)
}

// evenly returns a size of about most for the parts of n, that keeps them to whole cache lines and the last one long.
func evenly(n, most int) int {
	if n <= most || most < 64 {
		return min(n, most)
	}
	return (team.Tiles(n, team.Tiles(n, most)) + 63) &^ 63
}

// run copies the blocks lo to hi.
func (j *copyJob) run(lo, hi int) {
	var at [MaxAxes]int
	to, from, last := 0, 0, j.rank-1
	for i, rest := last, lo; rest > 0; i-- {
		at[i], rest = rest%j.axes[i].N, rest/j.axes[i].N
		to, from = to+at[i]*j.axes[i].Dst, from+at[i]*j.axes[i].Src
	}
	for range hi - lo {
		rows := min(j.blockRows, j.rows.N-at[j.rowsAxis]*j.blockRows)
		cols := min(j.blockCols, j.cols.N-at[j.colsAxis]*j.blockCols)
		j.method(j, add(j.dst.first, to), j.src.from(from), rows, cols)
		for i := last; i >= 0; i-- {
			a := &j.axes[i]
			if at[i]++; at[i] < a.N {
				to, from = to+a.Dst, from+a.Src
				break
			}
			at[i], to, from = 0, to-(a.N-1)*a.Dst, from-(a.N-1)*a.Src
		}
	}
}

func (j *copyJob) copyRuns(dst *byte, src span, rows, cols int) {
	j.copyRows(dst, src.first, j.rows.Dst, j.rows.Src, rows, cols*j.cell)
}

func (j *copyJob) fillRuns(dst *byte, src span, rows, cols int) {
	var zero [16]byte
	size := cols * j.cell
	if rows == 1 && size >= tileBytes/2 && bytes.Equal(unsafe.Slice(src.first, j.cell), zero[:j.cell]) {
		clear(unsafe.Slice(dst, size)) // which need not read the memory first
		return
	}
	active.fillRows[log2(j.cell)](dst, src.first, j.rows.Dst, j.rows.Src, rows, size)
}

func (j *copyJob) copyCells(dst *byte, src span, rows, cols int) {
	for r := range rows {
		j.copyRows(add(dst, r*j.rows.Dst), add(src.first, r*j.rows.Src), j.cols.Dst, j.cols.Src, cols, j.cell)
	}
}

func (j *copyJob) transposeCells(dst *byte, src span, rows, cols int) {
	transpose(dst, src.first, j.rows.Dst, j.cols.Src, j.cell, cols, rows)
}

func (j *copyJob) pickCells(dst *byte, src span, rows, cols int) {
	for r := range rows {
		j.pattern.copy(add(dst, r*j.rows.Dst), []span{src.from(r * j.rows.Src)}, cols)
	}
}
