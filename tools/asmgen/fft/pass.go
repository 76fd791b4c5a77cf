package main

import (
	"fmt"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

// A butterfly is a transform of a short length, its radix. It reads all its inputs before it gives an output.
type butterfly struct {
	gen
	radix int
	roots isa.Int
	frame isa.Int // where intermediate values wait; nil if they fit in registers
}

func (g gen) newButterfly(args params.Struct, radix int) butterfly {
	const temporaries = 10
	b := butterfly{gen: g, radix: radix, roots: args.Load("roots")}
	if radix > 4 && 2*radix+temporaries > g.Registers {
		b.frame = g.Frame(2 * radix)
		g.CheckStack()
	}
	return b
}

// hold puts z aside in one of radix slots, and returns what fetches it.
func (b butterfly) hold(slot int, z number) func() number {
	if b.frame == nil {
		return func() number { return z }
	}
	at := isa.Mem{Base: b.frame, Disp: 2 * slot * b.Bytes()}
	b.store(at, z)
	return func() number { return b.load(at) }
}

func (b butterfly) emit(in []isa.Mem, out func(k int, z number)) {
	pair := func(j, k int) (sum, gap number) { return b.plusMinus(b.load(in[j]), b.load(in[k])) }
	switch b.radix {
	case 2:
		sum, gap := pair(0, 1)
		out(0, sum)
		out(1, gap)
	case 4:
		evenSum, evenGap := pair(0, 2)
		oddSum, oddGap := pair(1, 3)
		b.finishFour(evenSum, evenGap, oddSum, oddGap, out)
	case 8:
		b.eight(pair, out)
	default:
		b.odd(b.load(in[0]), pair, out)
	}
}

// finishFour completes a transform of four from those of its even and its odd inputs.
func (b butterfly) finishFour(evenSum, evenGap, oddSum, oddGap number, out func(int, number)) {
	z0, z2 := b.plusMinus(evenSum, oddSum)
	out(0, z0)
	out(2, z2)
	z1, z3 := b.turn(evenGap, oddGap)
	out(1, z1)
	out(3, z3)
}

func (b butterfly) eight(pair func(j, k int) (sum, gap number), out func(int, number)) {
	var sums [4]number
	var gaps [4]func() number
	for j := range sums {
		sum, gap := pair(j, j+4)
		sums[j], gaps[j] = sum, b.hold(j, gap)
	}
	evenSum, evenGap := b.plusMinus(sums[0], sums[2])
	oddSum, oddGap := b.plusMinus(sums[1], sums[3])
	b.finishFour(evenSum, evenGap, oddSum, oddGap, func(k int, z number) { out(2*k, z) })

	oddSum, oddGap = b.turn(gaps[1](), gaps[3]())
	halfRoot2 := b.Broadcast(isa.Mem{Base: b.roots})
	eighth := func(z number) number {
		return b.scale(number{b.Do(isa.Add, z.re, z.im), b.Do(isa.Sub, z.im, z.re)}, halfRoot2)
	}
	oddSum, oddGap = eighth(oddSum), eighth(oddGap)
	evenSum, evenGap = b.turn(gaps[0](), gaps[2]())
	b.finishFour(evenSum, evenGap, oddSum, oddGap, func(k int, z number) { out(2*k+1, z) })
}

// odd pairs input j with radix-j and output k with radix-k, whose coefficients are conjugate.
func (b butterfly) odd(x0 number, pair func(j, k int) (sum, gap number), out func(int, number)) {
	total, sums, gaps := x0, map[int]func() number{}, map[int]func() number{}
	for j := 1; 2*j < b.radix; j++ {
		sum, gap := pair(j, b.radix-j)
		total, sums[j], gaps[j] = b.add(total, sum), b.hold(j, sum), b.hold(b.radix-j, gap)
	}
	out(0, total)
	for k := 1; 2*k < b.radix; k++ {
		even, odd := number{b.Load(x0.re), b.Load(x0.im)}, number{}
		for j := 1; 2*j < b.radix; j++ {
			root := b.entry(b.roots, (k-1)*(b.radix/2)+j-1)
			if b.accumulate(even, sums[j](), root.re); j == 1 {
				odd = b.scale(gaps[j](), root.im)
			} else {
				b.accumulate(odd, gaps[j](), root.im)
			}
		}
		minus, plus := b.turn(even, odd)
		out(k, minus)
		out(b.radix-k, plus)
	}
}

func (g gen) innerPass(radix int) string {
	return g.function(fmt.Sprint("inner", radix), "passArgs", func(args params.Struct) {
		b, x, step := g.newButterfly(args, radix), args.Load("x"), args.Load("step")
		emit := func(twiddles isa.Int) {
			rows := g.rows(x, step, radix)
			b.emit(rows, func(k int, z number) {
				if twiddles != nil && k > 0 {
					z = g.times(z, g.entry(twiddles, k-1))
				}
				g.store(rows[k], z)
			})
			g.Add(x, g.elementBytes())
		}
		g.repeat(args, "groups", func() {
			twiddles, end := args.Load("twiddles"), g.Address(isa.Mem{Base: x, Index: step, Scale: 1})
			emit(nil)
			g.Label("twiddled")
			emit(twiddles)
			g.Add(twiddles, isa.Imm(2*g.Type.Size()*(radix-1)))
			g.Compare(x, end)
			g.Jump(isa.NotEqual, "twiddled")
			g.Multiply(end, step, isa.Imm(radix-1))
			g.Add(x, end)
		})
	})
}

func (g gen) lastPass(radix int) string {
	return g.function(fmt.Sprint("last", radix), "passArgs", func(args params.Struct) {
		b, y, step, places := g.newButterfly(args, radix), args.Load("y"), args.Load("step"), args.Load("places")
		scale := g.Broadcast(isa.Mem{Base: args.Load("scale")})
		g.repeat(args, "groups", func() {
			x, in := args.Load("x"), make([]isa.Mem, radix)
			g.Add(x, isa.Mem{Base: places})
			for j := range in {
				in[j] = isa.Mem{Base: x, Disp: 2 * j * g.Bytes()}
			}
			rows := g.rows(y, step, radix)
			b.emit(in, func(k int, z number) { g.store(rows[k], g.scale(z, scale)) })
			g.Add(y, args.At("yStep"))
			g.Add(places, isa.Imm(8))
		})
	})
}
