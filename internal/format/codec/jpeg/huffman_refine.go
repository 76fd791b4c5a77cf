package jpeg

import (
	"math/bits"
	"sync"
)

// A progressive scan keeps a mask for each block, with a bit for each coefficient that is not zero, in the order of the
// file. So it need not look at the others.

// setAC stores coefficient k, or the last if a damaged file runs past it.
func setAC(b *block, mask *uint64, k uint, v int16) {
	k = min(k, 63)
	if b[zigzag[k]&63], *mask = v, *mask|1<<k; v == 0 {
		*mask &^= 1 << k
	}
}

func (s *huffmanScan) startAC(code *huffman, b *block, mask *uint64) {
	for k := s.first; k <= s.last; k++ {
		symbol, v := s.coefficient(code, 15)
		if k += symbol >> 4; symbol&15 != 0 {
			setAC(b, mask, k, int16(v<<(s.shift&15)))
		} else if symbol != sixteenZeros {
			s.emptyBlocks = 1<<(symbol>>4) + s.read(symbol>>4) - 1
			return
		}
	}
}

// refineAC reads one more bit of each coefficient that is not zero, and those that are new. The former are spread
// between the symbols of the latter, and are gathered so that one loop applies them.
func (s *huffmanScan) refineAC(code *huffman, b *block, mask *uint64) {
	known := *mask & s.band
	ahead, corrections, beyond := s.band, uint64(0), int16(0)
	for ahead != 0 && s.emptyBlocks == 0 {
		symbol, sign := s.coefficient(code, 1)
		if symbol&15 == 0 && symbol != sixteenZeros {
			s.emptyBlocks = 1<<(symbol>>4) + s.read(symbol>>4)
			break
		}
		k, fresh := s.places.nth(ahead&^known, symbol>>4), int16(sign<<(s.shift&15))
		passed := ahead & (1<<k - 1)
		corrections = s.append(corrections, uint(bits.OnesCount64(known&passed)))
		if ahead = (ahead ^ passed) &^ (1 << k); k == 64 {
			beyond = fresh
		} else if fresh != 0 {
			b[zigzag[k&63]&63], *mask = fresh, *mask|1<<(k&63)
		}
	}
	if s.emptyBlocks > 0 {
		corrections = s.append(corrections, uint(bits.OnesCount64(known&ahead)))
		s.emptyBlocks--
	}
	corrections <<= (64 - bits.OnesCount64(known)) & 63
	for step := int16(1) << (s.shift & 15); known != 0; known, corrections = known&(known-1), corrections<<1 {
		v := &b[zigzag[bits.TrailingZeros64(known)&63]&63]
		added, negative := step&int16(int64(corrections)>>63)&^*v, *v>>15
		*v += added ^ negative - negative
	}
	if beyond != 0 {
		setAC(b, mask, s.last+1, beyond)
	}
}

// bitPlaces gives the place of each set bit of a byte, from the lowest.
type bitPlaces [256][8]uint8

var allBitPlaces = sync.OnceValue(func() *bitPlaces {
	t := new(bitPlaces)
	for v := range t {
		for n, rest := 0, uint(v); rest != 0; n, rest = n+1, rest&(rest-1) {
			t[v][n] = uint8(bits.TrailingZeros(rest))
		}
	}
	return t
})

// nth returns the place of the set bit that has n below it, or 64.
func (t *bitPlaces) nth(mask uint64, n uint) uint {
	for mask != 0 {
		at := uint(bits.TrailingZeros64(mask)) & 63
		low := uint8(mask >> at)
		count := uint(bits.OnesCount8(low))
		if n < count {
			return at + uint(t[low][n&7])
		}
		mask, n = mask&^(0xff<<at), n-count
	}
	return 64
}
