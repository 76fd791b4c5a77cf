package params

import (
	"math"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// If emits body so that it runs only when the 64-bit field is not zero. The label must be new in the function.
func (s Struct) If(field, label string, body func()) {
	s.a.Compare(s.At(field), isa.Imm(0))
	s.a.Jump(isa.Equal, label)
	body()
	s.a.Label(label)
}

// Clamp limits values to the fields lo and hi, if the field clamp is set. The label must be new in the function. A NaN
// stays, because it is the second operand.
func (s Struct) Clamp(label string, values []isa.Vec) {
	limit := func(op isa.Op, field string) {
		bound := s.a.Broadcast(s.At(field))
		for _, v := range values {
			s.a.Apply(op, v, bound, v)
		}
	}
	s.If("clamp", label, func() {
		limit(isa.Max, "lo")
		// A ReLU has no upper limit, and these instructions would take the multipliers' turns.
		s.a.CompareWord(s.At("hi"), math.Float32bits(float32(math.Inf(1))))
		s.a.Jump(isa.Equal, label)
		limit(isa.Min, "hi")
	})
}
