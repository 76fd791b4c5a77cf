package main

import (
	"sync"

	"github.com/mmcloughlin/avo/operand"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

// arguments makes the types of package vec's args.go known to signatures.
var arguments = sync.OnceValue(func() params.File { return params.Read(dir + "/args.go") })

// A stream is a slice that a kernel goes through once. Its elements are no wider than a lane.
type stream struct {
	element isa.Type
	at      isa.Int
	step    isa.Int // the bytes from one vector to the next, unless the elements are sure to be there
}

// streamBundle is the number of vectors in a step of streams.
const streamBundle = 2

// word returns a new register with parameter i of a function whose parameters all have 64 bits. It serves the types
// that avo cannot resolve.
func (g gen) word(name string, i int) isa.Int { return g.Copy(operand.NewParamAddr(name, 8*i)) }

func (g gen) stream(name string, i int, element isa.Type) stream {
	return stream{element: element, at: g.word(name, i)}
}

// orScalar returns s such that, if a bit of flags is set, it stays at copies of its first element, which go in room.
func (g gen) orScalar(s stream, flags isa.Int, bit int, room isa.Mem) stream {
	s.step = g.Copy(isa.Imm(g.Lanes * s.element.Size()))
	vector := g.newLabel("vector")
	g.JumpUnlessBit(flags, bit, vector)
	copies := g.As(s.element).Broadcast(isa.Mem{Base: s.at})
	g.SetAddress(s.at, room)
	for offset := 0; offset < streamBundle*g.Lanes*s.element.Size(); offset += g.Bytes() {
		g.Move(isa.Mem{Base: s.at, Disp: offset}, copies)
	}
	g.Clear(s.step)
	g.Label(vector)
	return s
}

// streams sets n elements of dst to f of those of the sources. The elements are in the first lanes, unconverted.
func (g gen) streams(n isa.Int, dst stream, sources []stream, f func(operands []value) value) {
	address := func(s stream, i int) isa.Mem { return isa.Mem{Base: s.at, Disp: i * g.Lanes * s.element.Size()} }
	body := func(vectors int, tail *isa.Mask) {
		operands := make([]value, len(sources))
		for k, s := range sources {
			for i := range vectors {
				operands[k] = append(operands[k], g.LoadLanes(s.element, address(s, i), tail))
			}
		}
		for i, v := range f(operands) {
			g.StoreLanes(dst.element, address(dst, i), v.(isa.Vec), tail)
		}
	}
	step := func(vectors int) {
		body(vectors, nil)
		for _, s := range append([]stream{dst}, sources...) {
			next := address(s, vectors)
			if s.step != nil {
				next = isa.Mem{Base: s.at, Index: s.step, Scale: uint8(vectors)}
			}
			g.SetAddress(s.at, next)
		}
		g.Sub(n, isa.Imm(vectors*g.Lanes))
	}
	top, single, partial, done := g.newLabel("loop"), g.newLabel("single"), g.newLabel("partial"), g.newLabel("done")
	g.Sub(n, isa.Imm(streamBundle*g.Lanes))
	g.Jump(isa.Less, single)
	g.AlignLoop()
	g.Label(top)
	step(streamBundle)
	g.Jump(isa.AtLeast, top)
	g.Label(single)
	g.Add(n, isa.Imm(g.Lanes))
	g.Jump(isa.Less, partial)
	step(1)
	g.Label(partial)
	g.Add(n, isa.Imm(g.Lanes))
	g.Jump(isa.Equal, done)
	mask := g.TailMask(n)
	body(1, &mask)
	g.Label(done)
}
