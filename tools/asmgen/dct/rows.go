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

func (g gen) toRGB(args params.Struct) {
	dst, luma, cb, cr := newCursor(args, "dst", 3), newCursor(args, "a", 1), newCursor(args, "b", 1), newCursor(args, "c", 1)
	var selectors [2][2]isa.Vec // for each quad, from red and green, and from blue
	for quad := range selectors {
		for source := range selectors[quad] {
			selectors[quad][source] = g.Selector(func(place int) int {
				if place += quad * secondQuad; place%3/2 == source {
					return place/3*2 + place%3%2
				}
				return -1
			})
		}
	}
	middle, half := g.number(128), g.Load(g.Bits(1<<15))
	g.eachStep(args, func() {
		y, blue, red := g.loadSamples(luma.Mem), g.sub(g.loadSamples(cb.Mem), middle), g.sub(g.loadSamples(cr.Mem), middle)
		pairs := []isa.Vec{g.Do(isa.ZipLow, blue, red), g.Do(isa.ZipHigh, blue, red)}
		// colour multiplies by the fractions of two factors, and adds their whole parts.
		colour := func(fromBlue, fromRed int) isa.Vec {
			fractions := g.Load(g.Bits(uint32(uint16(fromBlue)) | uint32(fromRed)<<16))
			part := func(v isa.Vec) isa.Vec {
				return g.wide.Shifted(g.wide.Do(isa.Add, g.MulPairs(v, fractions), half), -16)
			}
			sum := g.add(g.PackQuads(part(pairs[0]), part(pairs[1])), y)
			for i, factor := range []int{fromBlue, fromRed} {
				chroma, whole := []isa.Vec{blue, red}[i], (factor+1<<15)>>16
				for range whole {
					sum = g.add(sum, chroma)
				}
				for range -whole {
					sum = g.sub(sum, chroma)
				}
			}
			return g.level(sum)
		}
		green := g.Shifted(colour(g.constant("greenFromCb"), g.constant("greenFromCr")), 8)
		sources := []isa.Vec{g.Do(isa.Or, green, colour(0, g.constant("redFromCr"))), colour(g.constant("blueFromCb"), 0)}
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
