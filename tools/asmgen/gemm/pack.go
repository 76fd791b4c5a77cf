package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

// rowsAhead is how far down the packing kernel prefetches: the processor does not follow rows that lie pages apart.
const rowsAhead = 8

// pack emits the kernel that copies rows to whole panels.
func pack(a *isa.ISA, file params.File) {
	args := file.Func(a.Name("pack"), "packArgs")
	dst, src, rows, srcStep := args.Load("dst"), args.Load("src"), args.Load("rows"), args.Load("srcStep")
	panelBytes := operand.U8(panelVectors * a.Bytes())

	build.Label("row")
	to, from, panels := params.Copy(dst), params.Copy(src), args.Load("panels")
	build.Label("panel")
	build.PREFETCHT0(operand.Mem{Base: from, Index: srcStep, Scale: rowsAhead})
	for v := range panelVectors {
		build.VMOVUPS(a.Load(operand.Mem{Base: from, Disp: v * a.Bytes()}), operand.Mem{Base: to, Disp: v * a.Bytes()})
	}
	build.ADDQ(panelBytes, from)
	build.ADDQ(args.At("panelStep"), to)
	build.DECQ(panels)
	build.JNE(operand.LabelRef("panel"))

	build.ADDQ(srcStep, src)
	build.ADDQ(panelBytes, dst)
	build.DECQ(rows)
	build.JNE(operand.LabelRef("row"))
	a.Return()
}
