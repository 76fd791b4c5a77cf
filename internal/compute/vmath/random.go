package vmath

import (
	"math"
	"math/bits"
)

// Philox is the 4x32-10 generator of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
type Philox struct {
	Low, High uint64 // the counter
	Key       uint64
}

// A Block is what the generator makes of one counter.
type Block = [4]uint32

const (
	rounds           = 10
	philoxParameters = 3 + 2*rounds

	// What each round adds to the two halves of the key.
	weyl0, weyl1 = 0x9E3779B9, 0xBB67AE85
)

// Skipped returns the generator that is n blocks further on.
func (p Philox) Skipped(n uint64) Philox {
	var carry uint64
	p.Low, carry = bits.Add64(p.Low, n, 0)
	p.High += carry
	return p
}

// Next returns one block, and moves on.
func (p *Philox) Next() (a, b, c, d uint32) {
	a, b, c, d = uint32(p.Low), uint32(p.Low>>32), uint32(p.High), uint32(p.High>>32)
	k0, k1 := uint32(p.Key), uint32(p.Key>>32)
	for range rounds / 2 {
		a, b, c, d = philoxRound(a, b, c, d, k0, k1)
		a, b, c, d = philoxRound(a, b, c, d, k0+weyl0, k1+weyl1)
		k0, k1 = k0+weyl0+weyl0, k1+weyl1+weyl1
	}
	*p = p.Skipped(1)
	return a, b, c, d
}

func philoxRound(a, b, c, d, k0, k1 uint32) (_, _, _, _ uint32) {
	x, y := uint64(a)*0xD2511F53, uint64(c)*0xCD9E8D57
	return uint32(y>>32) ^ b ^ k0, uint32(y), uint32(x>>32) ^ d ^ k1, uint32(x)
}

// philoxBlocks does not carry into the high half of the counter.
var philoxBlocks = defineWith(philox, 1, func(dst []Block, offsets, _ []uint64, p *[philoxParameters]uint64) {
	for i, offset := range offsets {
		g := Philox{p[0] + offset, p[1] | p[2]<<32, p[3] | p[4]<<32}
		dst[i][0], dst[i][1], dst[i][2], dst[i][3] = g.Next()
	}
})

// Blocks sets dst[i] to the block that is offsets[i] further on. The offsets are below 2^56.
func (p Philox) Blocks(dst []Block, offsets []uint64) {
	const few = 4
	if len(dst) <= few || p.Low > math.MaxUint64-1<<56 {
		for i := range dst {
			g := p.Skipped(offsets[i])
			dst[i][0], dst[i][1], dst[i][2], dst[i][3] = g.Next()
		}
		return
	}
	r := rooms.Get().(*room)
	r.parameters[0], r.parameters[1], r.parameters[2] = p.Low, p.High&math.MaxUint32, p.High>>32
	for i := range uint32(rounds) {
		r.parameters[3+2*i], r.parameters[4+2*i] = uint64(uint32(p.Key)+i*weyl0), uint64(uint32(p.Key>>32)+i*weyl1)
	}
	philoxBlocks(dst, offsets, nil, &r.parameters)
	rooms.Put(r)
}

var ramp = func() (r [512]uint64) {
	for i := range r {
		r[i] = uint64(i)
	}
	return r
}()

// Fill sets words to the start of the stream.
func (p Philox) Fill(words []uint32) {
	for len(words) >= 4 {
		n := min(len(words)/4, len(ramp))
		p.Blocks(slice[Block](address(words, 0), n), ramp[:])
		p, words = p.Skipped(uint64(n)), words[4*n:]
	}
	if len(words) > 0 {
		a, b, c, _ := p.Next()
		copy(words, []uint32{a, b, c})
	}
}

// These make random numbers of random words, as TensorFlow does.
var (
	// Uniform gives numbers from 0 up to 1.
	Uniform = defineMap(uniform32, exactly, units(0), func(dst []float64, words []uint64) {
		for i, w := range words {
			dst[i] = Unit64(uint32(w), uint32(w>>32))
		}
	})
	// UniformFloat16 and UniformBFloat16 give those that a half can hold.
	UniformFloat16  = define1(uniformFloat16, exactly, units(23-10))
	UniformBFloat16 = define1(uniformBFloat16, exactly, units(23-7))

	// Normal gives pairs of normal numbers, to within 2^-21 and 2^-49 of their radius. Whether a float32 lies between
	// -2 and 2 is the same on every processor.
	Normal = defineMap(normal32, nearly, func(dst [][2]float32, words [][2]uint32) {
		for i, w := range words {
			dst[i][0], dst[i][1] = Normals32(w[0], w[1])
		}
	}, func(dst [][2]float64, words []Block) {
		for i, w := range words {
			dst[i][0], dst[i][1] = Normals64(w[0], w[1], w[2], w[3])
		}
	})

	// Bounded gives bounds[0] plus the remainder by bounds[1], which is not zero. It ignores its second operand.
	Bounded = defineWith(bounded32, 1, func(dst, words, _ []uint32, bounds *[2]uint32) {
		for i, w := range words {
			dst[i] = bounds[0] + w%bounds[1]
		}
	})
)

//go:noinline
func units(missingBits int) func(dst []float32, words []uint32) {
	return func(dst []float32, words []uint32) {
		for i, w := range words {
			dst[i] = unit32(w << missingBits)
		}
	}
}

func unit32(x uint32) float32 { return math.Float32frombits(127<<23|x&(1<<23-1)) - 1 }

// Unit64 is Uniform for one float64.
func Unit64(high, low uint32) float64 {
	return math.Float64frombits(1023<<52|(uint64(high)<<32|uint64(low))&(1<<52-1)) - 1
}

// boxMuller turns a uniform number and a uniform angle into two normal numbers.
func boxMuller(u, angle float64) (x, y float64) {
	radius := math.Sqrt(-2 * math.Log(max(u, 1e-7)))
	sin, cos := math.Sincos(angle)
	return sin * radius, cos * radius
}

// Normals32 is Normal for one pair of float32.
func Normals32(a, b uint32) (float32, float32) {
	x, y := boxMuller(float64(unit32(a)), float64(float32(2*math.Pi*float64(unit32(b)))))
	return float32(x), float32(y)
}

// Normals64 is Normal for one pair of float64.
func Normals64(a, b, c, d uint32) (x, y float64) {
	return boxMuller(Unit64(a, b), 2*math.Pi*Unit64(c, d))
}
