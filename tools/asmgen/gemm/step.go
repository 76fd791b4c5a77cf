package main

import (
	"github.com/mmcloughlin/avo/operand"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// unrolled emits with loop the loops that take unroll steps at a time. They go on at the label rest.
func (k *kernel) unrolled(loop func(label string, steps func())) {
	size := k.Type.Size()
	unless := func(step isa.Int, bytes int, label string) {
		k.Compare(step, isa.Imm(bytes))
		k.Jump(isa.NotEqual, label)
	}
	if k.byLane != nil {
		unless(k.aStep, size, "rest")
		loop("contiguous", func() {
			for range unroll / k.Lanes {
				k.laneSteps(k.Lanes)
			}
		})
		return
	}
	// With the usual strides as displacements the loop has 7% fewer instructions, which tells while the core's other
	// hardware thread is busy.
	if !k.masked && k.vectors >= panelVectors(k.ISA) && k.rows > 3 {
		unless(k.aStep, size, "strided")
		unless(k.bStep, panelBytes(k.ISA), "strided")
		loop("contiguous", func() {
			for i := range unroll {
				k.product(size*i, panelBytes(k.ISA)*i)
			}
			k.Add(k.along, isa.Imm(size*unroll))
			k.Add(k.b, operand.U32(panelBytes(k.ISA)*unroll))
		})
		k.Jump(isa.Always, "rest")
	}
	loop("strided", func() {
		for range unroll {
			k.step()
		}
	})
}

// step adds the outer product of the next column of A and row of B, and moves past them.
func (k *kernel) step() {
	if k.byLane != nil {
		k.laneSteps(1)
		return
	}
	k.product(0, 0)
	k.Add(k.along, k.aStep)
	k.Add(k.b, k.bStep)
}

// nextOfA returns the address of the next number in row i of A.
func (k *kernel) nextOfA(i int) isa.Mem {
	return isa.Mem{Base: k.rowStarts[i], Index: k.along, Scale: 1}
}

// loadB reads vector v of the row of B that lies so many bytes past the next one.
func (k *kernel) loadB(v, past int) isa.Vec {
	src := k.column(k.b, v%panelVectors(k.ISA)).Offset(past)
	switch panel := v / panelVectors(k.ISA); panel {
	case 1, 2:
		src.Index, src.Scale = k.onePanel, uint8(panel)
	case 3:
		src.Index, src.Scale = k.threePanel, 1
	}
	return k.load(src, v)
}

// product adds the outer product of the column of A and the row of B that lie so many bytes past the next ones. The
// shorter of the two stays in registers.
func (k *kernel) product(aPast, bPast int) {
	var held []isa.Vec
	switch {
	case k.quads:
		k.quadProduct()
	case !k.Type.IsFloat() && k.Registers < 32: // each product needs a register of its own, so none is left to hold A
		for v := range k.vectors {
			y := k.loadB(v, bPast)
			for i, row := range k.sums {
				k.accumulate(row[v], k.Broadcast(k.nextOfA(i).Offset(aPast)), y)
			}
		}
	case k.vectors <= max(panelVectors(k.ISA), k.rows):
		for v := range k.vectors {
			held = append(held, k.loadB(v, bPast))
		}
		for i, row := range k.sums {
			x := k.Broadcast(k.nextOfA(i).Offset(aPast))
			for v, sum := range row {
				k.accumulate(sum, x, held[v])
			}
		}
	default:
		for i := range k.rows {
			held = append(held, k.Broadcast(k.nextOfA(i).Offset(aPast)))
		}
		for v := range k.vectors {
			y := k.loadB(v, bPast)
			for i, row := range k.sums {
				k.accumulate(row[v], held[i], y)
			}
		}
	}
}

// laneSteps takes one step, or as many as there are lanes if the rows of A are contiguous. A register holds each row's
// part of A while B passes through a pair of others, so that the 24 sums of the largest tile leave none of 32 unused.
func (k *kernel) laneSteps(n int) {
	load, advance := func(m isa.Mem) isa.Vec { return k.LoadLow(m, k.Type.Size()) }, isa.Operand(k.aStep)
	if n > 1 {
		load, advance = func(m isa.Mem) isa.Vec { return k.Load(m) }, isa.Imm(k.Bytes())
	}
	var held []isa.Vec
	for i := range k.rows {
		held = append(held, load(k.nextOfA(i)))
	}
	k.Add(k.along, advance)
	for lane := range n {
		for first := 0; first < k.vectors; first += k.Group {
			var ys []isa.Vec
			for v := first; v < min(first+k.Group, k.vectors); v++ {
				ys = append(ys, k.loadB(v, 0))
			}
			for v, y := range ys {
				for i, row := range k.sums {
					k.byLane.AccumulateLane(row[first+v], y, held[i], lane)
				}
			}
		}
		k.Add(k.b, k.bStep)
	}
}
