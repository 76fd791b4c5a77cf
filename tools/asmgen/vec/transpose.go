package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// transpose emits a function that transposes a strip of 8 rows and 4*quads columns. Unlike the other generators it is
// tied to 256-bit vectors: each holds four columns of two rows, so no shuffle crosses the halves of a register.
func (g gen) transpose() {
	g.function("transposeStrip", "(dst, x []float32, dstStride, xStride, quads int)")
	dst, top, dstStep, step := base("dst"), base("x"), stride("dstStride"), stride("xStride")
	fourRows := func(step reg.Register) func(p reg.Register, i int) operand.Mem {
		triple := build.GP64()
		build.LEAQ(operand.Mem{Base: step, Index: step, Scale: 2}, triple)
		return func(p reg.Register, i int) operand.Mem {
			return [...]operand.Mem{
				{Base: p}, {Base: p, Index: step, Scale: 1}, {Base: p, Index: step, Scale: 2},
				{Base: p, Index: triple, Scale: 1},
			}[i]
		}
	}
	srcRow, dstRow, bottom := fourRows(step), fourRows(dstStep), build.GP64()
	build.LEAQ(operand.Mem{Base: top, Index: step, Scale: 4}, bottom)
	repeat(integer("quads"), func() {
		r := g.each(4, func(i int, out reg.VecVirtual) {
			build.VMOVUPS(srcRow(top, i), out.AsX())
			build.VINSERTF128(operand.U8(1), srcRow(bottom, i), out, out)
		})
		even, odd := value{r[0], r[2]}, value{r[1], r[3]}
		for i, pairs := range []value{g.op(build.VUNPCKLPS, even, odd), g.op(build.VUNPCKHPS, even, odd)} {
			for j, f := range []instruction{build.VUNPCKLPD, build.VUNPCKHPD} {
				build.VMOVUPS(g.op(f, pairs[:1], pairs[1:])[0], dstRow(dst, 2*i+j))
			}
		}
		build.ADDQ(operand.U8(16), top)
		build.ADDQ(operand.U8(16), bottom)
		build.LEAQ(operand.Mem{Base: dst, Index: dstStep, Scale: 4}, dst)
	})
	g.Return()
}
