// Command vec generates the assembly of package internal/vec.
package main

import (
	"github.com/mmcloughlin/avo/build"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

func main() {
	build.ConstraintExpr("!purego")
	for _, a := range isa.All {
		g := gen{a}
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
		g.transpose()
	}
	build.Generate()
}
