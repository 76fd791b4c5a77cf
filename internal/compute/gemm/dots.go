package gemm

import (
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

func runDots(p *Product[float32]) {
	long := max(p.C.Rows, p.C.Cols)
	if grain := roundUp(team.Grain(p.A.Cols/4), dotRows); p.Serial || long <= grain {
		dots(p, 0, long)
	} else {
		dotLoop.Run(p.Stop, long, grain, *p)
	}
	activate(p, 0, p.C.Rows, 0, p.C.Cols)
}

var dotLoop = team.Loop[Product[float32]]{Body: dots}

// dots computes [lo, hi) along the longer side of C.
func dots(p *Product[float32], lo, hi int) {
	many, few, transposed := p.A, p.B.Transposed(), p.C.Rows < p.C.Cols
	if transposed {
		many, few = few, many
	}
	d := dotArgs{n: many.Cols}
	for ; lo < hi; lo += dotRows {
		p.Stop.Check()
		for r := range d.rows {
			d.rows[r] = &many.Data[min(lo+r, hi-1)*many.RowStride]
		}
		for f := range few.Rows {
			d.x = &few.Data[f*few.RowStride]
			kernels.dots(scratch.OnStack(&d))
			for r := range min(dotRows, hi-lo) {
				i, j, sum := lo+r, f, d.sums[r]
				if transposed {
					i, j = j, i
				}
				if p.Bias != nil {
					sum += p.Bias[j]
				}
				if p.Residual != nil {
					sum += p.Residual[i*p.C.RowStride+j]
				}
				p.C.Data[i*p.C.RowStride+j] = sum
			}
		}
	}
}
