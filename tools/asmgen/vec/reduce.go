package main

import "github.com/runnel-ml/runnel/tools/asmgen/isa"

// accumulators is the number of independent sums that keeps the adders busy.
const accumulators = 8

// sum returns the sum of the n elements at x in every lane.
func (g gen) sum(x, n isa.Int, bundle int) value {
	acc := g.copies(bundle, g.constant(0))
	g.sweep(n, bundle, func(c cursor) {
		c.prefetch(x, streamAhead)
		c.reduceInto(isa.Add, acc, c.operand(x))
	})
	return g.fold(isa.Add, acc)
}

// extreme emits the function name, which reduces with f from identity and returns NaN if there is one.
func (g gen) extreme(name string, f isa.Op, identity float32) {
	g.Begin(name, "(x []float32) float32")
	x := g.base("x")
	if g.MaxKeepsNaN {
		acc := g.copies(accumulators, g.constant(identity))
		g.sweep(g.length("x"), accumulators, func(c cursor) { c.reduceInto(f, acc, c.pad(c.load(x), identity)) })
		g.returnScalar(g.fold(f, acc))
		return
	}
	acc, nan := g.copies(wide, g.constant(identity)), g.copies(wide, g.constant(0))
	g.sweep(g.length("x"), wide, func(c cursor) {
		v := c.pad(c.load(x), identity)
		c.reduceInto(f, acc, v)
		c.reduceInto(isa.Or, nan, g.isNaN(v))
	})
	g.returnScalar(g.or(g.fold(f, acc), g.fold(isa.Or, nan)))
}

func (g gen) reductions() {
	g.Begin("sum", "(x []float32) float32")
	g.returnScalar(g.sum(g.base("x"), g.length("x"), accumulators))

	g.extreme("max", isa.Max, -inf)
	g.extreme("min", isa.Min, inf)

	g.Begin("dot", "(x, y []float32) float32")
	x, y, acc := g.base("x"), g.base("y"), g.copies(wide, g.constant(0))
	g.sweep(g.length("x"), wide, func(c cursor) { g.accumulateInto(acc[:c.vectors], c.load(x), c.operand(y)) })
	g.returnScalar(g.fold(isa.Add, acc))
}

// expSum stores exp(x-shift) in dst and returns its sum in every lane.
func (g gen) expSum(dst, x, n isa.Int, shift value) value {
	// The next row usually follows this one, and fetching it now hides its latency behind the arithmetic.
	next := g.Copy(x)
	g.advance(next, n)
	acc := g.copies(2, g.constant(0))
	g.sweep(n, wide, func(c cursor) {
		c.prefetch(next, 0)
		e := g.mul(g.expNegative(g.sub(c.load(x), shift)))
		c.store(dst, e)
		for i, v := range c.pad(e, 0) {
			g.Apply(isa.Add, acc.at(i), acc.at(i), v)
		}
	})
	return g.fold(isa.Add, acc)
}

func (g gen) softmax() {
	g.Begin("expSum", "(dst, x []float32, shift float32) float32")
	g.returnScalar(g.expSum(g.base("dst"), g.base("x"), g.length("dst"), g.scalar("shift")))

	g.Begin("softmax", "(dst, x []float32)")
	dst, x, n := g.base("dst"), g.base("x"), g.length("dst")
	top := g.copies(wide, g.constant(-inf)) // may miss a NaN, which reaches the sum all the same
	g.sweep(n, wide, func(c cursor) { c.reduceInto(isa.Max, top, c.pad(c.operand(x), -inf)) })
	sum := g.expSum(dst, x, n, g.fold(isa.Max, top))
	scale := g.div(g.constant(1), sum)
	g.sweep(n, wide, func(c cursor) { c.store(dst, g.mul(scale, c.operand(dst))) })
	g.Return()
}

func (g gen) layerNorm() {
	g.Begin("layerNorm", "(dst, x, gamma, beta []float32, epsilon, count float32)")
	dst, x, gamma, beta, n := g.base("dst"), g.base("x"), g.base("gamma"), g.base("beta"), g.length("dst")
	count := g.scalar("count")
	mean := g.div(g.sum(x, n, wide), count)
	squares := g.copies(wide, g.constant(0))
	g.sweep(n, wide, func(c cursor) {
		d := c.pad(g.sub(mean, c.operand(x)), 0)
		g.accumulateInto(squares[:c.vectors], d, d)
	})
	variance := g.div(g.fold(isa.Add, squares), count)
	scale := g.div(g.constant(1), g.sqrt(g.add(variance, g.scalar("epsilon"))))
	g.sweep(n, wide, func(c cursor) {
		c.store(dst, g.mulAdd(g.mul(g.sub(c.load(x), mean), scale), c.load(gamma), c.operand(beta)))
	})
	g.Return()
}

// window emits a function that combines the vectors at the points of a grid.
func (g gen) window(name string, identity float32, combine func(acc, v value), finish func(acc value) value) {
	g.Begin(name, "(dst, x []float32, rows, rowStride, cols, colStride int, scale float32)")
	dst, x, rowStep, colStep := g.base("dst"), g.base("x"), g.stride("rowStride"), g.stride("colStride")
	g.sweep(g.length("dst"), wide, func(c cursor) {
		acc := g.copies(c.vectors, g.constant(identity))
		g.eachPoint(x, rowStep, colStep, func(p isa.Int) { combine(acc, c.operand(p)) })
		c.store(dst, finish(acc))
	})
	g.Return()
}

// maximumInto sets acc to its maximum with v, or to NaN where either is NaN.
func (g gen) maximumInto(acc, v value) {
	if g.MaxKeepsNaN {
		g.into(isa.Max, acc, acc, v)
	} else {
		g.into(isa.Or, acc, g.max(acc, v), g.isNaN(acc))
	}
}

// eachPoint emits body for the points of the grid that starts at x and has the size of the parameters rows and cols.
func (g gen) eachPoint(x, rowStep, colStep isa.Int, body func(p isa.Int)) {
	row := g.Copy(x)
	g.repeat(g.integer("rows"), func() {
		p := g.Copy(row)
		g.repeat(g.integer("cols"), func() {
			body(p)
			g.Add(p, colStep)
		})
		g.Add(row, rowStep)
	})
}

func (g gen) windows() {
	g.window("maxWindow", -inf, g.maximumInto, func(acc value) value { return acc })
	g.window("sumWindow", 0,
		func(acc, v value) { g.into(isa.Add, acc, acc, v) },
		func(acc value) value { return g.mul(acc, g.scalar("scale")) })
}
