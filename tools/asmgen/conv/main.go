// Command conv generates the assembly of internal/compute/conv. Run it as `go -C tools run ./asmgen/conv`.
package main

import (
	"fmt"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

const dir = "../internal/compute/conv"

func main() {
	file, sets := params.Read(dir+"/args.go"), map[*isa.ISA]string{}
	for _, a := range isa.All {
		span(a, file, 1, 1)
		spans, transforms := "1: {span1Stride1"+a.Suffix+"},\n", ""
		for _, taps := range []int{3, 5, 7} {
			span(a, file, taps, 1)
			span(a, file, taps, 2)
			spans += fmt.Sprintf("%d: {span%[1]dStride1%s, span%[1]dStride2%s},\n", taps, a.Suffix)
		}
		for _, w := range []winograd{{side: 2, window: 3}, {side: 4, window: 3}, {side: 2, window: 5}} {
			w.ISA, w.file = a, file
			transforms += fmt.Sprintf("{%s, %s, %s, %s},\n", w.input(), w.gradient(), w.output(), w.weigh())
		}
		gathers := ""
		for steps := range int(file.Const("gatherForms")) {
			gathers += gather(a, file, steps) + ",\n"
		}
		lanes := a.Lanes * a.Group
		if _, masks := a.Machine.(isa.Masker); masks { // a mask covers any remainder
			lanes = 1
		}
		sets[a] = fmt.Sprintf("lanes: %d,\nspans: [8][2]func(*spanArgs){\n%s},\nwinograd: [len(tilings)]transforms{\n%s},\n"+
			"gathers: [gatherForms]func(*gatherArgs){\n%s},", lanes, spans, transforms, gathers)
	}
	isa.Write(dir, "conv")
	isa.WriteTables(dir, "conv", "kernelSet", sets)
}
