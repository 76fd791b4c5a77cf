package jpeg

import "encoding/binary"

// pairBits is how many bits one look-up in a pairTable takes in.
const pairBits = 11

// A pair is what one or two symbols of AC coefficients, with their magnitudes, do to a block that was empty. A symbol
// with no coefficient stores a zero, and a single one is repeated.
type pair struct {
	length        uint8 // in bits, plus endsBlock
	room          uint8 // It serves only after a coefficient below this, and so never if that is 0.
	first, second uint8 // how far on each coefficient is
	values        [2]int16
}

const endsBlock = 0x80

type pairTable [1 << pairBits]pair

// noPairs serves where there is too little data to repay a table.
var noPairs pairTable

// pairsAbove is the least data, in bytes, that repays them.
const pairsAbove = 8 << 10

// extend returns the number whose magnitude is the n highest bits.
func extend(bits uint64, n uint) int32 {
	return int32(bits>>1>>((63-n)&63)) + (int32(bits>>63)-1)&(1-1<<(n&15))
}

func (h *huffman) newPairs() *pairTable {
	t := new(pairTable)
	// each visits the symbols that fit in so many bits with their magnitudes.
	each := func(most uint, visit func(code, length uint, skip uint8, value int16, ends bool)) {
		for length, code := uint(1), uint(0); length <= most; length, code = length+1, code<<1 {
			for ; code < uint(h.limit[length]); code++ {
				symbol := h.symbols[int32(code)+h.offset[length]]
				n, skip := uint(symbol&15), symbol>>4+1
				ends := n == 0 && symbol != sixteenZeros
				if ends {
					skip = 1
				}
				for magnitude := uint(0); length+n <= most && magnitude < 1<<n; magnitude++ {
					visit(code<<n|magnitude, length+n, skip, int16(extend(uint64(magnitude)<<(64-n), n)), ends)
				}
			}
		}
	}
	fill := func(code, length uint, p pair, ends bool) {
		if p.length, p.room = uint8(length), 64-p.second; ends {
			p.length |= endsBlock
		}
		entries := t[code<<(pairBits-length) : (code+1)<<(pairBits-length)]
		for i := range entries {
			entries[i] = p
		}
	}
	each(pairBits, func(code, length uint, skip uint8, value int16, ends bool) {
		if fill(code, length, pair{first: skip, second: skip, values: [2]int16{value, value}}, ends); ends {
			return
		}
		each(pairBits-length, func(next, more uint, further uint8, second int16, ends bool) {
			fill(code<<more|next, length+more, pair{first: skip, second: skip + further, values: [2]int16{value, second}}, ends)
		})
	})
	return t
}

// wholeBlock decodes all the coefficients of a block that is empty, from plain data.
func (s *huffmanScan) wholeBlock(i int, b *block) {
	s.topUp()
	difference, ok := s.quickDC(s.codes[i][0])
	if !ok {
		_, difference = s.coefficient(s.codes[i][0], 15)
	}
	s.predicted[i] += difference
	b[0] = int16(s.predicted[i])
	for k, code := uint(0), s.codes[i][1]; k < 63; {
		if s.count < pairBits {
			s.topUp()
		}
		if k = s.pairs(code.pairs, b, k); k == 63 {
			return
		}
		symbol, v := s.coefficient(code, 15)
		if k += symbol>>4 + 1; symbol&15 != 0 {
			b[zigzag[k]&63] = int16(v)
		} else if symbol != sixteenZeros {
			return
		}
	}
}

// quickDC decodes a difference with a short code, from a buffer that is full.
func (r *bitReader) quickDC(h *huffman) (difference int32, ok bool) {
	entry := uint(h.lookup[r.bits>>(64-lookupBits)])
	difference = extend(r.bits<<(entry>>8&63), entry&15)
	r.drop(entry>>8 + entry&15)
	return difference, entry != 0
}

// pairs decodes what follows coefficient k for as long as the table serves. It returns the last coefficient that it
// reached, or 63 at the end of the block. At least pairBits must be in the buffer.
func (r *bitReader) pairs(table *pairTable, b *block, k uint) uint {
	plain, taken, bits, count := r.plain, r.taken, r.bits, r.count
	_, _ = table[0], b[0]
	for taken+8 <= uint(len(plain)) {
		i := bits >> (64 - pairBits)
		bits |= binary.BigEndian.Uint64(plain[taken:taken+8]) >> (count & 63)
		taken, count = taken+(count^63)>>3, count|56

		// One top-up serves two look-ups.
		if k >= uint(table[i].room) {
			break
		}
		length := uint(table[i].length)
		if bits, count, k = bits<<(length&63), count-length&63, table[i].store(b, k); length >= endsBlock {
			k = 63
			break
		}
		if i = bits >> (64 - pairBits); k >= uint(table[i].room) {
			break
		}
		length = uint(table[i].length)
		if bits, count, k = bits<<(length&63), count-length&63, table[i].store(b, k); length >= endsBlock {
			k = 63
			break
		}
	}
	r.taken, r.bits, r.count = taken, bits, count
	return k
}

// store sets the coefficients that follow k, and returns the last.
func (p *pair) store(b *block, k uint) uint {
	b[zigzag[(k+uint(p.first))&63]&63] = p.values[0]
	k += uint(p.second)
	b[zigzag[k&63]&63] = p.values[1]
	return k
}
