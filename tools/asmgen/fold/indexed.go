package main

import "github.com/runnel-ml/runnel/tools/asmgen/isa"

// locate turns the number of a row of the table into its address. Rows are size bytes apart.
func (g gen) locate(index, table, size isa.Int) isa.Int {
	g.MultiplyBy(index, size)
	g.Add(index, table)
	return index
}

func (g gen) bag(name, _ string) string {
	const signature = "(dst, table *byte, rows *int64, weights *byte, weightStep, n, width, size int)"
	return g.Kernel(name, signature, func(param func(string) isa.Int) {
		g.sweep(g.newRow(param("width")), func(c cursor) {
			sums := c.loadAll(c.in(param("dst")))
			table, size, rows := g.Address(c.in(param("table"))), param("size"), param("rows")
			weights, weightStep := param("weights"), param("weightStep")
			g.Repeat(param("n"), func() {
				row, weight := g.locate(g.Copy(at(rows)), table, size), g.Broadcast(at(weights))
				for i, v := range c.loadAll(at(row)) {
					if g.Type.IsFloat() {
						g.Apply(isa.Accumulate, sums[i], weight, v)
					} else {
						g.Apply(isa.Add, sums[i], sums[i], g.Do(isa.Mul, weight, v))
					}
				}
				g.Add(rows, isa.Imm(8))
				g.Add(weights, weightStep)
			})
			c.store(c.in(param("dst")), sums)
		}, bundle, 2, 1)
	})
}

// update returns what op makes of an old value and a new one.
func (g gen) update(op string, old, v isa.Vec) isa.Vec {
	comparison, chooses := beats[op]
	switch {
	case op == "MaxOrNew" || op == "MinOrNew":
		return g.Choose(g.Do(comparison, old, v), old, v)
	case chooses && g.Type.IsFloat():
		return g.Choose(g.Do(comparison, v, old), v, old)
	}
	return g.Do(operations[op], old, v)
}

func (g gen) scatter(name, op string) string {
	const signature = "(table, x *byte, rows *int64, step, n, width, size, first, limit int)"
	return g.Kernel(name, signature, func(param func(string) isa.Int) {
		eachRow := func(update func(row, x isa.Int)) {
			x, rows := param("x"), param("rows")
			g.Repeat(param("n"), func() {
				index, next := g.Copy(at(rows)), g.NewLabel()
				g.Sub(index, isa.Place(g.Param("first")))
				g.JumpUnlessBelow(index, param("limit"), next)
				update(g.locate(index, param("table"), param("size")), x)
				g.Label(next)
				g.Add(x, isa.Place(g.Param("step")))
				g.Add(rows, isa.Imm(8))
			})
		}
		width, wide, done := param("width"), g.NewLabel(), g.NewLabel()
		g.Compare(width, isa.Imm(1))
		g.Jump(isa.NotEqual, wide)
		eachRow(func(row, x isa.Int) { // a load waits long for a masked store to the same place
			load := func(p isa.Int) isa.Vec { return g.As(g.stored).Convert(g.Type, g.LoadLow(at(p), g.stored.Size())) }
			g.StoreLow(at(row), g.Convert(g.stored, g.update(op, load(row), load(x))), g.stored.Size())
		})
		g.Jump(isa.Always, done)
		g.Label(wide)
		r := g.newRow(width)
		eachRow(func(row, x isa.Int) {
			g.sweep(r, func(c cursor) {
				c.store(c.in(row), c.each(func(i int) isa.Vec { return g.update(op, c.load(c.in(row), i), c.load(c.in(x), i)) }))
			}, 2, 1)
		})
		g.Label(done)
	})
}
