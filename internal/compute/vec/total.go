package vec

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
)

// A totalKernel sets n elements at dst to the sums of those at count > 1 addresses.
type totalKernel = func(dst unsafe.Pointer, terms *unsafe.Pointer, count, n int)

// Total sets n elements at dst to the sums, from left to right, of those at two or more addresses, of which dst may be
// one. The dtype is a float or an integer. Halves are added in float32. Like a [Kernel], it checks nothing.
func Total(dtype dense.DType, dst unsafe.Pointer, terms []unsafe.Pointer, n int) {
	if k := activeOps.totals[dtype]; k != nil {
		k(dst, scratch.OnStack(&terms[0]), len(terms), n)
	} else {
		totalPlainly(dtype, dst, terms, n)
	}
}

func totalPlainly(dtype dense.DType, dst unsafe.Pointer, terms []unsafe.Pointer, n int) {
	switch {
	case dtype == ofFloat64:
		total[float64](dtype, dst, terms, n)
	case dtype.IsFloat():
		total[float32](dtype, dst, terms, n)
	default:
		total[int64](dtype, dst, terms, n)
	}
}

// total adds as the type T.
func total[T dense.Real](dtype dense.DType, dst unsafe.Pointer, terms []unsafe.Pointer, n int) {
	const block = 128
	var room [2][block]T
	sums, term, wide := &scratch.OnStack(&room)[0], &scratch.OnStack(&room)[1], dense.DTypeOf[T]()
	for done := 0; done < n; done += block {
		count, offset := min(block, n-done), done*dtype.Size()
		dense.ConvertAt(unsafe.Pointer(sums), unsafe.Add(terms[0], offset), wide, dtype, count)
		for _, at := range terms[1:] {
			dense.ConvertAt(unsafe.Pointer(term), unsafe.Add(at, offset), wide, dtype, count)
			add(sums[:count], sums[:count], term[:count])
		}
		dense.ConvertAt(unsafe.Add(dst, offset), unsafe.Pointer(sums), dtype, wide, count)
	}
}
