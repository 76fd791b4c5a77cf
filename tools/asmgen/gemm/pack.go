package main

import (
	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

// rowsAhead is how far down the packing kernel prefetches: the processor does not follow rows that lie pages apart.
const rowsAhead = 8

// pack emits the kernel that copies rows to whole panels, whatever their type.
func pack(a *isa.ISA, file params.File) {
	args := file.Func(a, "pack", "packArgs")
	dst, src, rows, srcStep := args.Load("dst"), args.Load("src"), args.Load("rows"), args.Load("srcStep")
	width := isa.Imm(panelBytes(a))

	a.Label("row")
	to, from, panels := a.Copy(dst), a.Copy(src), args.Load("panels")
	a.Label("panel")
	a.Prefetch(isa.Mem{Base: from, Index: srcStep, Scale: rowsAhead}, 1)
	for at := 0; at < int(width); at += a.Group * a.Bytes() {
		a.StoreGroup(isa.Mem{Base: to, Disp: at}, a.LoadGroup(isa.Mem{Base: from, Disp: at}))
	}
	a.Add(from, width)
	a.Add(to, args.At("panelStep"))
	a.CountDown(panels, "panel")

	a.Add(src, srcStep)
	a.Add(dst, width)
	a.CountDown(rows, "row")
	a.Return()
}

// toPairs emits the kernel that interleaves two rows of bfloat16 numbers, and returns its name.
func (s set) toPairs() string {
	args, name := s.begin("to", "pairArgs")
	a, dst, n := s.As(isa.Uint32), args.Load("dst"), args.Load("n")
	first, second := args.Load("first"), args.Load("second")
	pairs := func(tail *isa.Mask) isa.Vec {
		low, high := a.LoadAs(isa.Uint16, isa.Mem{Base: first}, tail), a.LoadAs(isa.Uint16, isa.Mem{Base: second}, tail)
		return a.Do(isa.Or, low, a.Shifted(high, 16))
	}
	a.Jump(isa.Always, "test")
	a.Label("whole")
	a.Move(isa.Mem{Base: dst}, pairs(nil))
	a.Add(dst, isa.Imm(a.Bytes()))
	a.Add(first, isa.Imm(a.Bytes()/2))
	a.Add(second, isa.Imm(a.Bytes()/2))
	a.Sub(n, isa.Imm(a.Lanes))
	a.Label("test")
	a.Compare(n, isa.Imm(a.Lanes))
	a.Jump(isa.Greater, "whole")
	mask := a.TailMask(n)
	a.StoreTail(isa.Mem{Base: dst}, pairs(&mask), mask)
	a.Return()
	return name
}
