// Command pool generates the assembly of internal/compute/pool. Run it as `go -C tools run ./asmgen/pool`.
package main

import (
	"fmt"
	"slices"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

const dir = "../internal/compute/pool"

func main() {
	file, sets := params.Read(dir+"/args.go"), map[*isa.ISA]string{}
	for _, a := range isa.All {
		for _, t := range slices.Concat(isa.Floats, isa.Signed, isa.Unsigned) {
			g := &gen{ISA: a.As(t), file: file}
			g.kernel("Max", g.max, "x", "y")
			if t.IsFloat() {
				g.kernel("Dilate", g.dilate, "x", "y")
				g.kernel("Mean", g.mean, "x", "y")
				g.kernel("Spread", g.spread, "dx", "dy")
				g.kernel("Route", g.route, "x", "dx", "dy")
			}
			if t == isa.Float32 {
				g.kernel("RouteNear", g.routeNear, "x", "dx", "y", "dy")
				g.kernel("Argmax", g.argmax, "x", "y")
				g.kernel("DilateArgmax", g.dilateArgmax, "x")
			}
			sets[a] += fmt.Sprintf("%ss: kernels{\n%s},\n", t.Go(), g.entries)
		}
	}
	isa.Write(dir, "pool")
	isa.WriteTables(dir, "pool", "kernelSet", sets)
}
