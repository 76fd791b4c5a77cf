package move

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// Axis is one loop of a strided copy: N steps, each of Dst elements in the destination and Src in the source. Steps may
// be negative, and a Src of zero repeats. A list of axes goes from the outermost to the innermost.
type Axis struct{ N, Dst, Src int }

// MaxAxes is room enough for the axes of nearly every copy. More are allowed, but cost a little.
const MaxAxes = 8

// Axes appends the axes that copy one row-major array of the given shape to another.
func Axes(axes []Axis, shape []int) []Axis {
	first := len(axes)
	for _, n := range shape {
		axes = append(axes, Axis{N: n})
	}
	for i, step := len(axes)-1, 1; i >= first; i-- {
		axes[i].Dst, axes[i].Src = step, step
		step *= axes[i].N
	}
	return axes
}

// PackDst sets the Dst steps to those of a row-major array that holds just the copied elements.
func PackDst(axes []Axis) {
	for i, step := len(axes)-1, 1; i >= 0; i-- {
		axes[i].Dst = step
		step *= axes[i].N
	}
}

// Invert exchanges the source and the destination.
func Invert(axes []Axis) {
	for i, a := range axes {
		axes[i].Dst, axes[i].Src = a.Src, a.Dst
	}
}

// Contiguous reports whether the axes read one run of the source, in order.
func Contiguous(axes []Axis) bool {
	for i, step := len(axes)-1, 1; i >= 0; i-- {
		if axes[i].N != 1 && axes[i].Src != step {
			return false
		}
		step *= axes[i].N
	}
	return true
}

// Fill sets every element of dst to the first element of value.
func Fill(dst, value dense.Tensor) { Copy(dst, 0, value, 0, []Axis{{dst.Len(), 1, 0}}) }

// Copy walks the axes from flat index to in dst and from in src, and copies each element. The tensors have the same
// dtype, and may be the same tensor if no element is both read and written.
func Copy(dst dense.Tensor, to int, src dense.Tensor, from int, axes []Axis) {
	Expand(team.Never, dst, to, src, from, axes)
}

// Expand is Copy into an output, which can be far larger than the source. It may be stopped.
func Expand(stop team.Stop, dst dense.Tensor, to int, src dense.Tensor, from int, axes []Axis) {
	total := 1
	for _, a := range axes {
		total *= a.N
	}
	if total == 0 {
		return
	}
	j := copyJob{dst: dst, src: src, to: to, from: from}
	for _, a := range axes {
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
	grain := j.arrange()
	if rows := total / j.cols.N; rows <= grain {
		moverOf(dst.DType()).copyRows(scratch.OnStack(&j), 0, rows)
	} else {
		copyLoop.Run(stop, rows, grain, j)
	}
}

// copyJob is a copy of rows. The axes enumerate the rows, and cols the elements of each.
type copyJob struct {
	dst, src   dense.Tensor
	to, from   int
	axes       [MaxAxes]Axis
	rank       int
	cols       Axis
	transposes bool // neighbours in a row are neighbours in dst, and neighbouring rows are neighbours in src
}

var copyLoop = team.Loop[copyJob]{Body: func(j *copyJob, lo, hi int) { moverOf(j.dst.DType()).copyRows(j, lo, hi) }}

// arrange picks the axis that makes a row, and returns how many rows make a tile.
func (j *copyJob) arrange() (grain int) {
	if j.rank < 2 { // rows of one element, so that a long run can be shared out
		j.axes[0].N, j.rank, j.cols = max(j.axes[0].N, 1), 1, Axis{1, 1, 1}
		return 4 * team.Grain(1)
	}
	j.rank--
	j.cols = j.axes[j.rank]
	grain = team.Grain(j.cols.N)
	for i, a := range j.axes[:j.rank] {
		if a.Src == 1 && a.Dst > 0 && j.cols.Dst == 1 && j.cols.Src > 1 {
			copy(j.axes[i:], j.axes[i+1:j.rank])
			j.axes[j.rank-1], j.transposes = a, true
			band := min(max(a.N/4&^15, 16), 128) // whole cache lines of the source
			return (grain + band - 1) / band * band
		}
	}
	return grain
}

func (elements[T]) copyRows(j *copyJob, lo, hi int) {
	dst, src, last := dense.Data[T](j.dst), dense.Data[T](j.src), j.rank-1
	var at [MaxAxes]int
	to, from := j.to, j.from
	for i, rest := last, lo; rest > 0; i-- {
		at[i], rest = rest%j.axes[i].N, rest/j.axes[i].N
		to, from = to+at[i]*j.axes[i].Dst, from+at[i]*j.axes[i].Src
	}
	for rows := j.axes[last]; lo < hi; lo += rows.N {
		rows.N = min(j.axes[last].N-at[last], hi-lo)
		if j.transposes && j.dst.DType().Size() == 4 && j.cols.N >= 8 && rows.N >= 4 {
			vec.Transpose(dense.Data[float32](j.dst)[to:], dense.Data[float32](j.src)[from:],
				j.cols.N, rows.N, rows.Dst, j.cols.Src)
		} else {
			copyPlane(dst, to, src, from, rows, j.cols)
		}
		for i, steps := last, rows.N; i >= 0; i, steps = i-1, 1 {
			a := j.axes[i]
			if at[i] += steps; at[i] < a.N {
				to, from = to+steps*a.Dst, from+steps*a.Src
				break
			}
			at[i], to, from = 0, to+(steps-a.N)*a.Dst, from+(steps-a.N)*a.Src
		}
	}
}

func copyPlane[T any](dst []T, to int, src []T, from int, rows, cols Axis) {
	if cols.N <= 4 && rows.N > cols.N { // too short to repay starting a loop
		rows, cols = cols, rows
	}
	switch {
	case cols.Dst == 1 && cols.Src == 1:
		for r := range rows.N {
			dense.CopySlice(dst[to+r*rows.Dst:][:cols.N], src[from+r*rows.Src:][:cols.N])
		}
	case cols.Dst == 1 && cols.Src == 0:
		for r := range rows.N {
			fill(dst[to+r*rows.Dst:][:cols.N], src[from+r*rows.Src])
		}
	default:
		block := cols.N
		if cols.Src > 16 { // few enough cache lines to last from one row to the next, even if they share a set
			block = 8
		}
		for c := 0; c < cols.N; c += block {
			for r := range rows.N {
				d, s := to+r*rows.Dst+c*cols.Dst, from+r*rows.Src+c*cols.Src
				for range min(block, cols.N-c) {
					dst[d] = src[s]
					d, s = d+cols.Dst, s+cols.Src
				}
			}
		}
	}
}

func fill[T any](dst []T, value T) {
	const seed, cached = 16, 2048
	done := min(len(dst), seed)
	for i := range dst[:done] {
		dst[i] = value
	}
	for done < len(dst) {
		done += repeat(dst[done:], dst[:min(done, cached)])
	}
}

// repeat is copy, at whose entry the collector can interrupt a long fill.
//
//go:noinline
func repeat[T any](dst, src []T) int { return copy(dst, src) }
