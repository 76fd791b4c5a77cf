package tensorjson

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/bits"
	"strconv"
	"unsafe"
)

// number is a number as it was written.
type number struct {
	text     []byte
	negative bool
	integer  bool // it has neither a point nor an exponent
	short    bool // it is exactly mantissa × 10^-decimals
	mantissa uint64
	decimals int
}

const maxShortDigits = 19 // always fit in a uint64

func (s *Scanner) number() (n number) {
	s.Peek()
	data, start := s.data, s.Pos
	first := start + minus(data[start:])
	i, whole := digits(data, first, 0)
	n.negative, n.mantissa = first > start, whole
	count := i - first
	if count == 0 && (s.AcceptWord("NaN") || s.AcceptWord("Infinity") || s.AcceptWord("-Infinity")) {
		return number{text: data[start:s.Pos]}
	}
	if i == start && s.Lenient {
		return s.numberLike()
	}
	valid := count == 1 || count > 1 && data[first] != '0'
	if valid && data[first] == '0' {
		count = 0
	}
	if n.integer = true; i < len(data) && data[i] == '.' {
		point := i + 1
		i, n.mantissa = manyDigits(data, point, n.mantissa)
		n.integer, n.decimals, valid = false, i-point, valid && i > point
	}
	if n.short = count+n.decimals <= maxShortDigits; i < len(data) && data[i]|0x20 == 'e' {
		if i++; i < len(data) && (data[i] == '+' || data[i] == '-') {
			i++
		}
		end, _ := digits(data, i, 0)
		n.integer, n.short, valid, i = false, false, valid && end > i, end
	}
	if !valid {
		s.Expected("a number")
		return number{}
	}
	n.text, s.Pos = data[start:i], i
	return n
}

// numberLike reads what a lenient scanner takes in place of a number.
func (s *Scanner) numberLike() number {
	switch {
	case s.AcceptWord("true"):
		return number{integer: true, short: true, mantissa: 1}
	case s.AcceptWord("false"):
		return number{integer: true, short: true}
	case s.AcceptWord("null"):
		s.Fail(`it is null: fill it in, with "NaN" if the model takes that`)
	case s.Peek() != '"':
		s.Expected("a number")
	default:
		text := bytes.TrimSpace(s.Text())
		if _, err := strconv.ParseFloat(view(text), 64); errors.Is(err, strconv.ErrSyntax) {
			s.Fail("%.40q is not a plain number such as -1234.5 or 1e-3", text)
		}
		size, negative := bytes.CutPrefix(text, []byte("-"))
		end, _ := digits(size, 0, 0)
		return number{text: text, negative: negative, integer: end == len(size)}
	}
	return number{}
}

// Number reads an integer, or else a number with a point or an exponent as a float32.
func (s *Scanner) Number() (i int64, f float32, isInteger bool) {
	n := s.number()
	if n.integer {
		return int64(s.integer(&n, 64, true)), 0, true
	}
	return 0, float32(s.float(&n, 32)), false
}

// digits appends the digits from data[i] on to value, which may wrap around.
func digits(data []byte, i int, value uint64) (int, uint64) {
	for ; i < len(data) && data[i]-'0' <= 9; i++ {
		value = value*10 + uint64(data[i]-'0')
	}
	return i, value
}

// manyDigits is digits for a run of unforeseeable length, which it reads eight at a time.
func manyDigits(data []byte, i int, value uint64) (int, uint64) {
	const each = 0x0101010101010101
	if len(data) < 8 {
		return digits(data, i, value)
	}
	for {
		at := min(i, len(data)-8)
		word := binary.LittleEndian.Uint64(data[at:])>>(8*uint(i-at)) ^ '0'*each
		n := bits.TrailingZeros64(((word+(0x80-10)*each)|word)&(0x80*each)) / 8
		word <<= 8 * uint(8-n)
		word = (word*10 + word>>8) & 0x00ff00ff00ff00ff
		word = (word*100 + word>>16) & 0x0000ffff0000ffff
		value, i = value*wholePowers[n]+(word*10000+word>>32)&0xffffffff, i+n
		if n < 8 || i == len(data) || data[i]-'0' > 9 {
			return i, value
		}
	}
}

var wholePowers = [9]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// minus returns the length of the sign that data starts with. It and withSign have no branch on that, since signs are
// as good as random.
func minus(data []byte) int {
	if len(data) == 0 {
		return 0
	}
	return int((uint64(data[0]^'-') - 1) >> 63)
}

func withSign(size float64, negative bool) float64 {
	var sign uint64
	if negative {
		sign = 1
	}
	return math.Float64frombits(math.Float64bits(size) | sign<<63)
}

func view(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

var powersOfTen = [maxShortDigits + 1]float64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19,
}

// ShortDecimal reads text such as -12.5 as strconv.ParseFloat does but sooner, unless it has an exponent or many digits.
func ShortDecimal(text string) (value float64, ok bool) {
	data := unsafe.Slice(unsafe.StringData(text), len(text))
	first, decimals := minus(data), 0
	end, mantissa := digits(data, first, 0)
	count := end - first
	if point := end + 1; end < len(data) && data[end] == '.' {
		end, mantissa = manyDigits(data, point, mantissa)
		decimals = end - point
	}
	if count += decimals; end < len(data) || count == 0 || count > maxShortDigits || mantissa >= 1<<53 {
		return 0, false
	}
	return withSign(float64(int64(mantissa))/powersOfTen[decimals], first > 0), true
}

// float returns a value that converts to the float of the given width that is nearest to n.
func (s *Scanner) float(n *number, width int) float64 {
	if n.short {
		// The quotient is correctly rounded if the mantissa is exact, and else within two units. Rounding it again to
		// 32 bits is right unless it is that close to half way between two of those.
		f := float64(n.mantissa) / powersOfTen[n.decimals]
		const half, margin = 1 << 28, 4
		fromHalf := math.Float64bits(f)&(2*half-1) - (half - margin)
		if width == 32 && fromHalf > 2*margin || width == 64 && n.mantissa < 1<<53 {
			return withSign(f, n.negative)
		}
	}
	f, err := strconv.ParseFloat(view(n.text), width)
	if err != nil {
		s.Fail("%.40s is out of the range of float%d", n.text, width)
	}
	return f
}

// integer returns the two's complement of n, which must fit the given type.
func (s *Scanner) integer(n *number, width int, signed bool) uint64 {
	if !n.integer && s.Lenient {
		if f := math.Abs(s.float(n, 64)); f == math.Trunc(f) && f < 1<<53 {
			n.integer, n.short, n.mantissa = true, true, uint64(f)
		}
	}
	if !n.integer {
		s.Fail("%.40s is not an integer", n.text)
		return 0
	}
	size, fits := n.mantissa, true
	if !n.short {
		var err error
		size, err = strconv.ParseUint(view(bytes.TrimPrefix(n.text, []byte("-"))), 10, 64)
		fits = err == nil
	}
	limit, kind := uint64(math.MaxUint64)>>(64-width), "uint"
	if signed {
		if limit, kind = limit/2, "int"; n.negative {
			limit++
		}
	} else if n.negative {
		limit = 0
	}
	if !fits || size > limit {
		s.Fail("%.40s is out of the range of %s%d", n.text, kind, width)
	}
	if n.negative {
		return -size
	}
	return size
}
