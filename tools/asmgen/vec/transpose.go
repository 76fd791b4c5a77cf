package main

import "github.com/runnel-ml/runnel/tools/asmgen/isa"

// pitch addresses the rows of a matrix.
type pitch struct{ one, three isa.Int }

func (g gen) newPitch(name string) pitch {
	one := g.stride(name)
	return pitch{one, g.Address(isa.Mem{Base: one, Index: one, Scale: 2})}
}

// row returns the address of row i, 0 to 4, counting from the row at r.
func (p pitch) row(r isa.Int, i int) isa.Mem {
	switch i {
	case 0:
		return isa.Mem{Base: r}
	case 3:
		return isa.Mem{Base: r, Index: p.three, Scale: 1}
	}
	return isa.Mem{Base: r, Index: p.one, Scale: uint8(i)}
}

// band returns the first of each four of the Lanes rows that begin at r.
func (g gen) band(p pitch, r isa.Int) []isa.Int {
	starts := []isa.Int{r}
	for i := range g.Lanes/4 - 1 {
		starts = append(starts, g.Address(p.row(starts[i], 4)))
	}
	return starts
}

// nextBand returns the band below the given one.
func (g gen) nextBand(p pitch, band []isa.Int) []isa.Int {
	return g.band(p, g.Address(p.row(band[len(band)-1], 4)))
}

// columns returns columns 4*quad to 4*quad+3 of a band. Each register is loaded four lanes to a row, so that no shuffle
// crosses its halves.
func (g gen) columns(p pitch, band []isa.Int, quad int) value {
	r := make(value, 4)
	for i := range r {
		var quads []isa.Mem
		for _, start := range band {
			quads = append(quads, p.row(start, i).Offset(16*quad))
		}
		r[i] = g.LoadQuads(quads...)
	}
	even, odd := value{r[0], r[2]}, value{r[1], r[3]}
	low, high := g.op(isa.ZipLow, even, odd), g.op(isa.ZipHigh, even, odd)
	upper, lower := value{low[0], high[0]}, value{low[1], high[1]}
	even, odd = g.op(isa.ZipLowPairs, upper, lower), g.op(isa.ZipHighPairs, upper, lower)
	return value{even[0], odd[0], even[1], odd[1]}
}

func (g gen) transposeStrip() {
	const rows = 8
	if g.Lanes > rows {
		g.table.enter("transposeStrip", "AVX2") // a column would not fill a vector
		return
	}
	g.Begin("transposeStrip", "(dst, x []float32, dstStride, xStride, count int)")
	dst, top, out, in := g.base("dst"), g.base("x"), g.newPitch("dstStride"), g.newPitch("xStride")
	g.repeat(g.integer("count"), func() {
		band := g.band(in, top)
		parts := []value{g.columns(in, band, 0)}
		for len(parts)*g.Lanes < rows {
			band = g.nextBand(in, band)
			parts = append(parts, g.columns(in, band, 0))
		}
		for i := range 4 {
			for b, part := range parts {
				g.Move(out.row(dst, i).Offset(b*g.Bytes()), part[i])
			}
		}
		g.Add(top, isa.Imm(16))
		g.SetAddress(dst, out.row(dst, 4))
	})
	g.Return()
}

// Rows a power of two apart share one set of the cache, and evict each other before a second visit. So a tile of 16 by
// 16 finishes each cache line at once: its upper bands wait on the stack for the last one.
func (g gen) transposeTiles() {
	g.Begin("transposeTiles", "(dst, x []float32, dstStride, xStride, count int)")
	dst, top, out, in := g.base("dst"), g.base("x"), g.newPitch("dstStride"), g.newPitch("xStride")
	upper := 16/g.Lanes - 1
	waiting := g.Frame(16 * upper)
	slot := func(column, b int) isa.Mem { return isa.Mem{Base: waiting, Disp: (column*upper + b) * g.Bytes()} }
	g.repeat(g.integer("count"), func() {
		band := g.band(in, top)
		for b := range upper {
			for quad := range 4 {
				for i, v := range g.columns(in, band, quad) {
					g.Move(slot(4*quad+i, b), v)
				}
			}
			band = g.nextBand(in, band)
		}
		for quad := range 4 {
			for i, v := range g.columns(in, band, quad) {
				var line []isa.Vec
				for b := range upper {
					line = append(line, g.Load(slot(4*quad+i, b)))
				}
				g.StoreGroup(out.row(dst, i), append(line, v.(isa.Vec)))
			}
			g.SetAddress(dst, out.row(dst, 4))
		}
		g.Add(top, isa.Imm(cacheLine))
	})
	g.Return()
}
