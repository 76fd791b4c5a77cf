package main

import (
	"github.com/runnel-ml/runnel/tools/asmgen/emit"
	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// gen emits kernels for one instruction set and one type. Each returns the name of its function.
type gen struct {
	*emit.Set
	stored isa.Type // in memory. Halves are float32 in registers
}

func newGen(set *emit.Set, t isa.Type) gen {
	if t.IsHalf() {
		return gen{set.Of(isa.Float32), t}
	}
	return gen{set.Of(t), t}
}

// span returns the bytes of memory that so many vectors take.
func (g gen) span(vectors int) int { return vectors * g.Lanes * g.stored.Size() }

// bundle is the number of independent vectors that keeps the arithmetic busy.
const bundle = 4

func at(p isa.Int) isa.Mem { return isa.Mem{Base: p} }

// A row is the length of the rows that a kernel sweeps.
type row struct {
	whole isa.Int // bytes in whole vectors
	last  isa.Int // lanes in the last vector, which is whole if that is all of them
	tail  isa.Mask
}

// newRow takes a positive number of elements, which it overwrites.
func (g gen) newRow(n isa.Int) row {
	before := g.Address(at(n).Offset(-1))
	g.RoundDown(before, g.Lanes)
	r := row{whole: n, last: g.Copy(n)}
	g.Sub(r.last, before)
	r.tail = g.TailMask(r.last)
	g.RoundDown(n, g.Lanes)
	g.Multiply(n, n, isa.Imm(g.stored.Size()))
	return r
}

// A cursor is the part of a row that one step of a sweep covers.
type cursor struct {
	gen
	offset  isa.Int // in bytes
	vectors int
	tail    *isa.Mask // set in the last, partial step
}

// sweep emits body for bundles of each size, which end with one vector, and for the tail.
func (g gen) sweep(r row, body func(cursor), sizes ...int) {
	offset, done := g.Int(), g.NewLabel()
	g.Clear(offset)
	for _, vectors := range sizes {
		g.whileWhole(offset, r.whole, vectors, func() { body(cursor{g, offset, vectors, nil}) })
	}
	g.Compare(r.last, isa.Imm(g.Lanes))
	g.Jump(isa.Equal, done)
	body(cursor{g, offset, 1, &r.tail})
	g.Label(done)
}

// whileWhole emits a loop that runs body and advances offset, while so many vectors lie between that and end.
func (g gen) whileWhole(offset, end isa.Int, vectors int, body func()) {
	top, done := g.NewLabel(), g.NewLabel()
	limit := g.Address(at(end).Offset(-g.span(vectors)))
	g.Compare(offset, limit)
	g.Jump(isa.Greater, done)
	g.Label(top)
	body()
	g.SetAddress(offset, at(offset).Offset(g.span(vectors)))
	g.Compare(offset, limit)
	g.Jump(isa.AtMost, top)
	g.Label(done)
}

// in returns the address of the cursor in the row at p.
func (c cursor) in(p isa.Int) isa.Mem { return isa.Mem{Base: p, Index: c.offset, Scale: 1} }

// each returns what f gives for each vector of the cursor.
func (c cursor) each(f func(i int) isa.Vec) []isa.Vec {
	vs := make([]isa.Vec, c.vectors)
	for i := range vs {
		vs[i] = f(i)
	}
	return vs
}

// load returns vector i from m on. Lanes past the end are zero.
func (c cursor) load(m isa.Mem, i int) isa.Vec {
	return c.LoadAs(c.stored, m.Offset(c.span(i)), c.tail)
}

func (c cursor) loadAll(m isa.Mem) []isa.Vec {
	return c.each(func(i int) isa.Vec { return c.load(m, i) })
}

func (c cursor) store(m isa.Mem, vs []isa.Vec) {
	for i, v := range vs {
		c.StoreAs(c.stored, m.Offset(c.span(i)), v, c.tail)
	}
}

// prefetch asks for the cache lines of as many vectors as the cursor has, from m on.
func (c cursor) prefetch(m isa.Mem) {
	for b := 0; b < c.span(c.vectors); b += 64 {
		c.Prefetch(m.Offset(b), 1)
	}
}
