package fused

import (
	"bytes"
	"math"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

func (a *attender) keepRow(i int) []bool {
	return a.keep[a.keeps.offset(a.b, a.h, a.first+i):][:a.keeps.size[depth]]
}

// readKeep sets kept and holes, and returns a span of at least one key that holds all those which the block keeps.
func (a *attender) readKeep() span {
	keys := a.k.size[position]
	if a.keep == nil {
		return span{0, keys}
	}
	needed := span{keys, 0}
	a.holes = false
	for i := range a.n {
		if i > 0 && a.keeps.size[position] == 1 {
			a.kept[i] = a.kept[0]
			continue
		}
		kept, holes := trueSpan(a.keepRow(i))
		if a.keeps.size[depth] == 1 {
			kept.hi *= keys
		}
		if a.kept[i], a.holes = kept, a.holes || holes; !a.keepsNone(i) {
			needed = span{min(needed.lo, kept.lo), max(needed.hi, kept.hi)}
		}
	}
	if needed.hi == 0 {
		return span{0, 1}
	}
	return needed
}

func (a *attender) keepsNone(query int) bool { return a.keep != nil && a.kept[query].hi == 0 }

// averageValues sets the results of the queries that keep no key, and so weigh all alike.
func (a *attender) averageValues() {
	var average []float32
	for i := range a.n {
		if !a.keepsNone(i) {
			continue
		}
		y := a.y.rows(a.b, a.h, a.first+i, 1)
		if average == nil {
			weights := a.scores[:a.values.Rows]
			vec.Softmax(weights, a.fills)
			p := gemm.Product[float32]{C: y, A: gemm.RowMajor(weights, 1, len(weights)), B: a.values, Serial: true, Stop: a.stop}
			p.Run()
			average = y.Data[:y.Cols]
		}
		copy(y.Data, average)
	}
}

// trueSpan returns the least span that holds all the true elements of a row, and whether it holds false ones.
func trueSpan(row []bool) (s span, holes bool) {
	flags := unsafe.Slice((*byte)(unsafe.Pointer(&row[0])), len(row))
	count := len(flags) - bytes.Count(flags, []byte{0})
	if count == 0 {
		return s, false
	}
	s.lo = len(flags) - len(bytes.TrimLeft(flags, "\x00"))
	if bytes.IndexByte(flags[s.lo:s.lo+count], 0) < 0 {
		return span{s.lo, s.lo + count}, false
	}
	return span{s.lo, len(bytes.TrimRight(flags, "\x00"))}, true
}

// An added mask under this is taken to remove its key, as the usual -10,000 and -1e9 do.
const removing = -1000

// readMask returns the keys that the added mask leaves to the block, and a bound on the scores of the others.
func (a *attender) readMask() (needed span, ceiling float32) {
	keys, rows := a.k.size[position], min(a.n, a.mask.size[position])
	row := func(i int) []float32 { return a.mask.data[a.mask.offset(a.b, a.h, a.first+i):][:keys] }
	all, highest := span{0, keys}, a.scores[:keys]
	if last := row(rows - 1); !(last[0] < removing) && !(row(0)[keys-1] < removing) {
		return all, 0
	}
	copy(highest, row(0))
	for i := 1; i < rows; i++ {
		vec.Maximum(highest, highest, row(i))
	}
	needed, ceiling = all, float32(math.Inf(-1))
	for ; needed.hi > 0 && highest[needed.hi-1] < removing; needed.hi-- {
		ceiling = max(ceiling, highest[needed.hi-1])
	}
	for ; needed.lo < needed.hi && highest[needed.lo] < removing; needed.lo++ {
		ceiling = max(ceiling, highest[needed.lo])
	}
	for i := 0; i < rows && needed != all; i++ {
		if needed.hi == 0 || vec.Max(row(i)[needed.lo:needed.hi]) < removing { // a query that keeps none
			return all, 0
		}
	}
	if needed == all || a.q.stride[depth] != 1 || a.k.stride[depth] != 1 {
		return all, 0
	}
	if a.keySquares < 0 {
		a.keySquares = longestSquare(a.k.rows(a.b, a.h, 0, keys))
	}
	scale := math.Abs(float64(a.scale))
	if a.divide {
		scale = 1 / scale
	}
	// No product exceeds that of the lengths. The factors of two cover all rounding, and the ones underflow.
	squares := float64(1+a.keySquares) * float64(1+longestSquare(a.q.rows(a.b, a.h, a.first, a.n)))
	longest := float32(2 * math.Sqrt(squares))
	return needed, ceiling/2 + float32(float64(longest)*scale)
}

// longestSquare returns the greatest sum of squares of a row, which is contiguous.
func longestSquare(m gemm.Matrix[float32]) (most float32) {
	for i := range m.Rows {
		row := m.Data[i*m.RowStride:][:m.Cols]
		most = max(most, vec.Dot(row, row))
	}
	return most
}
