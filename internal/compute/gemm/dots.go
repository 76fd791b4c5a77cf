package gemm

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// Tiles spread their vectors over columns of C. When C has too few columns for that, or one row, which cannot pay for
// transposing B, and both operands are contiguous along the sum, vectors run along the sum instead.

const (
	minDotLength = 32
	maxDotCols   = 4
)

func (p *Product[T]) usesDots() bool {
	return p.A.Cols >= minDotLength && p.A.ColStride == 1 && p.B.RowStride == 1 &&
		(p.A.Rows == 1 || p.B.Cols <= maxDotCols)
}

func (d *driver[T]) runDots(p *Product[T]) {
	long := max(p.C.Rows, p.C.Cols)
	if grain := ints.RoundUp(team.Grain(p.A.Cols/4), dotRows); p.Serial || long <= grain {
		d.dotProducts(p, 0, long)
	} else {
		d.dotLoop.Run(p.Stop, long, grain, plan[T]{Product: *p, driver: d})
	}
	p.activate(0, p.C.Rows, 0, p.C.Cols)
}

func (l *plan[T]) dotTasks(lo, hi int) { l.driver.dotProducts(&l.Product, lo, hi) }

// dotProducts computes [lo, hi) along the longer side of C.
func (d *driver[T]) dotProducts(p *Product[T], lo, hi int) {
	many, few, transposed := p.A, p.B.Transposed(), p.C.Rows < p.C.Cols
	if transposed {
		many, few = few, many
	}
	args := dotArgs{n: many.Cols}
	sums := (*[dotRows]T)(unsafe.Pointer(&args.sums))
	for ; lo < hi; lo += dotRows {
		p.Stop.Check()
		for r := range args.rows {
			args.rows[r] = unsafe.Pointer(&many.Data[min(lo+r, hi-1)*many.RowStride])
		}
		for f := range few.Rows {
			args.x = unsafe.Pointer(&few.Data[f*few.RowStride])
			d.dots(scratch.OnStack(&args))
			if done := sums[:min(dotRows, hi-lo)]; transposed {
				p.finishAcross(f, lo, done)
			} else {
				p.finishDown(lo, f, done)
			}
		}
	}
}
