// Command gemm generates the assembly of internal/compute/gemm. Run it as `go -C tools run ./asmgen/gemm`.
package main

import (
	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

const dir = "../internal/compute/gemm"

func main() {
	file := params.Read(dir + "/args.go")
	for _, a := range isa.All {
		for rows := 1; rows <= maxRows; rows++ {
			for vectors := 1; vectors <= panelVectors(a); vectors++ {
				tile{a, rows, vectors, false}.emit(file)
				tile{a, rows, vectors, true}.emit(file)
			}
			if wide := widePanels(a); rows <= len(wide) {
				tile{a, rows, wide[rows-1] * panelVectors(a), false}.emit(file)
			}
		}
		dots(a, file)
		pack(a, file)
	}
	isa.Write(dir, "gemm")
}
