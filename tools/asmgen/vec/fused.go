package main

import "github.com/runnel-ml/runnel/tools/asmgen/isa"

func (g gen) lstmCell() {
	g.Begin("lstmCell", "(hidden, cell, input, forget, update, output []float32)")
	hidden, cell, n := g.base("hidden"), g.base("cell"), g.length("hidden")
	input, forget, update, output := g.base("input"), g.base("forget"), g.base("update"), g.base("output")
	// Two sweeps keep each dependency chain short enough for the processor to overlap successive steps.
	g.sweep(n, 3, func(c cursor) {
		added := g.logistic(g.tanh(c.load(update)), c.load(input))
		c.store(cell, g.accumulateInto(added, g.sigmoid(c.load(forget)), c.operand(cell)))
	})
	g.sweep(n, 3, func(c cursor) { c.store(hidden, g.logistic(g.tanh(c.load(cell)), c.load(output))) })
	g.Return()
}

func (g gen) adam() {
	g.Begin("adam", "(w, m, v, grad []float32, rate, decay1, decay2, epsilon float32)")
	w, m, v, grad := g.base("w"), g.base("m"), g.base("v"), g.base("grad")
	rate, decay1, decay2, epsilon := g.scalar("rate"), g.scalar("decay1"), g.scalar("decay2"), g.scalar("epsilon")
	// approach moves the moment towards target, and flushes a subnormal result.
	approach := func(moment, target, decay value) value {
		moment = g.mulAdd(g.sub(target, moment), decay, moment)
		return g.and(moment, g.compare(g.abs(moment), isa.IsNotLess, g.constant(minNormal)))
	}
	g.sweep(g.length("w"), 2, func(c cursor) {
		d := c.load(grad)
		first, second := approach(c.load(m), d, decay1), approach(c.load(v), g.square(d), decay2)
		c.store(m, first)
		c.store(v, second)
		step := g.div(g.mul(first, rate), g.add(g.sqrt(second), epsilon))
		c.store(w, g.into(isa.Sub, step, c.load(w), step))
	})
	g.Return()
}
