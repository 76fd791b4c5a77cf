package main

import (
	"fmt"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// transpose emits the kernel for elements of a size. Each register is loaded 16 bytes to a row, so that no shuffle
// crosses those, and ends up as band bytes of one column.
func (g gen) transpose(band, size int) string {
	name, signature := fmt.Sprint("transpose", band, "by", size), "(dst, src *byte, dstStep, srcStep, count int)"
	if band < g.Bytes() && g.Bytes() == 64 {
		return name + "AVX2"
	}
	return g.Kernel(name, signature, func(param func(string) isa.Int) {
		dst, src, dstStep, srcStep := param("dst"), param("src"), param("dstStep"), param("srcStep")
		n, apart := 16/size, g.Int()
		g.Multiply(apart, srcStep, isa.Imm(n))
		thrice := g.Address(isa.Mem{Base: apart, Index: apart, Scale: 2})
		load := func(row isa.Int) isa.Vec {
			quads := []isa.Mem{at(row), past(row, apart), {Base: row, Index: apart, Scale: 2}, past(row, thrice)}
			var v isa.Vec
			if band == 16 {
				v = g.LoadLow(quads[0], 16)
			} else {
				v = g.LoadQuads(quads[:band/16]...)
			}
			g.Add(row, srcStep)
			return v
		}
		zip := func(half isa.Op, a, b isa.Vec) isa.Vec { return g.lanesOf(size).Do(half, a, b) }
		finish := func(vs []isa.Vec) {
			for stage := 1; stage < len(vs); stage *= 2 {
				var zipped []isa.Vec
				for i, a := range vs[:len(vs)/2] {
					b := vs[len(vs)/2+i]
					zipped = append(zipped, zip(isa.ZipLow, a, b), zip(isa.ZipHigh, a, b))
				}
				vs = zipped
			}
			for _, v := range vs {
				g.Prefetch(at(dst).Offset(2*line), 1)
				g.StoreLow(at(dst), v, band)
				g.Add(dst, dstStep)
			}
		}
		g.Repeat(param("count"), func() {
			if vs := make([]isa.Vec, min(n, g.Registers/2)); len(vs) == n {
				row := g.Copy(src)
				for i := range vs {
					vs[i] = load(row)
				}
				finish(vs)
			} else { // half of the columns at a time
				for _, half := range []isa.Op{isa.ZipLow, isa.ZipHigh} {
					upper, lower := g.Copy(src), g.Address(isa.Mem{Base: src, Index: srcStep, Scale: uint8(len(vs))})
					for i := range vs {
						vs[i] = zip(half, load(upper), load(lower))
					}
					finish(vs)
				}
			}
			g.Add(src, isa.Imm(16))
		})
	})
}

// pick emits the kernel that makes each vector from so many loads.
func (g gen) pick(loads int) string {
	const signature = "(dst *byte, sources **byte, steps *int, tables *byte, dstStep, count int)"
	return g.Kernel(fmt.Sprint("pick", loads), signature, func(param func(string) isa.Int) {
		list, first := param("sources"), param("tables")
		var sources []isa.Mem
		var tables []isa.Picks
		for i := range loads {
			sources = append(sources, at(g.Copy(at(list).Offset(8*i))))
			tables = append(tables, g.Picks(at(first).Offset(line*i), i == 0))
		}
		dst, steps, dstStep := param("dst"), param("steps"), param("dstStep")
		g.Repeat(param("count"), func() {
			g.StoreLow(at(dst), g.Pick(tables, sources), g.PickSize())
			g.Add(dst, dstStep)
			for i, source := range sources {
				g.Add(source.Base, at(steps).Offset(8*i))
			}
		})
	})
}
