package main

import (
	"fmt"
	"slices"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

func init() { families["op"] = gen.ops }

// An operation is one of package vec's Ops. Its function gets nil for the operands that it lacks.
type operation struct {
	name     string
	operands int
	types    []isa.Type
	traits   traits
	f        func(g gen, x, y, z value) value
}

type traits int

const (
	signless traits = 1 << iota // an unsigned integer has the kernel of the signed one
	compares                    // the result is a mask, to be stored as bools
	counts                      // the low byte of each lane is the result
	picks                       // the result is an operand or a NaN, and so needs no rounding
	masked                      // the first operand is bools
)

var (
	integers  = slices.Concat(isa.Signed, isa.Unsigned)
	allFloats = []isa.Type{isa.Float32, isa.Float64, isa.Float16, isa.BFloat16}
	reals     = slices.Concat(allFloats, integers)
)

func plainly(op isa.Op) func(g gen, x, y, _ value) value {
	return func(g gen, x, y, _ value) value { return g.op(op, x, y) }
}

func operations(constants params.File) []operation {
	return []operation{
		{"Add", 2, reals, signless, plainly(isa.Add)},
		{"Sub", 2, reals, signless, plainly(isa.Sub)},
		{"Mul", 2, reals, signless, plainly(isa.Mul)},
		{"Div", 2, allFloats, 0, plainly(isa.Div)},
		{"SquaredDifference", 2, reals, signless, func(g gen, x, y, _ value) value { return g.square(g.sub(x, y)) }},
		{"MulNoNan", 2, allFloats, 0, func(g gen, x, y, _ value) value {
			return g.and(g.mul(x, y), g.compare(y, isa.IsNotEqual, g.number(0)))
		}},
		{"AddThree", 3, isa.Floats, 0, func(g gen, x, y, z value) value { return g.add(g.add(x, y), z) }},
		{"MulAdd", 3, isa.Floats, 0, func(g gen, x, y, z value) value { return g.add(g.mul(x, y), z) }},
		{"Abs", 1, isa.Signed, 0, func(g gen, x, _, _ value) value { return g.abs(x) }},
		{"Maximum", 2, reals, picks, func(g gen, x, y, _ value) value { return g.maximum(x, y) }},
		{"Minimum", 2, reals, picks, func(g gen, x, y, _ value) value { return g.minimum(x, y) }},
		{"Clip", 3, reals, picks, gen.clip},

		{"Equal", 2, reals, signless | compares, plainly(isa.IsEqual)},
		{"NotEqual", 2, reals, signless | compares, plainly(isa.IsNotEqual)},
		{"Less", 2, reals, compares, plainly(isa.IsLess)},
		{"LessEqual", 2, reals, compares, plainly(isa.IsAtMost)},
		{"Near", 3, isa.Floats, compares, func(g gen, x, y, tolerance value) value {
			return g.compare(g.abs(g.sub(x, y)), isa.IsAtMost, tolerance)
		}},
		{"Select", 3, integers, signless | masked, gen.choose},

		{"And", 2, integers, signless, plainly(isa.And)},
		{"Or", 2, integers, signless, plainly(isa.Or)},
		{"Xor", 2, integers, signless, plainly(isa.Xor)},
		{"ShiftLeft", 2, integers, 0, shiftBy(isa.ShiftLeft)},
		{"ShiftRight", 2, integers, 0, shiftBy(isa.ShiftRight)},
		{"CountOnes", 1, integers, signless | counts, gen.countOnes},

		{"ReluGrad", 2, reals, 0, func(g gen, dy, x, _ value) value {
			return g.gate(dy, g.compare(x, isa.IsGreater, g.number(0)))
		}},
		{"Relu6Grad", 2, reals, 0, func(g gen, dy, x, _ value) value {
			return g.gate(dy, g.and(g.compare(x, isa.IsGreater, g.number(0)), g.compare(x, isa.IsLess, g.number(6))))
		}},
		{"LeakyReluGrad", 3, isa.Floats, 0, func(g gen, dy, x, slope value) value {
			return g.mul(dy, g.choose(g.compare(x, isa.IsGreater, g.number(0)), g.number(1), slope))
		}},
		{"EluGrad", 2, allFloats, 0, exponentialUnitGrad(1, 1)},
		{"SeluGrad", 2, allFloats, 0, exponentialUnitGrad(constants.Const("SeluSlope"), constants.Const("SeluDepth"))},
		{"SigmoidGrad", 2, allFloats, 0, func(g gen, y, dy, _ value) value {
			return g.mul(g.mul(y, dy), g.sub(g.number(1), y))
		}},
		{"TanhGrad", 2, allFloats, 0, func(g gen, y, dy, _ value) value {
			return g.mul(g.sub(g.number(1), g.square(y)), dy)
		}},
		{"Softsign", 1, allFloats, 0, func(g gen, x, _, _ value) value { return g.div(x, g.add(g.abs(x), g.number(1))) }},
		{"SoftsignGrad", 2, allFloats, 0, func(g gen, dy, x, _ value) value {
			return g.div(dy, g.square(g.add(g.abs(x), g.number(1))))
		}},
	}
}

// clip keeps a NaN in x and ignores one in a bound.
func (g gen) clip(x, lo, hi value) value {
	if g.MaxKeepsNaN && g.Type.IsFloat() {
		x = g.choose(g.compare(x, isa.IsGreater, hi), hi, x)
		return g.choose(g.compare(x, isa.IsLess, lo), lo, x)
	}
	return g.max(lo, g.min(hi, x))
}

// shiftBy clamps the distance to the width of a lane.
func shiftBy(op isa.Op) func(g gen, x, y, _ value) value {
	return func(g gen, x, y, _ value) value {
		if !g.Type.IsUnsigned() {
			y = g.max(y, g.number(0))
		}
		return g.op(op, x, g.min(y, g.number(float64(g.Type.Width()-1))))
	}
}

// countOnes adds neighbouring fields, which double in width each time. The count is in the low byte of each lane.
func (g gen) countOnes(x, _, _ value) value {
	words := g.as(isa.Uint64)
	for i, fields := range []uint64{0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f} {
		mask := g.loaded(words.pattern(fields))
		x = words.add(words.and(x, mask), words.and(words.shift(x, -1<<i), mask))
	}
	for by := 8; by < g.Type.Width(); by *= 2 {
		x = words.add(x, words.shift(x, -by))
	}
	return x
}

// gate returns x times 1 where mask holds, and times 0 elsewhere.
func (g gen) gate(x, mask value) value {
	if g.Type.IsFloat() {
		return g.mul(x, g.and(mask, g.number(1)))
	}
	return g.and(x, mask)
}

func exponentialUnitGrad(slope, depth float64) func(g gen, dy, y, _ value) value {
	return func(g gen, dy, y, _ value) value {
		return g.mul(dy, g.choose(g.compare(y, isa.IsLess, g.number(0)), g.add(y, g.number(depth)), g.number(slope)))
	}
}

// ops emits the family's kernels.
func (g gen) ops() {
	rows := ""
	for _, o := range operations(arguments()) {
		entries := g.byType("op"+o.name, o.types, o.traits, func(name string, t isa.Type) { g.operation(name, o, t) })
		rows += fmt.Sprintf("Op%s: %s,\n", o.name, entries)
	}
	spreads := ""
	for _, t := range isa.Signed {
		spreads += fmt.Sprintf("%d: %s,\n", t.Size(), g.as(t).spread())
	}
	g.table.fields = append(g.table.fields, "table: opTable{\n"+rows+"}",
		"totals: totalTable"+g.byType("total", reals, signless, g.total),
		"spread: [...]func(dst, x pointer, count, rowBytes int){\n"+spreads+"}")
}

// byType has emit make a kernel for each type that needs its own, and returns them all as Go, keyed by dtype.
func (g gen) byType(stem string, types []isa.Type, traits traits, emit func(name string, t isa.Type)) string {
	entries := ""
	for _, t := range types {
		like := t
		if traits&signless != 0 && t.IsUnsigned() {
			like = t.Signed()
		}
		name := stem + like.String()
		if like == t {
			emit(name, t)
		}
		entries += fmt.Sprintf("of%s: %s%s,\n", t, name, g.Suffix)
	}
	return "{\n" + entries + "}"
}

// operation emits a Kernel.
func (g gen) operation(name string, o operation, t isa.Type) {
	result, f := t, o.f
	switch g = g.as(t); t {
	case isa.Float16:
		g, f = g.as(isa.Float32), o.onFloat16
	case isa.BFloat16:
		g, f = g.as(isa.Uint16), o.onBFloat16
	}
	if o.traits&(compares|counts) != 0 {
		result = isa.Uint8
	}
	g.ISA.Begin(name, "(dst, x, y, z pointer, n int, scalars Scalars)")
	frame, scalars, sources := g.Frame(streamBundle*o.operands), g.word("scalars", 5), make([]stream, o.operands)
	for i := range sources {
		if sources[i] = g.stream("xyz"[i:i+1], 1+i, t); i == 0 && o.traits&masked != 0 {
			sources[i].element = isa.Bool
		}
		sources[i] = g.orScalar(sources[i], scalars, i, isa.Mem{Base: frame, Disp: i * streamBundle * g.Bytes()})
	}
	g.streams(g.integer("n"), g.stream("dst", 0, result), sources, func(operands []value) value {
		operands = append(operands, nil, nil)
		if o.traits&masked != 0 {
			operands[0] = g.mapped(operands[0], g.MaskOf)
		}
		switch v := f(g, operands[0], operands[1], operands[2]); {
		case o.traits&compares != 0:
			return g.mapped(v, g.BoolsOf)
		case o.traits&counts != 0:
			return g.convert(result, v)
		default:
			return v
		}
	})
	g.Return()
}

// onEach returns the operation in float32 of what widen makes of each operand.
func (o operation) onEach(g gen, widen func(value) value, operands ...value) value {
	for i := range o.operands {
		operands[i] = widen(operands[i])
	}
	return o.f(g.as(isa.Float32), operands[0], operands[1], operands[2])
}

func (o operation) onFloat16(g gen, x, y, z value) value {
	v := o.onEach(g, func(v value) value { return g.as(isa.Float16).convert(isa.Float32, v) }, x, y, z)
	if o.traits&compares != 0 {
		return v
	}
	return g.convert(isa.Float16, v)
}

// onBFloat16 computes the even and the odd lanes apart, which needs no shuffles. A NaN that arithmetic makes of such
// operands has no low bits, so rounding leaves it alone.
func (o operation) onBFloat16(g gen, x, y, z value) value {
	u := g.as(isa.Uint32)
	high := func(v value) value { return u.and(v, u.pattern(0xffff0000)) }
	part := func(widen func(value) value) value {
		v := o.onEach(g, widen, x, y, z)
		if o.traits&(compares|picks) != 0 {
			return v
		}
		return u.add(u.add(v, u.pattern(0x7fff)), u.and(u.shift(v, -16), u.pattern(1)))
	}
	even := u.shift(part(func(v value) value { return u.shift(v, 16) }), -16)
	return u.or(even, high(part(high)))
}

// spread emits the kernel of Spread, and returns its name. Each row overwrites what the one before it wrote too much.
func (g gen) spread() string {
	name := "spread" + g.Type.String()
	g.ISA.Begin(name, "(dst, x pointer, count, rowBytes int)")
	dst, x, rowBytes := g.word("dst", 0), g.word("x", 1), g.integer("rowBytes")
	g.repeat(g.integer("count"), func() {
		copies, at, top := g.Broadcast(isa.Mem{Base: x}), g.Copy(dst), g.newLabel("row")
		g.Add(x, isa.Imm(g.Type.Size()))
		g.Add(dst, rowBytes)
		g.Label(top)
		g.Move(isa.Mem{Base: at}, copies)
		g.Add(at, isa.Imm(g.Bytes()))
		g.Compare(at, dst)
		g.Jump(isa.Less, top)
	})
	g.Return()
	return name + g.Suffix
}

// total emits the kernel of Total.
func (g gen) total(name string, t isa.Type) {
	if g = g.as(t); t.IsHalf() {
		g = g.as(isa.Float32)
	}
	g.ISA.Begin(name, "(dst pointer, terms *pointer, count, n int)")
	dst, terms, count := g.word("dst", 0), g.word("terms", 1), g.integer("count")
	n, bundle, done := g.integer("n"), min(wide, 128/g.Lanes), g.newLabel("done")
	// A few terms get loads of their own, whose strides the processor's prefetcher can follow.
	for few := 3; few <= 4; few++ {
		other := g.newLabel("other")
		g.Compare(count, isa.Imm(few))
		g.Jump(isa.NotEqual, other)
		bases := make([]isa.Int, few)
		for i := range bases {
			bases[i] = g.Copy(isa.Mem{Base: terms, Disp: 8 * i})
		}
		g.sweep(n, bundle, func(c cursor) {
			sums := c.loadAs(t, bases[0])
			for _, base := range bases[1:] {
				g.into(isa.Add, sums, sums, c.loadAs(t, base))
			}
			c.storeAs(t, dst, sums)
		})
		g.Jump(isa.Always, done)
		g.Label(other)
	}
	g.sweep(n, bundle, func(c cursor) {
		next, left := g.Copy(terms), g.Address(isa.Mem{Base: count, Disp: -1})
		sums := c.loadAs(t, g.Copy(isa.Mem{Base: next}))
		g.repeat(left, func() {
			g.Add(next, isa.Imm(8))
			g.into(isa.Add, sums, sums, c.loadAs(t, g.Copy(isa.Mem{Base: next})))
		})
		c.storeAs(t, dst, sums)
	})
	g.Label(done)
	g.Return()
}
