package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// These are the kernels for a narrow C that internal/compute/gemm/narrow.go explains. They are for AVX-512's float32
// alone: shorter vectors have few lanes to spare.

const (
	quad       = 4
	maxVectors = 3
)

// narrow emits the kernels, and returns their fields of the table.
func (s set) narrow() string {
	tiles := ""
	for rows := 1; rows <= maxRows; rows++ {
		tiles += "{"
		for vectors := 1; vectors <= maxVectors; vectors++ {
			tiles += tile{set: s, rows: rows, vectors: vectors, masked: true, quads: true}.emit() + ", "
		}
		tiles += "},\n"
	}
	return fmt.Sprintf("toQuads: %s,\nnarrow: [tileRows][narrowVectors]func(*tileArgs){\n%s},\n", s.toQuads(), tiles)
}

// turned returns v transposed as a matrix of four by four. order holds that permutation.
func (s set) turned(v, order isa.Vec) isa.Vec {
	out := s.Vec()
	build.VPERMPS(v, order, out)
	return out
}

func (s set) toQuads() string {
	args, name := s.begin("toQuads", "quadArgs")
	dst, src, step, count, cols := args.Load("dst"), args.Load("src"), args.Load("srcStep"), args.Load("count"), args.Load("cols")
	order, mask := s.Load(isa.Mem{Base: args.Load("order")}), s.TailMask(cols)
	s.Label("quad")
	var rows [quad]isa.Vec
	for i := range rows {
		rows[i] = s.turned(s.LoadTail(isa.Mem{Base: src}, mask), order)
		s.Add(src, step)
	}
	for v := range maxVectors {
		zip, zipPairs := []isa.Op{isa.ZipLow, isa.ZipHigh}[v/2], []isa.Op{isa.ZipLowPairs, isa.ZipHighPairs}[v%2]
		s.Move(isa.Mem{Base: dst}, s.Do(zipPairs, s.Do(zip, rows[0], rows[1]), s.Do(zip, rows[2], rows[3])))
		s.Add(dst, isa.Imm(s.Bytes()))
		s.Compare(cols, isa.Imm(quad*(v+1)))
		s.Jump(isa.AtMost, "stored")
	}
	s.Label("stored")
	s.CountDown(count, "quad")
	s.Return()
	return name
}

// quadProduct is product for four numbers of each row of A.
func (k *kernel) quadProduct() {
	var held []isa.Vec
	for v := range k.vectors {
		held = append(held, k.Load(isa.Mem{Base: k.b, Disp: v * k.Bytes()}))
	}
	for i, row := range k.sums {
		x := k.LoadQuads(k.nextOfA(i))
		for v, sum := range row {
			k.accumulate(sum, x, held[v])
		}
	}
}

// addQuads turns the tile into an ordinary one of one vector, and adds the bias.
func (k *kernel) addQuads(bias isa.Operand) {
	halves := func(low, high isa.Op, x, y isa.Vec) isa.Vec { return k.Do(isa.Add, k.Do(low, x, y), k.Do(high, x, y)) }
	order := k.Load(isa.Mem{Base: k.args.Load("order")})
	for i, row := range k.sums {
		first := halves(isa.ZipLow, isa.ZipHigh, row[0], row[min(1, k.vectors-1)])
		second := first
		if k.vectors > 2 {
			second = halves(isa.ZipLow, isa.ZipHigh, row[2], row[2])
		}
		k.sums[i] = []isa.Vec{k.turned(halves(isa.ZipLowPairs, isa.ZipHighPairs, first, second), order)}
	}
	k.vectors = 1
	k.args.If("bias", "biased", func() {
		x := k.LoadTail(isa.Mem{Base: k.Copy(bias)}, k.mask)
		for _, row := range k.sums {
			k.Apply(isa.Add, row[0], row[0], x)
		}
	})
}
