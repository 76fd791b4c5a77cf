package main

import "github.com/mmcloughlin/avo/build"

func (g gen) lstmCell() {
	g.function("lstmCell", "(hidden, cell, input, forget, update, output []float32)")
	hidden, cell, n := base("hidden"), base("cell"), length("hidden")
	input, forget, update, output := base("input"), base("forget"), base("update"), base("output")
	// Two sweeps keep each dependency chain short enough for the processor to overlap successive steps.
	g.sweep(n, 3, func(c cursor) {
		added := g.logistic(g.tanh(c.load(update)), c.load(input))
		c.store(cell, g.accumulateInto(added, g.sigmoid(c.load(forget)), c.operand(cell)))
	})
	g.sweep(n, 3, func(c cursor) { c.store(hidden, g.logistic(g.tanh(c.load(cell)), c.load(output))) })
	g.Return()
}

func (g gen) adam() {
	g.function("adam", "(w, m, v, grad []float32, rate, decay1, decay2, epsilon float32)")
	w, m, v, grad := base("w"), base("m"), base("v"), base("grad")
	rate, decay1, decay2, epsilon := g.scalar("rate"), g.scalar("decay1"), g.scalar("decay2"), g.scalar("epsilon")
	// approach moves the moment towards target, and flushes a subnormal result.
	approach := func(moment, target, decay value) value {
		moment = g.fmaInto(g.sub(target, moment), decay, moment)
		return g.and(moment, g.compare(g.abs(moment), notLess, g.constant(minNormal)))
	}
	g.sweep(length("w"), 2, func(c cursor) {
		d := c.load(grad)
		first, second := approach(c.load(m), d, decay1), approach(c.load(v), g.square(d), decay2)
		c.store(m, first)
		c.store(v, second)
		step := g.div(g.mul(first, rate), g.add(g.sqrt(second), epsilon))
		c.store(w, g.into(build.VSUBPS, step, c.load(w), step))
	})
	g.Return()
}
