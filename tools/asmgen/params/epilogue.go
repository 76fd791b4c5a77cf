package params

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// If emits body so that it runs only when the 64-bit field is not zero. The label must be new in the function.
func (s Struct) If(field, label string, body func()) {
	build.CMPQ(s.At(field), operand.U8(0))
	build.JEQ(operand.LabelRef(label))
	body()
	build.Label(label)
}

// Clamp limits values to the fields lo and hi. A NaN stays, because it is the operand that these instructions return.
func (s Struct) Clamp(a *isa.ISA, values []reg.VecVirtual) {
	lo := a.Broadcast(s.At("lo"))
	for _, v := range values {
		build.VMAXPS(v, lo, v)
	}
	hi := a.Broadcast(s.At("hi"))
	for _, v := range values {
		build.VMINPS(v, hi, v)
	}
}
