package fold

import (
	"math"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
)

// Beyond returns the index of the first element that is greater than the value for Max, or less for Min, or len(x) if
// there is none.
func Beyond[T dense.Real](op Op, x []T, value T) int {
	i := 0
	if k := active.skip.find(op, kindOf[T]()); k != nil && len(x) >= ShortRow {
		i = k(first(x, len(x)), (*byte)(unsafe.Pointer(scratch.OnStack(&value))), len(x)*dense.SizeOf[T]()) / dense.SizeOf[T]()
	}
	if op == Max {
		for ; i < len(x) && (x[i] <= value || isNaN(x[i]) || isNaN(value)); i++ {
		}
	} else {
		for ; i < len(x) && (x[i] >= value || isNaN(x[i]) || isNaN(value)); i++ {
		}
	}
	return i
}

// ArgRow returns the first index of the greatest element of x for Max, or of the least for Min. A NaN counts as the
// infinity that loses. x may be of any length.
func ArgRow[T dense.Real](op Op, x []T) int {
	const block = 4096 // is still in cache when it is searched
	if len(x) < 2*ShortRow {
		return argPlain(op, x, len(x), 1)
	}
	record, best := Identity[T](op), 0
	for start := 0; start < len(x); start += block {
		part := x[start:min(start+block, len(x))]
		switch top := All(op, part); {
		case isNaN(top):
			for i := Beyond(op, part, record); i < len(part); i += 1 + Beyond(op, part[i+1:], record) {
				record, best = part[i], start+i
			}
		case op == Max && top > record || op == Min && top < record:
			record, best = top, start+Beyond(op, part, justShort(op, top))
		}
	}
	return best
}

func argPlain[T dense.Real](op Op, x []T, n, stride int) (best int) {
	record := Identity[T](op)
	for i := range n {
		if v := x[i*stride]; op == Max && v > record || op == Min && v < record {
			record, best = v, i
		}
	}
	return best
}

// justShort returns the neighbour of v that v beats. There must be one.
func justShort[T dense.Real](op Op, v T) T {
	switch towards := Identity[T](op); {
	case kindOf[T]() == kindFloat32:
		return T(math.Nextafter32(float32(v), float32(towards)))
	case kindOf[T]() == kindFloat64:
		return T(math.Nextafter(float64(v), float64(towards)))
	case op == Max:
		return v - 1
	}
	return v + 1
}

// argBand is how many columns are searched together.
const argBand = 256

// ArgColumns sets dst[i] to the [ArgRow] of x[i], x[stride+i], ..., n > 0 in all, which may be any number.
func ArgColumns[T dense.Real](op Op, dst []int64, x []T, n, stride int) {
	const block = 256 // rows that a byte can number
	identity := Identity[T](op)
	for c := 0; c < len(dst); c += argBand {
		best, x := dst[c:min(c+argBand, len(dst))], x[c:]
		argBlock(op, best, x, min(n, block), stride)
		for start := block; start < n; start += block {
			var room [argBand]int64
			rivals := scratch.OnStack(&room)[:len(best)]
			argBlock(op, rivals, x[start*stride:], min(n-start, block), stride)
			for i, r := range rivals {
				record, v := x[int(best[i])*stride+i], x[(start+int(r))*stride+i]
				if isNaN(record) {
					record = identity
				}
				if op == Max && v > record || op == Min && v < record {
					best[i] = int64(start) + r
				}
			}
		}
	}
}

//go:noinline
func argBlock[T dense.Real](op Op, dst []int64, x []T, n, stride int) {
	k, size := active.argColumns.find(op, kindOf[T]()), dense.SizeOf[T]()
	if k == nil {
		for i := range dst {
			dst[i] = int64(argPlain(op, x[i:], n, stride))
		}
		return
	}
	// The narrow indices go at the end of dst, from where they are widened. Kernels are for little-endian processors.
	indices := unsafe.Slice(first(dst, 1), 8*len(dst))[(8-size)*len(dst):]
	k(&indices[0], first(x, (n-1)*stride+len(dst)), len(dst), n, stride*size)
	for i := range dst {
		dst[i] = int64(indices[i*size])
	}
}
