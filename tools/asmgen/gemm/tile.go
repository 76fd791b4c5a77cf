package main

import (
	"fmt"
	"log"
	"slices"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

const (
	maxRows      = 6
	panelVectors = 2
	unroll       = 4
)

// widePanels is the width, by height, of the tiles that need several panels to have enough independent sums.
var widePanels = [...]int{1: 4, 2: 2, 3: 2}

// tile is the shape of a kernel that keeps rows by vectors sums in registers. tileArgs in internal/gemm gives its
// contract. If masked, the last vector is partial, and nothing beyond it is read or written.
type tile struct {
	*isa.ISA
	rows, vectors int
	masked        bool
}

// kernel is a tile being emitted.
type kernel struct {
	tile
	args       params.Struct
	sums       [][]reg.VecVirtual
	mask       isa.Mask
	toResidual operand.Mem // the distance from C, or 0

	rowStarts            []reg.GPVirtual
	along, aStep         reg.GPVirtual // the offset from each row's start, and its step
	b, bStep             reg.GPVirtual
	onePanel, threePanel reg.GPVirtual // distances between panels of B
}

func (t tile) emit(file params.File) {
	name := fmt.Sprintf("tile%dx%d", t.rows, t.vectors)
	if t.masked {
		name += "Tail"
	}
	k := kernel{tile: t, args: file.Func(t.Name(name), "tileArgs")}
	if t.masked {
		k.mask = t.TailMask(k.args.Load("tail"))
	}
	moving := []string{"a", "rows", "b", "c", "bias"}
	at := map[string]operand.Mem{}
	for _, field := range append(moving, "count") {
		at[field] = k.args.Local(field)
	}
	k.toResidual = k.args.Local("residual")
	k.args.If("residual", "measured", func() { build.SUBQ(k.args.Load("c"), k.toResidual) })
	ahead := k.args.Load("ahead")
	k.aStep, k.bStep = k.args.Load("aStep"), k.args.Load("bStep")
	if t.vectors > panelVectors {
		k.onePanel, k.threePanel = k.args.Load("panelStep"), build.GP64()
		build.LEAQ(operand.Mem{Base: k.onePanel, Index: k.onePanel, Scale: 2}, k.threePanel)
	}

	build.Label("tile")
	k.start(at["bias"], at["c"])
	table := params.Copy(at["rows"])
	for i := range t.rows {
		k.rowStarts = append(k.rowStarts, params.Copy(at["a"]))
		build.ADDQ(operand.Mem{Base: table, Disp: 8 * i}, k.rowStarts[i])
	}
	k.b = params.Copy(at["b"])
	k.multiply(ahead)
	k.rescale(at["bias"])
	k.finish(at["c"])
	for _, field := range moving {
		build.ADDQ(k.args.Load(field+"Next"), at[field])
	}
	build.DECQ(at["count"])
	build.JNE(operand.LabelRef("tile"))
	t.Return()
}

// load reads vector v of a row from src.
func (k *kernel) load(src operand.Mem, v int) reg.VecVirtual {
	if k.masked && v == k.vectors-1 {
		return k.LoadTail(src, k.mask)
	}
	return k.Load(src)
}

// start sets the sums to the bias or to zero, and asks for the residual, which is needed last.
func (k *kernel) start(bias, c operand.Mem) {
	for range k.rows {
		k.sums = append(k.sums, k.Vecs(k.vectors))
	}
	for _, sum := range k.sums[0] {
		build.VXORPS(sum, sum, sum)
	}
	k.args.If("bias", "biased", func() {
		from := params.Copy(bias)
		for v, sum := range k.sums[0] {
			build.VMOVAPS(k.load(operand.Mem{Base: from, Disp: v * k.Bytes()}, v), sum)
		}
	})
	for _, row := range k.sums[1:] {
		for v, sum := range row {
			build.VMOVAPS(k.sums[0][v], sum)
		}
	}
	row := params.Copy(c)
	build.ADDQ(k.toResidual, row)
	for range k.rows {
		build.PREFETCHT0(operand.Mem{Base: row})
		build.ADDQ(k.args.At("cStep"), row)
	}
}

// multiply adds the products of every run to the sums.
func (k *kernel) multiply(ahead reg.GPVirtual) {
	run, runs := k.args.Local("runs"), k.args.Local("runCount")
	build.Label("run")
	k.along = params.Copy(run)
	build.MOVQ(operand.Mem{Base: k.along}, k.along)
	left := k.args.Load("runLength")
	build.SUBQ(operand.U8(unroll), left)
	build.JLT(operand.LabelRef("rest"))

	unrolled := func(label string, steps func()) {
		build.Label(label)
		build.PREFETCHT1(operand.Mem{Base: ahead})
		build.PREFETCHT1(operand.Mem{Base: ahead, Disp: 64})
		build.ADDQ(k.args.At("aheadStep"), ahead)
		steps()
		build.SUBQ(operand.U8(unroll), left)
		build.JGE(operand.LabelRef(label))
	}
	// With the usual strides as displacements the loop has 7% fewer instructions, which tells while the core's other
	// hardware thread is busy.
	if panelRow := panelVectors * k.Bytes(); !k.masked && k.vectors == panelVectors && k.rows > 3 {
		build.CMPQ(k.aStep, operand.U8(4))
		build.JNE(operand.LabelRef("strided"))
		build.CMPQ(k.bStep, operand.U32(panelRow))
		build.JNE(operand.LabelRef("strided"))
		unrolled("contiguous", func() {
			for i := range unroll {
				k.product(4*i, panelRow*i)
			}
			build.ADDQ(operand.U8(4*unroll), k.along)
			build.ADDQ(operand.U32(panelRow*unroll), k.b)
		})
		build.JMP(operand.LabelRef("rest"))
	}
	unrolled("strided", func() {
		for range unroll {
			k.step()
		}
	})

	build.Label("rest")
	build.ADDQ(operand.U8(unroll), left)
	build.JEQ(operand.LabelRef("ran"))
	build.Label("single")
	k.step()
	build.DECQ(left)
	build.JNE(operand.LabelRef("single"))

	build.Label("ran")
	build.ADDQ(operand.U8(8), run)
	build.DECQ(runs)
	build.JNE(operand.LabelRef("run"))
}

// step adds one outer product and moves on to the next.
func (k *kernel) step() {
	k.product(0, 0)
	build.ADDQ(k.aStep, k.along)
	build.ADDQ(k.bStep, k.b)
}

// product adds the outer product of the column of A and the row of B that lie so many bytes past the current ones. The
// shorter of the two stays in registers.
func (k *kernel) product(aPast, bPast int) {
	a := func(i int) reg.VecVirtual {
		return k.Broadcast(operand.Mem{Base: k.rowStarts[i], Index: k.along, Scale: 1, Disp: aPast})
	}
	b := func(v int) reg.VecVirtual {
		src := operand.Mem{Base: k.b, Disp: bPast + v%panelVectors*k.Bytes()}
		switch panel := v / panelVectors; panel {
		case 1, 2:
			src.Index, src.Scale = k.onePanel, uint8(panel)
		case 3:
			src.Index, src.Scale = k.threePanel, 1
		}
		return k.load(src, v)
	}
	var held []reg.VecVirtual
	if k.vectors <= panelVectors {
		for v := range k.vectors {
			held = append(held, b(v))
		}
		for i, row := range k.sums {
			x := a(i)
			for v, sum := range row {
				build.VFMADD231PS(held[v], x, sum)
			}
		}
	} else {
		for i := range k.rows {
			held = append(held, a(i))
		}
		for v := range k.vectors {
			y := b(v)
			for i, row := range k.sums {
				build.VFMADD231PS(y, held[i], row[v])
			}
		}
	}
}

// rescale applies the scale and the shift, which have moved as far as the bias has.
func (k *kernel) rescale(bias operand.Mem) {
	byColumn := func(field string, apply func(...operand.Op)) {
		from := params.Copy(bias)
		build.SUBQ(k.args.At("bias"), from)
		build.ADDQ(k.args.At(field), from)
		for v := range k.vectors {
			x := k.load(operand.Mem{Base: from, Disp: v * k.Bytes()}, v)
			for _, row := range k.sums {
				apply(x, row[v], row[v])
			}
		}
	}
	k.args.If("scale", "scaled", func() {
		byColumn("scale", build.VMULPS)
		k.args.If("shift", "shifted", func() { byColumn("shift", build.VADDPS) })
	})
}

// finish adds the residual, clamps and stores.
func (k *kernel) finish(c operand.Mem) {
	each := func(row reg.GPVirtual, do func(sum reg.VecVirtual, at operand.Mem, v int)) {
		for i, sums := range k.sums {
			if i > 0 {
				build.ADDQ(k.args.At("cStep"), row)
			}
			for v, sum := range sums {
				do(sum, operand.Mem{Base: row, Disp: v * k.Bytes()}, v)
			}
		}
	}
	k.args.If("residual", "added", func() {
		row := params.Copy(c)
		build.ADDQ(k.toResidual, row)
		each(row, func(sum reg.VecVirtual, at operand.Mem, v int) { build.VADDPS(k.load(at, v), sum, sum) })
	})
	k.args.Clamp(k.ISA, "clamped", slices.Concat(k.sums...))
	each(params.Copy(c), func(sum reg.VecVirtual, at operand.Mem, v int) {
		if !k.masked || v < k.vectors-1 {
			build.VMOVUPS(sum, at)
		}
	})
	if k.masked {
		k.storeTail(params.Copy(c))
	}
}

// storeTail stores the partial vector of each row in pieces of 4, 2 and 1 lanes, which on AMD processors is several
// times quicker than a masked store.
func (k *kernel) storeTail(c reg.GPVirtual) {
	build.ADDQ(operand.U8((k.vectors-1)*k.Bytes()), c)
	for lanes := k.Lanes / 2; lanes > 0; lanes /= 2 {
		skip := fmt.Sprint("stored", lanes)
		build.TESTQ(operand.U32(lanes), k.args.At("tail"))
		build.JEQ(operand.LabelRef(skip))
		row := params.Copy(c)
		for _, sums := range k.sums {
			sum, to := sums[k.vectors-1], operand.Mem{Base: row}
			switch low := sum.AsX(); lanes {
			case 4:
				build.VMOVUPS(low, to)
				build.VPERM2F128(operand.U8(1), sum, sum, sum)
			case 2:
				build.VMOVLPS(low, to)
				build.VUNPCKHPD(sum, sum, sum)
			case 1:
				build.VMOVSS(low, to)
			default:
				log.Fatalf("no store of %d lanes", lanes)
			}
			build.ADDQ(k.args.At("cStep"), row)
		}
		build.ADDQ(operand.U8(4*lanes), c)
		build.Label(skip)
	}
}
