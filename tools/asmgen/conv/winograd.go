package main

import (
	"fmt"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

type vector = isa.Vec

// winograd emits the transforms for output tiles of side by side pixels. patchArgs in internal/compute/conv gives their
// contract. Planes follow the order of the points: 0, then each positive point and its negative, then infinity.
type winograd struct {
	*isa.ISA
	file params.File
	side int

	args params.Struct
	c    channels
}

// input emits the transform of a patch of input pixels.
func (w *winograd) input() {
	a, b := w.file.Const("nearPoint"), w.file.Const("farPoint")
	w.toPlanes("input", w.side+2, func(d []vector) []vector {
		if w.side == 2 {
			return []vector{w.sub(d[2], d[0]), w.add(d[2], d[1]), w.sub(d[2], d[1]), w.sub(d[3], d[1])}
		}
		end := func(d []vector) vector { return w.addTimes(w.addTimes(d[4], d[2], -a*a-b*b), d[0], a*a*b*b) }
		out := []vector{end(d)}
		for _, p := range [][2]float64{{a, b * b}, {b, a * a}} {
			even, odd := w.addTimes(d[4], d[2], -p[1]), w.addTimes(d[3], d[1], -p[1])
			out = append(out, w.addTimes(even, odd, p[0]), w.addTimes(even, odd, -p[0]))
		}
		return append(out, end(d[1:]))
	})
}

// gradient emits the transpose of the output transform, which evaluates a polynomial at each point.
func (w *winograd) gradient() {
	w.toPlanes("gradient", w.side, func(g []vector) []vector {
		if w.side == 2 {
			return []vector{g[0], w.add(g[0], g[1]), w.sub(g[0], g[1]), g[1]}
		}
		out := []vector{g[0]}
		for _, p := range []float64{w.file.Const("nearPoint"), w.file.Const("farPoint")} {
			even, odd := w.addTimes(g[0], g[2], p*p), w.addTimes(g[1], g[3], p*p)
			out = append(out, w.addTimes(even, odd, p), w.addTimes(even, odd, -p))
		}
		return append(out, g[3])
	})
}

// output emits the transform to output pixels, with the epilogue.
func (w *winograd) output() {
	a, b := w.file.Const("nearPoint"), w.file.Const("farPoint")
	line := func(m []vector) []vector {
		sum, difference := w.add(m[1], m[2]), w.sub(m[1], m[2])
		if w.side == 2 {
			return []vector{w.add(m[0], sum), w.add(difference, m[3])}
		}
		farSum, farDifference := w.add(m[3], m[4]), w.sub(m[3], m[4])
		return []vector{
			w.add(w.add(m[0], sum), farSum),
			w.addTimes(w.times(difference, a), farDifference, b),
			w.addTimes(w.times(sum, a*a), farSum, b*b),
			w.addTimes(w.addTimes(m[5], difference, a*a*a), farDifference, b*b*b),
		}
	}
	w.transform("output", w.side+2, w.side, line, func(next func() isa.Int) passes {
		return passes{
			load: func(int, int) vector { return w.c.load(next(), 0) },
			store: func(column int, ys []vector) {
				bias := w.c.load(w.args.Load("bias"), 0)
				for _, y := range ys {
					w.Apply(isa.Add, y, y, bias)
				}
				w.args.If("add", w.c.label(fmt.Sprint("added", column)), func() {
					for row, y := range ys {
						w.Apply(isa.Add, y, y, w.c.operand(w.pixel("residuals", row*w.side+column), 0))
					}
				})
				w.args.Clamp(w.c.label(fmt.Sprint("clamped", column)), ys)
				for row, y := range ys {
					w.c.store(w.pixel("pixels", row*w.side+column), y)
				}
			},
		}
	})
}

// weigh emits the kernel that weighs a patch of input pixels. It sums each row's pixels over their channels, and adds
// up windows while they are still vectors.
func (w *winograd) weigh() {
	const magnitude = 1<<31 - 1
	w.args = w.file.Func(w.ISA, fmt.Sprint("weigh", w.side), "patchArgs")
	patch, peak := w.side+2, w.Zero()
	triple, upper, lower := w.slots(patch, w.side), w.args.Load("upper"), w.args.Load("lower")
	for row := range patch {
		pixels, sums := make([]isa.Int, patch), make([]vector, patch)
		for i := range patch {
			pixels[i], sums[i] = w.pixel("pixels", row*patch+i), w.Zero()
		}
		eachChannel(w.ISA, w.args, fmt.Sprint("row", row), 1, func(c channels) {
			weight, largest := c.load(lower, 0), vector(nil)
			for i, pixel := range pixels {
				x := c.load(pixel, 0)
				w.Apply(isa.And, x, x, w.Bits(magnitude))
				w.Apply(isa.Accumulate, sums[i], x, weight)
				if i == 0 {
					largest = x
				} else {
					w.Apply(isa.Max, largest, largest, x)
				}
			}
			w.Apply(isa.Mul, largest, largest, c.operand(upper, 0))
			w.Apply(isa.Max, peak, peak, largest)
		})
		for j := range w.side {
			w.MoveAligned(triple(row, j), w.add(w.add(sums[j], sums[j+1]), sums[j+2]))
		}
	}
	w.StoreFirst(w.args.At("peak"), w.Fold(isa.Max, peak))
	for i := range w.side {
		for j := range w.side {
			sum := w.Load(triple(i, j))
			w.Apply(isa.Add, sum, sum, triple(i+1, j))
			w.Apply(isa.Add, sum, sum, triple(i+2, j))
			w.StoreFirst(w.args.At("windows").Offset(4*(i*w.side+j)), w.Fold(isa.Add, sum))
		}
	}
	w.Return()
}

func (w *winograd) toPlanes(name string, from int, line func([]vector) []vector) {
	w.transform(name, from, w.side+2, line, func(next func() isa.Int) passes {
		return passes{
			load: func(column, row int) vector { return w.c.load(w.pixel("pixels", row*from+column), 0) },
			store: func(_ int, values []vector) {
				for _, v := range values {
					w.c.store(next(), v)
				}
			},
		}
	})
}

// passes says how the first pass of a transform reads element j of line i, and how the second stores line i. The two
// run across each other, and the one that touches planes runs along their rows.
type passes struct {
	load  func(i, j int) vector
	store func(i int, values []vector)
}

// transform emits a function that applies line, which maps from values to to values, along both sides of a square.
// access is given a function that returns the address of each plane in turn.
func (w *winograd) transform(name string, from, to int, line func([]vector) []vector,
	access func(next func() isa.Int) passes,
) {
	w.args = w.file.Func(w.ISA, fmt.Sprintf("%s%d", name, w.side), "patchArgs")
	slot := w.slots(from, to)
	step := w.args.Load("planeStep")
	eachChannel(w.ISA, w.args, "channel", 1, func(c channels) {
		w.c = c
		plane := w.args.Load("planes")
		w.Sub(plane, step)
		p := access(func() isa.Int {
			w.Add(plane, step)
			return plane
		})
		values := make([]vector, from)
		for i := range from {
			for j := range values {
				values[j] = p.load(i, j)
			}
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
}

// slots returns the places of the square between the passes: registers if it leaves enough for a line, else the stack.
func (w *winograd) slots(rows, cols int) func(i, j int) isa.Operand {
	const working = 12
	if rows*cols+working <= w.Registers {
		held := w.Vecs(rows * cols)
		return func(i, j int) isa.Operand { return held[i*cols+j] }
	}
	w.CheckStack()
	frame := w.Frame(rows * cols)
	return func(i, j int) isa.Operand { return isa.Mem{Base: frame, Disp: (i*cols + j) * w.Bytes()} }
}

// pixel returns entry i of a table of pointers.
func (w *winograd) pixel(table string, i int) isa.Int { return w.Copy(w.args.At(table).Offset(8 * i)) }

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
	w.Apply(isa.Mul, out, x, w.Const(float32(c)))
	return out
}

// addTimes returns x + y*c.
func (w *winograd) addTimes(x, y vector, c float64) vector {
	out := w.Load(x)
	w.Apply(isa.Accumulate, out, y, w.Const(float32(c)))
	return out
}
