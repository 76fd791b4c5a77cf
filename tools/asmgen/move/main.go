// Command move generates the assembly of internal/compute/move. Run it as `go -C tools run ./asmgen/move`.
package main

import (
	"fmt"
	"math/bits"

	"github.com/runnel-ml/runnel/tools/asmgen/emit"
	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

const dir = "../internal/compute/move"

func main() {
	emit.Package(dir, "move", func(set *emit.Set) {
		g := gen{set}
		g.Field("pickSize", g.PickSize())
		if g.PickSize() == 64 {
			g.Field("also", "cpu.VBMI")
		}
		g.Field("copyRows", g.copyRows())
		g.Field("gatherRows", g.indexedRows("gatherRows", false))
		g.Field("scatterRows", g.indexedRows("scatterRows", true))
		g.Field("fillRows", list("rowsKernel", g.fillRows, 1, 2, 4, 8, 16))
		var transposers string
		for band := g.Bytes(); band >= 16; band /= 2 {
			transpose := func(size int) string { return g.transpose(band, size) }
			transposers += fmt.Sprintf("{%d, %s},\n", band, list("bandKernel", transpose, 1, 2, 4, 8, 16))
		}
		g.Field("transposers", "[]transposer{\n"+transposers+"}")
		g.Field("pick", list("pickKernel", g.pick, 1, 2, 3, 4, 5, 6, 7, 8))
	})
}

// gen emits the kernels of one instruction set. Each of its methods that emits a function returns the function's name.
type gen struct{ *emit.Set }

// list returns an array of kernels, one for each variant.
func list(kind string, kernel func(variant int) string, variants ...int) string {
	var names string
	for _, variant := range variants {
		names += kernel(variant) + ",\n"
	}
	return "[...]" + kind + "{\n" + names + "}"
}

// lanesOf returns the machine with lanes of a size.
func (g gen) lanesOf(size int) *isa.ISA { return g.As(isa.Unsigned[bits.TrailingZeros(uint(size))]) }

func at(p isa.Int) isa.Mem           { return isa.Mem{Base: p} }
func past(p, offset isa.Int) isa.Mem { return isa.Mem{Base: p, Index: offset, Scale: 1} }
