// Command norm generates the assembly of internal/compute/norm. Run it as `go -C tools run ./asmgen/norm`.
package main

import (
	"fmt"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
	"github.com/runnel-ml/runnel/tools/asmgen/sweep"
)

const dir = "../internal/compute/norm"

// ahead is how far a kernel asks for the rows that it streams, in bytes.
const ahead = 2048

// A step is one vector of each operand. Its methods take the names of fields.
type step struct {
	*isa.ISA
	sweep.Part
	vector   int
	pointers map[string]isa.Int
}

func (s step) get(field string) isa.Vec    { return s.Part.Load(s.pointers[field], s.vector) }
func (s step) set(field string, v isa.Vec) { s.Store(s.pointers[field], s.vector, v) }

func (s step) centered() isa.Vec { return s.Do(isa.Sub, s.get("x"), s.get("center")) }

// plus adds a*b to sum.
func (s step) plus(sum, a, b isa.Vec) isa.Vec {
	s.Apply(isa.Accumulate, sum, a, b)
	return sum
}

// The twins in internal/compute/norm say what each kernel does.
var kernels = []struct {
	name             string
	streams, vectors []string
	body             func(step)
}{
	{"sum", []string{"x"}, []string{"sums"}, func(s step) { s.set("sums", s.Do(isa.Add, s.get("sums"), s.get("x"))) }},
	{"squares", []string{"x"}, []string{"center", "products"}, func(s step) {
		d := s.centered()
		s.set("products", s.plus(s.get("products"), d, d))
	}},
	{"sumGradient", []string{"x", "dy"}, []string{"center", "sums", "products"}, func(s step) {
		dy := s.get("dy")
		s.set("sums", s.Do(isa.Add, s.get("sums"), dy))
		s.set("products", s.plus(s.get("products"), s.centered(), dy))
	}},
	{"sumReluGradient", []string{"dst", "x", "dy", "gate"}, []string{"sums", "products"}, func(s step) {
		open := s.Do(isa.And, s.Do(isa.IsLess, s.Number(0), s.get("gate")), s.Number(1))
		passed := s.Do(isa.Mul, s.get("dy"), open)
		s.set("sums", s.Do(isa.Add, s.get("sums"), passed))
		s.set("products", s.plus(s.get("products"), s.get("x"), passed))
		s.set("dst", passed)
	}},
	{"apply", []string{"dst", "x"}, []string{"center", "scale", "shift"}, func(s step) {
		s.set("dst", s.plus(s.get("shift"), s.centered(), s.get("scale")))
	}},
	{"applyGradient", []string{"dst", "x", "dy"}, []string{"center", "scale", "shift", "gain"}, func(s step) {
		s.set("dst", s.plus(s.plus(s.get("shift"), s.get("dy"), s.get("gain")), s.centered(), s.get("scale")))
	}},
}

func main() {
	file, sets := params.Read(dir+"/args.go"), map[*isa.ISA]string{}
	for _, a := range isa.All {
		for _, k := range kernels {
			sets[a] += fmt.Sprintf("%s: %[1]s%s,\n", k.name, a.Suffix)
			args, pointers := file.Func(a, k.name, "rowArgs"), map[string]isa.Int{}
			for _, field := range append(k.streams, k.vectors...) {
				pointers[field] = args.Load(field)
			}
			sweep.Repeat(a, args.Local("rows"), func() {
				sweep.Over(a, args.At("width"), 4, func(p sweep.Part) {
					for _, field := range k.streams {
						p.Prefetch(pointers[field], ahead)
					}
					for i := range p.Vectors {
						k.body(step{a, p, i, pointers})
					}
				})
				width := args.Load("width")
				for _, field := range k.streams {
					a.SetAddress(pointers[field], isa.Mem{Base: pointers[field], Index: width, Scale: 4})
				}
			})
			a.Return()
		}
	}
	isa.Write(dir, "norm")
	isa.WriteTables(dir, "norm", "kernelSet", sets)
}
