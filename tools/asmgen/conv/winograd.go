package main

import (
	"fmt"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

type vector = isa.Vec

// winograd emits the transforms for square windows and tiles of output, and returns their names. patchArgs in
// internal/compute/conv gives their contract. Planes follow the order of the points: 0, then each positive point and its
// negative, then infinity.
type winograd struct {
	*isa.ISA
	file         params.File
	side, window int

	args      params.Struct
	c         channels
	rowStep   isa.Int
	constants map[float64]vector
}

func (w *winograd) patch() int { return w.side + w.window - 1 }

// name tells the kernels of one method apart from those of the others.
func (w *winograd) name(kernel string) string {
	return fmt.Sprintf("%s%dOf%d", kernel, w.side, w.window)
}

// input emits the transform of a patch of input pixels. It depends on the size of the patch alone.
func (w *winograd) input() string {
	name := fmt.Sprint("input", w.patch())
	if w.window != 3 {
		return name + w.Suffix
	}
	a, b := w.file.Const("nearPoint"), w.file.Const("farPoint")
	return w.toPlanes(name, w.patch(), func(d []vector) []vector {
		if w.patch() == 4 {
			return []vector{w.sub(d[2], d[0]), w.add(d[2], d[1]), w.sub(d[2], d[1]), w.sub(d[3], d[1])}
		}
		outer, inner := a*a*b*b, -a*a-b*b
		first := w.gain(w.addTimes(d[4], d[2], inner), d[0], outer)
		last := w.gain(w.gain(d[5], d[3], inner), d[1], outer)
		nearEven, nearOdd := w.addTimes(d[4], d[2], -b*b), w.addTimes(d[3], d[1], -b*b)
		farEven, farOdd := w.gain(d[4], d[2], -a*a), w.gain(d[3], d[1], -a*a)
		return []vector{
			first, w.addTimes(nearEven, nearOdd, a), w.gain(nearEven, nearOdd, -a),
			w.addTimes(farEven, farOdd, b), w.gain(farEven, farOdd, -b), last,
		}
	})
}

// gradient emits the transpose of the output transform, which evaluates a polynomial at each point.
func (w *winograd) gradient() string {
	if w.window != 3 {
		return "nil"
	}
	return w.toPlanes(w.name("gradient"), w.side, func(g []vector) []vector {
		if w.side == 2 {
			return []vector{g[0], w.add(g[0], g[1]), w.sub(g[0], g[1]), g[1]}
		}
		out := []vector{g[0]}
		for _, p := range []float64{w.file.Const("nearPoint"), w.file.Const("farPoint")} {
			even, odd := w.addTimes(g[0], g[2], p*p), w.addTimes(g[1], g[3], p*p)
			out = append(out, w.addTimes(even, odd, p), w.gain(even, odd, -p))
		}
		return append(out, g[3])
	})
}

// output emits the transform to output pixels, with the epilogue.
func (w *winograd) output() string {
	a, b := w.file.Const("nearPoint"), w.file.Const("farPoint")
	line := func(m []vector) []vector {
		sum, difference := w.add(m[1], m[2]), w.sub(m[1], m[2])
		if w.patch() == 4 {
			return []vector{w.add(m[0], sum), w.add(difference, m[3])}
		}
		farSum, farDifference := w.add(m[3], m[4]), w.sub(m[3], m[4])
		if w.side == 2 {
			return []vector{w.add(w.add(m[0], sum), farSum), w.gain(w.gain(m[5], difference, a), farDifference, b)}
		}
		return []vector{
			w.add(w.add(m[0], sum), farSum),
			w.gain(w.times(difference, a), farDifference, b),
			w.gain(w.times(sum, a*a), farSum, b*b),
			w.gain(w.gain(m[5], difference, a*a*a), farDifference, b*b*b),
		}
	}
	return w.transform(w.name("output"), w.patch(), w.side, line, func(next func() isa.Int) passes {
		first := w.corner()
		return passes{
			load: func(_ int, values []vector) {
				for i := range values {
					values[i] = w.c.load(next(), 0)
				}
			},
			store: func(column int, ys []vector) {
				bias := w.c.load(w.args.Load("bias"), 0)
				for _, y := range ys {
					w.Apply(isa.Add, y, y, bias)
				}
				w.args.If("residual", w.c.label(fmt.Sprint("added", column)), func() {
					residual := w.Copy(first)
					w.Sub(residual, w.args.At("image"))
					w.Add(residual, w.args.At("residual"))
					w.eachPresent("add", residual, column, len(ys), func(row int, pixel isa.Int) {
						w.Apply(isa.Add, ys[row], ys[row], w.c.operand(pixel, 0))
					})
				})
				w.args.Clamp(w.c.label(fmt.Sprint("clamped", column)), ys)
				w.eachPresent("store", first, column, len(ys), func(row int, pixel isa.Int) { w.c.store(pixel, ys[row]) })
				w.Add(first, w.args.At("columnStep"))
			},
		}
	})
}

// corner returns a new register with the address of the square's first pixel.
func (w *winograd) corner() isa.Int {
	first := w.args.Load("image")
	w.Add(first, w.args.At("start"))
	return first
}

// eachPresent emits do for the pixels of a column, which begins at first, to run for those that exist.
func (w *winograd) eachPresent(label string, first isa.Int, column, rows int, do func(row int, pixel isa.Int)) {
	present, pixel := w.Copy(w.args.At("present").Offset(8*column)), w.Copy(first)
	for row := range rows {
		absent := w.c.label(fmt.Sprintf("%s%dRow%d", label, column, row))
		if row > 0 {
			w.Add(pixel, w.rowStep)
		}
		w.JumpUnlessBit(present, row, absent)
		do(row, pixel)
		w.Label(absent)
	}
}

// weigh emits the kernel that weighs a patch of input pixels. It sums each column's pixels over their channels, and
// adds up windows while they are still vectors.
func (w *winograd) weigh() string {
	w.begin(w.name("weigh"))
	peak, first, magnitude := w.Zero(), w.corner(), w.Load(w.Bits(1<<31-1))
	slot, upper, lower := w.slots(w.patch(), w.side), w.args.Load("upper"), w.args.Load("lower")
	for column := range w.patch() {
		sums := make([]vector, w.patch())
		for i := range sums {
			sums[i] = w.Zero()
		}
		eachChannel(w.ISA, w.args, fmt.Sprint("column", column), 1, func(c channels) {
			w.c = c
			weight, largest := c.load(lower, 0), w.Zero()
			w.eachPresent("weigh", first, column, len(sums), func(row int, pixel isa.Int) {
				x := w.Vec()
				w.Apply(isa.And, x, magnitude, c.operand(pixel, 0))
				w.Apply(isa.Accumulate, sums[row], x, weight)
				w.Apply(isa.Max, largest, largest, x)
			})
			w.Apply(isa.Mul, largest, largest, c.operand(upper, 0))
			w.Apply(isa.Max, peak, peak, largest)
		})
		w.Add(first, w.args.At("columnStep"))
		for row := range w.side {
			w.MoveAligned(slot(column, row), w.total(func(tap int) isa.Operand { return sums[row+tap] }))
		}
	}
	w.StoreFirst(w.args.At("peak"), w.Fold(isa.Max, peak))
	for i := 0; i < w.side*w.side; i += 4 {
		var four [4]vector
		for j := range four {
			four[j] = w.total(func(tap int) isa.Operand { return slot((i+j)/w.side+tap, (i+j)%w.side) })
		}
		w.Move(w.args.At("windows").Offset(4*i), w.foldFour(four))
	}
	w.Return()
	return w.name("weigh") + w.Suffix
}

// total returns the sum of a term for each tap along one side of the window.
func (w *winograd) total(term func(tap int) isa.Operand) vector {
	sum := w.Load(term(0))
	for tap := 1; tap < w.window; tap++ {
		w.Apply(isa.Add, sum, sum, term(tap))
	}
	return sum
}

// foldFour returns a vector whose first four lanes are the sums of the lanes of each of v.
func (w *winograd) foldFour(v [4]vector) vector {
	merge := func(low, high isa.Op, a, b vector) vector {
		x, y := w.Vec(), w.Vec()
		w.Apply(low, x, a, b)
		w.Apply(high, y, a, b)
		return w.add(x, y)
	}
	sums := merge(isa.ZipLowPairs, isa.ZipHighPairs,
		merge(isa.ZipLow, isa.ZipHigh, v[0], v[1]), merge(isa.ZipLow, isa.ZipHigh, v[2], v[3]))
	for distance := 4; distance < w.Lanes; distance *= 2 {
		sums = w.add(sums, w.Swap(sums, distance))
	}
	return sums
}

func (w *winograd) toPlanes(name string, from int, line func([]vector) []vector) string {
	return w.transform(name, from, w.patch(), line, func(next func() isa.Int) passes {
		first := w.corner()
		return passes{
			load: func(column int, values []vector) {
				for row := range values {
					values[row] = w.Zero()
				}
				w.eachPresent("load", first, column, from, func(row int, pixel isa.Int) {
					w.Move(values[row], w.c.operand(pixel, 0))
				})
				w.Add(first, w.args.At("columnStep"))
			},
			store: func(_ int, values []vector) {
				for _, v := range values {
					w.c.store(next(), v)
				}
			},
		}
	})
}

func (w *winograd) begin(name string) {
	w.args = w.file.Func(w.ISA, name, "patchArgs")
	w.rowStep = w.args.Load("rowStep")
}

// passes says how the first pass of a transform reads line i, and how the second stores line i. The two
// run across each other, and the one that touches planes runs along their rows.
type passes struct {
	load, store func(i int, values []vector)
}

// transform emits a function that applies line, which maps from values to to values, along both sides of a square.
// access is given a function that returns the address of each plane in turn.
func (w *winograd) transform(name string, from, to int, line func([]vector) []vector,
	access func(next func() isa.Int) passes,
) string {
	w.begin(name)
	slot := w.slots(from, to)
	step := w.args.Load("planeStep")
	eachChannel(w.ISA, w.args, "channel", 1, func(c channels) {
		w.c, w.constants = c, map[float64]vector{}
		plane := w.args.Load("planes")
		w.Sub(plane, step)
		p := access(func() isa.Int {
			w.Add(plane, step)
			return plane
		})
		values := make([]vector, from)
		for i := range from {
			p.load(i, values)
			for j, v := range line(values) {
				w.MoveAligned(slot(i, j), v)
			}
		}
		for j := range to {
			for i := range values {
				values[i] = w.Load(slot(i, j))
			}
			p.store(j, line(values))
		}
	})
	w.Return()
	return name + w.Suffix
}

// slots returns the places of the square between the passes: the registers that a line and its constants leave, and then
// the stack.
func (w *winograd) slots(rows, cols int) func(i, j int) isa.Operand {
	working := 12
	if w.patch() > 4 {
		working = 20
	}
	held := w.Vecs(min(rows*cols, max(0, w.Registers-working)/rows*rows))
	var frame isa.Int
	if rest := rows*cols - len(held); rest > 0 {
		w.CheckStack()
		frame = w.Frame(rest)
	}
	return func(i, j int) isa.Operand {
		if slot := j*rows + i; slot >= len(held) {
			return isa.Mem{Base: frame, Disp: (slot - len(held)) * w.Bytes()}
		}
		return held[j*rows+i]
	}
}

func (w *winograd) add(x, y vector) vector {
	out := w.Vec()
	w.Apply(isa.Add, out, x, y)
	return out
}

func (w *winograd) sub(x, y vector) vector {
	out := w.Vec()
	w.Apply(isa.Sub, out, x, y)
	return out
}

func (w *winograd) times(x vector, c float64) vector {
	out := w.Vec()
	w.Apply(isa.Mul, out, x, w.constant(c))
	return out
}

// addTimes returns x + y*c.
func (w *winograd) addTimes(x, y vector, c float64) vector {
	return w.gain(w.Load(x), y, c)
}

// gain is addTimes in the register of x.
func (w *winograd) gain(x, y vector, c float64) vector {
	w.Apply(isa.Accumulate, x, y, w.constant(c))
	return x
}

// constant returns c, in a register that keeps it for the rest of the loop's body if there are enough. A load for each
// use would take longer than the arithmetic.
func (w *winograd) constant(c float64) isa.Operand {
	if w.Registers < 32 {
		return w.Const(float32(c))
	}
	if w.constants[c] == nil {
		w.constants[c] = w.Load(w.Const(float32(c)))
	}
	return w.constants[c]
}
