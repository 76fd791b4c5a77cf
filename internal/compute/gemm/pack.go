package gemm

import (
	"sync/atomic"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// Packed is a right operand in the order in which kernels read it: panels of a few columns, each row after row.
// It is safe for concurrent use.
type Packed struct {
	data       []float32
	rows, cols int
	sweeps     atomic.Uint32 // counts the products that alternate their direction; see plan.backwards
}

// PackedLen returns how many numbers a packed matrix occupies.
func PackedLen(rows, cols int) int { return rows * roundUp(cols, kernels.panel()) }

// Pack returns a packed copy of b.
func Pack(b Matrix[float32]) *Packed {
	p := new(Packed)
	p.Fill(scratch.Aligned[float32](PackedLen(b.Rows, b.Cols)), b)
	return p
}

// Fill makes p a packed copy of b that lives in memory, which holds [PackedLen] numbers.
func (p *Packed) Fill(memory []float32, b Matrix[float32]) {
	p.data, p.rows, p.cols = memory[:PackedLen(b.Rows, b.Cols)], b.Rows, b.Cols
	if b.Rows > 0 {
		packLoop.Run(team.Never, b.Cols, roundUp(team.Grain(b.Rows), 4*kernels.panel()), packing{p.data, b})
	}
}

// Bytes returns the memory that p occupies.
func (p *Packed) Bytes() int { return 4 * len(p.data) }

type packing struct {
	dst []float32
	b   Matrix[float32]
}

var packLoop = team.Loop[packing]{Body: func(a *packing, lo, hi int) {
	pack(a.dst[lo*a.b.Rows:], window(&a.b, 0, a.b.Rows, lo, hi))
}}

// window returns rows [top, bottom) and columns [left, right) of m.
func window(m *Matrix[float32], top, bottom, left, right int) Matrix[float32] {
	data := m.Data[top*m.RowStride+left*m.ColStride:]
	return Matrix[float32]{data, bottom - top, right - left, m.RowStride, m.ColStride}
}

// pack copies b to panels in dst. No kernel reads the unused columns of the last panel, so they are left as they are.
func pack(dst []float32, b Matrix[float32]) {
	panel, done := kernels.panel(), 0
	if b.ColStride == 1 && b.Cols >= panel {
		done = b.Cols / panel * panel
		kernels.pack(scratch.OnStack(&packArgs{
			dst: unsafe.Pointer(&dst[:done*b.Rows][0]), src: unsafe.Pointer(&b.Data[:b.extent()][0]),
			rows: b.Rows, panels: done / panel, srcStep: 4 * b.RowStride, panelStep: 4 * panel * b.Rows,
		}))
	}
	for j := done; j < b.Cols; j += panel {
		Copy(dst[j*b.Rows:], panel, window(&b, 0, b.Rows, j, min(j+panel, b.Cols)))
	}
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }

func roundUp(n, multiple int) int { return ceilDiv(n, multiple) * multiple }

// evenly returns the size, a multiple of unit, of the fewest equal parts of n that are at most about limit.
func evenly(n, limit, unit int) int { return roundUp(ceilDiv(n, ceilDiv(n, max(limit, unit))), unit) }
