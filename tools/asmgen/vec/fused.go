package main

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
