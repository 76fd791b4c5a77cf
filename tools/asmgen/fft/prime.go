package main

import (
	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

// ends are the addresses of the items j and radix-j of a list, for a j that rises from 1.
type ends struct {
	gen
	low, high isa.Int
	step      isa.Operand
}

func (g gen) newEnds(first isa.Int, step, span isa.Operand) ends {
	e := ends{g, g.Copy(first), g.Copy(first), step}
	g.Add(e.low, step)
	g.Add(e.high, span)
	return e
}

func (e ends) both() [2]isa.Mem { return [2]isa.Mem{{Base: e.low}, {Base: e.high}} }

func (e ends) advance() {
	e.Add(e.low, e.step)
	e.Sub(e.high, e.step)
}

// anyButterfly is butterfly.odd in loops, for a radix that is an argument.
type anyButterfly struct {
	gen
	args  params.Struct
	frame isa.Int
}

func (g gen) newAnyButterfly(args params.Struct) anyButterfly {
	g.CheckStack()
	return anyButterfly{g, args, g.Frame(2 * int(g.file.Const("largestRadix")))}
}

// emit stores what finish makes of each output, a step apart from y on. side is -1 for the first output, and then 0 and 1
// by turns, for those that go up and down.
func (b anyButterfly) emit(label string, x isa.Int, in ends, y isa.Int, finish func(side int, z number) number) {
	eachPair := func(name string, body func(sum, gap isa.Mem)) {
		slot, left := b.Copy(b.frame), b.args.Load("half")
		b.Label(label + name)
		body(isa.Mem{Base: slot}, isa.Mem{Base: slot, Disp: 2 * b.Bytes()})
		b.SetAddress(slot, isa.Mem{Base: slot, Disp: 4 * b.Bytes()})
		b.CountDown(left, label+name)
	}
	x0, total := b.load(isa.Mem{Base: x}), b.load(isa.Mem{Base: x})
	eachPair("Inputs", func(sumAt, gapAt isa.Mem) {
		sum, gap := b.plusMinus(b.load(in.both()[0]), b.load(in.both()[1]))
		b.store(sumAt, sum)
		b.store(gapAt, gap)
		b.Apply(isa.Add, total.re, total.re, sum.re)
		b.Apply(isa.Add, total.im, total.im, sum.im)
		in.advance()
	})
	b.store(isa.Mem{Base: y}, finish(-1, total))
	out, roots, left := b.newEnds(y, b.args.At("step"), b.args.At("span")), b.args.Load("roots"), b.args.Local("half")
	b.Label(label + "Outputs")
	even, odd := number{b.Load(x0.re), b.Load(x0.im)}, number{b.Zero(), b.Zero()}
	eachPair("Terms", func(sum, gap isa.Mem) {
		root := b.entry(roots, 0)
		b.accumulate(even, b.load(sum), root.re)
		b.accumulate(odd, b.load(gap), root.im)
		b.Add(roots, isa.Imm(2*b.Type.Size()))
	})
	minus, plus := b.turn(even, odd)
	b.store(out.both()[0], finish(0, minus))
	b.store(out.both()[1], finish(1, plus))
	out.advance()
	b.CountDown(left, label+"Outputs")
}

func (g gen) innerPassOfAny() string {
	return g.function("innerAny", "passArgs", func(args params.Struct) {
		b, x, entry := g.newAnyButterfly(args), args.Load("x"), isa.Imm(2*g.Type.Size())
		groups, end := args.Local("groups"), g.Variable()
		emit := func(label string, finish func(int, number) number) {
			b.emit(label, x, g.newEnds(x, args.At("step"), args.At("span")), x, finish)
			g.Add(x, g.elementBytes())
		}
		g.Label("groups")
		g.Set(end, x)
		g.Add(end, args.Load("step"))
		emit("first", func(_ int, z number) number { return z })
		twiddles := [2]isa.Int{args.Load("twiddles"), g.Int()}
		g.Label("twiddled")
		g.Multiply(twiddles[1], args.Load("half"), 2*entry)
		g.Add(twiddles[1], twiddles[0])
		next := g.Variable()
		g.Set(next, twiddles[1])
		emit("later", func(side int, z number) number {
			switch side {
			case 0:
				z = g.times(z, g.entry(twiddles[0], 0))
				g.Add(twiddles[0], entry)
			case 1:
				g.Sub(twiddles[1], entry)
				z = g.times(z, g.entry(twiddles[1], 0))
			}
			return z
		})
		g.Set(twiddles[0], next)
		g.Compare(x, end)
		g.Jump(isa.NotEqual, "twiddled")
		g.Add(x, args.At("span"))
		g.CountDown(groups, "groups")
	})
}

func (g gen) lastPassOfAny() string {
	return g.function("lastAny", "passArgs", func(args params.Struct) {
		b, y, places := g.newAnyButterfly(args), args.Load("y"), args.Load("places")
		scale, groups := g.Broadcast(isa.Mem{Base: args.Load("scale")}), args.Local("groups")
		g.Label("groups")
		x, span := args.Load("x"), args.Load("half")
		g.Add(x, isa.Mem{Base: places})
		g.Multiply(span, span, isa.Imm(g.Bytes()))
		g.ShiftLeft(span, 2)
		b.emit("each", x, g.newEnds(x, g.elementBytes(), span), y, func(_ int, z number) number { return g.scale(z, scale) })
		g.Add(y, args.At("yStep"))
		g.Add(places, isa.Imm(8))
		g.CountDown(groups, "groups")
	})
}
