// Command descent generates the assembly of internal/compute/descent. Run it as `go -C tools run ./asmgen/descent`.
package main

import (
	"fmt"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
	"github.com/runnel-ml/runnel/tools/asmgen/sweep"
)

const dir = "../internal/compute/descent"

func main() {
	file, sets := params.Read(dir+"/args.go"), map[*isa.ISA]string{}
	for _, a := range isa.All {
		for _, t := range isa.Floats {
			sets[a] += fmt.Sprintf("%ss: [rules]func(*step%s){\n", t.Go(), t)
			for _, r := range rules {
				name := "apply" + r.name + t.String()
				sets[a] += fmt.Sprintf("%s: %s%s,\n", r.name, name, a.Suffix)
				s := step{ISA: a.As(t), pointers: map[string]isa.Int{}}
				s.args = file.Func(s.ISA, name, "step"+t.String())
				for _, field := range []string{"W", "A", "B", "C", "Grad"} {
					s.pointers[field] = s.args.Load(field)
				}
				sweep.Over(s.ISA, s.args.At("Grad").Offset(8), 1, func(p sweep.Part) {
					s.part = p
					r.emit(s, s.get("Grad"))
				})
				s.Return()
			}
			sets[a] += "},\n"
		}
	}
	isa.Write(dir, "descent")
	isa.WriteTables(dir, "descent", "kernelSet", sets)
}

// A step is one vector of each operand.
type step struct {
	*isa.ISA
	args     params.Struct
	pointers map[string]isa.Int
	part     sweep.Part
}

// A term is a register, a number, or the name of a field of the arguments.
type term any

func (s step) get(t term) isa.Vec {
	switch t := t.(type) {
	case int:
		return s.Load(s.Number(float64(t)))
	case string:
		if p, ok := s.pointers[t]; ok {
			return s.part.Load(p, 0)
		}
		return s.Broadcast(s.args.At(t))
	}
	return t.(isa.Vec)
}

func (s step) set(field string, v isa.Vec) isa.Vec {
	s.part.Store(s.pointers[field], 0, v)
	return v
}

func (s step) op(op isa.Op, a, b term) isa.Vec { return s.Do(op, s.get(a), s.get(b)) }

func (s step) add(a, b term) isa.Vec { return s.op(isa.Add, a, b) }
func (s step) sub(a, b term) isa.Vec { return s.op(isa.Sub, a, b) }
func (s step) mul(a, b term) isa.Vec { return s.op(isa.Mul, a, b) }
func (s step) div(a, b term) isa.Vec { return s.op(isa.Div, a, b) }
func (s step) sqrt(a term) isa.Vec   { return s.Do(isa.Sqrt, s.get(a)) }
func (s step) abs(a term) isa.Vec    { return s.Do(isa.Abs, s.get(a)) }
func (s step) neg(a term) isa.Vec    { return s.Do(isa.Neg, s.get(a)) }

// mulAdd returns a*b+c, rounded once.
func (s step) mulAdd(a, b, c term) isa.Vec {
	sum := s.Load(s.get(c))
	s.Apply(isa.Accumulate, sum, s.get(a), s.get(b))
	return sum
}

// max returns NaN where either is.
func (s step) max(a, b isa.Vec) isa.Vec {
	return s.op(isa.Or, s.op(isa.Max, a, b), s.op(isa.IsNaN, a, a))
}

// positive returns max(x, 0). A NaN stays, because it is the second operand.
func (s step) positive(x isa.Vec) isa.Vec { return s.op(isa.Max, 0, x) }

func (s step) sign(x isa.Vec) isa.Vec {
	return s.Choose(s.op(isa.IsGreater, x, 0), s.get(1), s.Choose(s.op(isa.IsLess, x, 0), s.get(-1), x))
}

func (s step) shrink(x, by isa.Vec) isa.Vec {
	return s.mul(s.sign(x), s.positive(s.sub(s.abs(x), s.positive(by))))
}

func (s step) flush(x isa.Vec) isa.Vec {
	if s.Type != isa.Float32 {
		return x
	}
	return s.op(isa.And, x, s.Do(isa.IsNotLess, s.abs(x), s.Number(0x1p-126)))
}
