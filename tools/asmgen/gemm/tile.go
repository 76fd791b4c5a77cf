package main

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

const (
	maxRows = 6
	unroll  = 4
)

// panelBytes returns the length of a row of a panel of B: a cache line, or two vectors if that is more.
func panelBytes(a *isa.ISA) int { return max(64, 2*a.Bytes()) }

func panelVectors(a *isa.ISA) int { return panelBytes(a) / a.Bytes() }

// widePanels returns the width, by height-1, of the tiles that span several panels. The low ones need that to have
// enough independent sums. The others load less for each multiplication, if there are registers for them.
func widePanels(a *isa.ISA) []int {
	if maxRows*2*panelVectors(a) < a.Registers {
		return []int{2, 2, 2, 2, 2, 2}
	}
	return []int{4, 2, 2}
}

// tile is the shape of a kernel that keeps rows by vectors sums in registers. tileArgs in internal/compute/gemm gives its
// contract. If masked, the last vector is partial, and nothing beyond it is read or written.
type tile struct {
	set
	rows, vectors int
	masked        bool
	quads         bool // it is a narrow kernel
}

// kernel is a tile being emitted.
type kernel struct {
	tile
	args       params.Struct
	sums       [][]isa.Vec
	mask       isa.Mask
	toResidual isa.Operand        // the distance from C, or 0
	byLane     isa.LaneMultiplier // if the machine is one

	// NEON has no masked moves. So a partial vector that follows a whole one moves back to end where the row does, and
	// computes some sums a second time, to the same bits. overlap is its offset in the row.
	overlap isa.Int

	rowStarts            []isa.Int
	along, aStep         isa.Int // the offset from each row's start, and its step
	b, bStep             isa.Int
	onePanel, threePanel isa.Int // distances between panels of B
}

// emit emits the kernel, and returns its name.
func (t tile) emit() string {
	name := fmt.Sprintf("tile%dx%d", t.rows, t.vectors)
	if t.quads {
		name += "Quads"
	} else if t.masked {
		name += "Tail"
	}
	k := kernel{tile: t}
	k.args, name = t.begin(name, "tileArgs")
	k.byLane, _ = t.Machine.(isa.LaneMultiplier)
	switch {
	case !t.masked:
	case k.byLane != nil && t.vectors > 1:
		k.overlap = k.args.Load("width")
		t.Sub(k.overlap, isa.Imm(t.Lanes))
		t.ShiftLeft(k.overlap, isa.Imm(bits.TrailingZeros(uint(t.Type.Size()))))
	default:
		k.mask = t.TailMask(k.args.Load("tail"))
	}
	moving := []string{"a", "rows", "b", "c", "bias"}
	at := map[string]isa.Operand{}
	for _, field := range append(moving, "count") {
		at[field] = k.args.Local(field)
	}
	k.toResidual = k.args.Local("residual")
	k.args.If("residual", "measured", func() { t.Sub(k.toResidual, k.args.Load("c")) })
	ahead := k.args.Load("ahead")
	k.aStep, k.bStep = k.args.Load("aStep"), k.args.Load("bStep")
	if t.vectors > panelVectors(t.ISA) && !t.quads {
		k.onePanel = k.args.Load("panelStep")
	}
	if t.vectors > 2*panelVectors(t.ISA) {
		k.threePanel = t.Int()
		t.SetAddress(k.threePanel, isa.Mem{Base: k.onePanel, Index: k.onePanel, Scale: 2})
	}

	t.Label("tile")
	k.start(at["bias"], at["c"])
	table := t.Copy(at["rows"])
	for i := range t.rows {
		k.rowStarts = append(k.rowStarts, t.Copy(at["a"]))
		t.Add(k.rowStarts[i], isa.Mem{Base: table, Disp: 8 * i})
	}
	k.b = t.Copy(at["b"])
	k.multiply(ahead)
	if t.quads {
		k.addQuads(at["bias"])
	}
	if t.Type == isa.Float32 {
		k.rescale(at["bias"])
	}
	k.finish(at["c"])
	for _, field := range moving {
		t.Add(at[field], k.args.Load(field+"Next"))
	}
	t.CountDown(at["count"], "tile")
	t.Return()
	return name
}

// column returns the address of vector v of a row.
func (k *kernel) column(row isa.Int, v int) isa.Mem {
	if k.overlap != nil && v == k.vectors-1 {
		return isa.Mem{Base: row, Index: k.overlap, Scale: 1}
	}
	return isa.Mem{Base: row, Disp: v * k.Bytes()}
}

// partial reports whether vector v of a row needs the mask.
func (k *kernel) partial(v int) bool { return k.masked && k.overlap == nil && v == k.vectors-1 }

// load reads vector v of a row from src.
func (k *kernel) load(src isa.Mem, v int) isa.Vec {
	if k.partial(v) {
		return k.LoadTail(src, k.mask)
	}
	return k.Load(src)
}

// start sets the sums to the bias or to zero, and asks for the residual, which is needed last.
func (k *kernel) start(bias, c isa.Operand) {
	for range k.rows {
		k.sums = append(k.sums, k.Vecs(k.vectors))
	}
	if k.quads {
		for _, sum := range slices.Concat(k.sums...) {
			k.ClearVec(sum)
		}
	} else {
		k.startFromBias(bias)
	}
	row := k.Copy(c)
	k.Add(row, k.toResidual)
	for range k.rows {
		k.Prefetch(isa.Mem{Base: row}, 1)
		k.Add(row, k.args.At("cStep"))
	}
}

func (k *kernel) startFromBias(bias isa.Operand) {
	for _, sum := range k.sums[0] {
		k.ClearVec(sum)
	}
	k.args.If("bias", "biased", func() {
		from := k.Copy(bias)
		for v, sum := range k.sums[0] {
			k.MoveAligned(sum, k.load(k.column(from, v), v))
		}
	})
	for _, row := range k.sums[1:] {
		for v, sum := range row {
			k.MoveAligned(sum, k.sums[0][v])
		}
	}
	k.args.If("biasStep", "begun", func() {
		from := k.Copy(bias)
		for _, row := range k.sums[1:] {
			k.Add(from, k.args.At("biasStep"))
			for v, sum := range row {
				if k.partial(v) {
					k.MoveAligned(sum, k.LoadTail(k.column(from, v), k.mask))
				} else {
					k.Move(sum, k.column(from, v))
				}
			}
		}
	})
}

// multiply adds the products of every run to the sums.
func (k *kernel) multiply(ahead isa.Int) {
	run, runs := k.args.Local("runs"), k.args.Local("runCount")
	k.Label("run")
	k.along = k.Copy(run)
	k.Set(k.along, isa.Mem{Base: k.along})
	left := k.args.Load("runLength")
	k.Sub(left, isa.Imm(unroll))
	k.Jump(isa.Less, "rest")
	k.unrolled(func(label string, steps func()) {
		k.Label(label)
		for line := range k.linesAhead() {
			k.Prefetch(isa.Mem{Base: ahead, Disp: 64 * line}, 2)
		}
		k.Add(ahead, k.args.At("aheadStep"))
		steps()
		k.Sub(left, isa.Imm(unroll))
		k.Jump(isa.AtLeast, label)
	})

	k.Label("rest")
	k.Add(left, isa.Imm(unroll))
	k.Jump(isa.Equal, "ran")
	k.Label("single")
	k.step()
	k.CountDown(left, "single")

	k.Label("ran")
	k.Add(run, isa.Imm(8))
	k.CountDown(runs, "run")
}

// linesAhead returns the cache lines to fetch in a turn of the loop: two for each panel of the set's largest tile, if
// this one is as wide.
func (k *kernel) linesAhead() int {
	if k.quads {
		return 0
	}
	if wide := widePanels(k.ISA); len(wide) == maxRows && k.vectors > panelVectors(k.ISA) {
		return 2 * wide[maxRows-1]
	}
	return 2
}

// rescale applies the scale and the shift, which have moved as far as the bias has.
func (k *kernel) rescale(bias isa.Operand) {
	byColumn := func(field string, op isa.Op) {
		from := k.Copy(bias)
		k.Sub(from, k.args.At("bias"))
		k.Add(from, k.args.At(field))
		for v := range k.vectors {
			x := k.load(k.column(from, v), v)
			for _, row := range k.sums {
				k.Apply(op, row[v], row[v], x)
			}
		}
	}
	k.args.If("scale", "scaled", func() {
		byColumn("scale", isa.Mul)
		k.args.If("shift", "shifted", func() { byColumn("shift", isa.Add) })
	})
}

// finish adds the residual, clamps and stores.
func (k *kernel) finish(c isa.Operand) {
	each := func(row isa.Int, do func(sum isa.Vec, at isa.Mem, v int)) {
		for i, sums := range k.sums {
			if i > 0 {
				k.Add(row, k.args.At("cStep"))
			}
			for v, sum := range sums {
				do(sum, k.column(row, v), v)
			}
		}
	}
	k.args.If("residual", "added", func() {
		row := k.Copy(c)
		k.Add(row, k.toResidual)
		k.args.If("subtract", "adding", func() {
			each(row, func(sum isa.Vec, at isa.Mem, v int) { k.Apply(isa.Sub, sum, k.load(at, v), sum) })
			k.Jump(isa.Always, "added")
		})
		each(row, func(sum isa.Vec, at isa.Mem, v int) { k.Apply(isa.Add, sum, sum, k.load(at, v)) })
	})
	if k.Type == isa.Float32 {
		k.args.Clamp("clamped", slices.Concat(k.sums...))
	}
	_, masker := k.Machine.(isa.Masker)
	inPieces := k.masked && !masker && k.byLane == nil
	each(k.Copy(c), func(sum isa.Vec, at isa.Mem, v int) {
		switch {
		case !k.partial(v):
			k.Move(at, sum)
		case !inPieces:
			k.StoreTail(at, sum, k.mask)
		}
	})
	if inPieces {
		k.storePieces(k.Copy(c))
	}
}
