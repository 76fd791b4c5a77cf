// Command vec generates the assembly of internal/compute/vec. Run it as `go -C tools run ./asmgen/vec`.
package main

import "github.com/runnel-ml/runnel/tools/asmgen/isa"

const dir = "../internal/compute/vec"

func main() {
	sets := map[*isa.ISA]string{}
	for _, a := range isa.All {
		g := gen{a, new(int), new(table)}
		g.arithmetic()
		g.functions()
		g.table.enterActivations(g.activations)
		g.gradients()
		g.masks()
		g.reductions()
		g.softmax()
		g.layerNorm()
		g.windows()
		g.lstmCell()
		g.adam()
		g.transposeStrip()
		g.transposeTiles()
		sets[a] = g.table.String()
	}
	isa.Write(dir, "vec")
	isa.WriteTables(dir, "vec", "kernels", sets)
}
