package params

import (
	"math"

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

// Clamp limits values to the fields lo and hi, if the field clamp is set. The label must be new in the function. A NaN
// stays, because it is the operand that these instructions return.
func (s Struct) Clamp(a *isa.ISA, label string, values []reg.VecVirtual) {
	s.If("clamp", label, func() {
		lo := a.Broadcast(s.At("lo"))
		for _, v := range values {
			build.VMAXPS(v, lo, v)
		}
		// A ReLU has no upper limit, and these instructions would take the multipliers' turns.
		build.CMPL(s.At("hi"), operand.U32(math.Float32bits(float32(math.Inf(1)))))
		build.JEQ(operand.LabelRef(label))
		hi := a.Broadcast(s.At("hi"))
		for _, v := range values {
			build.VMINPS(v, hi, v)
		}
	})
}
