// Command vec generates the assembly of internal/vec. Run it as `go -C tools run ./asmgen/vec`.
package main

import "github.com/runnel-ml/runnel/tools/asmgen/isa"

func main() {
	for _, a := range isa.All {
		g := gen{a, new(int)}
		g.arithmetic()
		g.functions()
		g.activations()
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
		g.Write("../internal/vec", "vec")
	}
}
