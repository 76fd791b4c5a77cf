package main

import (
	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

// channels are the vectors of a pixel that one turn of a kernel's loop covers.
type channels struct {
	*isa.ISA
	loop   string // tells apart the loops of a function
	offset isa.Int
	tail   *isa.Mask // set in a last, partial turn
}

// eachChannel emits a loop that covers the field channelBytes, so many vectors at a time. With mask registers it emits
// body a second time, for a partial vector.
func eachChannel(a *isa.ISA, args params.Struct, loop string, vectors int, body func(channels)) {
	c, step := channels{ISA: a, loop: loop, offset: a.Int()}, isa.Imm(vectors*a.Bytes())
	masker, partial := a.Machine.(isa.Masker)
	a.Clear(c.offset)
	if partial {
		a.Jump(isa.Always, loop+"Test")
	}
	a.Label(loop)
	body(c)
	a.Add(c.offset, step)
	if !partial {
		a.Compare(c.offset, args.At("channelBytes"))
		a.Jump(isa.Less, loop)
		return
	}
	a.Label(loop + "Test")
	left := args.Load("channelBytes")
	a.Sub(left, c.offset)
	a.Jump(isa.Equal, loop+"Done")
	a.Compare(left, step)
	a.Jump(isa.AtLeast, loop)
	c.tail = new(masker.ByteMask(left))
	body(c)
	a.Label(loop + "Done")
}

// label tells apart the labels of the two bodies.
func (c channels) label(name string) string {
	if c.tail != nil {
		return name + "Tail"
	}
	return name
}

func (c channels) address(pixel isa.Int, vector int) isa.Mem {
	return isa.Mem{Base: pixel, Index: c.offset, Scale: 1, Disp: vector * c.Bytes()}
}

// operand returns one of the vectors of a pixel, left in memory where possible.
func (c channels) operand(pixel isa.Int, vector int) isa.Operand {
	if c.tail != nil {
		return c.LoadTail(c.address(pixel, vector), *c.tail)
	}
	return c.address(pixel, vector)
}

func (c channels) load(pixel isa.Int, vector int) isa.Vec {
	src := c.operand(pixel, vector)
	if v, ok := src.(isa.Vec); ok {
		return v
	}
	return c.Load(src)
}

// loadGroup returns the first Group vectors.
func (c channels) loadGroup(pixel isa.Int) []isa.Vec {
	if c.tail != nil {
		return []isa.Vec{c.load(pixel, 0)}
	}
	return c.LoadGroup(c.address(pixel, 0))
}

func (c channels) store(pixel isa.Int, vs ...isa.Vec) {
	if c.tail != nil {
		c.StoreTail(c.address(pixel, 0), vs[0], *c.tail)
	} else {
		c.StoreGroup(c.address(pixel, 0), vs)
	}
}
