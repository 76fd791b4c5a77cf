package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

// span emits the depthwise kernel for a window taps wide. spanArgs in internal/conv gives its contract. Each input
// column is loaded once per row and feeds every pixel whose window covers it.
func span(a *isa.ISA, file params.File, taps, stride int) {
	args := file.Func(a.Name(fmt.Sprintf("span%dStride%d", taps, stride)), "spanArgs")
	count, x, y := args.Local("count"), args.Local("x"), args.Local("y")
	build.ADDQ(args.Load("xStart"), x)
	toResidual := args.Local("residual")
	build.SUBQ(args.Load("y"), toResidual)
	columns, xStep, yStep, pixels := args.Load("columns"), args.Load("xStep"), args.Load("yStep"), args.Load("pixels")
	channel, sums := build.GP64(), a.Vecs(int(file.Const("spanPixels")))
	at := func(base reg.Register) operand.Mem { return operand.Mem{Base: base, Index: channel, Scale: 1} }
	eachPixel := func(pixel reg.GPVirtual, done string, do func(reg.VecVirtual, operand.Mem)) {
		for p, sum := range sums {
			if p > 0 {
				build.CMPQ(pixels, operand.U8(p))
				build.JEQ(operand.LabelRef(done))
				build.ADDQ(yStep, pixel)
			}
			do(sum, at(pixel))
		}
		build.Label(done)
	}

	build.Label("span")
	build.XORQ(channel, channel)
	build.Label("channel")
	build.VXORPS(sums[0], sums[0], sums[0])
	args.If("bias", "biased", func() { build.VMOVUPS(at(args.Load("bias")), sums[0]) })
	for _, sum := range sums[1:] {
		build.VMOVAPS(sums[0], sum)
	}
	args.If("rows", "summed", func() {
		rows, xRow, wRow := args.Load("rows"), params.Copy(x), args.Load("w")
		build.Label("row")
		var weights []reg.VecVirtual
		tap := params.Copy(wRow)
		for t := range taps {
			if t > 0 {
				build.ADDQ(args.At("wStep"), tap)
			}
			weights = append(weights, a.Load(at(tap)))
		}
		column := params.Copy(xRow)
		for c := range (len(sums)-1)*stride + taps {
			skip := fmt.Sprint("column", c)
			if c > 0 {
				build.ADDQ(xStep, column)
			}
			build.TESTL(operand.U32(1<<c), columns.As32())
			build.JEQ(operand.LabelRef(skip))
			v := a.Load(at(column))
			for p, sum := range sums {
				if t := c - p*stride; 0 <= t && t < taps {
					build.VFMADD231PS(v, weights[t], sum)
				}
			}
			build.Label(skip)
		}
		build.ADDQ(args.At("xRowStep"), xRow)
		build.ADDQ(args.At("wRowStep"), wRow)
		build.DECQ(rows)
		build.JNE(operand.LabelRef("row"))
	})
	build.CMPQ(args.At("residual"), operand.U8(0))
	build.JEQ(operand.LabelRef("added"))
	residual := params.Copy(y)
	build.ADDQ(toResidual, residual)
	eachPixel(residual, "added", func(sum reg.VecVirtual, m operand.Mem) { build.VADDPS(m, sum, sum) })
	args.Clamp(a, "clamped", sums)
	eachPixel(params.Copy(y), "stored", func(sum reg.VecVirtual, m operand.Mem) { build.VMOVUPS(sum, m) })
	build.ADDQ(operand.U8(a.Bytes()), channel)
	build.CMPQ(channel, args.At("channelBytes"))
	build.JLT(operand.LabelRef("channel"))

	build.ADDQ(args.Load("xNext"), x)
	yNext := build.GP64()
	build.IMUL3Q(operand.U8(len(sums)), yStep, yNext)
	build.ADDQ(yNext, y)
	build.DECQ(count)
	build.JNE(operand.LabelRef("span"))
	a.Return()
}
