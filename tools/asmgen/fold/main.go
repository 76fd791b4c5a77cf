// Command fold generates the assembly of internal/compute/fold. Run it as `go -C tools run ./asmgen/fold`.
package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/tools/asmgen/emit"
	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

const dir = "../internal/compute/fold"

var (
	reals = slices.Concat(isa.Floats, isa.Signed, isa.Unsigned)
	// Sums and products of unsigned integers use the kernels of signed ones.
	summed     = slices.Concat(isa.Floats, isa.Signed)
	halves     = []isa.Type{isa.Float16, isa.BFloat16}
	arithmetic = slices.Concat(summed, halves)
	floats     = slices.Concat(isa.Floats, halves)
)

func main() {
	emit.Package(dir, "fold", func(set *emit.Set) {
		// table enters the kernels for each op, in each type of its list.
		table := func(field, kind string, kernel func(g gen, name, op string) string, types map[string][]isa.Type) {
			var text strings.Builder
			for _, op := range slices.Sorted(maps.Keys(types)) {
				fmt.Fprintf(&text, "%s: {\n", op)
				for _, t := range types[op] {
					fmt.Fprintf(&text, "kind%s: %s,\n", t, kernel(newGen(set, t), field+op+t.String(), op))
				}
				text.WriteString("},\n")
			}
			set.Field(field, fmt.Sprintf("table[%s]{\n%s}", kind, &text))
		}
		all := map[string][]isa.Type{"Sum": summed, "Prod": summed, "Max": reals, "Min": reals, "Squares": summed}
		table("rows", "rowsKernel", gen.rows, all)
		all["PairProd"] = isa.Floats
		table("columns", "columnsKernel", gen.columns, all)
		table("running", "columnsKernel", gen.running, map[string][]isa.Type{"Sum": summed, "Prod": summed})
		table("argColumns", "argKernel", gen.argColumns, map[string][]isa.Type{"Max": reals, "Min": reals})
		table("skip", "skipKernel", gen.skip, map[string][]isa.Type{"Max": reals, "Min": reals})
		table("bag", "bagKernel", gen.bag, map[string][]isa.Type{"Sum": {isa.Float32, isa.Float64, isa.Int32, isa.Int64}})
		table("scatter", "scatterKernel", gen.scatter, map[string][]isa.Type{
			"Sum": arithmetic, "Prod": arithmetic, "Minus": arithmetic, "Over": floats,
			"Max": slices.Concat(reals, halves), "Min": slices.Concat(reals, halves),
			"MaxOrNew": floats, "MinOrNew": floats,
		})
	})
}
