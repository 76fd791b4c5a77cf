package main

import (
	"fmt"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/sweep"
)

// slides emits the sliding kernels of one kind, and returns their table.
func (g *gen) slides(kind string) (table string) {
	for height := 2; height <= int(g.file.Const("maxSlide")); height++ {
		name := fmt.Sprint("slide", kind, height)
		g.args = g.file.Func(g.ISA, name, "runArgs")
		sweep.Over(g.ISA, g.args.At("channels"), g.Registers/8, func(p sweep.Part) { g.slide(p, kind == "Mean", height) })
		g.Return()
		table += fmt.Sprintf("%d: %s%s,\n", height, name, g.Suffix)
	}
	return fmt.Sprintf("kind%s: {\n%s},\n", kind, table)
}

// slide folds each row of x once, and holds the folds of the last row, of the last two, and so on.
func (g *gen) slide(p sweep.Part, mean bool, height int) {
	none, join := g.lowest(), g.raise
	if mean {
		none, join = g.Number(0), g.add
	}
	x, y, held := g.args.Load("x"), g.args.Load("y"), make([][]isa.Vec, height-1)
	for k := range held {
		held[k] = p.Filled(none)
	}
	step := func(emit func(i int, row isa.Vec)) {
		rows := p.Filled(none)
		g.eachTap(func() {
			at := g.atTap(x)
			for i, row := range rows {
				join(row, row, p.Load(at, i))
			}
		})
		for i, row := range rows {
			emit(i, row)
			for k := len(held) - 1; k > 0; k-- {
				join(held[k][i], held[k-1][i], row)
			}
			g.Move(held[0][i], row)
		}
		g.Add(x, g.args.At("xStep"))
	}
	sweep.Repeat(g.ISA, g.Copy(isa.Imm(height-1)), func() { step(func(int, isa.Vec) {}) })
	var divisor isa.Vec
	if mean {
		divisor = g.divisor()
	}
	sweep.Repeat(g.ISA, g.args.Load("count"), func() {
		step(func(i int, row isa.Vec) {
			window := held[height-2][i]
			if join(window, window, row); mean {
				g.Apply(isa.Div, window, window, divisor)
			}
			p.Store(y, i, window)
		})
		g.Add(y, g.args.At("yStep"))
	})
}
