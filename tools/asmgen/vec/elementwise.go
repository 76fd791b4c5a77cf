package main

import "github.com/runnel-ml/runnel/tools/asmgen/isa"

// wide is the bundle size of a computation that needs at most three registers per vector.
const wide = 4

// streamAhead is how many bytes ahead a kernel that waits on memory prefetches.
const streamAhead = 2048

func (g gen) unary(name string, bundle int, f func(x value) value) {
	g.Begin(name, "(dst, x []T)")
	dst, x := g.base("dst"), g.base("x")
	g.sweep(g.length("dst"), bundle, func(c cursor) { c.store(dst, f(c.load(x))) })
	g.Return()
}

// byRow emits f of each row of x with the same y. Staying in one loop keeps the loads streaming from row to row.
func (g gen) byRow(name string, f func(x, y value) value) {
	g.Begin(name, "(dst, x, y []T, rows int)")
	dst, x, y, n := g.base("dst"), g.base("x"), g.base("y"), g.length("y")
	g.repeat(g.integer("rows"), func() {
		g.sweep(n, wide, func(c cursor) {
			c.prefetch(dst, streamAhead)
			c.store(dst, f(c.load(x), c.operand(y)))
		})
		g.advance(dst, n)
		g.advance(x, n)
	})
	g.Return()
}

// activation emits f over rows that are stride elements apart in both dst and x.
func (g gen) activation(name string, bundle int, f func(x value, parameter func(string) value) value) {
	g.Begin(name, "(dst, x []T, rows, cols, stride int, alpha, beta T)")
	dst, x, cols, step := g.base("dst"), g.base("x"), g.integer("cols"), g.stride("stride")
	g.repeat(g.integer("rows"), func() {
		g.sweep(cols, bundle, func(c cursor) { c.store(dst, f(c.load(x), g.scalar)) })
		g.Add(dst, step)
		g.Add(x, step)
	})
	g.Return()
}

func (g gen) arithmetic() {
	g.byRow("addRow", g.add)
	g.byRow("mulRow", g.mul)

	g.Begin("axpy", "(dst, x []float32, s float32)")
	dst, x, s := g.base("dst"), g.base("x"), g.scalar("s")
	g.sweep(g.length("dst"), wide, func(c cursor) { c.store(dst, g.mulAdd(c.load(x), s, c.operand(dst))) })
	g.Return()

	g.activation("scaleShift", wide, func(x value, parameter func(string) value) value {
		return g.mulAdd(x, parameter("alpha"), parameter("beta"))
	})
}

func (g gen) functions() {
	g.unary("sqrt", wide, g.sqrt)
	g.unary("erf", wide, g.erf)
}

func (g gen) activations() {
	g.activation("clamp", wide, func(x value, parameter func(string) value) value {
		return g.clamp(x, parameter("alpha"), parameter("beta"))
	})
	g.activation("leakyRelu", wide, func(x value, parameter func(string) value) value {
		return g.choose(g.compare(x, isa.IsGreater, g.constant(0)), x, g.mul(x, parameter("alpha")))
	})
	for _, a := range []struct {
		name   string
		bundle int
		f      func(x value) value
	}{
		{"elu", 3, g.elu}, {"sigmoid", wide, g.sigmoid}, {"tanh", wide, g.tanh},
		{"swish", 3, func(x value) value { return g.logistic(x, x) }},
		{"hardSwish", wide, g.hardSwish}, {"hardSwishQuotient", wide, g.hardSwishQuotient},
		{"gelu", 3, g.gelu}, {"geluTanh", 3, g.geluTanh},
	} {
		g.activation(a.name, a.bundle, func(x value, _ func(string) value) value { return a.f(x) })
	}
}
