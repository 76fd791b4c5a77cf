// Command conv generates the assembly of internal/compute/conv. Run it as `go -C tools run ./asmgen/conv`.
package main

import (
	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

const dir = "../internal/compute/conv"

func main() {
	file := params.Read(dir + "/args.go")
	for _, a := range isa.All {
		span(a, file, 1, 1)
		for _, taps := range []int{3, 5, 7} {
			span(a, file, taps, 1)
			span(a, file, taps, 2)
		}
		for _, side := range []int{2, 4} {
			w := winograd{ISA: a, file: file, side: side}
			w.input()
			w.gradient()
			w.output()
			w.weigh()
		}
	}
	isa.Write(dir, "conv")
}
