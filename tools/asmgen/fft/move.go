package main

import (
	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

const quadBytes = 16

// zip interleaves the lanes of two vectors within each quad.
func (g gen) zip(z number) number {
	low, high := isa.ZipLow, isa.ZipHigh
	if g.size == 8 {
		low, high = isa.ZipLowPairs, isa.ZipHighPairs
	}
	return number{g.op(low, z.re, z.im), g.op(high, z.re, z.im)}
}

// split undoes zip, which is a rotation of the bits of each lane's index.
func (g gen) split(z number) number {
	for n := quadBytes / g.size; n > 1; n /= 2 {
		z = g.zip(z)
	}
	return z
}

// move emits a kernel that takes moveArgs.
func (g gen) move(name string, body func(args params.Struct, dst, x isa.Int)) string {
	return g.function(name, "moveArgs", func(args params.Struct) {
		dst, x := args.Load("dst"), args.Load("x")
		g.repeat(args, "count", func() {
			body(args, dst, x)
			g.Add(dst, args.At("dstStep"))
			g.Add(x, args.At("xStep"))
		})
	})
}

func (g gen) splitElements() string {
	return g.move("split", func(_ params.Struct, dst, x isa.Int) {
		g.store(isa.Mem{Base: dst}, g.split(g.load(isa.Mem{Base: x})))
	})
}

func (g gen) splitInOrder() string {
	return g.move("splitInOrder", func(_ params.Struct, dst, x isa.Int) {
		var quads [2][]isa.Mem
		for i := range 2 * g.Bytes() / quadBytes {
			quads[i%2] = append(quads[i%2], isa.Mem{Base: x, Disp: i * quadBytes})
		}
		g.store(isa.Mem{Base: dst}, g.split(number{g.LoadQuads(quads[0]...), g.LoadQuads(quads[1]...)}))
	})
}

func (g gen) joinElements() string {
	return g.move("join", func(_ params.Struct, dst, x isa.Int) {
		g.store(isa.Mem{Base: dst}, g.zip(g.load(isa.Mem{Base: x})))
	})
}

// transpose loads each register a quad to a row, so that no shuffle crosses quads.
func (g gen) transpose() string {
	return g.move("transpose", func(args params.Struct, dst, x isa.Int) {
		inQuad, in := quadBytes/g.size, g.rows(x, args.Load("xRow"), g.lanes())
		out, pitch := g.Copy(dst), args.Load("dstRow")
		for offset := 0; offset < g.Bytes(); offset += quadBytes {
			vs := make([]isa.Vec, inQuad)
			for i := range vs {
				var quads []isa.Mem
				for row := i; row < len(in); row += inQuad {
					quads = append(quads, in[row].Offset(offset))
				}
				vs[i] = g.LoadQuads(quads...)
			}
			for n := inQuad; n > 1; n /= 2 {
				var zipped []isa.Vec
				for i := range inQuad / 2 {
					z := g.zip(number{vs[i], vs[i+inQuad/2]})
					zipped = append(zipped, z.re, z.im)
				}
				vs = zipped
			}
			for _, v := range vs {
				g.Move(isa.Mem{Base: out}, v)
				g.Add(out, pitch)
			}
		}
	})
}
