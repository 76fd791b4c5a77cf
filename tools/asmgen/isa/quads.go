package isa

import (
	"encoding/binary"
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"

	"github.com/runnel-ml/runnel/tools/asmgen/arm64"
)

// This file has the operations on quads, the parts of 16 bytes that every machine can shuffle cheaply, and those of
// fixed-point arithmetic.

// QuadBytes is the size of a quad.
const QuadBytes = 16

// Quads returns the addresses of as many quads as a vector has, step bytes apart.
func (a *ISA) Quads(first Mem, step int) []Mem {
	quads := make([]Mem, a.Bytes()/QuadBytes)
	for i := range quads {
		quads[i] = first.Offset(i * step)
	}
	return quads
}

// StoreQuads is the inverse of LoadQuads. It stores the quads in order.
func (a *ISA) StoreQuads(v Vec, dst ...Mem) {
	a.StoreLow(dst[0], v, QuadBytes)
	for i := 1; i < len(dst); i++ {
		if len(dst) == 2 {
			build.VEXTRACTF128(Imm(i), v, dst[i])
		} else {
			build.VEXTRACTF32X4(Imm(i), v, dst[i])
		}
	}
}

// Selector returns a register for Select. from gives the byte of a quad that goes to each place, or else any number
// outside the quad for a zero.
func (a *ISA) Selector(from func(place int) int) Vec {
	var places [QuadBytes]byte
	for i := range places {
		if places[i] = 0x80; 0 <= from(i) && from(i) < QuadBytes {
			places[i] = byte(from(i))
		}
	}
	halves := literal{binary.LittleEndian.Uint64(places[:]), binary.LittleEndian.Uint64(places[8:])}
	x, ok := a.Machine.(interface{ symbol(string, func()) Mem })
	if !ok {
		return a.Load(halves)
	}
	data, v := x.symbol(fmt.Sprintf("quad%x%s", places, a.Suffix), func() {
		build.DATA(0, operand.U64(halves[0]))
		build.DATA(8, operand.U64(halves[1]))
	}), a.Vec()
	if a.Bytes() == avx2Bytes {
		build.VBROADCASTF128(data, v)
	} else {
		build.VBROADCASTF32X4(data, v)
	}
	return v
}

// Select returns the bytes of each quad of v, rearranged by a Selector.
func (a *ISA) Select(v, selector Vec) Vec {
	if n, ok := a.Machine.(*neon); ok {
		return n.word(arm64.TBL1, v, selector)
	}
	out := a.Vec()
	build.VPSHUFB(selector, v, out)
	return out
}

// TransposeQuads takes as many vectors as a quad has lanes, and transposes the square that each quad of them makes.
func (a *ISA) TransposeQuads(vs []Vec) []Vec {
	for n := len(vs); n > 1; n /= 2 {
		var zipped []Vec
		for i, v := range vs[:len(vs)/2] {
			zipped = append(zipped, a.Do(ZipLow, v, vs[i+len(vs)/2]), a.Do(ZipHigh, v, vs[i+len(vs)/2]))
		}
		vs = zipped
	}
	return vs
}

// MulHigh returns the high halves of the products of signed 16-bit lanes and an even factor.
func (a *ISA) MulHigh(v Vec, factor int16) Vec {
	if n, ok := a.Machine.(*neon); ok {
		return n.word(arm64.SQDMULHH, v, a.Load(a.As(Int16).Number(float64(factor/2))))
	}
	out := a.Vec()
	build.VPMULHW(a.Load(a.As(Int16).Number(float64(factor))), v, out)
	return out
}

// MulFraction returns the products of signed 16-bit lanes and of fractions with 15 bits, rounded with halves up.
func (a *ISA) MulFraction(v, fractions Vec) Vec {
	if n, ok := a.Machine.(*neon); ok {
		return n.word(arm64.SQRDMULHH, v, fractions)
	}
	out := a.Vec()
	build.VPMULHRSW(fractions, v, out)
	return out
}

// PackLevels returns in each quad the signed 16-bit lanes of that quad of low and then of high, clamped to unsigned bytes.
func (a *ISA) PackLevels(low, high Vec) Vec {
	if n, ok := a.Machine.(*neon); ok {
		out := n.word(arm64.SQXTUNB, low)
		n.code.Word(arm64.SQXTUN2B, out, high)
		return out
	}
	out := a.Vec()
	build.VPACKUSWB(high, low, out)
	return out
}

// MulPairs multiplies signed 16-bit lanes, and returns the sum of each two products in 32 bits.
func (a *ISA) MulPairs(x, y Vec) Vec {
	if n, ok := a.Machine.(*neon); ok {
		return n.word(arm64.ADDPS, n.word(arm64.SMULLH, x, y), n.word(arm64.SMULL2H, x, y))
	}
	out := a.Vec()
	build.VPMADDWD(y, x, out)
	return out
}

// PackQuads returns in each quad the signed 32-bit lanes of that quad of low and then of high, clamped to 16 bits.
func (a *ISA) PackQuads(low, high Vec) Vec {
	if n, ok := a.Machine.(*neon); ok {
		out := n.word(arm64.SQXTNH, low)
		n.code.Word(arm64.SQXTN2H, out, high)
		return out
	}
	out := a.Vec()
	build.VPACKSSDW(high, low, out)
	return out
}
