// Command pool generates the assembly of internal/compute/pool. Run it as `go -C tools run ./asmgen/pool`.
package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

const dir = "../internal/compute/pool"

func main() {
	file, sets := params.Read(dir+"/args.go"), map[*isa.ISA]string{}
	for _, a := range isa.All {
		for _, t := range slices.Concat(isa.Floats, []isa.Type{isa.Float16, isa.BFloat16}, isa.Signed, isa.Unsigned) {
			g := &gen{ISA: a, stored: t, file: file}
			if !t.IsHalf() {
				g.ISA = a.As(t)
			}
			g.kernels()
			sets[a] += fmt.Sprintf("%ss: kernels{\n%s},\n", strings.ToLower(t.String()), g.entries)
		}
		g := &gen{ISA: a, file: file}
		sets[a] += fmt.Sprintf("slides: slides{\n%s%s},\n", g.slides("Max"), g.slides("Mean"))
	}
	isa.Write(dir, "pool")
	isa.WriteTables(dir, "pool", "kernelSet", sets)
}

// kernels emits those that the type has.
func (g *gen) kernels() {
	t := g.stored
	g.kernel("Max", g.max, "x", "y")
	if t.IsFloat() {
		g.kernel("Mean", g.mean, "x", "y")
	}
	if t.IsHalf() {
		return
	}
	g.kernel("Dilate", g.dilate, "x", "y")
	if t.IsFloat() || t == isa.Int64 { // to which narrower integers are widened
		g.kernel("Route", g.route, "x", "dx", "dy")
		g.kernel("Argmax", g.argmax, "x", "y")
	}
	if t.IsFloat() {
		g.kernel("Spread", g.spread, "dx", "dy")
		g.kernel("DilateArgmax", g.dilateArgmax, "x")
	}
	if t == isa.Float32 {
		g.kernel("RouteNear", g.routeNear, "x", "dx", "y", "dy")
	}
}
