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
		narrow, wide, transforms := spans(a, file, 3, 5, 7), spans(a.As(isa.Float64), file, 3), ""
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
		sets[a] = fmt.Sprintf("lanes: %d,\nspans: %s,\nspans64: %s,\nwinograd: [len(tilings)]transforms{\n%s},\n"+
			"gathers: [gatherForms]func(*gatherArgs){\n%s},", lanes, narrow, wide, transforms, gathers)
	}
	isa.Write(dir, "conv")
	isa.WriteTables(dir, "conv", "kernelSet", sets)
}
