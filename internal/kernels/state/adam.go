package state

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// _ApplyAdam is what the optimizer makes of an Adam step that is spelled out in assignments. It takes the weights of
// the new samples as they are, where ResourceApplyAdam takes 1 minus each, which float32 cannot hold for small ones.
func init() {
	sig := &op.Signature{
		Stateful: true,
		Attrs:    []op.AttrDef{{Name: "T", Kind: "type", Types: []dense.DType{dense.Float32}}},
	}
	for _, name := range []string{"var", "m", "v"} {
		sig.Inputs = append(sig.Inputs, op.Arg{Name: name, Type: dense.Resource})
	}
	for _, name := range []string{"lr", "decay1", "decay2", "epsilon", "grad"} {
		sig.Inputs = append(sig.Inputs, op.Arg{Name: name, TypeAttr: "T"})
	}
	def := plain(optimizerShape, optimizer{tuned: spelledAdam32}.kernel)
	def.Signature = sig
	op.Define("_ApplyAdam", def)
}

func spelledAdam32(s *settings[float64], x operands[float32]) bool {
	vec.Adam{Rate: float32(s.lr), Decay1: float32(s.decay1), Decay2: float32(s.decay2), Epsilon: float32(s.epsilon)}.
		Update(x.w, x.a, x.b, x.grad)
	return true
}
