package text

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
)

// The functions here convert the usual numbers exactly, in a few steps of integer arithmetic. They decline the rest,
// which go to package strconv.

var powersOfTen = [...]uint64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18,
}

// cutSign returns 1 and the rest if s starts with a minus, without a branch on that. s must not be empty.
func cutSign(s string) (minus uint64, rest string) {
	if s[0] == '-' {
		minus = 1
	}
	return minus, s[minus:]
}

// shortInt reads up to 18 digits, which may follow a minus.
func shortInt(s string) (v int64, ok bool) {
	if s == "" {
		return 0, false
	}
	minus, s := cutSign(s)
	for i := range len(s) {
		digit := s[i] - '0'
		if digit > 9 {
			return 0, false
		}
		v = 10*v + int64(digit)
	}
	return v ^ -int64(minus) + int64(minus), uint(len(s)-1) < 18
}

// valueOfDigits returns the number that the low n bytes of a word spell, if there are 1 to 8 and all are digits.
func valueOfDigits(w uint64, n int) (v uint64, ok bool) {
	v = (w ^ '0'*lowBits) << (uint(-8*n) & 63)
	ok = n > 0 && (v+(0x80-10)*lowBits|v)&highBits == 0
	v = v * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	v = v * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return v * (10000<<32 + 1) >> 32, ok
}

// shortFloat reads digits with an optional minus and point, if the number is a quotient of two that float64 holds.
func shortFloat(s string) (v float64, ok bool) {
	if s == "" || len(s) > len(powersOfTen) {
		return 0, false
	}
	minus, s := cutSign(s)
	var digits uint64
	i, places := 0, 0
	for ; i < len(s) && s[i]-'0' <= 9; i++ {
		digits = 10*digits + uint64(s[i]-'0')
	}
	if i == 0 {
		return 0, false
	}
	if i < len(s) && s[i] == '.' {
		places = len(s) - i - 1
		for i++; i < len(s) && s[i]-'0' <= 9; i++ {
			digits = 10*digits + uint64(s[i]-'0')
		}
	}
	v = float64(int64(digits)) / float64(int64(powersOfTen[places]))
	return math.Float64frombits(math.Float64bits(v) | minus<<63), i == len(s) && digits <= 1<<53
}

// betweenFloat32s reports whether v, in the normal range of float32, is halfway between two of those. Only then can
// rounding a number to float64 first change its nearest float32.
func betweenFloat32s(v float64) bool { return math.Float64bits(v)&(1<<29-1) == 1<<28 }

// appendFixed appends a finite number with so many places after the point.
func appendFixed(text []byte, v float64, places int) []byte {
	raw := math.Float64bits(v)
	shift := 1075 - int(raw>>52&0x7ff) // v is its mantissa over 2 to this power
	if places >= len(powersOfTen) || shift < 2 || shift > 127 || math.Abs(v)*float64(powersOfTen[places]) >= 1e18 {
		return strconv.AppendFloat(text, v, 'f', places, 64)
	}
	high, low := bits.Mul64(raw&(1<<52-1)|1<<52, powersOfTen[places])
	var halves, rest uint64
	if shift--; shift < 64 {
		halves, rest = high<<(64-shift)|low>>shift, low<<(64-shift)
	} else {
		halves, rest = high>>(shift-64), high<<(128-shift)|low
	}
	digits := halves>>1 + halves&(halves>>1|min(rest, 1))&1 // ties go to even
	text = append(text, '-')[:len(text)+int(raw>>63)]
	if places == 0 {
		return appendDigits(text, digits)
	}
	whole := digits / powersOfTen[places]
	text = appendDigits(text, whole)
	point := len(text)
	text = appendDigits(text, digits-(whole-1)*powersOfTen[places]) // the places, after a 1
	text[point] = '.'
	return text
}

func appendInt(text []byte, v int64) []byte {
	return appendDigits(append(text, '-')[:len(text)+int(uint64(v)>>63)], uint64(max(v, -v)))
}

// appendDigits appends v in decimal, and may spoil 7 bytes after it.
func appendDigits(text []byte, v uint64) []byte {
	const zeros = '0' * lowBits
	if v >= 1e8 {
		return binary.LittleEndian.AppendUint64(appendDigits(text, v/1e8), eightDigits(v%1e8)+zeros)
	}
	digits := eightDigits(v)
	leading := bits.TrailingZeros64(digits|1<<56) / 8
	return binary.LittleEndian.AppendUint64(text, (digits+zeros)>>(8*leading&63))[:len(text)+8-leading]
}

// eightDigits returns a byte for each digit of v, the first lowest. It halves all the groups of digits at once, with
// products that stand for divisions by 100 and by 10.
func eightDigits(v uint64) uint64 {
	high := uint64(uint32(v) / 1e4)
	v = high | (v-high*1e4)<<32
	high = v * 10486 >> 20 & 0x7f0000007f
	v = high | (v-high*100)<<16
	high = v * 103 >> 10 & 0x000f000f000f000f
	return high | (v-high*10)<<8
}
