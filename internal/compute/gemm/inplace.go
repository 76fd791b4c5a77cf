package gemm

import "github.com/runnel-ml/runnel/internal/base/scratch"

// PackInPlace packs the row-major matrix that memory begins with where it lies. Memory holds [PackedLen] numbers.
//
// It packs each band of rows by itself, through scratch memory, and then moves each band's part of each panel to its
// place. Both steps move long runs, where one transposition of single rows of panels would miss the cache for each.
func PackInPlace(memory []float32, rows, cols int) *Packed {
	panel, padded := kernels.panel(), PackedLen(1, cols)
	p := &Packed{data: memory[:rows*padded], rows: rows, cols: cols}
	if len(p.data) == 0 {
		return p
	}
	band := min(rows, max(1, blockOfB/cols))
	for rows%band != 0 {
		band--
	}
	spare, buffer := scratch.Get[float32](band * padded)
	defer buffer.Release()
	for top := rows - band; top >= 0; top -= band { // from the end, since padding makes bands grow
		copy(spare, memory[top*cols:][:band*cols])
		pack(p.data[top*padded:], RowMajor(spare, band, cols))
	}
	transposeRuns(p.data, rows/band, padded/panel, spare[:band*panel])
	return p
}

// transposeRuns transposes a matrix whose elements are runs as long as spare, by following each cycle of that
// permutation once.
func transposeRuns(m []float32, rows, cols int, spare []float32) {
	run := func(i int) []float32 { return m[i*len(spare):][:len(spare)] }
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

// Unpack writes the matrix to dst in row-major order.
func (p *Packed) Unpack(dst []float32) {
	panel := kernels.panel()
	for i := range p.rows {
		row := dst[i*p.cols:][:p.cols]
		for j := 0; j < p.cols; j += panel {
			copy(row[j:], p.data[j*p.rows+i*panel:][:panel])
		}
	}
}
