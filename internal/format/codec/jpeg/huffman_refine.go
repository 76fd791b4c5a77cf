package jpeg

import "math/bits"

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
		if s.plain != nil {
			if ahead, corrections = s.refineCommon(code, b, mask, ahead, corrections); ahead == 0 || s.emptyBlocks > 0 {
				break
			}
		}
		symbol, sign := s.coefficient(code, 1)
		if symbol&15 == 0 && symbol != sixteenZeros {
			s.emptyBlocks = 1<<(symbol>>4) + s.read(symbol>>4)
			break
		}
		zeros := ahead &^ known
		for range symbol >> 4 {
			zeros &= zeros - 1
		}
		k, fresh := uint(bits.TrailingZeros64(zeros)), int16(sign<<(s.shift&15))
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

// refineCommon is the first loop of refineAC for plain data. It stops before a symbol that is long, or reaches far.
func (s *huffmanScan) refineCommon(code *huffman, b *block, mask *uint64, ahead, corrections uint64) (_, _ uint64) {
	const near = 32 // coefficients
	known := *mask
	for ahead != 0 {
		s.topUp()
		entry := uint(code.lookup[s.bits>>(64-lookupBits)])
		rest, run := s.bits<<(entry>>8&63), entry>>4&15
		if entry&15 == 0 {
			if entry != 0 && run < 15 {
				s.emptyBlocks = int32((rest>>1 | 1<<63) >> (63 - run))
				s.drop(entry>>8 + run)
			}
			break
		}
		zeros := ahead &^ known
		zeros &= zeros - uint64(run+15)>>4 // Most runs are short, and pass without a branch.
		zeros &= zeros - uint64(run+14)>>4
		zeros &= zeros - uint64(run+13)>>4
		zeros &= zeros - uint64(run+12)>>4
		for ; run > 4; run-- {
			zeros &= zeros - 1
		}
		place := zeros & -zeros
		n := uint(bits.OnesCount64(known & ahead & (place - 1)))
		if place == 0 || n > near {
			break
		}
		b[zigzag[bits.TrailingZeros64(place)&63]&63] = (int16(rest>>63)*2 - 1) << (s.shift & 15)
		corrections = corrections<<(n&63) | rest<<1>>1>>((63-n)&63)
		s.drop(entry>>8 + 1 + n)
		*mask, ahead = *mask|place, ahead&-(place<<1)
	}
	return ahead, corrections
}
