package main

import (
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/reg"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// A kernel applies a formula to streams of elements. One step takes as many elements as a vector has lanes.
type kernel struct {
	name  string
	bits  int   // of a lane
	sizes []int // of an element of the result and of each operand, in bytes. A result of 1 is the sign bit of a lane.
	// body returns the vectors of one step of the result, given those of the operands.
	body func(f *formula, in [][]value) []value
}

const (
	maxBundle  = 4
	cacheLine  = 64
	fetchAhead = 2048 // bytes
	tableWidth = 256  // elements in a row of parameters that vary from lane to lane
	signature  = "(dst, x, y, parameters *byte, n int) uint32"
)

// The streams are the result, two operands and the parameters.
const parameterStream = 3

var streamNames = [...]string{"dst", "x", "y", "parameters"}

// A loop is a kernel being emitted for one instruction set.
type loop struct {
	*isa.ISA
	kernel
	*schedule
	lanes     int
	results   []value
	marks     value // zero, but for the lanes that are left to Go; nil if there are none
	streams   [len(streamNames)]isa.Int
	moving    [len(streamNames)]int // the bytes by which each stream moves for an element
	registers []reg.Register        // that the loops share
	held      map[value]reg.Register
	frame     isa.Int
	seen      isa.Vec // all the marks
}

// emit emits the kernel, and returns its entry in the table of package vmath.
func (k kernel) emit(a *isa.ISA) string {
	l := k.plan(a)
	bundle, spare := l.fit()
	a.Begin(k.name, signature)
	argument := func(name string) isa.Int { return a.Copy(isa.Place(a.Param(name))) }
	hasParameters := slices.ContainsFunc(l.splats, func(v value) bool { return v.kind == parameter })
	for i, name := range streamNames {
		if l.moving[i] > 0 || i == parameterStream && hasParameters {
			l.streams[i] = argument(name)
		}
	}
	n := argument("n")
	if len(l.spilled) > 0 {
		l.frame = a.Frame(len(l.spilled))
	}
	l.seen, l.held = a.Zero(), map[value]reg.Register{}
	for _, v := range l.splats[:min(spare, len(l.splats))] {
		l.held[v] = a.Vec()
		l.fetch(v, l.held[v])
	}

	partial := !slices.ContainsFunc(k.sizes, func(size int) bool { return 8*size != k.bits })
	multiple := l.lanes
	l.repeat("bundles", n, bundle)
	if partial {
		l.rest(n)
		multiple = 1
	} else if bundle > 1 {
		l.repeat("steps", n, 1)
	}
	if l.marks != nil {
		l.seen = a.Fold(isa.Or, l.seen)
	}
	a.StoreFirst(isa.Place(a.Result()), l.seen)
	a.Return()
	return fmt.Sprintf("%s: {%[1]s%s, %d, %t},\n", k.name, a.Suffix, multiple, l.marks != nil)
}

func (k kernel) plan(a *isa.ISA) *loop {
	l := &loop{ISA: a, kernel: k, lanes: 8 * a.Bytes() / k.bits}
	g := &graph{machine: a, known: map[expression]value{}}
	f, in := g.formula(k.bits), make([][]value, len(k.sizes)-1)
	for i := range in {
		for vector := range 8 * k.sizes[i+1] / k.bits {
			in[i] = append(in[i], f.intern(expression{kind: loaded, stream: i + 1, number: vector * a.Bytes()}))
		}
	}
	l.results = k.body(f, in)
	wanted := l.results
	if f.doubt != nil {
		l.marks = f.marked(f.value(0))
		wanted = append(slices.Clone(wanted), l.marks)
	}
	l.schedule = newSchedule(g, wanted)
	copy(l.moving[:], k.sizes)
	if slices.ContainsFunc(l.order, func(v value) bool { return v.stream == parameterStream }) {
		l.moving[parameterStream] = k.bits / 8
	}
	return l
}

// fit returns the largest bundle for which there are registers, and how many are left to hold constants.
func (l *loop) fit() (bundle, spare int) {
	const reserved = 3 // for the marks, and two for the machine or for a tail
	for bundle = maxBundle; ; {
		if vectors, enough := l.needs(l.ISA, bundle); enough && vectors+reserved <= l.Registers {
			return bundle, l.Registers - reserved - vectors
		}
		if bundle > 1 {
			bundle--
		} else {
			l.spill()
		}
	}
}

// slot returns where a node that is spilled waits.
func (l *loop) slot(v value) isa.Mem {
	return isa.Mem{Base: l.frame, Disp: slices.Index(l.spilled, v) * l.Bytes()}
}

func (l *loop) fetch(v value, dst reg.Register) {
	switch a := l.floats(v.bits); v.kind {
	case constant:
		l.Move(dst, a.Pattern(v.pattern))
	case order:
		l.Move(dst, a.Order(v.step))
	case parameter:
		l.Move(dst, a.Broadcast(isa.Mem{Base: l.streams[parameterStream], Disp: v.number * v.bits / 8}))
	default:
		l.Move(dst, l.slot(v))
	}
}

// floats returns the machine with lanes of so many bits.
func (l *loop) floats(bits int) *isa.ISA { return l.As(isa.Floats[bits/64]) }

func (l *loop) compute(v value, dst reg.Register, sources []reg.Register) {
	switch a := l.floats(v.bits); v.step {
	case isa.ShiftLeft:
		a.As(a.Type.Unsigned()).Shift(dst, sources[0], v.number)
	case isa.ShiftRight:
		a.As(a.Type.Unsigned()).Shift(dst, sources[0], -v.number)
	default:
		a.Calculate(v.step, dst, sources...)
	}
}

// repeat emits a loop over whole bundles, which counts n down.
func (l *loop) repeat(label string, n isa.Int, bundle int) {
	count := isa.Imm(bundle * l.lanes)
	l.Sub(n, count)
	l.Jump(isa.Less, label+"Done")
	l.AlignLoop()
	l.Label(label)
	// Asking ahead speeds up a single operand, and slows down two.
	for line := 0; len(l.sizes) == 2 && bundle > 1 && line < bundle*l.lanes*l.sizes[1]; line += cacheLine {
		l.Prefetch(isa.Mem{Base: l.streams[1], Disp: fetchAhead + line}, 1)
	}
	l.steps(bundle, nil)
	l.Sub(n, count)
	l.Jump(isa.AtLeast, label)
	l.Label(label + "Done")
	l.Add(n, count)
}

// rest emits a loop over single vectors, of which the last may be partial.
func (l *loop) rest(n isa.Int) {
	l.Compare(n, isa.Imm(0))
	l.Jump(isa.Equal, "done")
	l.Label("rest")
	words := l.Int()
	l.Clear(words)
	l.Add(words, isa.Imm(l.lanes))
	l.Compare(n, words)
	l.Jump(isa.AtLeast, "masked")
	l.Set(words, n)
	l.Label("masked")
	if l.bits == 64 {
		l.ShiftLeft(words, 1)
	}
	l.steps(1, func() isa.Mask { return l.TailMask(words) })
	l.Sub(n, isa.Imm(l.lanes))
	l.Jump(isa.Greater, "rest")
	l.Label("done")
}

// steps emits a bundle of steps, and moves the streams past them. tail, unless nil, makes the mask of a partial step.
func (l *loop) steps(bundle int, tail func() isa.Mask) {
	address := func(stream, member, offset int) isa.Mem {
		return isa.Mem{Base: l.streams[stream], Disp: member*l.lanes*l.moving[stream] + offset}
	}
	used := 0
	e := newEmitter(l.ISA, func() reg.Register {
		if used++; used > len(l.registers) {
			l.registers = append(l.registers, l.Vec())
		}
		return l.registers[used-1]
	}, l.Truth)
	e.held, e.fetch = l.held, l.fetch
	e.set = func(v value, member int, dst reg.Register, sources []reg.Register) {
		switch {
		case v.kind == computed:
			l.compute(v, dst, sources)
		case tail != nil:
			l.Move(dst, l.LoadTail(address(v.stream, member, v.number), tail()))
		default:
			l.Move(dst, address(v.stream, member, v.number))
		}
		if l.isFetched(v) {
			l.Move(l.slot(v), dst)
		}
	}
	homes := l.schedule.emit(e, bundle)
	for _, marks := range homes[l.marks] {
		l.Apply(isa.Or, l.seen, l.seen, marks)
	}
	for member := range bundle {
		for vector, v := range l.results {
			switch at, r := address(0, member, vector*l.Bytes()), homes[v][member].(isa.Vec); {
			case tail != nil:
				l.StoreTail(at, r, tail())
			case l.sizes[0] == 1:
				l.StoreBools(at, r)
			default:
				l.Move(at, r)
			}
		}
	}
	for stream, p := range l.streams {
		if l.moving[stream] > 0 {
			l.SetAddress(p, address(stream, bundle, 0))
		}
	}
}

// A function gives one vector for one vector of each operand.
type function func(in ...value) value

func of1(fn func(x value) value) function { return func(in ...value) value { return fn(in[0]) } }
func of2(fn func(x, y value) value) function {
	return func(in ...value) value { return fn(in[0], in[1]) }
}

// kernel returns the kernel of a function whose operands and result are all lanes of so many bits.
func (fn function) kernel(name string, bits, operands int) kernel {
	return kernel{name, bits, slices.Repeat([]int{bits / 8}, operands+1), func(f *formula, in [][]value) []value {
		y := fn(slices.Concat(in...)...)
		return []value{f.marked(y)}
	}}
}

// floats returns the kernels of a function for float32 and for float64.
func (fn function) floats(name string, operands int) []kernel {
	var kernels []kernel
	for _, bits := range []int{32, 64} {
		kernels = append(kernels, fn.kernel(fmt.Sprint(name, bits), bits, operands))
	}
	return kernels
}

func unary(name string, fn func(x value) value) []kernel     { return of1(fn).floats(name, 1) }
func binary(name string, fn func(x, y value) value) []kernel { return of2(fn).floats(name, 2) }

// delicate is unary for a function that cancels too much to be computed in float32.
func delicate(name string, fn func(x value) value) []kernel { return inDouble(of1(fn)).floats(name, 1) }
