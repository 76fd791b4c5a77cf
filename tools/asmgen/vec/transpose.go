package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// Unlike the other generators, those of this file are tied to 256-bit vectors.

// pitch addresses the rows of a matrix.
type pitch struct{ one, three reg.Register }

func newPitch(name string) pitch {
	p := pitch{stride(name), build.GP64()}
	build.LEAQ(operand.Mem{Base: p.one, Index: p.one, Scale: 2}, p.three)
	return p
}

// row returns the address of row i, 0 to 4, counting from the row at r.
func (p pitch) row(r reg.Register, i int) operand.Mem {
	switch i {
	case 0:
		return operand.Mem{Base: r}
	case 3:
		return operand.Mem{Base: r, Index: p.three, Scale: 1}
	}
	return operand.Mem{Base: r, Index: p.one, Scale: uint8(i)}
}

// down returns a new register that points four rows below r.
func (p pitch) down(r reg.Register) reg.Register {
	below := build.GP64()
	build.LEAQ(p.row(r, 4), below)
	return below
}

// columns returns columns 4*quad to 4*quad+3 of the four rows at top and the four at bottom. Each register is loaded
// from two rows, so that no shuffle crosses its halves.
func (g gen) columns(p pitch, top, bottom reg.Register, quad int) value {
	r := g.each(4, func(i int, out reg.VecVirtual) {
		build.VBROADCASTF128(p.row(top, i).Offset(16*quad), out)
		build.VINSERTF128(operand.U8(1), p.row(bottom, i).Offset(16*quad), out, out)
	})
	even, odd := value{r[0], r[2]}, value{r[1], r[3]}
	low, high := g.op(build.VUNPCKLPS, even, odd), g.op(build.VUNPCKHPS, even, odd)
	upper, lower := value{low[0], high[0]}, value{low[1], high[1]}
	even, odd = g.op(build.VUNPCKLPD, upper, lower), g.op(build.VUNPCKHPD, upper, lower)
	return value{even[0], odd[0], even[1], odd[1]}
}

func (g gen) transpose() {
	g.function("transposeStrip", "(dst, x []float32, dstStride, xStride, count int)")
	dst, top, out, in := base("dst"), base("x"), newPitch("dstStride"), newPitch("xStride")
	repeat(integer("count"), func() {
		for i, v := range g.columns(in, top, in.down(top), 0) {
			build.VMOVUPS(v, out.row(dst, i))
		}
		build.ADDQ(operand.U8(16), top)
		build.LEAQ(out.row(dst, 4), dst)
	})
	g.Return()

	// Rows a power of two apart share one set of the cache, and evict each other before a second visit. So a tile of
	// 16 by 16 finishes each cache line at once: its upper half waits on the stack for its lower half.
	g.function("transposeTiles", "(dst, x []float32, dstStride, xStride, count int)")
	dst, top, out, in = base("dst"), base("x"), newPitch("dstStride"), newPitch("xStride")
	waiting := build.GP64()
	build.LEAQ(build.AllocLocal(17*g.Bytes()).Offset(g.Bytes()), waiting)
	build.ANDQ(operand.I8(-32), waiting)
	slot := func(i int) operand.Mem { return operand.Mem{Base: waiting, Disp: i * g.Bytes()} }
	repeat(integer("count"), func() {
		second := in.down(top)
		for quad := range 4 {
			for i, v := range g.columns(in, top, second, quad) {
				build.VMOVUPS(v, slot(4*quad+i))
			}
		}
		third := in.down(second)
		fourth := in.down(third)
		for quad := range 4 {
			for i, v := range g.columns(in, third, fourth, quad) {
				build.VMOVUPS(g.Load(slot(4*quad+i)), out.row(dst, i))
				build.VMOVUPS(v, out.row(dst, i).Offset(g.Bytes()))
			}
			build.LEAQ(out.row(dst, 4), dst)
		}
		build.ADDQ(operand.U8(cacheLine), top)
	})
	g.Return()
}
