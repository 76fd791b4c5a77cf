package text

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

// Words of eight equal bytes, for looking at that many at once.
const (
	lowBits  = 0x0101010101010101
	highBits = 0x80 * lowBits
)

// view returns the bytes of s, which must not be changed.
func view(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// word returns the first eight bytes of s.
func word(s string) uint64 { return binary.LittleEndian.Uint64(view(s)) }

func isASCII(s string) bool {
	var seen uint64
	for ; len(s) >= 8; s = s[8:] {
		seen |= word(s)
	}
	for i := range len(s) {
		seen |= uint64(s[i])
	}
	return seen&highBits == 0
}

// countCharacters counts the bytes that do not continue a character of UTF-8.
func countCharacters(s string) int {
	continuing := func(w uint64) uint64 { return w &^ (w << 1) & highBits }
	n := len(s)
	if n < 8 {
		for i := range len(s) {
			n -= int(continuing(uint64(s[i])) >> 7)
		}
		return n
	}
	if last := word(s[n-8:]) >> (64 - n%8*8); last&highBits != 0 {
		n -= bits.OnesCount64(continuing(last))
	}
	for ; len(s) >= 32; s = s[32:] {
		a, b, c, d := word(s), word(s[8:]), word(s[16:]), word(s[24:])
		if (a|b|c|d)&highBits != 0 {
			n -= bits.OnesCount64(continuing(a) | continuing(b)>>1 | continuing(c)>>2 | continuing(d)>>3)
		}
	}
	for ; len(s) >= 8; s = s[8:] {
		n -= bits.OnesCount64(continuing(word(s)))
	}
	return n
}

// flipCase changes the case of the 26 letters from first on.
func flipCase(text []byte, first byte) {
	from, past := uint64(0x80-first)*lowBits, uint64(0x80-first-26)*lowBits
	flip := func(b []byte) {
		w := binary.LittleEndian.Uint64(b)
		low := w &^ highBits
		binary.LittleEndian.PutUint64(b, w^((low+from)&^((low+past)|w)&highBits)>>2)
	}
	for ; len(text) >= 32; text = text[32:] {
		flip(text)
		flip(text[8:])
		flip(text[16:])
		flip(text[24:])
	}
	for ; len(text) >= 8; text = text[8:] {
		flip(text)
	}
	for i, b := range text {
		if b-first < 26 {
			text[i] ^= 'a' ^ 'A'
		}
	}
}

// byteSet holds 1 for the bytes that belong to a set, and 0 for the others.
type byteSet [256]uint8

func setOf(members string) (set byteSet) {
	for i := range len(members) {
		set[members[i]] = 1
	}
	return set
}

// marks returns a bit for each of the first 64 bytes of s, which is set for a member. Going through those bits takes
// no branch that depends on the text.
func (set *byteSet) marks(s string) (marks uint64) {
	s = s[:min(len(s), 64)]
	i := len(s)
	for ; i%8 != 0; i-- {
		marks = 2*marks + uint64(set[s[i-1]])
	}
	for ; i >= 8; i -= 8 {
		b := s[i-8 : i]
		pair := func(i int) uint64 { return uint64(set[b[i]]) + 2*uint64(set[b[i+1]]) }
		marks = marks<<8 + (pair(0) + 4*pair(2)) + (pair(4)+4*pair(6))<<4
	}
	return marks
}

var spaces = byteSet{' ': 1, '\t': 1, '\n': 1, '\v': 1, '\f': 1, '\r': 1}

func isSpace(b byte) bool { return spaces[b] != 0 }

func trimSpace(s string) string {
	for s != "" && isSpace(s[0]) {
		s = s[1:]
	}
	for s != "" && isSpace(s[len(s)-1]) {
		s = s[:len(s)-1]
	}
	return s
}
