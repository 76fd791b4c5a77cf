// Command fft generates the assembly of internal/compute/fft. Run it as `go -C tools run ./asmgen/fft`.
package main

import (
	"fmt"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

const dir = "../internal/compute/fft"

// gen emits the kernels of one instruction set for one type of lane.
type gen struct {
	*isa.ISA
	file params.File
}

func main() {
	file, sets := params.Read(dir+"/args.go"), map[*isa.ISA]string{}
	for _, a := range isa.All {
		for _, t := range isa.Floats {
			sets[a] += fmt.Sprintf("\n%s: laneKernels{\n%s},", t.Go(), gen{a.As(t), file}.kernels())
		}
	}
	isa.Write(dir, "fft")
	isa.WriteTables(dir, "fft", "kernelSet", sets)
}

// kernels emits every kernel, and returns the fields of their table.
func (g gen) kernels() string {
	var inner, last string
	for _, radix := range []int{1, 2, 3, 4, 5, 7, 8} {
		if last += fmt.Sprintf("%d: %s,\n", radix, g.lastPass(radix)); radix > 1 {
			inner += fmt.Sprintf("%d: %s,\n", radix, g.innerPass(radix))
		}
	}
	inner, last = inner+g.innerPassOfAny()+",\n", last+g.lastPassOfAny()+",\n"
	const byRadix = "[unrolled + 2]func(*passArgs)"
	return fmt.Sprintf("lanes: %d,\ninner: %s{\n%s},\nlast: %[2]s{\n%[4]s},\n", g.Lanes, byRadix, inner, last) +
		fmt.Sprintf("twist: %s,\nmultiply: %s,\nmultiplyConjugate: %s,\ntranspose: %s,\nsplit: %s,\njoin: %s,\n",
			g.twist(), g.multiply("multiply", false), g.multiply("multiplyConjugate", true),
			g.transpose(), g.splitElements(), g.joinElements()) +
		fmt.Sprintf("splitInOrder: %s,\n", g.splitInOrder())
}

// function emits a kernel that takes the struct typeName, and returns its name.
func (g gen) function(name, typeName string, body func(params.Struct)) string {
	name += g.Type.String()
	body(g.file.Func(g.ISA, name, typeName))
	g.Return()
	return name + g.Suffix
}

// repeat emits a loop that runs as often as a field says.
func (g gen) repeat(args params.Struct, field string, body func()) {
	count := args.Load(field)
	g.Label(field)
	body()
	g.CountDown(count, field)
}

// rows returns the addresses of n rows that start step apart.
func (g gen) rows(start, step isa.Int, n int) []isa.Mem {
	var three isa.Int
	if n > 3 {
		three = g.Address(isa.Mem{Base: step, Index: step, Scale: 2})
	}
	var rows []isa.Mem
	for {
		rows = append(rows, isa.Mem{Base: start}, isa.Mem{Base: start, Index: step, Scale: 1},
			isa.Mem{Base: start, Index: step, Scale: 2}, isa.Mem{Base: start, Index: three, Scale: 1})
		if len(rows) >= n {
			return rows[:n]
		}
		start = g.Address(isa.Mem{Base: start, Index: step, Scale: 4})
	}
}
