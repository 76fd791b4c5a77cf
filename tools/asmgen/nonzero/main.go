// Command nonzero generates the assembly of internal/compute/nonzero. Run it as `go -C tools run ./asmgen/nonzero`.
package main

import (
	"fmt"
	"math/bits"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

const dir = "../internal/compute/nonzero"

func main() {
	file, sets := params.Read(dir+"/args.go"), map[*isa.ISA]string{}
	for _, a := range isa.All {
		scanner, ok := a.Machine.(isa.Scanner)
		if !ok {
			continue
		}
		var kernels string
		for panels := int(file.Const("MinPanels")); panels <= int(file.Const("MaxPanels")); panels++ {
			k := kernel{ISA: a, scanner: scanner, file: file, panels: panels}
			kernels += fmt.Sprintf("%d: %s,\n", panels, k.emit())
		}
		sets[a] = fmt.Sprintf("columns: %d,\nbyPanels: [MaxPanels + 1]func(*Args){\n%s},", 2*a.Lanes, kernels)
	}
	isa.Write(dir, "nonzero")
	isa.WriteTables(dir, "nonzero", "Kernels", sets)
}

// A kernel keeps one row of sums in registers. Args in internal/compute/nonzero gives its contract.
type kernel struct {
	*isa.ISA
	scanner isa.Scanner
	file    params.File
	panels  int

	args  params.Struct
	sums  []isa.Vec
	steps map[int]isa.Int // odd multiples of the distance between panels
}

func (k *kernel) emit() string {
	name := fmt.Sprint("rows", k.panels)
	k.args = k.file.Func(k.ISA, name, "Args")
	at := map[string]isa.Operand{}
	for _, field := range []string{"Rows", "Count", "From", "To", "Residual", "Ahead"} {
		at[field] = k.args.Local(field)
	}
	one := k.args.Load("PanelStep")
	k.steps = map[int]isa.Int{1: one}
	for odd := 3; odd < k.panels; odd += 2 {
		k.steps[odd] = k.Address(isa.Mem{Base: one, Index: one, Scale: uint8(odd - 1)})
	}
	b, next, nextMarks := k.args.Load("B"), k.Int(), k.Int()
	k.scan("first", at["Rows"], next, nextMarks)

	// The next row is scanned first, so that the end of each loop is known long before its multiplications are done.
	k.Label("row")
	row, marks := k.Copy(next), k.Copy(nextMarks)
	k.Add(at["Rows"], isa.Imm(8))
	k.scan("next", at["Rows"], next, nextMarks)
	k.fetch(at["Ahead"])
	from := k.Copy(at["From"])
	for v := range 2 * k.panels {
		k.sums = append(k.sums, k.Load(isa.Mem{Base: from, Disp: v * k.Bytes()}))
	}
	k.Compare(marks, isa.Imm(0))
	k.Jump(isa.Equal, "summed")
	k.AlignLoop()
	k.Label("term")
	term := k.scanner.LowestBit(marks)
	x := k.Broadcast(isa.Mem{Base: row, Index: term, Scale: 4})
	k.ShiftLeft(term, isa.Imm(bits.TrailingZeros(uint(2*k.Bytes()))))
	k.Add(term, b)
	for v, sum := range k.sums {
		k.Apply(isa.Accumulate, sum, x, k.inPanel(term, v/2).Offset(v%2*k.Bytes()))
	}
	k.scanner.ClearLowestBit(marks, "term")
	k.Label("summed")
	k.finish(at["To"], at["Residual"])
	k.Add(at["From"], k.args.Load("FromStep"))
	step := k.args.Load("ToStep")
	k.Add(at["To"], step)
	k.Add(at["Residual"], step)
	k.CountDown(at["Count"], "row")
	k.Return()
	return name + k.Suffix
}

// inPanel returns the address in a panel that corresponds to one in the first.
func (k *kernel) inPanel(first isa.Int, panel int) isa.Mem {
	if panel == 0 {
		return isa.Mem{Base: first}
	}
	scale := panel & -panel
	return isa.Mem{Base: first, Index: k.steps[panel/scale], Scale: uint8(scale)}
}

// scan sets row to the row at an entry of the table, and marks its numbers that are not zero.
func (k *kernel) scan(label string, entry isa.Operand, row, marks isa.Int) {
	k.Set(row, isa.Mem{Base: k.Copy(entry)})
	k.Add(row, k.args.At("A"))
	k.Clear(marks)
	zeros := k.Zero()
	for first := 0; first < int(k.file.Const("MaxLength")); first += k.Lanes {
		if first > 0 && first%int(k.file.Const("Unit")) == 0 {
			k.Compare(k.args.At("Length"), isa.Imm(first))
			k.Jump(isa.Equal, label)
		}
		k.scanner.MarkNonzero(marks, isa.Mem{Base: row, Disp: 4 * first}, zeros, first)
	}
	k.Label(label)
}

// fetch asks for the next part of each panel.
func (k *kernel) fetch(ahead isa.Operand) {
	const line = 64
	k.args.If("AheadBytes", "fetched", func() {
		first, left := k.Copy(ahead), k.args.Load("AheadBytes")
		k.Label("fetch")
		for panel := range k.panels {
			k.Prefetch(k.inPanel(first, panel), 2)
		}
		k.Add(first, isa.Imm(line))
		k.Sub(left, isa.Imm(line))
		k.Jump(isa.Greater, "fetch")
		k.Set(ahead, first)
	})
}

func (k *kernel) finish(to, residual isa.Operand) {
	apply := func(field string, op isa.Op, operand isa.Operand) {
		k.args.If(field, "after"+field, func() {
			row := k.Copy(operand)
			for v, sum := range k.sums {
				k.Apply(op, sum, sum, isa.Mem{Base: row, Disp: v * k.Bytes()})
			}
		})
	}
	apply("Scale", isa.Mul, k.args.At("Scale"))
	apply("Shift", isa.Add, k.args.At("Shift"))
	apply("Residual", isa.Add, residual)
	k.args.Clamp("clamped", k.sums)
	k.StoreGroup(isa.Mem{Base: k.Copy(to)}, k.sums)
}
