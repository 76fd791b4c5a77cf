// Command vec generates the assembly of internal/compute/vec. Run it as `go -C tools run ./asmgen/vec [FAMILY]`.
//
// Each family has its own generated files and its own table. A file adds one with
//
//	func init() { families["cast"] = gen.casts }
//
// and package vec then declares the struct castKernels, which embeds cpu.Features and has a field for each kernel, and
// picks from the generated list castSets. g.as(isa.Float64) describes kernels for other lanes, whose names and fields
// end in their type, as in expFloat64.
package main

import (
	"flag"
	"log"
	"os"
	"os/exec"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

const dir = "../internal/compute/vec"

// core is the family whose sets have the type kernels.
const core = "core"

var families = map[string]func(gen){core: gen.core}

func main() {
	if flag.Parse(); flag.NArg() > 0 {
		generate(flag.Arg(0))
		return
	}
	for family := range families { // avo writes one file in a process
		command := exec.Command(os.Args[0], family)
		command.Stderr = os.Stderr
		if err := command.Run(); err != nil {
			log.Fatalf("%s: %v", family, err)
		}
	}
}

func generate(family string) {
	emit, ok := families[family]
	if !ok {
		log.Fatalf("no family %q", family)
	}
	sets := map[*isa.ISA]string{}
	for _, a := range isa.All {
		g := gen{a, new(int), new(table)}
		emit(g)
		sets[a] = g.table.String()
	}
	if family == core {
		isa.Write(dir, "vec")
		isa.WriteTables(dir, "vec", "kernels", sets)
	} else {
		isa.WriteFamily(dir, "vec", family, sets)
	}
}

func (g gen) core() {
	g.arithmetic()
	g.functions()
	g.table.enterActivations(g.activations)
	g.reductions()
	g.softmax()
	g.layerNorm()
	g.windows()
	g.lstmCell()
}
