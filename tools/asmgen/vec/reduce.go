package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// accumulators is the number of independent sums that keeps the adders busy.
const accumulators = 8

// sum returns the sum of the n elements at x in every lane.
func (g gen) sum(x, n reg.Register, bundle int) value {
	acc := g.copies(bundle, g.constant(0))
	g.sweep(n, bundle, func(c cursor) {
		c.prefetch(x, streamAhead)
		c.reduceInto(build.VADDPS, acc, c.operand(x))
	})
	return g.fold(build.VADDPS, acc)
}

// extreme emits the function name, which reduces with f from identity and returns NaN if there is one.
func (g gen) extreme(name string, f instruction, identity float32) {
	g.function(name, "(x []float32) float32")
	x, acc, nan := base("x"), g.copies(wide, g.constant(identity)), g.copies(wide, g.constant(0))
	g.sweep(length("x"), wide, func(c cursor) {
		v := c.pad(c.load(x), identity)
		c.reduceInto(f, acc, v)
		c.reduceInto(build.VORPS, nan, g.compare(v, unordered, v))
	})
	g.returnScalar(g.or(g.fold(f, acc), g.fold(build.VORPS, nan)))
}

func (g gen) reductions() {
	g.function("sum", "(x []float32) float32")
	g.returnScalar(g.sum(base("x"), length("x"), accumulators))

	g.function("rowSums", "(dst, x []float32, cols int)")
	sums, row, cols := base("dst"), base("x"), integer("cols")
	repeat(length("dst"), func() {
		build.VMOVSS(g.sum(row, cols, wide)[0].(reg.VecVirtual).AsX(), operand.Mem{Base: sums})
		build.ADDQ(operand.U8(4), sums)
		advance(row, cols)
	})
	g.Return()

	g.extreme("max", build.VMAXPS, -inf)
	g.extreme("min", build.VMINPS, inf)

	g.function("dot", "(x, y []float32) float32")
	x, y, acc := base("x"), base("y"), g.copies(wide, g.constant(0))
	g.sweep(length("x"), wide, func(c cursor) { g.accumulateInto(acc[:c.vectors], c.load(x), c.operand(y)) })
	g.returnScalar(g.fold(build.VADDPS, acc))

	g.function("addFourRows", "(dst, x []float32, stride int)")
	dst, step, rows := base("dst"), stride("stride"), []reg.Register{base("x")}
	for i := range 3 {
		rows = append(rows, offset(rows[i], step))
	}
	g.sweep(length("dst"), wide, func(c cursor) {
		pair := func(i int) value { return g.add(c.load(rows[i]), c.operand(rows[i+1])) }
		c.store(dst, g.add(g.add(pair(0), pair(2)), c.operand(dst)))
	})
	g.Return()
}

// expSum stores exp(x-shift) in dst and returns its sum in every lane.
func (g gen) expSum(dst, x, n reg.Register, shift value) value {
	// The next row usually follows this one, and fetching it now hides its latency behind the arithmetic.
	next := clone(x)
	advance(next, n)
	acc := g.copies(2, g.constant(0))
	g.sweep(n, wide, func(c cursor) {
		c.prefetch(next, 0)
		e := g.mul(g.expNegative(g.sub(c.load(x), shift)))
		c.store(dst, e)
		for i, v := range c.pad(e, 0) {
			build.VADDPS(v, acc.at(i), acc.at(i))
		}
	})
	return g.fold(build.VADDPS, acc)
}

func (g gen) softmax() {
	g.function("expSum", "(dst, x []float32, shift float32) float32")
	g.returnScalar(g.expSum(base("dst"), base("x"), length("dst"), g.scalar("shift")))

	g.function("softmax", "(dst, x []float32)")
	dst, x, n := base("dst"), base("x"), length("dst")
	top := g.copies(wide, g.constant(-inf)) // may miss a NaN, which reaches the sum all the same
	g.sweep(n, wide, func(c cursor) { c.reduceInto(build.VMAXPS, top, c.pad(c.operand(x), -inf)) })
	sum := g.expSum(dst, x, n, g.fold(build.VMAXPS, top))
	scale := g.div(g.constant(1), sum)
	g.sweep(n, wide, func(c cursor) { c.store(dst, g.mul(scale, c.operand(dst))) })
	g.Return()
}

func (g gen) layerNorm() {
	g.function("layerNorm", "(dst, x, gamma, beta []float32, epsilon, count float32)")
	dst, x, gamma, beta, n := base("dst"), base("x"), base("gamma"), base("beta"), length("dst")
	count := g.scalar("count")
	mean := g.div(g.sum(x, n, wide), count)
	squares := g.copies(wide, g.constant(0))
	g.sweep(n, wide, func(c cursor) {
		d := c.pad(g.sub(mean, c.operand(x)), 0)
		g.accumulateInto(squares[:c.vectors], d, d)
	})
	variance := g.div(g.fold(build.VADDPS, squares), count)
	scale := g.div(g.constant(1), g.sqrt(g.add(variance, g.scalar("epsilon"))))
	g.sweep(n, wide, func(c cursor) {
		c.store(dst, g.fmaInto(g.mul(g.sub(c.load(x), mean), scale), c.load(gamma), c.operand(beta)))
	})
	g.Return()
}

// window emits a function that combines the vectors at the points of a grid.
func (g gen) window(name string, identity float32, combine func(acc, v value), finish func(acc value) value) {
	g.function(name, "(dst, x []float32, rows, rowStride, cols, colStride int, scale float32)")
	dst, x, rowStep, colStep := base("dst"), base("x"), stride("rowStride"), stride("colStride")
	g.sweep(length("dst"), wide, func(c cursor) {
		acc := g.copies(c.vectors, g.constant(identity))
		eachPoint(x, rowStep, colStep, func(p reg.Register) { combine(acc, c.operand(p)) })
		c.store(dst, finish(acc))
	})
	g.Return()
}

// maxWindowGrad finds the greatest values in one pass over the grid, and hands out dy in a second.
func (g gen) maxWindowGrad() {
	g.function("maxWindowGrad", "(dx, x, dy []float32, rows, rowStride, cols, colStride int)")
	x, dy, rowStep, colStep := base("x"), base("dy"), stride("rowStride"), stride("colStride")
	toDx := base("dx")
	build.SUBQ(x, toDx)
	g.sweep(length("dy"), 2, func(c cursor) {
		top := c.load(x)
		eachPoint(x, rowStep, colStep, func(p reg.Register) { g.into(build.VMAXPS, top, c.operand(p), top) })
		left, nan := c.load(dy), g.compare(top, unordered, top)
		eachPoint(x, rowStep, colStep, func(p reg.Register) {
			share, dx := g.and(g.or(g.compare(top, equal, c.operand(p)), nan), left), offset(p, toDx)
			g.into(build.VXORPS, left, left, share)
			c.store(dx, g.add(share, c.operand(dx)))
		})
	})
	g.Return()
}

// eachPoint emits body for the points of the grid that starts at x and has the size of the parameters rows and cols.
func eachPoint(x, rowStep, colStep reg.Register, body func(p reg.Register)) {
	row := clone(x)
	repeat(integer("rows"), func() {
		p := clone(row)
		repeat(integer("cols"), func() {
			body(p)
			build.ADDQ(colStep, p)
		})
		build.ADDQ(rowStep, row)
	})
}

func (g gen) windows() {
	g.maxWindowGrad()
	g.window("maxWindow", -inf,
		func(acc, v value) { g.into(build.VORPS, acc, g.max(acc, v), g.compare(acc, unordered, acc)) },
		func(acc value) value { return acc })
	g.window("sumWindow", 0,
		func(acc, v value) { g.into(build.VADDPS, acc, acc, v) },
		func(acc value) value { return g.mul(acc, g.scalar("scale")) })
}
