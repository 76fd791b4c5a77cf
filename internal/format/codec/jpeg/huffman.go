package jpeg

import (
	"bytes"
	"encoding/binary"
	"sync"
)

// lookupBits is the length of the codes that one look-up decodes.
const lookupBits = 9

// huffman is a canonical Huffman code.
type huffman struct {
	lookup  [1 << lookupBits]uint16 // length<<8 | symbol, or 0 for a longer code
	limit   [17]uint32              // by length: the first code that is too great
	offset  [17]int32               // by length: from a code to its index in symbols
	symbols []byte
	pairs   *pairTable
}

// typicalCodes are the typical tables, which most files use, by class and index.
var typicalCodes = sync.OnceValue(func() (codes [2][2]*huffman) {
	for index := range 2 {
		codes[0][index], codes[1][index] = newHuffman(typicalHuffmans[0][index]), newHuffman(typicalHuffmans[1][index])
		codes[1][index].pairs = codes[1][index].newPairs()
	}
	return codes
})

// huffmanFor is newHuffman, with pairs if they are wanted or there already.
func huffmanFor(spec []byte, pairs bool) *huffman {
	for i := range 4 {
		if bytes.Equal(spec, typicalHuffmans[i/2][i%2]) {
			return typicalCodes()[i/2][i%2]
		}
	}
	h := newHuffman(spec)
	if h != nil && pairs {
		h.pairs = h.newPairs()
	}
	return h
}

// newHuffman reads the 16 counts of codes and the symbols. It returns nil if there are too many codes.
func newHuffman(spec []byte) *huffman {
	h, code, index := &huffman{symbols: spec[16:], pairs: &noPairs}, 0, 0
	for length := 1; length <= 16; length++ {
		count := int(spec[length-1])
		if code+count >= 1<<length { // No code may be all ones.
			return nil
		}
		h.limit[length], h.offset[length] = uint32(code+count), int32(index-code)
		for i := 0; length <= lookupBits && i < count<<(lookupBits-length); i++ {
			h.lookup[code<<(lookupBits-length)+i] = uint16(length<<8) | uint16(h.symbols[index+i>>(lookupBits-length)])
		}
		code, index = (code+count)<<1, index+count
	}
	return h
}

// longEntry stands in for the look-up of a long code in the highest bits. An unknown one is 17 bits for the symbol 0.
func (h *huffman) longEntry(bits uint64) uint {
	for length := uint(lookupBits + 1); length <= 16; length++ {
		if code := uint32(bits >> ((64 - length) & 63)); code < h.limit[length] {
			return length<<8 | uint(h.symbols[int32(code)+h.offset[length]])
		}
	}
	return 17 << 8
}

// bitReader reads coded data, and then zeros once it meets a marker. Data that ends with a marker is made plain at once.
// In other data it reads ahead just when and as far as libjpeg does on a 64-bit machine, since that decides at which unit
// a file is found to be cut short.
type bitReader struct {
	*source
	bits    uint64 // the next ones are the highest
	count   uint   // how many of bits are set
	padding uint   // how many zeros were made up
	eager   uint   // if not 0, six bytes are read whenever count is below this

	plain []byte // all the data up to the marker without its escapes, and plainPadding zeros; or nil
	taken uint   // how many bytes of it have been read, which goes on past its end
}

const plainPadding = 8

// starved reports whether bits were read that the file does not have.
func (r *bitReader) starved() bool {
	if r.plain != nil {
		return r.padding+8*(r.taken+plainPadding) > r.count+8*uint(len(r.plain))
	}
	return r.padding > r.count
}

// topUp fills the buffer to 56 bits or more from plain data. The bits after those are right too.
func (r *bitReader) topUp() {
	r.bits |= binary.BigEndian.Uint64(r.plain[min(r.taken, uint(len(r.plain)-plainPadding)):]) >> (r.count & 63)
	r.taken += (63 - r.count) >> 3
	r.count |= 56
}

func (r *bitReader) drop(n uint) { r.bits, r.count = r.bits<<(n&63), r.count-n }

func (r *bitReader) fill() {
	if r.plain != nil {
		r.topUp()
		return
	}
	n := (64 - r.count) / 8
	if r.eager != 0 {
		n = 6
	}
	for range n {
		r.bits |= uint64(r.coded()) << (56 - r.count)
		if r.count += 8; r.marker != 0 {
			r.padding += 8
		}
	}
}

// shiftOut returns the next n bits, which must be in the buffer.
func (r *bitReader) shiftOut(n uint) int32 {
	v := int32(r.bits >> 1 >> ((63 - n) & 63))
	r.drop(n)
	return v
}

func (r *bitReader) read(n uint) int32 {
	if r.count < n {
		r.fill()
	}
	return r.shiftOut(n)
}

// symbol decodes a symbol, which is 0 for an unknown code.
func (r *bitReader) symbol(h *huffman) uint {
	if r.count < max(8, r.eager) {
		r.fill()
	}
	if entry := uint(h.lookup[r.bits>>(64-lookupBits)]); entry>>8-1 < r.count {
		r.drop(entry >> 8)
		return entry & 0xff
	}
	code := r.read(lookupBits)
	for length := lookupBits; length <= 16; length++ {
		if uint32(code) < h.limit[length] {
			return uint(h.symbols[code+h.offset[length]])
		}
		code = code<<1 | r.read(1)
	}
	return 0
}

// signed returns the number whose magnitude has n bits.
func (r *bitReader) signed(n uint) int32 {
	if r.count < max(n, r.eager) {
		r.fill()
	}
	v := extend(r.bits, n)
	r.drop(n)
	return v
}

// coefficient decodes a symbol, and the number after it, whose magnitude has no more than so many bits.
func (r *bitReader) coefficient(h *huffman, most uint) (symbol uint, v int32) {
	if r.plain != nil {
		r.topUp()
		entry := uint(h.lookup[r.bits>>(64-lookupBits)])
		if entry == 0 {
			entry = h.longEntry(r.bits)
		}
		n := min(entry&15, most)
		v = extend(r.bits<<(entry>>8&63), n)
		r.drop(entry>>8 + n)
		return entry & 0xff, v
	}
	if symbol = r.symbol(h); symbol&15 != 0 {
		v = r.signed(min(symbol&15, most))
	}
	return symbol, v
}

// append returns bits followed by the next n, of which there may be up to 63.
func (r *bitReader) append(bits uint64, n uint) uint64 {
	for ; n > r.count; r.fill() {
		bits, n = bits<<(r.count&63)|r.bits>>1>>((63-r.count)&63), n-r.count
		r.bits, r.count = r.bits<<r.count, 0
	}
	bits = bits<<(n&63) | r.bits>>1>>((63-n)&63)
	r.drop(n)
	return bits
}
