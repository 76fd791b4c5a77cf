package fused

import (
	"sync"

	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

const (
	blockRows  = 48 // the queries whose scores exist at once
	fewQueries = 6  // cannot pay for copying a head's keys and values

	// A score this far below the greatest of its row has a weight of exactly zero.
	vanishing = 128
)

// A span is the keys [lo, hi).
type span struct{ lo, hi int }

// attender is one thread's room for computing blocks of queries.
type attender struct {
	*attentionJob
	b, h, first, n int // the block: n queries of a head

	kept  [blockRows]span // for each query, all its kept keys and perhaps others
	holes bool            // there are others
	tops  [blockRows]float32

	scores, scales, fills []float32
	panels, compact       []float32 // for the keys and the values

	packed     gemm.Packed
	packedKeys span
	values     gemm.Matrix[float32]

	keySquares, valueSquares float32 // summed over the head; negative until they are needed
}

var attenders = sync.Pool{New: func() any { return new(attender) }}

func (a *attender) release() {
	*a = attender{}
	attenders.Put(a)
}

// run computes blocks [lo, hi).
func (j *attentionJob) run(lo, hi int) {
	queries, keys := j.q.size[position], j.k.size[position]
	a, _ := attenders.Get().(*attender)
	defer a.release()
	a.attentionJob = j
	panels, compact := part{to: &a.panels}, part{to: &a.compact}
	if queries > fewQueries {
		panels.size, compact.size = gemm.PackedLen[float32](j.k.size[depth], keys), keys*j.v.size[depth]
	}
	scores := part{&a.scores, min(blockRows, queries) * ints.RoundUp(keys, lineFloats)}
	loan := borrow(scores, part{&a.scales, keys}, part{&a.fills, keys}, panels, compact)
	defer loan.Release()
	for i := range keys {
		a.scales[i], a.fills[i] = j.scale, j.fill
	}
	for item := lo; item < hi; item++ {
		a.b, a.h, a.first = item/j.blocks/j.q.size[head], item/j.blocks%j.q.size[head], item%j.blocks*blockRows
		if a.n = min(blockRows, queries-a.first); item == lo || a.first == 0 {
			a.beginHead()
		}
		// Keys that are masked for all the block's queries are left out, if they would add nothing but zeros.
		all := span{0, keys}
		some, ceiling := a.readKeep(), a.fill
		if a.keep == nil && a.mask.size[depth] > 1 && a.copies() {
			some, ceiling = a.readMask()
		}
		if some == all || !a.copies() || !a.hasFiniteValues() || !a.attend(some, ceiling) {
			a.attend(all, ceiling)
		} else {
			a.averageValues()
		}
	}
}

func (a *attender) copies() bool { return len(a.compact) > 0 }

// beginHead brings the head's values together.
func (a *attender) beginHead() {
	v := a.v.rows(a.b, a.h, 0, a.v.size[position])
	if a.packedKeys, a.values, a.keySquares, a.valueSquares = (span{}), v, -1, -1; !a.copies() {
		return
	}
	if v.ColStride == 1 {
		for i := range v.Rows {
			copy(a.compact[i*v.Cols:][:v.Cols], v.Data[i*v.RowStride:])
		}
	} else {
		gemm.Copy(a.compact, v.Cols, v)
	}
	a.values = gemm.RowMajor(a.compact, v.Rows, v.Cols)
}

func finite(x float32) bool { return x*0 == 0 }

func (a *attender) hasFiniteValues() bool {
	if a.valueSquares < 0 {
		a.valueSquares = vec.Dot(a.compact, a.compact)
	}
	return finite(a.valueSquares)
}

// attend computes the block from some of the keys. It gives up if the others, whose scores are at most ceiling, might
// have had any weight.
func (a *attender) attend(keys span, ceiling float32) bool {
	n := keys.hi - keys.lo
	scores := gemm.Matrix[float32]{Data: a.scores, Rows: a.n, Cols: n, RowStride: ints.RoundUp(n, lineFloats), ColStride: 1}
	p := gemm.Product[float32]{C: scores, A: a.q.rows(a.b, a.h, a.first, a.n), Serial: true, Stop: a.stop}
	p.B = a.k.rows(a.b, a.h, keys.lo, n).Transposed()
	if a.copies() {
		if p.Packed = &a.packed; a.packedKeys != keys {
			gemm.PackInto(p.Packed, a.panels, p.B)
			a.packedKeys = keys
		}
		if !a.divide && a.scale != 1 && finite(a.scale) {
			p.Scale = a.scales
		}
	}
	p.Run()
	a.adjust(scores, keys, p.Scale == nil)

	vec.SoftmaxBlock(scores.Data, a.tops[:a.n], n, scores.RowStride)
	for i := 0; n < a.k.size[position] && i < a.n; i++ {
		if !(ceiling-a.tops[i] < -vanishing) && !a.keepsNone(i) {
			return false
		}
	}
	p.C, p.A, p.B, p.Packed, p.Scale = a.y.rows(a.b, a.h, a.first, a.n), scores, a.values, nil, nil
	p.B.Data, p.B.Rows = p.B.Data[keys.lo*p.B.RowStride:], n
	p.Run()
	return true
}

// adjust applies the masks to the scores, and first the scale if that is still due.
func (a *attender) adjust(scores gemm.Matrix[float32], keys span, scale bool) {
	for i := range scores.Rows {
		row := scores.Data[i*scores.RowStride:][:scores.Cols]
		if a.divide {
			vec.DivScalar(row, row, a.scale)
		} else if scale && a.scale != 1 {
			vec.MulScalar(row, row, a.scale)
		}
		if a.mask.size[depth] == 1 {
			vec.AddScalar(row, row, a.mask.data[a.mask.offset(a.b, a.h, a.first+i)])
		} else if a.mask.data != nil {
			vec.Add(row, row, a.mask.data[a.mask.offset(a.b, a.h, a.first+i):][keys.lo:keys.hi])
		}
		switch kept := a.kept[i]; {
		case a.keep == nil || kept == keys && !a.holes:
		case a.keepsNone(i):
			copy(row, a.fills)
		case a.holes:
			vec.Choose(row, a.keepRow(i)[keys.lo:keys.hi], row, a.fills)
		default:
			copy(row[:kept.lo-keys.lo], a.fills)
			copy(row[kept.hi-keys.lo:], a.fills)
		}
	}
}
