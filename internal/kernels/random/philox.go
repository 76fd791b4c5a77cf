// Package random defines the ops that draw random numbers, from the same Philox streams as TensorFlow's CPU kernels.
//
// Each sampler is written once, and an op pairs it with a source: a seed among the inputs, a key and a counter, a
// variable that holds them, or the node's own generator.
package random

import (
	"math"
	"math/bits"
)

// philox is the Philox 4x32-10 generator of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
type philox struct {
	low, high uint64 // the counter
	key       uint64
}

// perOutput is how many blocks of the stream an op reserves for each element of its output.
const perOutput = 256

// skipped returns the generator that is n blocks further on.
func (p philox) skipped(n uint64) philox {
	var carry uint64
	p.low, carry = bits.Add64(p.low, n, 0)
	p.high += carry
	return p
}

// next returns one block.
func (p *philox) next() (a, b, c, d uint32) {
	a, b, c, d = uint32(p.low), uint32(p.low>>32), uint32(p.high), uint32(p.high>>32)
	k0, k1 := uint32(p.key), uint32(p.key>>32)
	for range 5 {
		a, b, c, d = round(a, b, c, d, k0, k1)
		a, b, c, d = round(a, b, c, d, k0+weyl0, k1+weyl1)
		k0, k1 = k0+weyl0+weyl0, k1+weyl1+weyl1
	}
	*p = p.skipped(1)
	return a, b, c, d
}

// What each round adds to the two halves of the key.
const weyl0, weyl1 = 0x9E3779B9, 0xBB67AE85

func round(a, b, c, d, k0, k1 uint32) (_, _, _, _ uint32) {
	x, y := uint64(a)*0xD2511F53, uint64(c)*0xCD9E8D57
	return uint32(y>>32) ^ b ^ k0, uint32(y), uint32(x>>32) ^ d ^ k1, uint32(x)
}

// fill sets words to the start of the stream.
func (p philox) fill(words []uint32) {
	for ; len(words) >= 4; words = words[4:] {
		words[0], words[1], words[2], words[3] = p.next()
	}
	if len(words) > 0 {
		a, b, c, _ := p.next()
		copy(words, []uint32{a, b, c})
	}
}

func join(low, high uint32) uint64 { return uint64(low) | uint64(high)<<32 }

// scrambled returns the generator that a stateless op derives from its two seeds.
func scrambled(seed0, seed1 uint64) philox {
	mixer := philox{low: seed0, high: seed1, key: 0x02461e29_3ec8f720}
	a, b, c, d := mixer.next()
	return philox{key: join(a, b), high: join(c, d)}
}

func unit32(x uint32) float32 { return math.Float32frombits(127<<23|x&(1<<23-1)) - 1 }

func unit64(high, low uint32) float64 {
	return math.Float64frombits(1023<<52|join(low, high)&(1<<52-1)) - 1
}

// boxMuller turns a uniform number and a uniform angle into two normal numbers.
func boxMuller(u, angle float64) (x, y float64) {
	radius := math.Sqrt(-2 * math.Log(max(u, 1e-7)))
	sin, cos := math.Sincos(angle)
	return sin * radius, cos * radius
}

func normals32(a, b uint32) (float32, float32) {
	x, y := boxMuller(float64(unit32(a)), float64(float32(2*math.Pi*float64(unit32(b)))))
	return float32(x), float32(y)
}

func normals64(a, b, c, d uint32) (x, y float64) {
	return boxMuller(unit64(a, b), 2*math.Pi*unit64(c, d))
}

// stream hands out the numbers of a generator one at a time.
type stream struct {
	philox
	block [4]uint32
	left  int

	// A block makes two doubles of one distribution. The second is used first, and the first waits here.
	spareUniform, spareNormal float64
	hasUniform, hasNormal     bool
}

func (s *stream) word() uint32 {
	if s.left == 0 {
		s.block[0], s.block[1], s.block[2], s.block[3] = s.next()
		s.left = len(s.block)
	}
	s.left--
	return s.block[len(s.block)-1-s.left]
}

func (s *stream) uniform() float64 {
	if s.hasUniform = !s.hasUniform; !s.hasUniform {
		return s.spareUniform
	}
	a, b, c, d := s.next()
	s.spareUniform = unit64(a, b)
	return unit64(c, d)
}

func (s *stream) normal() (x float64) {
	if s.hasNormal = !s.hasNormal; !s.hasNormal {
		return s.spareNormal
	}
	s.spareNormal, x = normals64(s.next())
	return x
}
