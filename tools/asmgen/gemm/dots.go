package main

import "github.com/runnel-ml/runnel/tools/asmgen/isa"

const dotRows = 8

// dots emits the kernel that multiplies dotRows rows by one vector, and returns its name.
func (s set) dots() string {
	args, name := s.begin("dots", "dotArgs")
	x, n, at := args.Load("x"), args.Load("n"), s.Int()
	var rows [dotRows]isa.Int
	var sums [dotRows]isa.Vec
	for i := range rows {
		rows[i], sums[i] = s.Copy(args.At("rows").Offset(8*i)), s.Zero()
	}
	element := func(base isa.Int) isa.Mem { return isa.Mem{Base: base, Index: at, Scale: 1} }
	s.Clear(at)
	s.Jump(isa.Always, "test")

	s.Label("whole")
	v := s.Load(element(x))
	for i, row := range rows {
		s.accumulate(sums[i], v, element(row))
	}
	s.Add(at, isa.Imm(s.Bytes()))
	s.Sub(n, isa.Imm(s.Lanes))
	s.Label("test")
	s.Compare(n, isa.Imm(s.Lanes))
	s.Jump(isa.Greater, "whole")

	mask := s.TailMask(n)
	v = s.LoadTail(element(x), mask)
	for i, row := range rows {
		s.accumulate(sums[i], v, s.LoadTail(element(row), mask))
		s.StoreFirst(args.At("sums").Offset(i*s.Type.Size()), s.Fold(isa.Add, sums[i]))
	}
	s.Return()
	return name
}
