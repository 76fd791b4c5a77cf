package gemm

import (
	"sync/atomic"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// Packed is a right operand in the order in which kernels read it: panels of a few columns, each row after row.
// It is safe for concurrent use.
type Packed struct {
	kernels    *kernelSet // that read it, which also says what its numbers are
	data       unsafe.Pointer
	end        uintptr // of the memory that it was given, which may go on with the matrices that are read next
	rows, cols int
	sweeps     atomic.Uint32 // counts the products that alternate their direction; see plan.backwards
	finite     atomic.Uint32 // see isFinite
}

func panelsOf[T Number](p *Packed) []T {
	return unsafe.Slice((*T)(p.data), p.rows*ints.RoundUp(p.cols, p.kernels.panel()))
}

func endOf[T Number](memory []T) uintptr {
	return uintptr(unsafe.Pointer(unsafe.SliceData(memory))) + uintptr(len(memory)*dense.SizeOf[T]())
}

// PackedLen returns how many numbers a packed matrix occupies.
func PackedLen[T Number](rows, cols int) int {
	return rows * ints.RoundUp(cols, driverOf[T]().panel())
}

// Pack returns a packed copy of b.
func Pack[T Number](b Matrix[T]) *Packed {
	p := new(Packed)
	PackInto(p, scratch.Aligned[T](PackedLen[T](b.Rows, b.Cols)), b)
	return p
}

// PackInto makes p a packed copy of b that lives in memory, which holds [PackedLen] numbers.
func PackInto[T Number](p *Packed, memory []T, b Matrix[T]) {
	d := driverOf[T]()
	p.end, memory = endOf(memory), memory[:PackedLen[T](b.Rows, b.Cols)]
	p.kernels, p.data, p.rows, p.cols = d.kernelSet, unsafe.Pointer(unsafe.SliceData(memory)), b.Rows, b.Cols
	p.finite.Store(0)
	if b.Rows > 0 {
		grain := ints.RoundUp(team.Grain(b.Rows), 4*d.panel())
		d.packLoop.Run(team.Never, b.Cols, grain, packing[T]{d.kernelSet, memory, b})
	}
}

// A packing is a copy of b to dst that threads share.
type packing[T Number] struct {
	kernels *kernelSet
	dst     []T
	b       Matrix[T]
}

// columns copies columns [lo, hi) to their panels.
func (a *packing[T]) columns(lo, hi int) {
	pack(a.kernels, a.dst[lo*a.b.Rows:], a.b.window(0, a.b.Rows, lo, hi))
}

// rows copies rows [lo, hi) to a row-major matrix.
func (a *packing[T]) rows(lo, hi int) {
	Copy(a.dst[lo*a.b.Cols:], a.b.Cols, a.b.window(lo, hi, 0, a.b.Cols))
}

// pack copies b to panels in dst. No kernel reads the unused columns of the last panel, so they are left as they are.
func pack[T Number](kernels *kernelSet, dst []T, b Matrix[T]) {
	panel, size, done := kernels.panel(), dense.SizeOf[T](), 0
	if b.ColStride == 1 && b.Cols >= panel {
		done = b.Cols / panel * panel
		kernels.pack(scratch.OnStack(&packArgs{
			dst: unsafe.Pointer(&dst[:done*b.Rows][0]), src: unsafe.Pointer(&b.Data[:b.extent()][0]),
			rows: b.Rows, panels: done / panel, srcStep: size * b.RowStride, panelStep: size * panel * b.Rows,
		}))
	}
	for j := done; j < b.Cols; j += panel {
		Copy(dst[j*b.Rows:], panel, b.window(0, b.Rows, j, min(j+panel, b.Cols)))
	}
}

// evenly returns the size, a multiple of unit, of the fewest equal parts of n that are at most about limit.
func evenly(n, limit, unit int) int {
	return ints.RoundUp(ints.CeilDiv(n, ints.CeilDiv(n, max(limit, unit))), unit)
}
