package op

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// Widening is a set of conversions. It applies to every type attribute of a node, index types included: the kernel is
// made for the wide types, inputs are converted to them, and outputs are converted back. It trades a pass over the
// data for fewer copies of the kernel in the binary.
type Widening uint8

// The conversions, which combine with |.
const (
	Halves     Widening = 1 << iota // float16 and bfloat16 to float32
	Floats                          // float16, bfloat16 and float32 to float64
	NarrowInts                      // integers of 8 and 16 bits to int32
	Ints                            // every integer but uint64 to int64
	Complexes                       // complex64 to complex128
)

func (w Widening) apply(d dense.DType) dense.DType {
	switch {
	case w&Floats != 0 && d.IsFloat():
		return dense.Float64
	case w&Halves != 0 && d.IsHalf():
		return dense.Float32
	case w&Ints != 0 && d.IsInteger() && d != dense.Uint64:
		return dense.Int64
	case w&NarrowInts != 0 && d.IsInteger() && d.Size() < 4:
		return dense.Int32
	case w&Complexes != 0 && d == dense.Complex64:
		return dense.Complex128
	}
	return d
}

// Widened returns the node that the kernel is made for, or nil if that is n itself.
func (n *Node) Widened() *Node {
	if n.Def.Widen == 0 {
		return nil
	}
	changes := Attrs{}
	for name, value := range n.Attrs {
		if d, ok := value.(dense.DType); ok && n.Def.Widen.apply(d) != d {
			changes[name] = n.Def.Widen.apply(d)
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return n.With(changes)
}

func widenKernel(wide *Node, kernel Kernel) Kernel {
	return func(c *Call) error {
		inner := &Call{Node: wide, Env: c.Env, Pool: c.Pool, shapes: c.shapes}
		tensors := make([]dense.Tensor, len(c.In)+len(c.Out))
		inner.In, inner.Out = tensors[:len(c.In):len(c.In)], tensors[len(c.In):]
		for i, t := range c.In {
			inner.In[i] = c.Convert(t, wide.InTypes[i])
		}
		err := kernel(inner)
		c.temps = append(append(c.temps, inner.temps...), inner.Out...)
		if err != nil {
			return err
		}
		for i, t := range inner.Out {
			if t.DType() == c.Node.OutTypes[i] {
				c.SetOutput(i, t)
			} else {
				c.convert(c.OutputLike(i, t), t)
			}
		}
		return nil
	}
}

// convert is dense.Convert on the team's threads.
func (c *Call) convert(dst, src dense.Tensor) {
	if grain := team.Grain(1); src.Len() > 2*grain {
		converting.Run(c.Stop(), src.Len(), grain, [2]dense.Tensor{dst, src})
	} else {
		dense.Convert(dst, src)
	}
}

var converting = team.Loop[[2]dense.Tensor]{Body: func(t *[2]dense.Tensor, lo, hi int) {
	at := func(t dense.Tensor) unsafe.Pointer { return unsafe.Add(t.Pointer(), lo*t.DType().Size()) }
	dense.ConvertAt(at(t[0]), at(t[1]), t[0].DType(), t[1].DType(), hi-lo)
}}
