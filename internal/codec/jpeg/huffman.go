package jpeg

// lookupBits is the length of the codes that one look-up decodes.
const lookupBits = 9

// huffman is a canonical Huffman code.
type huffman struct {
	lookup  [1 << lookupBits]uint16 // length<<8 | symbol, or 0 for a longer code
	limit   [17]uint32              // by length: the first code that is too great
	offset  [17]int32               // by length: from a code to its index in symbols
	symbols []byte
}

// newHuffman reads the 16 counts of codes and the symbols. It returns the code and its size, or nil if it is malformed.
func newHuffman(spec []byte) (*huffman, int) {
	if len(spec) < 16 {
		return nil, 0
	}
	h, code, index := &huffman{symbols: spec[16:]}, 0, 0
	for length := 1; length <= 16; length++ {
		count := int(spec[length-1])
		if code+count > 1<<length || index+count > len(h.symbols) {
			return nil, 0
		}
		h.limit[length], h.offset[length] = uint32(code+count), int32(index-code)
		for i := 0; length <= lookupBits && i < count<<(lookupBits-length); i++ {
			h.lookup[code<<(lookupBits-length)+i] = uint16(length<<8) | uint16(h.symbols[index+i>>(lookupBits-length)])
		}
		code, index = (code+count)<<1, index+count
	}
	return h, 16 + index
}

// bitReader reads coded data, and then zeros once it meets a marker or the end.
type bitReader struct {
	data    []byte
	at      int
	bits    uint64 // the next ones are the highest
	count   uint   // how many of bits are set
	padding uint   // how many zeros were made up
}

// starved reports whether bits were read that the file does not have.
func (r *bitReader) starved() bool { return r.padding > r.count }

func (r *bitReader) fill() {
	for ; r.count <= 56; r.count += 8 {
		switch rest := r.data[r.at:]; {
		case len(rest) > 0 && rest[0] != 0xff:
			r.bits |= uint64(rest[0]) << (56 - r.count)
			r.at++
		case len(rest) > 1 && rest[1] == 0:
			r.bits |= 0xff << (56 - r.count)
			r.at += 2
		default:
			r.padding += 8
		}
	}
}

// take returns the next n bits, which must be in the buffer.
func (r *bitReader) take(n uint) int32 {
	v := int32(r.bits >> 1 >> ((63 - n) & 63))
	r.bits, r.count = r.bits<<(n&63), r.count-n
	return v
}

func (r *bitReader) bit() bool {
	if r.count == 0 {
		r.fill()
	}
	return r.take(1) != 0
}

// symbol decodes a symbol, which is 0 for an unknown code, and leaves at least 16 bits in the buffer.
func (r *bitReader) symbol(h *huffman) uint {
	if r.count < 32 {
		r.fill()
	}
	if entry := uint(h.lookup[r.bits>>(64-lookupBits)]); entry != 0 {
		r.take(entry >> 8)
		return entry & 0xff
	}
	for length := uint(lookupBits + 1); length <= 16; length++ {
		if uint32(r.bits>>(64-length)) < h.limit[length] {
			return uint(h.symbols[r.take(length)+h.offset[length]])
		}
	}
	r.take(16)
	return 0
}

// signed returns the number whose magnitude has n bits. It follows a symbol.
func (r *bitReader) signed(n uint) int32 {
	negative := int32(r.bits>>63) - 1
	return r.take(n) + negative&(1-1<<(n&15))
}
