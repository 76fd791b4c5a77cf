package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

const dotRows = 8

// dots emits the kernel that multiplies dotRows rows by one vector, leaving a vector of partial sums for each.
func dots(a *isa.ISA, file params.File) {
	args := file.Func(a.Name("dots"), "dotArgs")
	x, n, at := args.Load("x"), args.Load("n"), build.GP64()
	var rows [dotRows]reg.GPVirtual
	var sums [dotRows]reg.VecVirtual
	for i := range rows {
		rows[i], sums[i] = params.Copy(args.At("rows").Offset(8*i)), a.Zero()
	}
	element := func(base reg.Register) operand.Mem { return operand.Mem{Base: base, Index: at, Scale: 1} }
	build.XORQ(at, at)
	build.JMP(operand.LabelRef("test"))

	build.Label("whole")
	v := a.Load(element(x))
	for i, row := range rows {
		build.VFMADD231PS(element(row), v, sums[i])
	}
	build.ADDQ(operand.U8(a.Bytes()), at)
	build.SUBQ(operand.U8(a.Lanes), n)
	build.Label("test")
	build.CMPQ(n, operand.U8(a.Lanes))
	build.JGT(operand.LabelRef("whole"))

	mask := a.TailMask(n)
	v = a.LoadTail(element(x), mask)
	for i, row := range rows {
		build.VFMADD231PS(a.LoadTail(element(row), mask), v, sums[i])
		build.VMOVUPS(sums[i], args.At("sums").Offset(i*a.Bytes()))
	}
	a.Return()
}
