package main

import (
	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

// channels are the vectors of a pixel that one turn of a kernel's loop covers.
type channels struct {
	*isa.ISA
	turn    string // tells apart the copies of the loop's body
	offset  isa.Int
	vectors int
	tail    *isa.Mask // set in a last, partial turn
}

// eachChannel emits a loop that covers the field channelBytes, so many vectors at a time. With mask registers it emits
// body again for what remains of at most two: a whole vector, and a partial one.
func eachChannel(a *isa.ISA, args params.Struct, loop string, vectors int, body func(channels)) {
	c, step := channels{ISA: a, offset: a.Int(), vectors: vectors}, isa.Imm(vectors*a.Bytes())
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
	if vectors > 1 {
		a.Compare(left, isa.Imm(a.Bytes()))
		a.Jump(isa.Less, loop+"Last")
		c.turn, c.vectors = "Single", 1
		body(c)
		a.Add(c.offset, isa.Imm(a.Bytes()))
		a.Sub(left, isa.Imm(a.Bytes()))
		a.Jump(isa.Equal, loop+"Done")
		a.Label(loop + "Last")
	}
	c.turn, c.tail = "Tail", new(masker.ByteMask(left))
	body(c)
	a.Label(loop + "Done")
}

// label tells apart the labels of the bodies.
func (c channels) label(name string) string {
	return name + c.turn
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

// loadGroup returns the vectors of a pixel.
func (c channels) loadGroup(pixel isa.Int) []isa.Vec {
	vs := make([]isa.Vec, c.vectors)
	for i := range vs {
		vs[i] = c.load(pixel, i)
	}
	return vs
}

func (c channels) store(pixel isa.Int, vs ...isa.Vec) {
	if c.tail != nil {
		c.StoreTail(c.address(pixel, 0), vs[0], *c.tail)
	} else {
		c.StoreGroup(c.address(pixel, 0), vs)
	}
}
