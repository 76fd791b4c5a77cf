package main

import (
	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

// zip interleaves the lanes of two vectors within each quad.
func (g gen) zip(z number) number {
	return number{g.Do(isa.ZipLow, z.re, z.im), g.Do(isa.ZipHigh, z.re, z.im)}
}

// split undoes zip, which is a rotation of the bits of each lane's index.
func (g gen) split(z number) number {
	for n := isa.QuadBytes / g.Type.Size(); n > 1; n /= 2 {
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
		quads := func(at int) isa.Vec { return g.LoadQuads(g.Quads(isa.Mem{Base: x, Disp: at}, 2*isa.QuadBytes)...) }
		g.store(isa.Mem{Base: dst}, g.split(number{quads(0), quads(isa.QuadBytes)}))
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
		inQuad, in := isa.QuadBytes/g.Type.Size(), g.rows(x, args.Load("xRow"), g.Lanes)
		out, pitch := g.Copy(dst), args.Load("dstRow")
		squares := make([][]isa.Vec, g.Bytes()/isa.QuadBytes)
		for i := range inQuad { // Rows a power of two apart evict each other, so a few are finished at a time.
			for column := range squares {
				var quads []isa.Mem
				for row := i; row < len(in); row += inQuad {
					quads = append(quads, in[row].Offset(column*isa.QuadBytes))
				}
				squares[column] = append(squares[column], g.LoadQuads(quads...))
			}
		}
		for _, vs := range squares {
			for _, v := range g.TransposeQuads(vs) {
				g.Move(isa.Mem{Base: out}, v)
				g.Add(out, pitch)
			}
		}
	})
}
