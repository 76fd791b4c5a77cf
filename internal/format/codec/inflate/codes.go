package inflate

import "math/bits"

// An entry says what some bits stand for. From the lowest, it has their number in 8 bits, a second number in 4, its kind
// in 4 and a value in 16. It is zero for a long code or one that stands for nothing.
type entry uint32

const (
	isLiteral entry = 1 << (12 + iota) // the value holds as many bytes as the second number says
	isCopy                             // the value is a length or a distance, to which so many more bits add
	isEnd
)

func (e entry) length() uint { return uint(e) & 63 }
func (e entry) extra() uint  { return uint(e) >> 8 & 15 }
func (e entry) value() int   { return int(e >> 16) }

func newEntry(kind entry, value, extra int) entry { return kind | entry(value<<16|extra<<8) }

func literalEntry(symbol int) entry {
	switch n := symbol - 257; {
	case symbol < 256:
		return newEntry(isLiteral, symbol, 1)
	case symbol == 256:
		return isEnd
	case n < 4:
		return newEntry(isCopy, 3+n, 0)
	case n < 28:
		return newEntry(isCopy, 3+(4+n%4)<<(n/4-1), n/4-1)
	case n == 28:
		return newEntry(isCopy, longestMatch, 0)
	}
	return 0
}

func distanceEntry(n int) entry {
	switch {
	case n < 2:
		return newEntry(isCopy, 1+n, 0)
	case n < 30:
		return newEntry(isCopy, 1+(2+n%2)<<(n/2-1), n/2-1)
	}
	return 0
}

const (
	tableBits   = 11
	tableMask   = 1<<tableBits - 1
	longestCode = 15
	mostSymbols = 288
)

// code is a canonical Huffman code.
type code struct {
	table   [1 << tableBits]entry
	counts  [longestCode + 1]int // by length
	entries [mostSymbols]entry   // in the order of their codes
}

// set takes the length of each symbol's code, and reports whether they leave no code over or unused. An empty code and
// one of a single bit are allowed.
func (c *code) set(lengths []byte, meaning func(symbol int) entry) bool {
	c.counts = [longestCode + 1]int{}
	for _, length := range lengths {
		c.counts[length]++
	}
	var next [longestCode + 2]int
	unused := 1
	for length := 1; length <= longestCode; length++ {
		next[length+1], unused = next[length]+c.counts[length], 2*unused-c.counts[length]
	}
	if used := next[longestCode+1]; unused != 0 && (used > 1 || used != c.counts[1]) {
		return false
	}
	for symbol, length := range lengths {
		if length > 0 {
			c.entries[next[length]] = meaning(symbol) | entry(length)
			next[length]++
		}
	}
	c.table[0] = 0
	for length, word, entries := 1, 0, c.entries[:]; length <= tableBits; length, word = length+1, word<<1 {
		copy(c.table[1<<(length-1):], c.table[:1<<(length-1)])
		for _, e := range entries[:c.counts[length]] {
			c.table[bits.Reverse16(uint16(word))>>(16-length)] = e
			word++
		}
		entries = entries[c.counts[length]:]
	}
	return true
}

// pairLiterals lets an entry hold two literals where both fit.
func (c *code) pairLiterals() {
	for i := tableMask; i >= 0; i-- {
		e := c.table[i]
		second := c.table[i>>e.length()&tableMask]
		both := e + second>>16<<24 + second&0xfff
		if both.length()|uint(isLiteral&^(e&second)) <= tableBits {
			e = both
		}
		c.table[i] = e
	}
}

// symbol decodes one symbol, a bit at a time.
func (r *Reader) symbol(c *code) entry {
	if r.count < longestCode {
		r.topUp()
	}
	for length, offset, first := 1, 0, 0; length <= longestCode; length++ {
		if offset = 2*offset + int(r.bits>>(length-1)&1); offset < c.counts[length] {
			r.take(uint(length))
			return c.entries[first+offset]
		}
		offset, first = offset-c.counts[length], first+c.counts[length]
	}
	return 0
}

func fixedLengths() (literals, distances []byte) {
	lengths := make([]byte, 0, mostSymbols+32)
	for _, run := range [...]struct{ count, length int }{{144, 8}, {112, 9}, {24, 7}, {8, 8}, {32, 5}} {
		for range run.count {
			lengths = append(lengths, byte(run.length))
		}
	}
	return lengths[:mostSymbols], lengths[mostSymbols:]
}

func (r *Reader) useCodes(literals, distances []byte) error {
	if !r.literals.set(literals, literalEntry) || !r.distance.set(distances, distanceEntry) {
		return ErrCorrupt
	}
	// Pairs repay their cost only in a long stream, and one of short blocks must not pay it for each.
	const repaid, apart = 16 << 10, 2 << 10 // bytes of codes
	if r.inCodes = true; len(r.coded)-r.Used() >= repaid && r.Used() >= r.pairFrom {
		r.literals.pairLiterals()
		r.pairFrom = r.Used() + apart
	}
	return nil
}

// readCodes reads the codes of a block, whose lengths are coded themselves.
func (r *Reader) readCodes() error {
	var room [mostSymbols + 32]byte
	literals, distances, given := 257+r.take(5), 1+r.take(5), 4+r.take(4)
	for _, symbol := range []byte{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}[:given] {
		room[symbol] = byte(r.take(3))
	}
	if literals > 286 || distances > 30 || !r.distance.set(room[:19], literalEntry) {
		return ErrCorrupt
	}
	lengths := room[:0]
	for len(lengths) < literals+distances {
		e := r.symbol(&r.distance)
		length, count := byte(e.value()), 1
		switch {
		case e == 0 || (length == 16 && len(lengths) == 0):
			return ErrCorrupt
		case length == 16:
			length, count = lengths[len(lengths)-1], 3+r.take(2)
		case length == 17:
			length, count = 0, 3+r.take(3)
		case length == 18:
			length, count = 0, 11+r.take(7)
		}
		if len(lengths)+count > literals+distances {
			return ErrCorrupt
		}
		for range count {
			lengths = append(lengths, length)
		}
	}
	return r.useCodes(lengths[:literals], lengths[literals:])
}
