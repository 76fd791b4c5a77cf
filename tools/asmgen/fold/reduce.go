package main

import (
	"math"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

var (
	operations = map[string]isa.Op{
		"Sum": isa.Add, "Squares": isa.Add, "Prod": isa.Mul, "Minus": isa.Sub, "Over": isa.Div,
		"Max": isa.Max, "Min": isa.Min,
	}
	// beats has the comparison that holds where its first source is the more extreme.
	beats = map[string]isa.Op{
		"Max": isa.IsGreater, "Min": isa.IsLess, "MaxOrNew": isa.IsGreater, "MinOrNew": isa.IsLess,
	}
)

func (g gen) identity(op string) isa.Operand {
	switch t := g.Type; {
	case operations[op] == isa.Add:
		return g.Number(0)
	case op == "Prod":
		return g.Number(1)
	case t.IsFloat():
		return g.Number(math.Inf(map[string]int{"Max": -1, "Min": 1}[op]))
	}
	least := g.Type.SignBit()
	if g.Type.IsUnsigned() {
		least = 0
	}
	if op == "Max" {
		return g.Pattern(least)
	}
	return g.Pattern(^least)
}

// losesNaN reports whether op overlooks a NaN in its first source.
func (g gen) losesNaN(op string) bool {
	return g.Type.IsFloat() && !g.MaxKeepsNaN && (op == "Max" || op == "Min")
}

// combine combines v into acc, which stays as it is if they tie.
func (g gen) combine(op string, acc, v isa.Vec) {
	switch op {
	case "Squares":
		v = g.Do(isa.Mul, v, v)
	case "PairProd":
		straight, crossed := g.Do(isa.Mul, acc, v), g.Do(isa.Mul, acc, g.Swap(v, 1))
		even := g.Do(isa.ZipLow, g.Load(g.Pattern(math.MaxUint64)), g.Zero())
		g.Blend(acc, even, g.Do(isa.Sub, straight, g.Swap(straight, 1)), g.Do(isa.Add, crossed, g.Swap(crossed, 1)))
		return
	}
	g.Apply(operations[op], acc, v, acc)
}

// streamAhead is how many bytes ahead a long row is prefetched.
const streamAhead = 1024

func (g gen) rows(name, op string) string {
	return g.Kernel(name, "(dst, x *byte, count, n int)", func(param func(string) isa.Int) {
		dst, x, count, step := param("dst"), param("x"), param("count"), param("n")
		r, identity := g.newRow(g.Copy(step)), g.Load(g.identity(op))
		g.Multiply(step, step, isa.Imm(g.Type.Size()))
		eachRow := func(sizes ...int) {
			g.Repeat(count, func() {
				g.StoreFirst(at(dst), g.reduceRow(op, identity, x, r, sizes))
				g.Add(dst, isa.Imm(g.Type.Size()))
				g.Add(x, step)
			})
		}
		long, done := g.NewLabel(), g.NewLabel()
		g.Compare(r.whole, isa.Imm(3*g.Bytes()))
		g.Jump(isa.Greater, long)
		eachRow(1)
		g.Jump(isa.Always, done)
		g.Label(long)
		eachRow(bundle, 1)
		g.Label(done)
	})
}

// reduceRow returns the combination of the row at x, in every lane.
func (g gen) reduceRow(op string, identity isa.Vec, x isa.Int, r row, sizes []int) isa.Vec {
	f, acc := operations[op], make([]isa.Vec, sizes[0])
	for i := range acc {
		acc[i] = g.Load(identity)
	}
	var nan isa.Vec
	if g.losesNaN(op) {
		nan = g.Zero()
	}
	g.sweep(r, func(c cursor) {
		if c.vectors > 1 {
			c.prefetch(c.in(x).Offset(streamAhead))
		}
		vs := c.loadAll(c.in(x))
		if c.tail != nil && f != isa.Add {
			vs[0] = g.Choose(g.Selected(*c.tail), vs[0], identity)
		}
		for i, v := range vs {
			g.combine(op, acc[i], v)
			if nan != nil && i%2 == 0 { // x86 tests two vectors at once
				g.Apply(isa.Or, nan, nan, g.Do(isa.IsNaN, v, vs[min(i+1, len(vs)-1)]))
			}
		}
	}, sizes...)
	for ; len(acc) > 1; acc = acc[:len(acc)/2] {
		for i, v := range acc[len(acc)/2:] {
			g.Apply(f, acc[i], acc[i], v)
		}
	}
	result := g.Fold(f, acc[0])
	if nan != nil {
		none := g.NewLabel()
		g.JumpUnlessAny(nan, none)
		g.Move(result, g.Number(math.NaN()))
		g.Label(none)
	}
	return result
}

// down emits body for the cursor in each of the rows that the parameters x, n and step describe.
func (c cursor) down(param func(string) isa.Int, body func(m isa.Mem)) {
	p, step := c.Address(c.in(param("x"))), param("step")
	c.Repeat(param("n"), func() {
		body(at(p))
		c.Add(p, step)
	})
}

func (g gen) columns(name, op string) string {
	return g.Kernel(name, "(dst, seed, x *byte, width, n, step int)", func(param func(string) isa.Int) {
		g.sweep(g.newRow(param("width")), func(c cursor) {
			acc := c.loadAll(c.in(param("seed")))
			var nan []isa.Vec
			if g.losesNaN(op) {
				nan = c.each(func(int) isa.Vec { return g.Zero() })
			}
			c.down(param, func(m isa.Mem) {
				for i, v := range c.loadAll(m) {
					if g.combine(op, acc[i], v); nan != nil {
						g.Apply(isa.Or, nan[i], nan[i], g.Do(isa.IsNaN, v, v))
					}
				}
			})
			for i := range nan {
				g.Blend(acc[i], nan[i], g.Number(math.NaN()), acc[i])
			}
			c.store(c.in(param("dst")), acc)
		}, bundle, 1)
	})
}

// running is columns, but stores the result so far in each row of dst.
func (g gen) running(name, op string) string {
	return g.Kernel(name, "(dst, seed, x *byte, width, n, step int)", func(param func(string) isa.Int) {
		g.sweep(g.newRow(param("width")), func(c cursor) {
			acc, dst, step := c.loadAll(c.in(param("seed"))), g.Address(c.in(param("dst"))), param("step")
			c.down(param, func(m isa.Mem) {
				for i, v := range c.loadAll(m) {
					g.Apply(operations[op], acc[i], acc[i], v)
				}
				c.store(at(dst), acc)
				g.Add(dst, step)
			})
		}, bundle, 2, 1)
	})
}

// argColumns counts rows in lanes of the size of an element.
func (g gen) argColumns(name, op string) string {
	return g.Kernel(name, "(dst, x *byte, width, n, step int)", func(param func(string) isa.Int) {
		counts := g.As(g.Type.Unsigned())
		g.sweep(g.newRow(param("width")), func(c cursor) {
			record := c.each(func(int) isa.Vec { return g.Load(g.identity(op)) })
			best, index, one := c.each(func(int) isa.Vec { return g.Zero() }), g.Zero(), g.Load(counts.Number(1))
			c.down(param, func(m isa.Mem) {
				for i := range record {
					v := c.load(m, i)
					wins := g.Do(beats[op], v, record[i])
					counts.Apply(isa.Max, best[i], best[i], counts.Do(isa.And, wins, index))
					if g.MaxKeepsNaN {
						g.Blend(record[i], wins, v, record[i])
					} else {
						g.Apply(operations[op], record[i], v, record[i])
					}
				}
				counts.Apply(isa.Add, index, index, one)
			})
			c.store(c.in(param("dst")), best)
		}, g.Registers/8, 1)
	})
}

// skip passes over whole vectors in which no element beats a value.
func (g gen) skip(name, op string) string {
	return g.Kernel(name, "(x, value *byte, size int) int", func(param func(string) isa.Int) {
		x, size, value, offset := param("x"), param("size"), g.Broadcast(at(param("value"))), g.Int()
		g.Clear(offset)
		for _, vectors := range []int{bundle, 1} {
			found := g.NewLabel()
			g.whileWhole(offset, size, vectors, func() {
				c, none := cursor{g, offset, vectors, nil}, g.NewLabel()
				wins := g.Do(beats[op], c.load(c.in(x), 0), value)
				for i := 1; i < vectors; i++ {
					g.Apply(isa.Or, wins, wins, g.Do(beats[op], c.load(c.in(x), i), value))
				}
				g.JumpUnlessAny(wins, none)
				g.Jump(isa.Always, found)
				g.Label(none)
			})
			g.Label(found)
		}
		g.StoreInteger(isa.Place(g.Result()), offset)
	})
}
