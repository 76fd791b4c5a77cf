package fold

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
)

// ShortRow is the length below which [Rows] combines a row in order, as [Columns] does fewer rows than that.
const ShortRow = 8

// All returns the combination of x, which may be of any length. Max and Min give NaN if there is one.
func All[T dense.Real](op Op, x []T) T {
	var pair [2]T
	switch {
	case len(x) == 0:
		return Identity[T](op)
	case len(x) > maxCall:
		pair = [2]T{All(op, x[:len(x)/2]), All(op, x[len(x)/2:])}
		op, x = op.Merging(), scratch.OnStack(&pair)[:]
	}
	Rows(op, scratch.OnStack(&pair)[:1], x, len(x))
	return pair[0]
}

// Rows sets dst[i] to the combination of the n > 0 elements from x[i*n].
func Rows[T dense.Real](op Op, dst, x []T, n int) {
	if k := active.rows.find(op, kindOf[T]()); k != nil && n >= ShortRow && len(dst) > 0 {
		k(first(dst, 1), first(x, len(dst)*n), len(dst), n)
		return
	}
	for i := range dst {
		acc, rest := x[i*n], x[i*n+1:(i+1)*n]
		switch op {
		case Sum:
			for _, v := range rest {
				acc += v
			}
		case Squares:
			acc *= acc
			for _, v := range rest {
				acc += T(v * v) // not fused
			}
		case Prod:
			for _, v := range rest {
				acc *= v
			}
		case Max:
			for _, v := range rest {
				if v > acc || isNaN(v) {
					acc = v
				}
			}
		default:
			for _, v := range rest {
				if v < acc || isNaN(v) {
					acc = v
				}
			}
		}
		dst[i] = acc
	}
}

func isNaN[T dense.Real](v T) bool {
	same := v
	return v != same
}

// Columns sets dst[i] to the combination of x[i], x[stride+i], ..., n > 0 in all. dst must not overlap x.
func Columns[T dense.Real](op Op, dst, x []T, n, stride int) {
	const wide = 64
	if width := len(dst); width == stride && width > 0 && 2*width <= wide && n >= 4*wide/width {
		// Several narrow rows make a wide one, which fills the vectors.
		var room [wide]T
		each := wide / width
		partial := scratch.OnStack(&room)[:each*width]
		Columns(op, partial, x, n/each, len(partial))
		combineRows(op.Merging(), dst, partial, partial[width:], each-1, width)
		Accumulate(op, dst, x[n/each*len(partial):], n%each, width)
	} else if op == Squares {
		clear(dst)
		Accumulate(op, dst, x, n, stride)
	} else {
		combineRows(op, dst, x, x[min(stride, len(x)):], n-1, stride)
	}
}

// Accumulate combines x[i], x[stride+i], ..., n in all, into dst[i], in that order. dst must not overlap x.
func Accumulate[T dense.Real](op Op, dst, x []T, n, stride int) {
	combineRows(op, dst, dst, x, n, stride)
}

func combineRows[T dense.Real](op Op, dst, seed, x []T, n, stride int) {
	k, width, step := active.columns.find(op, kindOf[T]()), len(dst), stride*dense.SizeOf[T]()
	if k == nil || n == 0 || width == 0 {
		copy(dst, seed[:width])
		for r := range n {
			update(op, dst, x[r*stride:][:width])
			for i := 0; (op == Max || op == Min) && i < width; i++ {
				if v := x[r*stride+i]; isNaN(v) {
					dst[i] = v
				}
			}
		}
		return
	}
	together := rowsTogether(n, step)
	for r := 0; r < n; r, seed = r+together, dst {
		rows := min(together, n-r)
		k(first(dst, width), first(seed, width), first(x[r*stride:], (rows-1)*stride+width), width, rows, step)
	}
}

// rowsTogether returns how many of n rows, step bytes apart, to give a kernel that walks down their columns. The
// processor can prefetch only a few long rows at once.
func rowsTogether(n, step int) int {
	if step > 512 && n*step > 1<<15 {
		return 6
	}
	return n
}

// A Run is N rows of Width elements, each Step after the last, which may be negative. The first is at index To in a
// destination, and at From in a source.
type Run struct{ To, From, Width, N, Step int }

// Running sets each row of dst to the Sum or Prod of the row before it and the row of x. dst may be x if To is From.
func Running[T dense.Real](op Op, dst, x []T, r Run) {
	k := active.running.find(op, kindOf[T]())
	switch {
	case r.N == 0:
	case k == nil || r.Width == 1:
		RunningArithmetic(op, dst, x, r)
	default:
		span, step := (r.N-1)*r.Step, r.Step*dense.SizeOf[T]()
		_, _ = dst[r.To+span:][r.Width-1], x[r.From+span:][r.Width-1]
		for done, together := 0, rowsTogether(r.N, max(step, -step)); done < r.N; done += together {
			to, from := r.To+done*r.Step, r.From+done*r.Step
			k(first(dst[to:], r.Width), first(dst[to-r.Step:], r.Width), first(x[from:], r.Width), r.Width,
				min(together, r.N-done), step)
		}
	}
}

// RunningArithmetic is [Running] in plain Go.
func RunningArithmetic[T dense.Number](op Op, dst, x []T, r Run) {
	for c := range r.Width {
		to, from, step := r.To+c, r.From+c, r.Step
		acc := dst[to-step]
		for n := r.N; n > 0 && op == Sum; n, to, from = n-1, to+step, from+step {
			acc += x[from]
			dst[to] = acc
		}
		for n := r.N; n > 0 && op == Prod; n, to, from = n-1, to+step, from+step {
			acc *= x[from]
			dst[to] = acc
		}
	}
}
