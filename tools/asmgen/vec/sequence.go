package main

import "github.com/runnel-ml/runnel/tools/asmgen/isa"

func init() { families["sequence"] = gen.sequence }

func (g gen) sequence() {
	g.gruCell()
	g.softmaxBlock()
}

func (g gen) gruCell() {
	g.Begin("gruCell", "(hidden, before, input, recurrent []float32)")
	hidden, before, n := g.base("hidden"), g.base("before"), g.length("hidden")
	gates := func(name string) (update, reset, candidate isa.Int) {
		update = g.base(name)
		reset = g.Address(isa.Mem{Base: update, Index: n, Scale: 4})
		return update, reset, g.Address(isa.Mem{Base: update, Index: n, Scale: 8})
	}
	xUpdate, xReset, xCandidate := gates("input")
	hUpdate, hReset, hCandidate := gates("recurrent")
	// As in lstmCell, short chains let the processor overlap successive steps.
	g.sweep(n, 3, func(c cursor) {
		reset := g.sigmoid(g.add(c.load(xReset), c.operand(hReset)))
		c.store(hidden, g.accumulateInto(c.load(xCandidate), reset, c.operand(hCandidate)))
	})
	g.sweep(n, 3, func(c cursor) { c.store(hidden, g.tanh(c.load(hidden))) })
	g.sweep(n, 3, func(c cursor) {
		update := g.sigmoid(g.add(c.load(xUpdate), c.operand(hUpdate)))
		added := g.mul(g.sub(g.constant(1), update), c.operand(hidden))
		c.store(hidden, g.accumulateInto(added, update, c.operand(before)))
	})
	g.Return()
}

// softmaxBlock takes each of its three passes over all the rows before the next, so that no row waits for the
// reduction of the one before.
func (g gen) softmaxBlock() {
	g.Begin("softmaxBlock", "(x, tops, sums []float32, cols, stride int)")
	n, step := g.integer("cols"), g.stride("stride")
	eachRow := func(body func(row isa.Int, top, sum isa.Mem)) {
		row, top, sum := g.base("x"), g.base("tops"), g.base("sums")
		g.repeat(g.length("tops"), func() {
			body(row, isa.Mem{Base: top}, isa.Mem{Base: sum})
			g.Add(row, step)
			g.Add(top, isa.Imm(4))
			g.Add(sum, isa.Imm(4))
		})
	}
	eachRow(func(row isa.Int, top, _ isa.Mem) {
		greatest := g.copies(wide, g.constant(-inf)) // may miss a NaN, which reaches the sum all the same
		g.sweep(n, wide, func(c cursor) { c.reduceInto(isa.Max, greatest, c.pad(c.operand(row), -inf)) })
		g.StoreFirst(top, g.fold(isa.Max, greatest)[0].(isa.Vec))
	})
	eachRow(func(row isa.Int, top, sum isa.Mem) {
		g.StoreFirst(sum, g.expSum(row, row, n, value{g.Broadcast(top)})[0].(isa.Vec))
	})
	eachRow(func(row isa.Int, _, sum isa.Mem) {
		scale := g.div(g.constant(1), value{g.Broadcast(sum)})
		g.sweep(n, wide, func(c cursor) { c.store(row, g.mul(scale, c.operand(row))) })
	})
	g.Return()
}
