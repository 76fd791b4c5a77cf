// Command gemm generates the assembly of internal/compute/gemm. Run it as `go -C tools run ./asmgen/gemm`.
package main

import (
	"fmt"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

const dir = "../internal/compute/gemm"

// A set is the kernels of one instruction set for one type.
type set struct {
	*isa.ISA
	file  params.File
	pairs bool // a lane of an operand holds two bfloat16 numbers, whose products are added to one float32
}

func main() {
	file, rows := params.Read(dir+"/args.go"), map[*isa.ISA][]string{}
	for _, a := range isa.All {
		sets := []set{{a, file, false}, {a.As(isa.Float64), file, false}, {a.As(isa.Int32), file, false}}
		if a.Suffix == "AVX512" { // the others multiply neither of these
			sets = append(sets, set{a.As(isa.Int64), file, false}, set{a, file, true})
		}
		pack(a, file)
		for _, s := range sets {
			rows[a] = append(rows[a], s.emit())
		}
	}
	isa.Write(dir, "gemm")
	isa.EncodeDotPairs(dir + "/simd_amd64.s")
	isa.WriteRows(dir, "gemm", "kernelSet", rows)
}

// emit emits the kernels, and returns their row of the table.
func (s set) emit() string {
	var tiles, wide string
	for rows := 1; rows <= maxRows; rows++ {
		tiles += "{"
		for vectors := 1; vectors <= panelVectors(s.ISA); vectors++ {
			tiles += tile{set: s, rows: rows, vectors: vectors}.emit() + ", "
			tiles += tile{set: s, rows: rows, vectors: vectors, masked: true}.emit() + ", "
		}
		tiles += "},\n"
		if panels := widePanels(s.ISA); rows <= len(panels) {
			kernel := tile{set: s, rows: rows, vectors: panels[rows-1] * panelVectors(s.ISA)}.emit()
			wide += fmt.Sprintf("{%d, %s},\n", panels[rows-1], kernel)
		}
	}
	features, element, more := "cpu."+s.Suffix, s.Type.Go(), ""
	if s.pairs {
		features, element, more = features+" | cpu.BF16", "pair", "toPairs: "+s.toPairs()+",\n"
	}
	if s.Type == isa.Float32 && s.Lanes == quad*quad {
		more += s.narrow()
	}
	return fmt.Sprintf("Features: %s, element: %s(0),\nlanes: %d, columns: %d, dots: %s, pack: pack%s,\n",
		features, element, s.Lanes, panelVectors(s.ISA)*s.Lanes, s.dots(), s.Suffix) + more +
		"tiles: [tileRows][tileShapes]func(*tileArgs){\n" + tiles + "},\nwide: []wideTile{\n" + wide + "},"
}

// begin begins a kernel, and returns its arguments and its full name.
func (s set) begin(name, argsType string) (params.Struct, string) {
	if s.pairs {
		name += "Pairs"
	} else {
		name += s.Type.String()
	}
	return s.file.Func(s.ISA, name, argsType), name + s.Suffix
}

// accumulate adds x times y to sum.
func (s set) accumulate(sum, x isa.Vec, y isa.Operand) {
	switch {
	case s.pairs:
		isa.DotPairs(sum, x, s.Register(y))
	case s.Type.IsFloat():
		s.Apply(isa.Accumulate, sum, x, y)
	default:
		s.Apply(isa.Add, sum, sum, s.Do(isa.Mul, x, y))
	}
}
