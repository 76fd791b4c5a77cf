package main

import (
	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

const blockBytes = 128

// transformer emits a transform. Eight vectors hold a block in each quad, a row to a vector.
type transformer struct {
	gen
	args            params.Struct
	blocks, samples cursor
	frame           isa.Int // holds eight rows of factors, and then eight of results
}

func (g gen) newTransformer(args params.Struct) transformer {
	g.CheckStack()
	return transformer{g, args, newCursor(args, "blocks", blockBytes/8), newCursor(args, "samples", 1), g.Frame(16)}
}

func (t transformer) slot(i int) isa.Mem { return isa.Mem{Base: t.frame, Disp: i * t.Bytes()} }

// spreadTable repeats the rows of the quantization table in every quad.
func (t transformer) spreadTable() {
	table := isa.Mem{Base: t.args.Load("quant")}
	for row := range 8 {
		t.Move(t.slot(row), t.LoadQuads(t.Quads(table.Offset(row*isa.QuadBytes), 0)...))
	}
}

func (t transformer) blockRow(row int) []isa.Mem {
	return t.Quads(t.blocks.Offset(row*isa.QuadBytes), blockBytes)
}

func (t transformer) dequantized() []isa.Vec {
	rows := make([]isa.Vec, 8)
	for row := range rows {
		rows[row] = t.Do(isa.Mul, t.LoadQuads(t.blockRow(row)...), t.slot(row))
	}
	return rows
}

func (t transformer) eachSampleRow(body func(row int, at isa.Mem)) {
	at, stride := t.Copy(t.samples.Base), t.args.Load("stride")
	for row := range 8 {
		body(row, isa.Mem{Base: at})
		t.Add(at, stride)
	}
}

func (g gen) plusMinus(a, b isa.Vec) (sum, gap isa.Vec) { return g.add(a, b), g.sub(a, b) }

func (g gen) fastLine(v []isa.Vec) []isa.Vec {
	times := func(x isa.Vec, factor int) isa.Vec { return g.MulHigh(g.Shifted(x, 2), int16(factor<<6)) }
	root2 := g.constant("fastRoot2")
	sum, difference := g.plusMinus(v[0], v[4])
	cross, turned := g.plusMinus(v[2], v[6])
	e0, e3 := g.plusMinus(sum, cross)
	e1, e2 := g.plusMinus(difference, g.sub(times(turned, root2), cross))

	inner, innerGap := g.plusMinus(v[5], v[3])
	outer, outerGap := g.plusMinus(v[1], v[7])
	o0, across := g.plusMinus(outer, inner)
	shared := times(g.add(innerGap, outerGap), g.constant("fastShared"))
	o1 := g.sub(g.add(g.sub(times(innerGap, 256-g.constant("fastInner")), innerGap), shared), o0)
	o2 := g.sub(times(across, root2), o1)
	o3 := g.sub(g.sub(shared, times(outerGap, g.constant("fastOuter"))), o2)

	out := make([]isa.Vec, 8)
	for i, pair := range [][2]isa.Vec{{e0, o0}, {e1, o1}, {e2, o2}, {e3, o3}} {
		out[i], out[7-i] = g.plusMinus(pair[0], pair[1])
	}
	return out
}

func (g gen) fastInverse(args params.Struct) {
	t := g.newTransformer(args)
	t.spreadTable()
	g.eachStep(args, func() {
		rows := g.TransposeQuads(g.fastLine(g.TransposeQuads(g.fastLine(t.dequantized()))))
		middle := g.number(128)
		t.eachSampleRow(func(row int, at isa.Mem) {
			g.StoreAs(isa.Uint8, at, g.level(g.add(g.Shifted(rows[row], -g.constant("extraBits")-3), middle)), nil)
		})
	}, t.blocks, t.samples)
}

// multiply emits one pass of an accurate transform, and gives the two halves of each row of its result, in 32 bits.
func (t transformer) multiply(pass int, v []isa.Vec, out func(row int, low, high isa.Vec)) {
	var pairs [4][2]isa.Vec
	for j := range pairs {
		pairs[j] = [2]isa.Vec{t.Do(isa.ZipLow, v[2*j], v[2*j+1]), t.Do(isa.ZipHigh, v[2*j], v[2*j+1])}
	}
	matrix := isa.Mem{Base: t.args.Load("matrix")}
	bias, drop := t.wide.Broadcast(t.args.At("biases").Offset(4*pass)), t.wide.Broadcast(t.args.At("drops").Offset(4*pass))
	for row := range 8 {
		sums := [2]isa.Vec{bias, bias}
		for j, pair := range pairs {
			entries := t.wide.Broadcast(matrix.Offset(16*row + 4*j))
			for half, sum := range sums {
				sums[half] = t.wide.Do(isa.Sub, sum, t.MulPairs(pair[half], entries))
			}
		}
		out(row, t.wide.Do(isa.ShiftRight, sums[0], drop), t.wide.Do(isa.ShiftRight, sums[1], drop))
	}
}

// pass returns the transposed result of multiply.
func (t transformer) pass(pass int, v []isa.Vec) []isa.Vec {
	t.multiply(pass, v, func(row int, low, high isa.Vec) { t.Move(t.slot(8+row), t.PackQuads(low, high)) })
	for row := range v {
		v[row] = t.Load(t.slot(8 + row))
	}
	return t.TransposeQuads(v)
}

// guard leaves the kernel unless all magnitudes fit in so many bits.
func (t transformer) guard(v []isa.Vec, bits int, label string) []isa.Vec {
	all := t.Do(isa.Abs, v[0])
	for _, row := range v[1:] {
		all = t.Do(isa.Or, all, t.Do(isa.Abs, row))
	}
	t.JumpUnlessAny(t.Do(isa.IsGreater, t.As(isa.Uint16).Shifted(all, -bits), t.Zero()), label)
	t.Jump(isa.Always, "done")
	t.Label(label)
	return v
}

func (g gen) inverse(args params.Struct) {
	t := g.newTransformer(args)
	t.spreadTable()
	left := g.eachStep(args, func() {
		columns := t.pass(0, t.guard(t.dequantized(), 15-g.constant("extraBits"), "first"))
		rows := t.pass(1, t.guard(columns, 14, "second"))
		t.eachSampleRow(func(row int, at isa.Mem) { g.StoreAs(isa.Uint8, at, g.level(rows[row]), nil) })
	}, t.blocks, t.samples)
	g.Label("done")
	g.StoreLow(args.At("count"), g.As(isa.Int64).BroadcastInt(left), 8)
}

func (g gen) forward(args params.Struct) {
	t, table, floats := g.newTransformer(args), isa.Mem{Base: args.Load("quant")}, g.As(isa.Float32)
	quantize := func(v isa.Vec, quad int) isa.Vec {
		factors := g.LoadQuads(g.Quads(table.Offset(quad*isa.QuadBytes), 0)...)
		return floats.Do(isa.FloatToInt, floats.Do(isa.RoundEven, floats.Do(isa.Mul, floats.Do(isa.IntToFloat, v), factors)))
	}
	g.eachStep(args, func() {
		rows, middle := make([]isa.Vec, 8), g.number(128)
		t.eachSampleRow(func(row int, at isa.Mem) { rows[row] = g.sub(g.loadSamples(at), middle) })
		t.multiply(1, t.pass(0, g.TransposeQuads(rows)), func(row int, low, high isa.Vec) {
			g.StoreQuads(g.PackQuads(quantize(low, 2*row), quantize(high, 2*row+1)), t.blockRow(row)...)
		})
	}, t.blocks, t.samples)
}
