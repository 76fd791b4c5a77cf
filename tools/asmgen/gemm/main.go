// Command gemm generates the assembly of internal/compute/gemm. Run it as `go -C tools run ./asmgen/gemm`.
package main

import (
	"fmt"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

const dir = "../internal/compute/gemm"

func main() {
	file, sets := params.Read(dir+"/args.go"), map[*isa.ISA]string{}
	for _, a := range isa.All {
		var tiles, wide string
		for rows := 1; rows <= maxRows; rows++ {
			tiles += "{"
			for vectors := 1; vectors <= panelVectors(a); vectors++ {
				tiles += tile{a, rows, vectors, false}.emit(file) + ", " + tile{a, rows, vectors, true}.emit(file) + ", "
			}
			tiles += "},\n"
			if panels := widePanels(a); rows <= len(panels) {
				kernel := tile{a, rows, panels[rows-1] * panelVectors(a), false}.emit(file)
				wide += fmt.Sprintf("{%d, %s},\n", panels[rows-1], kernel)
			}
		}
		dots(a, file)
		pack(a, file)
		sets[a] = fmt.Sprintf("lanes: %d, columns: %d, dots: dots%s, pack: pack%[3]s,\n", a.Lanes, panel(a), a.Suffix) +
			"tiles: [tileRows][tileShapes]func(*tileArgs){\n" + tiles + "},\nwide: []wideTile{\n" + wide + "},"
	}
	isa.Write(dir, "gemm")
	isa.WriteTables(dir, "gemm", "kernelSet", sets)
}
