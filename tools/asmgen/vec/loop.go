package main

import (
	"fmt"
	"math/bits"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

func (g gen) base(slice string) isa.Int   { return g.Copy(isa.Place(g.Param(slice).Base())) }
func (g gen) length(slice string) isa.Int { return g.Copy(isa.Place(g.Param(slice).Len())) }
func (g gen) integer(name string) isa.Int { return g.Copy(isa.Place(g.Param(name))) }

// stride loads a parameter that counts elements, as bytes.
func (g gen) stride(name string) isa.Int {
	r := g.integer(name)
	if size := g.Type.Size(); size > 1 {
		g.ShiftLeft(r, isa.Imm(bits.TrailingZeros(uint(size))))
	}
	return r
}

func (g gen) scalar(name string) value { return value{g.Broadcast(isa.Place(g.Param(name)))} }

// returnScalar returns the first lane of v.
func (g gen) returnScalar(v value) {
	g.StoreFirst(isa.Place(g.Result()), v[0].(isa.Vec))
	g.Return()
}

func (g gen) newLabel(name string) string {
	*g.labels++
	return fmt.Sprint(name, *g.labels)
}

// repeat emits a loop that runs body n times, where n is positive. It counts n down.
func (g gen) repeat(n isa.Int, body func()) {
	top := g.newLabel("repeat")
	g.Label(top)
	body()
	g.CountDown(n, top)
}

// advance moves the pointer p on by n elements.
func (g gen) advance(p, n isa.Int) {
	g.SetAddress(p, isa.Mem{Base: p, Index: n, Scale: uint8(g.Type.Size())})
}

// A cursor is the part of a slice that one step of a sweep covers.
type cursor struct {
	g       gen
	index   isa.Int // of the first element
	vectors int
	tail    *isa.Mask // set in the last, partial step
}

func (c cursor) address(p isa.Int, i int) isa.Mem { return c.addressOf(c.g.Type, p, i) }

// addressOf returns the address of vector i in a slice of type t.
func (c cursor) addressOf(t isa.Type, p isa.Int, i int) isa.Mem {
	return isa.Mem{Base: p, Index: c.index, Scale: uint8(t.Size()), Disp: i * c.g.Lanes * t.Size()}
}

// loadAs returns the elements at p, whose type t is no wider than a lane, converted. Lanes past the end are zero.
func (c cursor) loadAs(t isa.Type, p isa.Int) value {
	v := make(value, c.vectors)
	for i := range v {
		v[i] = c.g.LoadAs(t, c.addressOf(t, p, i), c.tail)
	}
	return v
}

// storeAs converts v to t, which is no wider than a lane, and stores it.
func (c cursor) storeAs(t isa.Type, p isa.Int, v value) {
	for i, r := range v {
		c.g.StoreAs(t, c.addressOf(t, p, i), r.(isa.Vec), c.tail)
	}
}

// operand returns the elements at p, left in memory where possible. Lanes past the end are zero.
func (c cursor) operand(p isa.Int) value {
	if c.tail != nil {
		return value{c.g.LoadTail(c.address(p, 0), *c.tail)}
	}
	v := make(value, c.vectors)
	for i := range v {
		v[i] = c.address(p, i)
	}
	return v
}

func (c cursor) load(p isa.Int) value { return c.g.loaded(c.operand(p)) }

func (c cursor) store(p isa.Int, v value) {
	for i, r := range v {
		if c.tail != nil {
			c.g.StoreTail(c.address(p, i), r.(isa.Vec), *c.tail)
		} else {
			c.g.Move(c.address(p, i), r)
		}
	}
}

// pad replaces the lanes of v that are past the end with f.
func (c cursor) pad(v value, f float32) value {
	if c.tail == nil {
		return v
	}
	return c.g.choose(value{c.g.Selected(*c.tail)}, v, c.g.constant(f))
}

// reduceInto combines v into the accumulators acc with f.
func (c cursor) reduceInto(f isa.Op, acc, v value) { c.g.into(f, acc[:c.vectors], acc, v) }

const cacheLine = 64

// prefetch asks for the cache lines that lie ahead bytes past the cursor in p. Only the main loop does so.
func (c cursor) prefetch(p isa.Int, ahead int) {
	for b := 0; b+cacheLine <= c.vectors*c.g.Bytes(); b += cacheLine {
		c.g.Prefetch(c.address(p, 0).Offset(ahead+b), 1)
	}
}

// sweep emits body three times, to cover n elements: for whole bundles, for single vectors and for a masked tail.
// Bundles of the smaller sizes, if there are any, come before the single vectors.
func (g gen) sweep(n isa.Int, bundle int, body func(cursor), smaller ...int) {
	index := g.sweepVectors(n, bundle, body, smaller...)
	done, rest := g.newLabel("done"), g.Copy(n)
	g.Sub(rest, index)
	g.Jump(isa.Equal, done)
	mask := g.TailMask(rest)
	body(cursor{g: g, index: index, vectors: 1, tail: &mask})
	g.Label(done)
}

// sweepVectors is sweep without the tail. It returns the number of elements covered.
func (g gen) sweepVectors(n isa.Int, bundle int, body func(cursor), smaller ...int) isa.Int {
	index, limit := g.Int(), g.Int()
	g.Clear(index)
	sizes := append(append([]int{bundle}, smaller...), 1)
	if bundle == 1 {
		sizes = sizes[:1]
	}
	for _, vectors := range sizes {
		top, end := g.newLabel("loop"), g.newLabel("end")
		g.SetAddress(limit, isa.Mem{Base: n, Disp: -vectors * g.Lanes})
		g.Compare(index, limit)
		g.Jump(isa.Greater, end)
		if vectors == bundle {
			g.AlignLoop()
		}
		g.Label(top)
		body(cursor{g: g, index: index, vectors: vectors})
		if step := vectors * g.Lanes; step < 256 {
			g.Add(index, isa.Imm(step))
		} else {
			g.SetAddress(index, isa.Mem{Base: index, Disp: step})
		}
		g.Compare(index, limit)
		g.Jump(isa.AtMost, top)
		g.Label(end)
	}
	return index
}
