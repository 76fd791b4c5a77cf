package main

import (
	"github.com/runnel-ml/runnel/tools/asmgen/isa"
	"github.com/runnel-ml/runnel/tools/asmgen/params"
)

func (g gen) thrice(v isa.Vec) isa.Vec { return g.add(g.add(v, v), v) }

func (g gen) enlarge(args params.Struct) {
	dst, near, far := newCursor(args, "dst", 2), newCursor(args, "a", 1), newCursor(args, "b", 1)
	evenBias, oddBias := g.Broadcast(args.At("numbers")), g.Broadcast(args.At("numbers").Offset(2))
	g.eachStep(args, func() {
		sum := func(x int) isa.Vec {
			return g.add(g.thrice(g.loadSamples(near.Offset(x))), g.loadSamples(far.Offset(x)))
		}
		middle := g.thrice(sum(1))
		sample := func(x int, bias isa.Vec) isa.Vec { return g.Shifted(g.add(g.add(sum(x), bias), middle), -4) }
		g.Move(dst.Mem, g.Do(isa.Or, sample(0, evenBias), g.Shifted(sample(2, oddBias), 8)))
	}, dst, near, far)
}

func (g gen) double(args params.Struct) {
	dst, x := newCursor(args, "dst", 2), newCursor(args, "a", 1)
	g.eachStep(args, func() {
		v := g.loadSamples(x.Mem)
		g.Move(dst.Mem, g.Do(isa.Or, v, g.Shifted(v, 8)))
	}, dst, x)
}

func (g gen) halve(args params.Struct) {
	dst, upper, lower := newCursor(args, "dst", 1), newCursor(args, "a", 2), newCursor(args, "b", 2)
	biases, lowByte := g.Load(g.Bits(2<<16|1)), g.number(0xff)
	g.eachStep(args, func() {
		sum := biases
		for _, row := range []cursor{upper, lower} {
			v := g.Load(row.Mem)
			sum = g.add(sum, g.add(g.Do(isa.And, v, lowByte), g.As(isa.Uint16).Shifted(v, -8)))
		}
		g.StoreAs(isa.Uint8, dst.Mem, g.Shifted(sum, -2), nil)
	}, dst, upper, lower)
}

// The eight pixels of a quad take 24 bytes, which are moved as two quads that overlap.
const pixelBytes, secondQuad = 24, 8

// shortFraction returns a fraction of 15 bits whose rounded product with any chroma is that of one with 16 bits.
func shortFraction(long int) int {
	for _, short := range []int{long >> 1, long>>1 + 1} {
		same := true
		for chroma := -128; chroma < 128; chroma++ {
			same = same && (chroma*short+1<<14)>>15 == (chroma*long+1<<15)>>16
		}
		if same {
			return short
		}
	}
	panic("a colour needs 16 bits")
}

func (g gen) toRGB(args params.Struct) {
	dst, luma, cb, cr := newCursor(args, "dst", 3), newCursor(args, "a", 1), newCursor(args, "b", 1), newCursor(args, "c", 1)
	var selectors [2][2]isa.Vec // for each quad, from red and green, and from blue
	for quad := range selectors {
		for source := range selectors[quad] {
			selectors[quad][source] = g.Selector(func(place int) int {
				if place += quad * secondQuad; place%3/2 == source {
					return place/3 + place%3%2*8
				}
				return -1
			})
		}
	}
	// Each factor is a whole number, of which red has 1, green -1 and blue 2, and a fraction.
	middle, half := g.number(128), g.Load(g.Bits(1<<15))
	toRed, toBlue := g.number(shortFraction(g.constant("redFromCr")-1<<16)), g.number(shortFraction(g.constant("blueFromCb")-2<<16))
	toGreen := g.Load(g.Bits(uint32(uint16(g.constant("greenFromCb"))) | uint32(g.constant("greenFromCr")+1<<16)<<16))
	g.eachStep(args, func() {
		y, blue, red := g.loadSamples(luma.Mem), g.sub(g.loadSamples(cb.Mem), middle), g.sub(g.loadSamples(cr.Mem), middle)
		part := func(zip isa.Op) isa.Vec {
			return g.wide.Shifted(g.wide.Do(isa.Add, g.MulPairs(g.Do(zip, blue, red), toGreen), half), -16)
		}
		green := g.add(g.sub(y, red), g.PackQuads(part(isa.ZipLow), part(isa.ZipHigh)))
		red = g.add(g.add(y, red), g.MulFraction(red, toRed))
		blue = g.add(g.add(g.add(y, blue), blue), g.MulFraction(blue, toBlue))
		sources := []isa.Vec{g.PackLevels(red, green), g.PackLevels(blue, blue)}
		for quad, from := range selectors {
			bytes := g.Do(isa.Or, g.Select(sources[0], from[0]), g.Select(sources[1], from[1]))
			g.StoreQuads(bytes, g.Quads(dst.Offset(quad*secondQuad), pixelBytes)...)
		}
	}, dst, luma, cb, cr)
}

func (g gen) weigh(args params.Struct) {
	dst, pixels := newCursor(args, "dst", 1), newCursor(args, "a", 3)
	var selectors [2][2]isa.Vec // for each four pixels, of red with green and of blue with green
	var weights [2]isa.Vec
	for pair := range weights {
		weights[pair] = g.wide.Broadcast(args.At("numbers").Offset(4 * pair))
		for quad := range selectors {
			selectors[quad][pair] = g.Selector(func(place int) int {
				if place%2 == 1 {
					return -1
				}
				return 3*(4*quad+place/4) + []int{2 * pair, 1}[place/2%2] - quad*secondQuad
			})
		}
	}
	bias := g.wide.Broadcast(args.At("bias"))
	g.eachStep(args, func() {
		var sums [2]isa.Vec
		for quad := range sums {
			sum, bytes := bias, g.LoadQuads(g.Quads(pixels.Offset(quad*secondQuad), pixelBytes)...)
			for pair, w := range weights {
				sum = g.wide.Do(isa.Sub, sum, g.MulPairs(g.Select(bytes, selectors[quad][pair]), w))
			}
			sums[quad] = g.wide.Shifted(sum, -16)
		}
		g.StoreAs(isa.Uint8, dst.Mem, g.PackQuads(sums[0], sums[1]), nil)
	}, dst, pixels)
}
