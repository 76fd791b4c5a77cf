package restjson

import (
	"bytes"
	"math"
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

func (s *scanner) number() (n number) {
	s.peek()
	data, start := s.data, s.pos
	i := start
	if i < len(data) && data[i] == '-' {
		n.negative, i = true, i+1
	}
	first := i
	i, n.mantissa = digits(data, i, 0)
	count := i - first
	if count == 0 && (s.acceptWord("NaN") || s.acceptWord("Infinity") || s.acceptWord("-Infinity")) {
		return number{text: data[start:s.pos]}
	}
	valid := count == 1 || count > 1 && data[first] != '0'
	if valid && data[first] == '0' {
		count = 0
	}
	if n.integer = true; i < len(data) && data[i] == '.' {
		point := i + 1
		i, n.mantissa = digits(data, point, n.mantissa)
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
		s.expected("a number")
		return number{}
	}
	n.text, s.pos = data[start:i], i
	return n
}

// digits appends the digits from data[i] on to value, which may wrap around.
func digits(data []byte, i int, value uint64) (int, uint64) {
	for ; i < len(data) && data[i]-'0' <= 9; i++ {
		value = value*10 + uint64(data[i]-'0')
	}
	return i, value
}

func view(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

var powersOfTen = [maxShortDigits + 1]float64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19,
}

// float returns a value that converts to the float of the given width that is nearest to n.
func (s *scanner) float(n *number, bits int) float64 {
	if n.short {
		// The quotient is correctly rounded if the mantissa is exact, and else within two units. Rounding it again to
		// 32 bits is right unless it is that close to half way between two of those.
		f := float64(n.mantissa) / powersOfTen[n.decimals]
		const half, margin = 1 << 28, 4
		fromHalf := math.Float64bits(f)&(2*half-1) - (half - margin)
		if bits == 32 && fromHalf > 2*margin || bits == 64 && n.mantissa < 1<<53 {
			if n.negative {
				return -f
			}
			return f
		}
	}
	f, err := strconv.ParseFloat(view(n.text), bits)
	if err != nil {
		s.fail("%.40s is out of the range of float%d", n.text, bits)
	}
	return f
}

// integer returns the two's complement of n, which must fit the given type.
func (s *scanner) integer(n *number, bits int, signed bool) uint64 {
	if !n.integer {
		s.fail("%.40s is not an integer", n.text)
		return 0
	}
	size, fits := n.mantissa, true
	if !n.short {
		var err error
		size, err = strconv.ParseUint(view(bytes.TrimPrefix(n.text, []byte("-"))), 10, 64)
		fits = err == nil
	}
	limit, kind := uint64(math.MaxUint64)>>(64-bits), "uint"
	if signed {
		if limit, kind = limit/2, "int"; n.negative {
			limit++
		}
	} else if n.negative {
		limit = 0
	}
	if !fits || size > limit {
		s.fail("%.40s is out of the range of %s%d", n.text, kind, bits)
	}
	if n.negative {
		return -size
	}
	return size
}

// AppendFloat appends a float of the given width as TensorFlow Serving prints it: with 6 digits if they read back
// exactly, or else with all that the width needs, and never as an integer.
func AppendFloat(dst []byte, f float64, bits int) []byte {
	switch {
	case math.IsNaN(f):
		return append(dst, "NaN"...)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	}
	start := len(dst)
	dst = strconv.AppendFloat(dst, f, 'g', 6, bits)
	if back, err := strconv.ParseFloat(view(dst[start:]), bits); err != nil || back != f {
		precision := 17
		if bits == 32 {
			precision = 9
		}
		dst = strconv.AppendFloat(dst[:start], f, 'g', precision, bits)
	}
	if !bytes.ContainsAny(dst[start:], ".e") {
		dst = append(dst, ".0"...)
	}
	return dst
}
