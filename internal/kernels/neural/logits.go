package neural

import (
	"math/bits"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
)

const (
	blockOfLogits = 2048 // elements that stay in the first cache
	maxShortRow   = 48   // the widest that is not worth calls of its own
	minShortRows  = 8
)

// areShort reports whether a block's rows are best taken as one vector, beside copies of the numbers for each row.
func (a *rows[T]) areShort() bool { return a.width <= maxShortRow && len(a.x) >= minShortRows*a.width }

// arithmetic is the kernels that a softmax is made of.
type arithmetic[T dense.Float] struct {
	sub, mul             vec.Kernel
	exp, log, reciprocal func(dst, x []T)
}

var (
	arithmetic32 = arithmetic[float32]{
		vec.OpSub.Kernel(dense.Float32), vec.OpMul.Kernel(dense.Float32), vmath.Exp.Narrow, vmath.Log.Narrow, vmath.Reciprocal.Narrow,
	}
	arithmetic64 = arithmetic[float64]{
		vec.OpSub.Kernel(dense.Float64), vec.OpMul.Kernel(dense.Float64), vmath.Exp.Wide, vmath.Log.Wide, vmath.Reciprocal.Wide,
	}
)

func arithmeticOf[T dense.Float]() *arithmetic[T] {
	if single, ok := any(&arithmetic32).(*arithmetic[T]); ok {
		return single
	}
	double, _ := any(&arithmetic64).(*arithmetic[T])
	return double
}

// apply runs a binary kernel on the elements of dst.
func apply[T dense.Float](kernel vec.Kernel, dst, x, y []T, scalars vec.Scalars) {
	const most = 1 << 14
	for ; len(dst) > most; dst, x = dst[most:], x[most:] {
		if apply(kernel, dst[:most], x, y, scalars); scalars == 0 {
			y = y[most:]
		}
	}
	kernel(unsafe.Pointer(&dst[0]), unsafe.Pointer(&x[:len(dst)][0]), unsafe.Pointer(&y[0]), nil, len(dst), scalars)
}

// A block is some neighbouring rows of logits, on its way over a range of them.
type block[T dense.Float] struct {
	*arithmetic[T]
	all              *rows[T]
	first, end, most int
	short            bool
	x, y, spare      []T
	tops, sums       []T // for each row: of x, and of its exponentials
	copies           []T // of one number for each short row
	buffer           *scratch.Buffer
}

func (a *rows[T]) blocks(lo, hi int) block[T] {
	b := block[T]{arithmetic: arithmeticOf[T](), all: a, first: lo, end: hi, short: a.areShort()}
	b.most = min(hi-lo, 1<<bits.Len(uint(blockOfLogits/2/a.width)))
	size, copies := b.most*a.width, 0
	if b.short {
		copies = size + vec.SpreadSlack
	}
	var memory []T
	memory, b.buffer = scratch.Get[T](size + 2*b.most + copies)
	b.spare, memory = memory[:size], memory[size:]
	b.copies, b.tops, b.sums = memory[:copies], memory[copies:copies], memory[copies+b.most:]
	return b
}

func (b *block[T]) release() { b.buffer.Release() }

// next moves on to the first block or the next, and finds its tops.
func (b *block[T]) next() bool {
	b.first += len(b.tops)
	count, width := min(b.most, b.end-b.first), b.all.width
	if count == 0 {
		return false
	}
	b.x, b.y = b.all.x[b.first*width:][:count*width], b.all.y[b.first*width:][:count*width]
	b.spare, b.tops, b.sums = b.spare[:count*width], b.tops[:count], b.sums[:count]
	b.fold(fold.Max, b.tops, b.x)
	return true
}

func (b *block[T]) row(x []T, r int) []T { return x[r*b.all.width:][:b.all.width] }

func (b *block[T]) fold(how fold.Op, dst, x []T) {
	if len(dst) == 1 {
		dst[0] = fold.All(how, x)
	} else {
		fold.Rows(how, dst, x, b.all.width)
	}
}

// byRow runs a binary kernel on the rows of x, each with its number in y.
func (b *block[T]) byRow(kernel vec.Kernel, dst, x, y []T) {
	if b.short {
		vec.Spread(unsafe.Pointer(&b.copies[0]), unsafe.Pointer(&y[0]), int(unsafe.Sizeof(y[0])), len(y), b.all.width)
		apply(kernel, dst, x, b.copies, 0)
		return
	}
	for r := range y {
		apply(kernel, b.row(dst, r), b.row(x, r), y[r:], 0b10)
	}
}

// exponentials sets dst to those of x less its tops, and finds their sums.
func (b *block[T]) exponentials(dst []T) {
	if single, ok := any(b).(*block[float32]); ok && !b.short {
		dst, _ := any(dst).([]float32)
		for r, top := range single.tops {
			single.sums[r] = vec.ExpSum(single.row(dst, r), single.row(single.x, r), top)
		}
		return
	}
	b.byRow(b.sub, dst, b.x, b.tops)
	b.exp(dst, dst)
	b.fold(fold.Sum, b.sums, dst)
}

// normalize divides y by the sums, which it overwrites.
func (b *block[T]) normalize() {
	b.reciprocal(b.sums, b.sums)
	b.byRow(b.mul, b.y, b.y, b.sums)
}
