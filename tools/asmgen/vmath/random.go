package main

import (
	"math"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// random returns the kernels that make random bits, and numbers of those.
func random() []kernel {
	short := func(missing int) function { return of1(func(w value) value { return unit(w.shiftLeft(missing)) }) }
	normals := func(_ *formula, in [][]value) []value { return boxMuller(unzip(in[0])).zip() }
	return []kernel{
		{"philox", 64, []int{16, 8}, philox},
		of1(unit).kernel("uniform32", 32, 1), of1(unit).kernel("uniform64", 64, 1),
		short(23-10).kernel("uniformFloat16", 32, 1), short(23-7).kernel("uniformBFloat16", 32, 1),
		{"normal32", 32, []int{8, 8}, normals}, {"normal64", 64, []int{16, 16}, normals},
		of1(func(w value) value {
			return ofWords(remainder(floored), false)(w, w.f.parameter(1)).addInt(w.f.parameter(0))
		}).kernel("bounded32", 32, 1),
	}
}

func xor3(a, b, c value) value {
	if a.f.machine.CanCalculate(isa.Xor3) {
		return a.f.apply(isa.Xor3, a, b, c)
	}
	return a.xor(b.xor(c))
}

// philox keeps each word of a block in the low half of a lane, and ignores the high half. Its operand is added to the
// counter. Its parameters are the low half of the counter, its other two words, and two keys for each round.
func philox(f *formula, in [][]value) []value {
	a := in[0][0].addInt(f.parameter(0))
	b, c, d := a.shiftRight(32), f.parameter(1), f.parameter(2)
	for round := range 10 {
		x, y := f.apply(isa.MulHalves, a, f.pattern(0xD2511F53)), f.apply(isa.MulHalves, c, f.pattern(0xCD9E8D57))
		a, c = xor3(y.shiftRight(32), b, f.parameter(3+2*round)), xor3(x.shiftRight(32), d, f.parameter(4+2*round))
		b, d = y, x
	}
	join := func(low, high value) value { return low.and(f.pattern(math.MaxUint32)).or(high.shiftLeft(32)) }
	return pair{join(a, b), join(c, d)}.zip()
}

// unit makes a number from 0 up to 1 of random bits. The first word of a float64 gives its high bits.
func unit(w value) value {
	if w.bits == 64 {
		w = w.shiftLeft(32).or(w.shiftRight(32))
	}
	return w.and(w.f.pattern(1<<w.f.fractionBits() - 1)).or(1).sub(1)
}

// boxMuller leaves to Go the float32 numbers so near to 2 that their last bits decide whether a truncation keeps them.
func boxMuller(bits pair) pair {
	const turnHigh = 0x1.921fb6p2
	f, share := bits.re.f, unit(bits.im)
	radius := logarithm(unit(bits.re).atLeast(1e-7)).mul(-2).sqrt()
	radians := share.mul(2 * math.Pi)
	if f.bits == 32 {
		radians = share.mulAdd(turnHigh, share.mul(2*math.Pi-turnHigh))
	}
	turn := newAngle(radians, nil)
	z := pair{turn.sin().mul(radius), turn.cos().mul(radius)}
	if f.bits == 32 {
		f.leave(z.re.mulFrom(z.re, 4).abs().atMost(z.im.mulFrom(z.im, 4).abs()).below(8e-6))
	}
	return z
}
