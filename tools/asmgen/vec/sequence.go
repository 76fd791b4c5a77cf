package main

import "github.com/runnel-ml/runnel/tools/asmgen/isa"

func init() { families["sequence"] = gen.sequence }

func (g gen) sequence() {
	g.gruCell()
	g.softmaxBlock()
	plain := func(x value) value { return x }
	g.gatedRows("tanhBySigmoid", g.tanh, g.sigmoid)
	g.gatedRows("bySigmoid", plain, g.sigmoid)
	g.gatedRows("bySwish", plain, func(x value) value { return g.logistic(x, x) })
	g.gatedRows("byGelu", plain, g.gelu)
	g.addProducts("addProduct", "(sums, x, w []float32)", [][2]string{{"sums", "x"}})
	g.addProducts("addProductPair", "(sums, x, others, y, w []float32)", [][2]string{{"sums", "x"}, {"others", "y"}})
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

// addProducts emits a kernel that multiplies some vectors by one row-major matrix. Each row names the parameter that
// holds its sums, and then its vector.
func (g gen) addProducts(name, signature string, rows [][2]string) {
	g.Begin(name, signature)
	n, step := g.length("sums"), g.length("sums")
	g.ShiftLeft(step, isa.Imm(2))
	sizes := []int{8, 6, 4, 2}
	if len(rows)*(sizes[0]+1) >= g.Registers {
		sizes = sizes[1:]
	}
	g.sweep(n, sizes[0], func(c cursor) {
		sums, xs, w := make([]value, len(rows)), make([]isa.Int, len(rows)), g.base("w")
		for i, row := range rows {
			sums[i], xs[i] = c.load(g.base(row[0])), g.base(row[1])
		}
		g.repeat(g.length("x"), func() {
			factors := make(value, len(rows))
			for i, x := range xs {
				factors[i] = g.Broadcast(isa.Mem{Base: x})
				g.Add(x, isa.Imm(4))
			}
			for v, weights := range c.operand(w) {
				held := g.loaded(value{weights})
				for i := range rows {
					g.accumulateInto(sums[i][v:v+1], factors[i:i+1], held)
				}
			}
			g.Add(w, step)
		})
		for i, row := range rows {
			c.store(g.base(row[0]), sums[i])
		}
	}, sizes[1:]...)
	g.Return()
}

// gatedRows emits a kernel that multiplies rows after their activations.
func (g gen) gatedRows(name string, ofValues, ofGates func(value) value) {
	g.Begin(name, "(dst, x, gates []float32, rows, cols, stride int)")
	dst, x, gates, n, step := g.base("dst"), g.base("x"), g.base("gates"), g.integer("cols"), g.stride("stride")
	g.repeat(g.integer("rows"), func() {
		g.sweep(n, 2, func(c cursor) { c.store(dst, g.mul(ofGates(c.load(gates)), ofValues(c.load(x)))) })
		g.Add(dst, step)
		for _, p := range []isa.Int{x, gates} {
			g.SetAddress(p, isa.Mem{Base: p, Index: step, Scale: 2})
		}
	})
	g.Return()
}
