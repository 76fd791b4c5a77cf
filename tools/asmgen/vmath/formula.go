package main

import (
	"math"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// A value is a node of a formula: a vector of numbers or of truths. Equal computations are one node.
type value = *node

type node struct {
	expression
	f *formula // in whose lanes it is
}

type expression struct {
	kind    kind
	step    isa.Op
	bits    int // of a lane
	args    [3]value
	pattern uint64 // of a constant
	stream  int    // of a load
	number  int    // the distance of a shift, the index of a parameter, or the offset of a load in bytes
}

type kind int

const (
	computed kind = iota
	constant
	order // of the shuffle that is the step
	parameter
	loaded
)

// A graph is the nodes of one kernel, in the order that they were made.
type graph struct {
	machine *isa.ISA
	nodes   []value
	known   map[expression]value
}

// A formula makes the nodes of a graph for one kind of lane.
type formula struct {
	*graph
	bits      int
	precision int   // the bits that polynomials must get right
	doubt     value // the lanes that are left to Go, if there are any
}

// The precisions. medium is for a float32 that is computed in float64.
const single, medium, double = 24, 33, 54

func (g *graph) formula(bits int) *formula {
	return &formula{graph: g, bits: bits, precision: map[int]int{32: single, 64: double}[bits]}
}

func (f *formula) intern(e expression) value {
	if e.bits = f.bits; f.known[e] == nil {
		f.known[e] = &node{e, f}
		f.nodes = append(f.nodes, f.known[e])
	}
	f.known[e].f = f // so that what follows from the node leaves its doubts to f
	return f.known[e]
}

// An operand is a value or a number.
type operand any

func (f *formula) value(o operand) value {
	switch o := o.(type) {
	case int:
		return f.value(float64(o))
	case float64:
		if f.bits == 32 {
			return f.pattern(uint64(math.Float32bits(float32(o))))
		}
		return f.pattern(math.Float64bits(o))
	}
	return o.(value)
}

func (f *formula) pattern(p uint64) value { return f.intern(expression{kind: constant, pattern: p}) }

// parameter returns element i of the kernel's parameters in every lane.
func (f *formula) parameter(i int) value { return f.intern(expression{kind: parameter, number: i}) }

// column returns the lanes' own elements of row i of the kernel's parameters.
func (f *formula) column(i int) value {
	return f.intern(expression{kind: loaded, stream: parameterStream, number: i * tableWidth * f.bits / 8})
}

func (f *formula) apply(s isa.Op, operands ...operand) value {
	e := expression{step: s}
	for i, o := range operands {
		e.args[i] = f.value(o)
	}
	if f.machine.As(isa.Floats[f.bits/64]).Order(s) != nil {
		e.args[2] = f.intern(expression{kind: order, step: s})
	}
	return f.intern(e)
}

// either returns the first number for float32 lanes, and the second for float64.
func (f *formula) either(narrow, wide float64) float64 {
	if f.bits == 32 {
		return narrow
	}
	return wide
}

func (f *formula) fractionBits() int { return int(f.either(23, 52)) }
func (f *formula) bias() float64     { return f.either(127, 1023) }
func (f *formula) greatest() float64 { return f.either(math.MaxFloat32, math.MaxFloat64) }
func (f *formula) signBit() value    { return f.pattern(1 << (f.bits - 1)) }

// leastNormal is the least positive number that has all its bits.
func (f *formula) leastNormal() float64 { return f.either(0x1p-126, 0x1p-1022) }

// magic, added to a number of moderate size, rounds it to an integer and leaves that in the low bits.
func (f *formula) magic() float64 { return math.Ldexp(1.5, f.fractionBits()) }

var inf, nan = math.Inf(1), math.NaN()

// leave hands the lanes in which a truth holds to the function's twin in Go.
func (f *formula) leave(truth value) {
	if f.doubt != nil {
		truth = f.doubt.or(truth)
	}
	f.doubt = truth
}

func (x value) add(y operand) value { return x.f.apply(isa.Add, x, y) }
func (x value) sub(y operand) value { return x.f.apply(isa.Sub, x, y) }
func (x value) mul(y operand) value { return x.f.apply(isa.Mul, x, y) }
func (x value) div(y operand) value { return x.f.apply(isa.Div, x, y) }
func (x value) square() value       { return x.mul(x) }
func (x value) sqrt() value         { return x.f.apply(isa.Sqrt, x) }

// from returns y-x, and under y/x.
func (x value) from(y operand) value  { return x.f.apply(isa.Sub, y, x) }
func (x value) under(y operand) value { return x.f.apply(isa.Div, y, x) }

// mulAdd returns x*y+z and mulFrom z-x*y, rounded once.
func (x value) mulAdd(y, z operand) value  { return x.f.apply(isa.MulAdd, x, y, z) }
func (x value) mulFrom(y, z operand) value { return x.f.apply(isa.NegMulAdd, x, y, z) }

// atLeast and atMost keep a NaN in x.
func (x value) atLeast(y operand) value { return x.f.apply(isa.Max, y, x) }
func (x value) atMost(y operand) value  { return x.f.apply(isa.Min, y, x) }

func (x value) round() value { return x.f.apply(isa.RoundEven, x) }
func (x value) floor() value { return x.f.apply(isa.Floor, x) }
func (x value) ceil() value  { return x.f.apply(isa.Ceil, x) }
func (x value) trunc() value { return x.f.apply(isa.Trunc, x) }

func (x value) isTruth() bool { return x.kind == computed && x.step.GivesTruth() }

// and and or work on bits, or on truths.
func (x value) and(y operand) value {
	if x.isTruth() {
		return x.f.apply(isa.Both, x, y)
	}
	return x.f.apply(isa.And, x, y)
}

func (x value) or(y operand) value {
	if x.isTruth() {
		return x.f.apply(isa.Either, x, y)
	}
	return x.f.apply(isa.Or, x, y)
}

func (x value) xor(y operand) value    { return x.f.apply(isa.Xor, x, y) }
func (x value) addInt(y operand) value { return x.f.apply(isa.AddInt, x, y) }
func (x value) subInt(y operand) value { return x.f.apply(isa.SubInt, x, y) }

func (x value) shiftLeft(by int) value {
	return x.f.intern(expression{step: isa.ShiftLeft, args: [3]value{x}, number: by})
}

func (x value) shiftRight(by int) value {
	return x.f.intern(expression{step: isa.ShiftRight, args: [3]value{x}, number: by})
}

func (x value) abs() value  { return x.and(x.f.pattern(1<<(x.bits-1) - 1)) }
func (x value) neg() value  { return x.xor(x.f.signBit()) }
func (x value) sign() value { return x.and(x.f.signBit()) }

// flip returns x, negated where the sign bit of y is set.
func (x value) flip(y value) value { return x.xor(y.sign()) }

func (x value) equal(y operand) value    { return x.f.apply(isa.IsEqual, x, y) }
func (x value) below(y operand) value    { return x.f.apply(isa.IsLess, x, y) }
func (x value) above(y operand) value    { return x.f.apply(isa.IsLess, y, x) }
func (x value) upTo(y operand) value     { return x.f.apply(isa.IsAtMost, x, y) }
func (x value) unequal(y operand) value  { return x.f.apply(isa.IsNotEqual, x, y) }
func (x value) notBelow(y operand) value { return x.f.apply(isa.IsNotLess, x, y) }
func (x value) reaches(y operand) value  { return x.f.apply(isa.IsAtMost, y, x) }
func (x value) isNaN() value             { return x.unequal(x) }

// signed holds where the sign bit of x is set.
func (x value) signed() value { return x.sign().or(1).below(0) }

// choose returns yes where the truth x holds, and no elsewhere.
func (x value) choose(yes, no operand) value { return x.f.apply(isa.Choose, x, yes, no) }

// marked returns x with the pattern that package vmath looks for in the lanes that f leaves to Go.
func (f *formula) marked(x value) value {
	if f.doubt == nil {
		return x
	}
	return f.doubt.choose(f.pattern(0x7fffffff_7fffffff>>(64-f.bits)), x)
}

// inDouble returns a function that computes float32 lanes as float64.
func inDouble(fn function) function {
	return func(in ...value) value {
		return severalInDouble(func(in []value) []value { return []value{fn(in...)} }, in...)[0]
	}
}

// severalInDouble applies a function of several results as inDouble does.
func severalInDouble(fn func(in []value) []value, in ...value) []value {
	f := in[0].f
	if f.bits == 64 {
		return fn(in)
	}
	var halves [2][]value
	doubts := false
	for i, step := range []isa.Op{isa.WidenLow, isa.WidenHigh} {
		wide, args := &formula{graph: f.graph, bits: 64, precision: medium}, make([]value, len(in))
		for j, x := range in {
			args[j] = wide.apply(step, x)
		}
		halves[i] = fn(args)
		halves[i][0], doubts = wide.marked(halves[i][0]), wide.doubt != nil
	}
	out := make([]value, len(halves[0]))
	for i := range out {
		out[i] = f.apply(isa.Narrow, halves[0][i], halves[1][i])
	}
	if doubts {
		f.leave(out[0].isNaN())
	}
	return out
}
