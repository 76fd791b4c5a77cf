package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// function starts a function with the given Go parameters and results.
func (g gen) function(name, signature string) {
	build.TEXT(g.Name(name), attr.NOSPLIT, "func"+signature)
	build.Pragma("noescape")
}

func base(slice string) reg.Register   { return build.Load(build.Param(slice).Base(), build.GP64()) }
func length(slice string) reg.Register { return build.Load(build.Param(slice).Len(), build.GP64()) }
func integer(name string) reg.Register { return build.Load(build.Param(name), build.GP64()) }

// stride loads a parameter that counts elements, as bytes.
func stride(name string) reg.Register {
	r := integer(name)
	build.SHLQ(operand.U8(2), r)
	return r
}

// offset returns a new register that holds p+bytes.
func offset(p, bytes reg.Register) reg.Register {
	r := build.GP64()
	build.LEAQ(operand.Mem{Base: p, Index: bytes, Scale: 1}, r)
	return r
}

// address returns where a scalar parameter or result is. avo's own Load and Store would move it with an SSE
// instruction, which stalls some processors for tens of nanoseconds while the upper lanes are in use.
func address(c gotypes.Component) operand.Mem {
	resolved, err := c.Resolve()
	if err != nil {
		panic(err)
	}
	return resolved.Addr
}

func (g gen) scalar(name string) value { return value{g.Broadcast(address(build.Param(name)))} }

// returnScalar returns the first lane of v.
func (g gen) returnScalar(v value) {
	build.VMOVSS(v[0].(reg.VecVirtual).AsX(), address(build.ReturnIndex(0)))
	g.Return()
}

var labels int

func newLabel(name string) operand.LabelRef {
	labels++
	return operand.LabelRef(fmt.Sprint(name, labels))
}

// repeat emits a loop that runs body n times, where n is positive. It counts n down.
func repeat(n reg.Register, body func()) {
	top := newLabel("repeat")
	build.Label(string(top))
	body()
	build.DECQ(n)
	build.JNZ(top)
}

// advance moves the pointer p on by n elements.
func advance(p, n reg.Register) { build.LEAQ(operand.Mem{Base: p, Index: n, Scale: 4}, p) }

func clone(r reg.Register) reg.Register {
	c := build.GP64()
	build.MOVQ(r, c)
	return c
}

// A cursor is the part of a slice that one step of a sweep covers.
type cursor struct {
	g       gen
	index   reg.Register // of the first element
	vectors int
	tail    *isa.Mask // set in the last, partial step
}

func (c cursor) address(p reg.Register, i int) operand.Mem {
	return operand.Mem{Base: p, Index: c.index, Scale: 4, Disp: i * c.g.Bytes()}
}

// bools returns the address of vector i in a slice of bools.
func (c cursor) bools(p reg.Register, i int) operand.Mem {
	return operand.Mem{Base: p, Index: c.index, Scale: 1, Disp: i * c.g.Lanes}
}

// operand returns the elements at p, left in memory where possible. Lanes past the end are zero.
func (c cursor) operand(p reg.Register) value {
	if c.tail != nil {
		return value{c.g.LoadTail(c.address(p, 0), *c.tail)}
	}
	v := make(value, c.vectors)
	for i := range v {
		v[i] = c.address(p, i)
	}
	return v
}

func (c cursor) load(p reg.Register) value { return c.g.loaded(c.operand(p)) }

func (c cursor) store(p reg.Register, v value) {
	for i, r := range v {
		if c.tail != nil {
			c.g.StoreTail(r.(reg.VecVirtual), c.address(p, i), *c.tail)
		} else {
			build.VMOVUPS(r, c.address(p, i))
		}
	}
}

// pad replaces the lanes of v that are past the end with f.
func (c cursor) pad(v value, f float32) value {
	if c.tail == nil {
		return v
	}
	return value{c.g.Select(*c.tail, v[0], c.g.Load(c.g.Const(f)))}
}

// reduceInto combines v into the accumulators acc with f.
func (c cursor) reduceInto(f instruction, acc, v value) { c.g.into(f, acc[:c.vectors], acc, v) }

const cacheLine = 64

// prefetch asks for the cache lines that lie ahead bytes past the cursor in p. Only the main loop does so.
func (c cursor) prefetch(p reg.Register, ahead int) {
	for b := 0; b+cacheLine <= c.vectors*c.g.Bytes(); b += cacheLine {
		build.PREFETCHT0(c.address(p, 0).Offset(ahead + b))
	}
}

// sweep emits body three times, to cover n elements: for whole bundles, for single vectors and for a masked tail.
func (g gen) sweep(n reg.Register, bundle int, body func(cursor)) {
	index := g.sweepVectors(n, bundle, body)
	done, rest := newLabel("done"), clone(n)
	build.SUBQ(index, rest)
	build.JZ(done)
	mask := g.TailMask(rest)
	body(cursor{g: g, index: index, vectors: 1, tail: &mask})
	build.Label(string(done))
}

// sweepVectors is sweep without the tail. It returns the number of elements covered.
func (g gen) sweepVectors(n reg.Register, bundle int, body func(cursor)) reg.Register {
	index, limit := build.GP64(), build.GP64()
	build.XORQ(index, index)
	sizes := []int{bundle, 1}
	if bundle == 1 {
		sizes = sizes[:1]
	}
	for _, vectors := range sizes {
		top, end := newLabel("loop"), newLabel("end")
		build.LEAQ(operand.Mem{Base: n, Disp: -vectors * g.Lanes}, limit)
		build.CMPQ(index, limit)
		build.JG(end)
		if vectors == bundle {
			build.Instruction(&ir.Instruction{Opcode: "PCALIGN", Operands: []operand.Op{operand.U8(32)}})
		}
		build.Label(string(top))
		body(cursor{g: g, index: index, vectors: vectors})
		build.ADDQ(operand.U8(uint8(vectors*g.Lanes)), index)
		build.CMPQ(index, limit)
		build.JLE(top)
		build.Label(string(end))
	}
	return index
}
