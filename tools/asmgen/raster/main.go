// Command raster generates the assembly of internal/compute/raster. Run it as `go -C tools run ./asmgen/raster`.
package main

import (
	"fmt"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

const dir = "../internal/compute/raster"

// gen emits the kernels of one instruction set.
type gen struct {
	*isa.ISA
	file params.File
}

func main() {
	file, sets, narrow := params.Read(dir+"/args.go"), map[*isa.ISA]string{}, map[string]string{}
	for _, a := range isa.All {
		g, sampling, colours := gen{a, file}, "", ""
		for _, t := range []isa.Type{isa.Float32, isa.Uint8, isa.Int32} {
			key := a.Arch + t.Go()
			if narrow[key] == "" { // a wider set of the architecture would gain nothing
				narrow[key] = g.bilinear("Pixel", t, 4, false) + ", " + g.bilinear("Quads", t, 4, true)
			}
			sampling += fmt.Sprintf("{%s, %s, %s},\n", g.mix(t), narrow[key], g.bilinear("Vectors", t, a.Lanes, true))
		}
		for _, t := range isa.Floats {
			colours += fmt.Sprintf("{\n%s},\n", gen{a.As(t), file}.colours())
		}
		sets[a] = fmt.Sprintf("lanes: %d,\nsampling: [3]samplingKernels{\n%s},\ncolours: [2][4]func(*colourArgs){\n%s},",
			a.Lanes, sampling, colours)
	}
	isa.Write(dir, "raster")
	isa.WriteTables(dir, "raster", "kernelSet", sets)
}

// function emits a kernel that takes the struct typeName, and returns its name.
func (g gen) function(name, typeName string, body func(params.Struct)) string {
	body(g.file.Func(g.ISA, name, typeName))
	g.Return()
	return name + g.Suffix
}

// repeat emits a loop that runs as often as the field count says.
func (g gen) repeat(args params.Struct, body func()) {
	count := args.Local("count")
	g.Label("next")
	body()
	g.CountDown(count, "next")
}

// cover emits a loop in which at goes up by step, but for a shorter last one that ends at last.
func (g gen) cover(at, last isa.Int, step int, body func()) {
	g.Label("channels")
	body()
	g.Add(at, isa.Imm(step))
	g.Compare(at, last)
	g.Jump(isa.AtMost, "channels")
	g.Sub(at, isa.Imm(step))
	g.Compare(at, last)
	g.Jump(isa.Equal, "covered")
	g.Set(at, last)
	g.Jump(isa.Always, "channels")
	g.Label("covered")
}
