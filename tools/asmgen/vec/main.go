// Command vec generates the assembly of internal/compute/vec. Run it as `go -C tools run ./asmgen/vec`.
package main

import "github.com/runnel-ml/runnel/tools/asmgen/isa"

const dir = "../internal/compute/vec"

func main() {
	tables := map[string][]*table{}
	for _, a := range isa.All {
		g := gen{a, new(int), &table{suffix: a.Suffix}}
		tables[a.Arch] = append(tables[a.Arch], g.table)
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
	}
	isa.Write(dir, "vec")
	for arch, list := range tables {
		writeTables(dir+"/table_"+arch+".go", list)
	}
}
