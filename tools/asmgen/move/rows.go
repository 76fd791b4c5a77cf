package main

import (
	"fmt"
	"slices"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// line is the size of a cache line, and of the largest piece of a row.
const line = 64

// A piece is some bytes of a row: a power of two of them, from an offset that is zero if it is nil.
type piece struct {
	offset isa.Int
	size   int
}

func (p piece) in(row isa.Int) isa.Mem {
	if p.offset == nil {
		return at(row)
	}
	return past(row, p.offset)
}

// A cover emits move for pieces that cover the row that is written at dst. They may overlap.
type cover func(dst isa.Int, move func(piece))

// bySize emits body for each class of the sizes of rows, from least up, and jumps to the one that size is in. So the
// loop over the rows, which is in body, decides nothing.
func (g gen) bySize(size isa.Int, least int, body func(c cover, long bool)) {
	done := g.NewLabel()
	class := func(skipIf isa.Condition, limit int, c func() cover) {
		next := g.NewLabel()
		g.Compare(size, isa.Imm(limit))
		g.Jump(skipIf, next)
		body(c(), false)
		g.Jump(isa.Always, done)
		g.Label(next)
	}
	lastOf := func(n int) isa.Int { return g.Address(at(size).Offset(-n)) }
	for n := least; n <= line; n *= 2 {
		class(isa.NotEqual, n, func() cover { return func(_ isa.Int, move func(piece)) { move(piece{nil, n}) } })
		if n == least {
			continue
		}
		class(isa.Greater, 2*n-1, func() cover {
			last := lastOf(n)
			return func(_ isa.Int, move func(piece)) {
				move(piece{nil, n})
				move(piece{last, n})
			}
		})
	}
	last := lastOf(line)
	body(func(dst isa.Int, move func(piece)) {
		move(piece{nil, line})
		offset, top := g.Address(at(dst).Offset(line)), g.NewLabel()
		if least == 1 { // a fill of wider elements must keep in step with them
			g.RoundDown(offset, line)
		}
		g.Sub(offset, dst)
		g.Label(top)
		move(piece{offset, line})
		g.Add(offset, isa.Imm(line))
		g.Compare(offset, last)
		g.Jump(isa.Less, top)
		move(piece{last, line})
	}, true)
	g.Label(done)
}

// eachVector calls f with the offset and the size of the part of p that each register takes.
func (g gen) eachVector(p piece, f func(offset, size int)) {
	for offset := 0; offset < p.size; offset += g.Bytes() {
		f(offset, min(p.size, g.Bytes()))
	}
}

// copyRow copies one row, and asks for the same lines of the row at next, unless that is nil.
func (g gen) copyRow(c cover, dst, src, next isa.Int) {
	c(dst, func(p piece) {
		if next != nil {
			g.Prefetch(p.in(next), 1)
		}
		var vs []isa.Vec
		g.eachVector(p, func(offset, size int) { vs = append(vs, g.LoadLow(p.in(src).Offset(offset), size)) })
		g.eachVector(p, func(offset, size int) { g.StoreLow(p.in(dst).Offset(offset), vs[offset/size], size) })
	})
}

// strided emits a function that runs row on evenly spaced rows of least bytes or more.
func (g gen) strided(name string, least int, row func(c cover, dst, src isa.Int)) string {
	return g.Kernel(name, "(dst, src *byte, dstStep, srcStep, count, size int)", func(param func(string) isa.Int) {
		dst, src, dstStep, srcStep, count := param("dst"), param("src"), param("dstStep"), param("srcStep"), param("count")
		g.bySize(param("size"), least, func(c cover, _ bool) {
			g.AlignLoop()
			g.Repeat(count, func() {
				row(c, dst, src)
				g.Add(dst, dstStep)
				g.Add(src, srcStep)
			})
		})
	})
}

func (g gen) copyRows() string {
	return g.strided("copyRows", 1, func(c cover, dst, src isa.Int) { g.copyRow(c, dst, src, nil) })
}

func (g gen) fillRows(element int) string {
	return g.strided(fmt.Sprint("fillRows", element), element, func(c cover, dst, src isa.Int) {
		var v isa.Vec
		if element == 16 {
			v = g.LoadQuads(slices.Repeat([]isa.Mem{at(src)}, g.Bytes()/16)...)
		} else {
			v = g.lanesOf(element).Broadcast(at(src))
		}
		c(dst, func(p piece) {
			g.eachVector(p, func(offset, size int) { g.StoreLow(p.in(dst).Offset(offset), v, size) })
		})
	})
}

// indexedRows emits a function that copies between evenly spaced rows and those of a table that indices name.
func (g gen) indexedRows(name string, toTable bool) string {
	const signature = "(rows, table *byte, indices *int64, step, count, size, limit, ahead int) int"
	return g.Kernel(name, signature, func(param func(string) isa.Int) {
		rows, table, indices, step := param("rows"), param("table"), param("indices"), param("step")
		count, size, limit, ahead, done := param("count"), param("size"), param("limit"), param("ahead"), g.NewLabel()
		locate := func(index isa.Int) isa.Int {
			g.MultiplyBy(index, size)
			g.Add(index, table)
			return index
		}
		g.bySize(size, 1, func(c cover, long bool) {
			g.AlignLoop()
			g.Repeat(count, func() {
				index := g.Copy(at(indices))
				g.JumpUnlessBelow(index, limit, done)
				var next isa.Int
				if long {
					next = locate(g.Copy(isa.Mem{Base: indices, Index: ahead, Scale: 8}))
				}
				if toTable {
					g.copyRow(c, locate(index), rows, next)
				} else {
					g.copyRow(c, rows, locate(index), next)
				}
				g.Add(rows, step)
				g.Add(indices, isa.Imm(8))
			})
		})
		g.Label(done)
		g.StoreInteger(isa.Place(g.Result()), count)
	})
}
