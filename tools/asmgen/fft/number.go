package main

import (
	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

// A number is a complex number in each lane.
type number struct{ re, im isa.Vec }

func (g gen) elementBytes() isa.Imm { return isa.Imm(2 * g.Bytes()) }

func (g gen) load(m isa.Mem) number { return number{g.Load(m), g.Load(m.Offset(g.Bytes()))} }

func (g gen) store(m isa.Mem, z number) { g.StoreGroup(m, []isa.Vec{z.re, z.im}) }

// entry returns entry i of a table in every lane.
func (g gen) entry(table isa.Int, i int) number {
	at := isa.Mem{Base: table, Disp: 2 * i * g.Type.Size()}
	return number{g.Broadcast(at), g.Broadcast(at.Offset(g.Type.Size()))}
}

func (g gen) add(a, b number) number {
	return number{g.Do(isa.Add, a.re, b.re), g.Do(isa.Add, a.im, b.im)}
}

// plusMinus returns a+b and a-b.
func (g gen) plusMinus(a, b number) (sum, gap number) {
	sum.re, gap.re = g.Do(isa.Add, a.re, b.re), g.Do(isa.Sub, a.re, b.re)
	sum.im, gap.im = g.Do(isa.Add, a.im, b.im), g.Do(isa.Sub, a.im, b.im)
	return sum, gap
}

// turn returns a-ib and a+ib.
func (g gen) turn(a, b number) (minus, plus number) {
	sum, gap := g.plusMinus(a, number{b.im, b.re})
	return number{sum.re, gap.im}, number{gap.re, sum.im}
}

func (g gen) scale(z number, by isa.Vec) number {
	return number{g.Do(isa.Mul, z.re, by), g.Do(isa.Mul, z.im, by)}
}

func (g gen) accumulate(dst, z number, by isa.Vec) {
	g.Apply(isa.Accumulate, dst.re, z.re, by)
	g.Apply(isa.Accumulate, dst.im, z.im, by)
}

func (g gen) times(a, b number) number {
	z := number{g.Do(isa.Mul, a.im, b.im), g.Do(isa.Mul, a.re, b.im)}
	g.Apply(isa.Residue, z.re, a.re, b.re)
	g.Apply(isa.Accumulate, z.im, a.im, b.re)
	return z
}

// timesConjugate returns a times the conjugate of b.
func (g gen) timesConjugate(a, b number) number {
	z := g.times(number{a.im, a.re}, b)
	return number{z.im, z.re}
}

func (g gen) twist() string {
	return g.function("twist", "twistArgs", func(args params.Struct) {
		low, high, factors := args.Load("low"), args.Load("high"), args.Load("factors")
		g.repeat(args, "count", func() {
			sum, gap := g.plusMinus(g.load(isa.Mem{Base: low}), g.load(isa.Mem{Base: high}))
			s, d := number{sum.re, gap.im}, g.times(number{gap.re, sum.im}, g.entry(factors, 0))
			g.store(isa.Mem{Base: low}, g.add(s, d))
			g.store(isa.Mem{Base: high}, number{g.Do(isa.Sub, s.re, d.re), g.Do(isa.Sub, d.im, s.im)})
			g.Add(low, g.elementBytes())
			g.Sub(high, g.elementBytes())
			g.Add(factors, isa.Imm(2*g.Type.Size()))
		})
	})
}

func (g gen) multiply(name string, conjugate bool) string {
	return g.function(name, "productArgs", func(args params.Struct) {
		dst, x, y, times := args.Load("dst"), args.Load("x"), args.Load("y"), g.times
		if conjugate {
			times = g.timesConjugate
		}
		g.repeat(args, "count", func() {
			product := times(g.split(g.load(isa.Mem{Base: x})), g.split(g.load(isa.Mem{Base: y})))
			g.store(isa.Mem{Base: dst}, g.zip(product))
			for _, pointer := range []isa.Int{dst, x, y} {
				g.Add(pointer, g.elementBytes())
			}
		})
	})
}
