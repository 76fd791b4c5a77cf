package fold

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
)

// Bag adds to dst the given rows of a table, in order, each times its weight unless weights is nil. The caller has
// checked that the table has those rows, which are as long as dst and stride apart.
func Bag[T dense.Real](dst, table []T, stride int, rows []int64, weights []T) {
	k, width := active.bag.find(Sum, kindOf[T]()), len(dst)
	if k != nil && width > 0 && len(rows) > 0 {
		one := T(1)
		weight, step := (*byte)(unsafe.Pointer(scratch.OnStack(&one))), 0
		if weights != nil {
			weight, step = first(weights, len(rows)), dense.SizeOf[T]()
		}
		k(first(dst, width), first(table, width), &rows[0], weight, step, len(rows), width, stride*dense.SizeOf[T]())
		return
	}
	for i, row := range rows {
		if x := table[int(row)*stride:][:width]; weights == nil {
			Accumulate(Sum, dst, x, 1, 0)
		} else {
			for j, v := range x {
				dst[j] += weights[i] * v
			}
		}
	}
}

// Placement says where the rows of a source go in a table.
type Placement struct {
	Rows        []int64
	Width, Step int   // the elements in a row, and between the rows of the source
	First       int64 // the number of the table's first row
}

// Scatter combines row i of x into row Rows[i] of the table, in order, and skips the rows that the table lacks. Where
// either value is NaN, Max and Min keep the old one, and MaxOrNew and MinOrNew take the new one.
func Scatter[T dense.Real](op Op, table, x []T, p Placement) {
	if kindOf[T]() >= kindInt8 && op >= MaxOrNew {
		op -= MaxOrNew - Max
	}
	if p.Width == 1 && op == Sum {
		for i, row := range p.Rows {
			if at := uint64(row - p.First); at < uint64(len(table)) {
				table[at] += x[i*p.Step]
			}
		}
		return
	}
	scatter(active.scatter.find(op, kindOf[T]()), table, x, p, func(dst, x []T) { update(op, dst, x) })
}

// ScatterHalves is [Scatter] for the bits of float16 or bfloat16, which it rounds after each update.
func ScatterHalves(op Op, dtype dense.DType, table, x []uint16, p Placement) {
	k, round := kindFloat16, func(v float32) uint16 { return uint16(dense.ToF16(v)) }
	widen := func(h uint16) float32 { return dense.F16(h).Float32() }
	if dtype == dense.BFloat16 {
		k, round = kindBFloat16, func(v float32) uint16 { return uint16(dense.ToBF16(v)) }
		widen = func(h uint16) float32 { return dense.BF16(h).Float32() }
	}
	scatter(active.scatter.find(op, k), table, x, p, func(dst, x []uint16) {
		for i, h := range dst {
			pair := [2]float32{widen(h), widen(x[i])}
			update(op, pair[:1], pair[1:])
			dst[i] = round(pair[0])
		}
	})
}

// scatter calls update for each row if k is nil.
func scatter[T any](k scatterKernel, table, x []T, p Placement, update func(dst, x []T)) {
	if len(table) == 0 || len(p.Rows) == 0 {
		return
	}
	size, limit, n := dense.SizeOf[T](), len(table)/p.Width, len(p.Rows)
	if k != nil && p.Width <= maxCall {
		k(first(table, 1), first(x, (n-1)*p.Step+p.Width), &p.Rows[0], p.Step*size, n, p.Width, p.Width*size,
			int(p.First), limit)
		return
	}
	for i, row := range p.Rows {
		for at, done := uint64(row-p.First), 0; at < uint64(limit) && done < p.Width; done += maxCall {
			dst, x := table[int(at)*p.Width+done:][:min(maxCall, p.Width-done)], x[i*p.Step+done:]
			if k == nil {
				update(dst, x)
			} else {
				scatter(k, dst, x, Placement{p.Rows[i : i+1], len(dst), 0, row}, nil)
			}
		}
	}
}

// update combines each element of x into dst, as Scatter does.
func update[T dense.Real](op Op, dst, x []T) {
	x = x[:len(dst)]
	switch op {
	case Max, Min:
		for i, v := range x {
			if op == Max && v > dst[i] || op == Min && v < dst[i] {
				dst[i] = v
			}
		}
	case MaxOrNew, MinOrNew:
		for i, v := range x {
			if op == MaxOrNew && dst[i] > v || op == MinOrNew && dst[i] < v {
				continue
			}
			dst[i] = v
		}
	case PairProd:
		for i := 1; i < len(x); i += 2 {
			dst[i-1], dst[i] = T(dst[i-1]*x[i-1])-T(dst[i]*x[i]), T(dst[i-1]*x[i])+T(dst[i]*x[i-1]) // not fused
		}
	case Squares:
		for i, v := range x {
			dst[i] += T(v * v) // not fused
		}
	default:
		Arithmetic(op, dst, x)
	}
}

// Arithmetic combines each element of x into dst by Sum, Minus, Prod or Over, in plain Go.
func Arithmetic[T dense.Number](op Op, dst, x []T) {
	x = x[:len(dst)]
	switch op {
	case Sum:
		for i, v := range x {
			dst[i] += v
		}
	case Minus:
		for i, v := range x {
			dst[i] -= v
		}
	case Prod:
		for i, v := range x {
			dst[i] *= v
		}
	default:
		for i, v := range x {
			dst[i] /= v
		}
	}
}
