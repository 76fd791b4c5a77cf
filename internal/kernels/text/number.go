package text

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/kernels/internal/short"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	define("StringToNumber", op.LikeInput(0), op.ByType("out_type", op.Kernels{
		dense.Float32: toNumber(parseFloat32), dense.Float64: toNumber(parseFloat64),
		dense.Int32: toInteger[int32](), dense.Int64: toInteger[int64](),
		dense.Uint32: toInteger[uint32](), dense.Uint64: toInteger[uint64](),
	}))
	define("AsString", op.LikeInput(0), asString)
}

func toNumber[T dense.Float](parse func(string) (T, bool)) op.Kernel {
	return inTiles(func(c *op.Call, out []T, in []string) error {
		for i, s := range in {
			checkLong(c, s)
			var ok bool
			if out[i], ok = parse(s); !ok {
				return notValid(s, dense.DTypeOf[T]())
			}
		}
		return nil
	})
}

func toInteger[T dense.Integer]() op.Kernel {
	return inTiles(func(c *op.Call, out []T, in []string) error {
		for i := shortInts(out, in); i < len(in); i += 1 + shortInts(out[i+1:], in[i+1:]) {
			checkLong(c, in[i])
			var ok bool
			if out[i], ok = parseInt[T](in[i]); !ok {
				return notValid(in[i], dense.DTypeOf[T]())
			}
		}
		return nil
	})
}

// shortInts reads numbers of up to 8 characters until it meets anything else, and returns how many it read.
//
//go:noinline
func shortInts[T dense.Integer](out []T, in []string) int {
	out = out[:len(in)]
	for i, s := range in {
		if uint(len(s)-1) >= 8 {
			return i
		}
		w, minus := short.Peek(s), uint64(0)
		if s[0] == '-' {
			minus = 1
		}
		v, ok := valueOfDigits(w>>(8*minus), len(s)-int(minus))
		if !ok || (^T(0) > 0 && minus != 0) {
			return i
		}
		out[i] = T(v ^ -minus + minus)
	}
	return len(in)
}

func notValid(s string, dtype dense.DType) error {
	return status.Invalidf("%s is not a valid %s", excerpt(s), dtype)
}

// Parse sets element i of dst, which holds strings or real numbers of 32 or 64 bits, to what s spells. A number may
// have white space around it.
func Parse(dst dense.Tensor, i int, s string) error {
	if !parse(&dst, i, s) {
		return notValid(s, dst.DType())
	}
	return nil
}

func parse(dst *dense.Tensor, i int, s string) (ok bool) {
	switch dst.DType() {
	case dense.String:
		strs(*dst)[i], ok = s, true
	case dense.Float32:
		dense.Data[float32](*dst)[i], ok = parseFloat32(s)
	case dense.Float64:
		dense.Data[float64](*dst)[i], ok = parseFloat64(s)
	case dense.Int32:
		dense.Data[int32](*dst)[i], ok = parseInt[int32](s)
	case dense.Int64:
		dense.Data[int64](*dst)[i], ok = parseInt[int64](s)
	case dense.Uint32:
		dense.Data[uint32](*dst)[i], ok = parseInt[uint32](s)
	case dense.Uint64:
		dense.Data[uint64](*dst)[i], ok = parseInt[uint64](s)
	}
	return ok
}

// holds reports whether T has the number v, which was read from s. An unsigned type takes no minus, even before 0.
func holds[T dense.Integer](v int64, s string) bool {
	return int64(T(v)) == v && (^T(0) < 0 || s[0] != '-')
}

func parseInt[T dense.Integer](s string) (T, bool) {
	if v, ok := shortInt(s); ok {
		return T(v), holds[T](v, s)
	}
	if s = trimSpace(s); ^T(0) < 0 {
		v, err := strconv.ParseInt(s, 10, 64)
		return T(v), err == nil && int64(T(v)) == v
	}
	v, err := strconv.ParseUint(strings.TrimPrefix(s, "+"), 10, 64)
	return T(v), err == nil && uint64(T(v)) == v
}

func parseFloat32(s string) (float32, bool) {
	v, ok := shortFloat(s)
	if !ok || betweenFloat32s(v) {
		v, ok = parseFloat(trimSpace(s), 32)
	}
	return float32(v), ok
}

func parseFloat64(s string) (float64, bool) {
	if v, ok := shortFloat(s); ok {
		return v, true
	}
	return parseFloat(trimSpace(s), 64)
}

// parseFloat reads C's syntax. Unlike Go's, it has no underscores, allows NaN a sign and hexadecimal numbers no
// exponent, and overflows to infinity.
func parseFloat(s string, bits int) (float64, bool) {
	v, err := strconv.ParseFloat(s, bits)
	if errors.Is(err, strconv.ErrSyntax) && s != "" {
		if (s[0] == '-' || s[0] == '+') && strings.EqualFold(s[1:], "nan") {
			v, err = math.NaN(), nil
		} else {
			v, err = strconv.ParseFloat(s+"p0", bits)
		}
	}
	return v, !errors.Is(err, strconv.ErrSyntax) && !strings.Contains(s, "_")
}

// conversion is one directive of C's printf.
type conversion struct {
	flag             string
	width, precision int
	verb             byte // for floats
}

// maxWidth keeps a width or a precision within what fmt takes.
const maxWidth = 1_000_000

func asString(n *op.Node) (op.Kernel, error) {
	dtype, scientific, shortest := n.Type("T"), n.Bool("scientific"), n.Bool("shortest")
	f := &conversion{flag: n.Str("fill"), width: max(n.Int("width"), 0), precision: n.Int("precision"), verb: 'f'}
	exact := !dtype.IsFloat() && !dtype.IsComplex() && dtype != dense.String
	switch {
	case exact && (scientific || shortest || f.precision >= 0):
		return nil, status.Invalidf("precision, scientific and shortest do not apply to %s", dtype)
	case len(f.flag) > 1 || !strings.Contains(" +-0#", f.flag):
		return nil, status.Invalidf(`fill is %q, and must be empty or one character of " +-0#"`, f.flag)
	case max(f.width, f.precision) > maxWidth:
		return nil, status.Invalidf("width %d and precision %d must not exceed %d", f.width, f.precision, maxWidth)
	case scientific && shortest:
		return nil, status.Invalidf("scientific and shortest cannot both be set")
	case scientific:
		f.verb = 'e'
	case shortest:
		f.verb = 'g'
	}
	if f.precision < 0 && dtype != dense.String {
		f.precision = 6
	}
	switch {
	case dtype == dense.String && f.width == 0:
		return identity, nil
	case dtype == dense.String:
		return formatEach(f, dtype, f.appendText), nil
	case dtype.IsFloat():
		return formatEach(f, dense.Float64, f.appendFloat), nil
	case dtype.IsComplex():
		return formatEach(f, dense.Complex128, func(text []byte, v complex128) []byte {
			text = f.appendFloat(append(text, '('), real(v))
			return append(f.appendFloat(append(text, ','), imag(v)), ')')
		}), nil
	case dtype.IsInteger() && dtype != dense.Uint64 && f.width == 0 && f.flag == "":
		return formatEach(f, dense.Int64, appendInt), nil
	case dtype.IsUnsigned():
		f.flag = strings.Trim(f.flag, " +") // C gives these no sign
		return formatEach(f, dense.Uint64, func(text []byte, v uint64) []byte {
			return f.pad(appendDigits(text, v), len(text), '0')
		}), nil
	case dtype.IsInteger():
		return formatEach(f, dense.Int64, func(text []byte, v int64) []byte {
			return f.pad(appendInt(text, v), len(text), '0')
		}), nil
	case dtype == dense.Bool:
		return func(c *op.Call) error {
			out, words := strs(c.Output(0)), [2]string{"false", "true"}
			for i, v := range c.In[0].Bytes() {
				out[i] = words[v&1]
			}
			return nil
		}, nil
	}
	return formatEach(f, dtype, func(text []byte, v any) []byte {
		return append(text, dense.Box(dtype, v).String()...)
	}), nil
}

func formatEach[T any](f *conversion, wide dense.DType, format func([]byte, T) []byte) op.Kernel {
	return func(c *op.Call) error {
		checkSize(c.In[0].Len(), max(f.width, f.precision))
		in := dense.Data[T](c.Convert(c.In[0], wide))
		return write(c, strs(c.Output(0)), 16+f.width+max(f.precision, 0), func(w *writer, lo, hi int) error {
			for _, v := range in[lo:hi] {
				w.text = format(w.text, v)
				w.end()
			}
			return nil
		})
	}
}

func (f *conversion) appendFloat(text []byte, v float64) []byte {
	start := len(text)
	switch word := nonFinite(v); {
	case word != "":
		return f.pad(append(text, word...), start, ' ')
	case f.flag == "#":
		text = fmt.Appendf(text, "%#.*"+string(f.verb), f.precision, v)
	case f.verb == 'f':
		text = appendFixed(text, v, f.precision)
	default:
		text = strconv.AppendFloat(text, v, f.verb, f.precision, 64)
	}
	return f.pad(text, start, '0')
}

// nonFinite spells an infinity or a NaN as C does, and gives "" for any other number.
func nonFinite(v float64) (word string) {
	switch {
	case math.IsNaN(v):
		word = "nan"
	case math.IsInf(v, 0):
		word = "inf"
	default:
		return ""
	}
	if math.Signbit(v) {
		return "-" + word
	}
	return word
}

// pad applies the flag and the width to the number at text[start:]. Zero is what the flag 0 fills with.
func (f *conversion) pad(text []byte, start int, zero byte) []byte {
	if f.width == 0 && f.flag == "" {
		return text
	}
	negative := text[start] == '-'
	switch {
	case !negative && (f.flag == "+" || f.flag == " "):
		text = insert(text, start, 1, f.flag[0])
	case f.flag == "0" && zero == '0':
		gap := f.width - (len(text) - start)
		if negative {
			start++
		}
		return insert(text, start, gap, zero)
	}
	return f.align(text, start)
}

func (f *conversion) appendText(text []byte, s string) []byte {
	if f.precision >= 0 {
		s = s[:min(f.precision, len(s))]
	}
	return f.align(append(text, s...), len(text))
}

func (f *conversion) align(text []byte, start int) []byte {
	gap := f.width - (len(text) - start)
	if f.flag == "-" {
		start = len(text)
	}
	return insert(text, start, gap, ' ')
}

// insert puts n copies of a byte before text[at:], or none if n is negative.
func insert(text []byte, at, n int, b byte) []byte {
	if n > 0 {
		text = append(text, make([]byte, n)...)
		copy(text[at+n:], text[at:])
		for i := range n {
			text[at+i] = b
		}
	}
	return text
}
