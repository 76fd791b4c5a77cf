package isa

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/runnel-ml/runnel/tools/asmgen/arm64"
)

// Mover is what every [Machine] has for kernels that compute addresses from indices, or that rearrange bytes.
type Mover interface {
	// MultiplyBy multiplies dst by src.
	MultiplyBy(dst, src Int)
	// StoreInteger stores all 64 bits of src.
	StoreInteger(dst Mem, src Int)
	// RoundDown rounds dst down to a multiple of size, a power of two.
	RoundDown(dst Int, size int)
	// JumpUnlessBelow jumps if a is at least b, as unsigned integers.
	JumpUnlessBelow(a, b Int, label string)

	// PickSize is the number of bytes that Pick reads from each source, and gives.
	PickSize() int
	// Picks loads a table for Pick: for each byte of the result, the byte of a source that it is, or else 0x80.
	Picks(table Mem, first bool) Picks
	// Pick returns a new register with the bytes that each table picks from its source. AVX-512 needs VBMI for it.
	Pick(tables []Picks, sources []Mem) Vec
}

// Picks is a table in registers.
type Picks struct {
	indices Vec
	used    reg.OpmaskVirtual
}

func (amd64) MultiplyBy(dst, src Int)       { build.IMULQ(src, dst) }
func (amd64) StoreInteger(dst Mem, src Int) { build.MOVQ(src, dst) }
func (amd64) RoundDown(dst Int, size int)   { build.ANDQ(operand.I8(-size), dst) }

func (amd64) JumpUnlessBelow(a, b Int, label string) {
	build.CMPQ(a, b)
	build.JCC(operand.LabelRef(label))
}

// PickSize is half a register, since no shuffle of bytes crosses the halves.
func (avx2) PickSize() int { return 16 }

func (x avx2) Picks(table Mem, _ bool) Picks { return Picks{indices: x.LoadLow(table, 16)} }

func (x avx2) Pick(tables []Picks, sources []Mem) (all Vec) {
	for i, table := range tables {
		v := x.LoadLow(sources[i], 16)
		build.VPSHUFB(table.indices.AsX(), v.AsX(), v.AsX())
		if i > 0 {
			build.VPOR(all.AsX(), v.AsX(), v.AsX())
		}
		all = v
	}
	return all
}

func (avx512) PickSize() int { return 64 }

// Picks spares the first table a mask, of which there are only seven.
func (x avx512) Picks(table Mem, first bool) Picks {
	p := Picks{indices: x.LoadLow(table, 64)}
	if !first {
		p.used = build.K()
		build.VPMOVB2M(p.indices, p.used)
		build.KNOTQ(p.used, p.used)
	}
	return p
}

func (avx512) Pick(tables []Picks, sources []Mem) Vec {
	v := build.ZMM()
	build.VPERMB(sources[0], tables[0].indices, v)
	for i, table := range tables[1:] {
		build.VPERMB(sources[1+i], table.indices, table.used, v)
	}
	return v
}

func (n *neon) MultiplyBy(dst, src Int) { n.arithmetic(arm64.Updates, "MUL", n.changing(dst), src) }

func (n *neon) StoreInteger(dst Mem, src Int) { n.access(arm64.Reads, "MOVD R%[1]d, MEM", dst, src) }

func (n *neon) RoundDown(dst Int, size int) {
	n.code.Emit(arm64.Updates, fmt.Sprintf("AND $%d, R%%d", -size), n.changing(dst))
}

func (n *neon) JumpUnlessBelow(a, b Int, label string) {
	n.Compare(a, b)
	n.code.Branch("BHS", label)
}

func (n *neon) PickSize() int { return neonBytes }

func (n *neon) Picks(table Mem, _ bool) Picks { return Picks{indices: n.vector(table)} }

func (n *neon) Pick(tables []Picks, sources []Mem) Vec {
	v := n.Vec()
	for i, table := range tables {
		if operands := " V%[3]d.B16, [V%[2]d.B16], V%[1]d.B16"; i == 0 {
			n.code.Emit(arm64.Writes, "VTBL"+operands, v, n.vector(sources[i]), table.indices)
		} else {
			n.code.Emit(arm64.Updates, "VTBX"+operands, v, n.vector(sources[i]), table.indices)
		}
	}
	return v
}
