package gemm

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
)

// PackInPlace packs the row-major matrix that memory begins with where it lies. Memory holds [PackedLen] numbers.
//
// It packs each band of rows by itself, through scratch memory, and then moves each band's part of each panel to its
// place. Both steps move long runs, where one transposition of single rows of panels would miss the cache for each.
func PackInPlace[T Number](memory []T, rows, cols int) *Packed {
	kernels := driverOf[T]().kernelSet
	panel, padded := kernels.panel(), PackedLen[T](1, cols)
	p := &Packed{kernels: kernels, data: unsafe.Pointer(unsafe.SliceData(memory[:rows*padded])), rows: rows, cols: cols}
	p.end = endOf(memory[:rows*padded])
	if rows*padded == 0 {
		return p
	}
	band := min(rows, max(1, blockOfB/dense.SizeOf[T]()/cols))
	for rows%band != 0 {
		band--
	}
	spare, buffer := scratch.Get[T](band * padded)
	defer buffer.Release()
	for top := rows - band; top >= 0; top -= band { // from the end, since padding makes bands grow
		copy(spare, memory[top*cols:][:band*cols])
		pack(kernels, memory[top*padded:], RowMajor(spare, band, cols))
	}
	transposeRuns(memory, rows/band, padded/panel, spare[:band*panel])
	return p
}

// transposeRuns transposes a matrix whose elements are runs as long as spare, by following each cycle of that
// permutation once.
func transposeRuns[T Number](m []T, rows, cols int, spare []T) {
	run := func(i int) []T { return m[i*len(spare):][:len(spare)] }
	source := func(i int) int { return i%rows*cols + i/rows }
	done := make([]bool, rows*cols)
	for start := range done {
		if done[start] || source(start) == start {
			continue
		}
		copy(spare, run(start))
		to := start
		for from := source(to); from != start; to, from = from, source(from) {
			copy(run(to), run(from))
			done[from] = true
		}
		copy(run(to), spare)
	}
}

// Unpack writes p, which holds Ts, to dst in row-major order.
func Unpack[T Number](dst []T, p *Packed) {
	panel, data := p.kernels.panel(), panelsOf[T](p)
	for i := range p.rows {
		row := dst[i*p.cols:][:p.cols]
		for j := 0; j < p.cols; j += panel {
			copy(row[j:], data[j*p.rows+i*panel:][:panel])
		}
	}
}
