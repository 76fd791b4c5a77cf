package fuzztest

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strconv"
)

// awkward returns a number that is near old, small, or at the edge of a power of two.
func awkward(r *rand.Rand, old int64) int64 {
	switch r.IntN(4) {
	case 0:
		return old + r.Int64N(5) - 2
	case 1:
		return r.Int64N(7) - 3
	case 2:
		return r.Int64N(25) // which covers the dtypes
	}
	return (1<<pick(r, []int{7, 8, 15, 16, 20, 30, 31, 32, 40, 61, 62, 63}) - r.Int64N(2)) * pick(r, []int64{1, 1, -1})
}

// tokens are pieces that mean something in the text formats.
var tokens = []string{
	"", " ", "\n", "\t", "\r", "\x00", "\xff", ",", ";", ":", ":1", "^", "/", ".", "...", "-", "->", "\"", "'", "\\",
	"\\u", "\\ud800", "[", "]", "[]", "{", "}", "{}", "(", ")", "#", "null", "true", "NaN", "-Infinity", "1e999", "0x",
	`{"b64":""}`, "é", "\ufeff",
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

// damage returns a copy of data with one random change.
func damage(r *rand.Rand, data []byte) []byte {
	data = slices.Clone(data)
	if len(data) == 0 {
		return []byte(pick(r, tokens))
	}
	at := r.IntN(len(data))
	if r.IntN(8) == 0 { // headers matter most
		at %= 64
	}
	rest, span := data[at:], 1+r.IntN(min(len(data)-at, 16))
	n := r.IntN(16)
	if bytes.IndexByte(data, 0) >= 0 && r.IntN(3) > 0 { // binary formats seldom survive a change of length
		n %= 9
	}
	switch {
	case n < 3:
		data[at] ^= 1 << r.IntN(8)
	case n < 6:
		data[at] = byte(awkward(r, int64(data[at])))
	case n < 7:
		data[at] = pick(r, data)
	case n < 9:
		width := 2 << r.IntN(3)
		number := binary.LittleEndian.AppendUint64(nil, uint64(awkward(r, 0)))[:width]
		if r.IntN(3) == 0 {
			slices.Reverse(number)
		} else if len(data)%width == 0 { // perhaps an array
			rest = data[at-at%width:]
		}
		copy(rest, number)
	case n < 11:
		start := max(bytes.IndexFunc(rest, isDigit), 0)
		end := len(rest) - len(bytes.TrimLeftFunc(rest[start:], isDigit))
		return slices.Replace(data, at+start, at+end, strconv.AppendInt(nil, awkward(r, 0), 10)...)
	case n < 13:
		return slices.Replace(data, at, at+r.IntN(2), []byte(pick(r, tokens))...)
	case n < 14:
		return slices.Insert(data, r.IntN(len(data)), bytes.Repeat(rest[:span], pick(r, []int{1, 1, 2, 300}))...)
	case n < 15:
		return slices.Delete(data, at, at+span)
	default:
		return data[:at]
	}
	return data
}
