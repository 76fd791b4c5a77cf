package main

import (
	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

const dotRows = 8

// dots emits the kernel that multiplies dotRows rows by one vector.
func dots(a *isa.ISA, file params.File) {
	args := file.Func(a, "dots", "dotArgs")
	x, n, at := args.Load("x"), args.Load("n"), a.Int()
	var rows [dotRows]isa.Int
	var sums [dotRows]isa.Vec
	for i := range rows {
		rows[i], sums[i] = a.Copy(args.At("rows").Offset(8*i)), a.Zero()
	}
	element := func(base isa.Int) isa.Mem { return isa.Mem{Base: base, Index: at, Scale: 1} }
	a.Clear(at)
	a.Jump(isa.Always, "test")

	a.Label("whole")
	v := a.Load(element(x))
	for i, row := range rows {
		a.Apply(isa.Accumulate, sums[i], v, element(row))
	}
	a.Add(at, isa.Imm(a.Bytes()))
	a.Sub(n, isa.Imm(a.Lanes))
	a.Label("test")
	a.Compare(n, isa.Imm(a.Lanes))
	a.Jump(isa.Greater, "whole")

	mask := a.TailMask(n)
	v = a.LoadTail(element(x), mask)
	for i, row := range rows {
		a.Apply(isa.Accumulate, sums[i], v, a.LoadTail(element(row), mask))
		a.StoreFirst(args.At("sums").Offset(4*i), a.Fold(isa.Add, sums[i]))
	}
	a.Return()
}
