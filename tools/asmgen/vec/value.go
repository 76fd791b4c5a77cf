package main

import (
	"math"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// A value is a bundle of vectors that go through the same computation. Each operation is emitted for the whole bundle
// before the next, so that independent instructions are neighbours and hide each other's latency. A value of one
// vector, such as a constant, combines with a bundle of any size.
type value []isa.Operand

func (v value) at(i int) isa.Operand { return v[i%len(v)] }

// gen emits code for one instruction set. Its operations return fresh registers, unless they say otherwise
// or their name ends in Into.
type gen struct {
	*isa.ISA
	labels *int // made so far
	table  *table
}

var inf = float32(math.Inf(1))

// as returns g with lanes of type t.
func (g gen) as(t isa.Type) gen {
	g.ISA = g.As(t)
	return g
}

func (g gen) number(f float64) value   { return value{g.Number(f)} }
func (g gen) pattern(b uint64) value   { return value{g.Pattern(b)} }
func (g gen) constant(f float32) value { return value{g.Const(f)} }

// each returns a bundle of n fresh registers, each set by emit.
func (g gen) each(n int, emit func(i int, out isa.Vec)) value {
	v := make(value, n)
	for i := range v {
		out := g.Vec()
		emit(i, out)
		v[i] = out
	}
	return v
}

// copies returns n fresh registers that hold v.
func (g gen) copies(n int, v value) value {
	return g.each(n, func(i int, out isa.Vec) { g.Move(out, v.at(i)) })
}

// loaded returns v in registers.
func (g gen) loaded(v value) value {
	if _, ok := v[0].(isa.Vec); !ok {
		return g.copies(len(v), v)
	}
	return v
}

// shared returns v for use by a bundle of n. A constant is loaded once rather than by each instruction, since the
// polynomials would otherwise be bound by loads.
func (g gen) shared(n int, v value) value {
	if len(v) < n || !g.MemoryOperands {
		return g.loaded(v)
	}
	return v
}

func (g gen) op(f isa.Op, a, b value) value {
	a, b = g.loaded(a), g.shared(len(a), b)
	return g.each(max(len(a), len(b)), func(i int, out isa.Vec) { g.Apply(f, out, a.at(i), b.at(i)) })
}

func (g gen) unaryOp(f isa.Op, x value) value {
	return g.each(len(x), func(i int, out isa.Vec) { g.Apply(f, out, x[i]) })
}

func (g gen) add(a, b value) value { return g.op(isa.Add, a, b) }
func (g gen) sub(a, b value) value { return g.op(isa.Sub, a, b) }
func (g gen) mul(a, b value) value { return g.op(isa.Mul, a, b) }
func (g gen) div(a, b value) value { return g.op(isa.Div, a, b) }
func (g gen) and(a, b value) value { return g.op(isa.And, a, b) }
func (g gen) or(a, b value) value  { return g.op(isa.Or, a, b) }

// max and min return NaN where b is NaN.
func (g gen) max(a, b value) value { return g.op(isa.Max, a, b) }
func (g gen) min(a, b value) value { return g.op(isa.Min, a, b) }

// maximum and minimum return NaN where either operand is NaN.
// Of two zeros, x86 gives the second. So these give a, as clamp gives x and as TensorFlow does.
func (g gen) maximum(a, b value) value { return g.keepingNaN(g.max, b, a) }
func (g gen) minimum(a, b value) value { return g.keepingNaN(g.min, b, a) }

func (g gen) keepingNaN(f func(a, b value) value, a, b value) value {
	if g.MaxKeepsNaN || !g.Type.IsFloat() {
		return f(a, b)
	}
	a = g.loaded(a)
	return g.or(f(a, b), g.isNaN(a))
}

// clamp keeps a NaN in x.
func (g gen) clamp(x, lo, hi value) value { return g.min(hi, g.max(lo, x)) }

func (g gen) abs(x value) value {
	if g.Type.IsFloat() {
		return g.and(x, g.pattern(g.Type.SignBit()-1))
	}
	return g.unaryOp(isa.Abs, x)
}

// mapped returns f of each vector of x, in a register.
func (g gen) mapped(x value, f func(v isa.Vec) isa.Vec) value {
	out := make(value, len(x))
	for i, v := range g.loaded(x) {
		out[i] = f(v.(isa.Vec))
	}
	return out
}

// convert is [isa.ISA.Convert].
func (g gen) convert(to isa.Type, x value) value {
	return g.mapped(x, func(v isa.Vec) isa.Vec { return g.Convert(to, v) })
}

func (g gen) square(x value) value {
	x = g.loaded(x)
	return g.mul(x, x)
}

func (g gen) sqrt(x value) value { return g.unaryOp(isa.Sqrt, x) }

// compare returns all ones in the lanes where the predicate holds of a and b.
func (g gen) compare(a value, predicate isa.Op, b value) value { return g.op(predicate, a, b) }

func (g gen) isNaN(x value) value { return g.op(isa.IsNaN, x, x) }

// choose returns yes in the lanes that mask selects, and no elsewhere.
func (g gen) choose(mask, yes, no value) value {
	no = g.loaded(no)
	return g.each(len(mask), func(i int, out isa.Vec) { g.Blend(out, mask[i], yes.at(i), no.at(i)) })
}

// shift shifts integers: left if by is positive, and otherwise right.
func (g gen) shift(x value, by int) value {
	return g.each(len(x), func(i int, out isa.Vec) { g.Shift(out, x[i], by) })
}

// into emits f with acc as its destination.
func (g gen) into(f isa.Op, acc, a, b value) value {
	a, b = g.loaded(a), g.shared(len(acc), b)
	for i := range acc {
		g.Apply(f, acc[i], a.at(i), b.at(i))
	}
	return acc
}

// mulAdd returns a*b+c, and may overwrite a.
func (g gen) mulAdd(a, b, c value) value {
	b, c = g.loaded(b), g.shared(len(a), c)
	sum := make(value, len(a))
	for i := range a {
		sum[i] = g.MulAdd(a[i], b.at(i), c.at(i))
	}
	return sum
}

// accumulateInto adds a*b to acc.
func (g gen) accumulateInto(acc, a, b value) value {
	return g.into(isa.Accumulate, acc, a, b)
}

// polynomial returns c[0] + c[1]*x + c[2]*x*x + ...
func (g gen) polynomial(x value, c ...float32) value {
	p := g.copies(len(x), g.constant(c[len(c)-1]))
	for i := len(c) - 2; i >= 0; i-- {
		p = g.mulAdd(p, x, g.constant(c[i]))
	}
	return p
}

// fold combines all lanes of all vectors of v with f, and returns the result in every lane.
func (g gen) fold(f isa.Op, v value) value {
	for len(v) > 1 {
		v = g.op(f, v[:len(v)/2], v[len(v)/2:])
	}
	return value{g.Fold(f, v[0].(isa.Vec))}
}
