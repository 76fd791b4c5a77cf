package jpeg

import "encoding/binary"

// lookupBits is the length of the codes that one look-up decodes.
const lookupBits = 9

// huffman is a canonical Huffman code.
type huffman struct {
	lookup  [1 << lookupBits]uint16 // length<<8 | symbol, or 0 for a longer code
	limit   [17]uint32              // by length: the first code that is too great
	offset  [17]int32               // by length: from a code to its index in symbols
	symbols []byte
}

// newHuffman reads the 16 counts of codes and the symbols. It returns nil if there are too many codes.
func newHuffman(spec []byte) *huffman {
	h, code, index := &huffman{symbols: spec[16:]}, 0, 0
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

// bitReader reads coded data, and then zeros once it meets a marker. It reads ahead just when and as far as libjpeg
// does on a 64-bit machine, since that decides at which unit a file is found to be cut short.
type bitReader struct {
	*source
	bits    uint64 // the next ones are the highest
	count   uint   // how many of bits are set
	padding uint   // how many zeros were made up
	eager   uint   // if not 0, six bytes are read whenever count is below this
}

// starved reports whether bits were read that the file does not have.
func (r *bitReader) starved() bool { return r.padding > r.count }

func (r *bitReader) fill() {
	n := (64 - r.count) / 8
	if r.eager != 0 {
		n = 6
	}
	if rest := r.data[r.at:]; len(rest) >= 8 && r.marker == 0 {
		const ones = 0x0101010101010101
		if word := binary.BigEndian.Uint64(rest); (^word-ones)&word&(ones<<7) == 0 { // No byte is 0xff.
			r.bits |= word >> (64 - 8*n) << (64 - 8*n - r.count)
			r.count, r.at = r.count+8*n, r.at+int(n)
			return
		}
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
	r.bits, r.count = r.bits<<(n&63), r.count-n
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
		r.shiftOut(entry >> 8)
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
	negative := int32(r.bits>>63) - 1
	return r.shiftOut(n) + negative&(1-1<<(n&15))
}
