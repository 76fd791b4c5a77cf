package isa

import (
	"github.com/mmcloughlin/avo/reg"

	"github.com/runnel-ml/runnel/tools/asmgen/arm64"
)

var neonShuffles = map[Op]arm64.Form{
	Evens: arm64.UZP1, Odds: arm64.UZP2, InterleaveLow: arm64.ZIP1, InterleaveHigh: arm64.ZIP2,
}

func (n *neon) calculate(op Op, dst reg.Register, in []reg.Register) bool {
	switch shuffle, shuffles := neonShuffles[op]; {
	case shuffles:
		n.code.Word(shuffle.Sized(n.t.Size()), dst, in[0], in[1])
	case op == WidenHigh:
		n.code.Word(arm64.FCVTL2, dst, in[0])
	case op == Narrow:
		both := n.word(arm64.FCVTN(4), in[0])
		n.code.Word(arm64.FCVTN2, both, in[1])
		n.code.Copy(dst, both)
	default:
		return false
	}
	return true
}
