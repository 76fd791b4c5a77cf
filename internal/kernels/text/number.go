package text

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	define("StringToNumber", op.LikeInput(0), op.Always(func(c *op.Call) error {
		out := c.Output(0)
		for i, s := range strs(c.In[0]) {
			checkAt(c, i, s)
			if err := Parse(out, i, s); err != nil {
				return err
			}
		}
		return nil
	}))
	define("AsString", op.LikeInput(0), asString)
}

// Parse sets element i of dst, which holds strings or real numbers of 32 or 64 bits, to what s spells. A number may
// have white space around it.
func Parse(dst dense.Tensor, i int, s string) error {
	if dst.DType() == dense.String {
		strs(dst)[i] = s
		return nil
	}
	var err error
	switch digits := trimSpace(s); dst.DType() {
	case dense.Float32:
		err = parseFloat(&dense.Data[float32](dst)[i], digits, 32)
	case dense.Float64:
		err = parseFloat(&dense.Data[float64](dst)[i], digits, 64)
	case dense.Int32:
		var v int64
		v, err = strconv.ParseInt(digits, 10, 32)
		dense.Data[int32](dst)[i] = int32(v)
	case dense.Int64:
		dense.Data[int64](dst)[i], err = strconv.ParseInt(digits, 10, 64)
	case dense.Uint32:
		var v uint64
		v, err = strconv.ParseUint(strings.TrimPrefix(digits, "+"), 10, 32)
		dense.Data[uint32](dst)[i] = uint32(v)
	case dense.Uint64:
		dense.Data[uint64](dst)[i], err = strconv.ParseUint(strings.TrimPrefix(digits, "+"), 10, 64)
	default:
		err = strconv.ErrSyntax
	}
	if err != nil {
		return status.Invalidf("%s is not a valid %s", excerpt(s), dst.DType())
	}
	return nil
}

// parseFloat reads C's syntax. Unlike Go's, it has no underscores, allows NaN a sign and hexadecimal numbers no
// exponent, and overflows to infinity.
func parseFloat[T dense.Float](dst *T, s string, bits int) error {
	v, err := strconv.ParseFloat(s, bits)
	if errors.Is(err, strconv.ErrSyntax) && s != "" {
		if (s[0] == '-' || s[0] == '+') && strings.EqualFold(s[1:], "nan") {
			v, err = math.NaN(), nil
		} else {
			v, err = strconv.ParseFloat(s+"p0", bits)
		}
	}
	if errors.Is(err, strconv.ErrSyntax) || strings.Contains(s, "_") {
		return strconv.ErrSyntax
	}
	*dst = T(v)
	return nil
}

// conversion is one directive of C's printf.
type conversion struct {
	flag             string
	width, precision int
	verb             string // for floats
}

// maxWidth keeps a width or a precision within what fmt takes.
const maxWidth = 1_000_000

func asString(n *op.Node) (op.Kernel, error) {
	dtype, scientific, shortest := n.Type("T"), n.Bool("scientific"), n.Bool("shortest")
	f := conversion{flag: n.Str("fill"), width: max(n.Int("width"), 0), precision: n.Int("precision"), verb: "f"}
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
		f.verb = "e"
	case shortest:
		f.verb = "g"
	}
	switch {
	case dtype == dense.String:
		return each(f.text), nil
	case dtype.IsFloat():
		return formatEach(f, dense.Float64, f.float()), nil
	case dtype.IsComplex():
		part := f.float()
		return formatEach(f, dense.Complex128, func(v complex128) string {
			return "(" + part(real(v)) + "," + part(imag(v)) + ")"
		}), nil
	case dtype.IsUnsigned():
		f.flag = strings.Trim(f.flag, " +") // C gives these no sign
		return formatEach(f, dense.Uint64, func(v uint64) string { return f.pad(strconv.FormatUint(v, 10)) }), nil
	case dtype.IsInteger():
		return formatEach(f, dense.Int64, func(v int64) string { return f.pad(strconv.FormatInt(v, 10)) }), nil
	case dtype == dense.Bool:
		return formatEach(f, dense.Bool, strconv.FormatBool), nil
	}
	return formatEach(f, dtype, func(v any) string { return dense.Box(dtype, v).String() }), nil
}

func formatEach[T any](f conversion, wide dense.DType, format func(T) string) op.Kernel {
	return func(c *op.Call) error {
		checkSize(c.In[0].Len(), max(f.width, f.precision))
		out := strs(c.Output(0))
		for i, v := range dense.Data[T](c.Convert(c.In[0], wide)) {
			out[i] = format(v)
			checkAt(c, i, out[i])
		}
		return nil
	}
}

func (f conversion) float() func(float64) string {
	if f.precision < 0 {
		f.precision = 6
	}
	format := "%" + strings.Trim(f.flag, " +-0") + "." + strconv.Itoa(f.precision) + f.verb
	words := f
	words.flag = strings.Trim(f.flag, "0")
	return func(v float64) string {
		if word := nonFinite(v); word != "" {
			return words.pad(word)
		}
		return f.pad(fmt.Sprintf(format, v))
	}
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

// pad applies the flag and the width to a number.
func (f conversion) pad(number string) string {
	digits, negative := strings.CutPrefix(number, "-")
	switch {
	case !negative && (f.flag == "+" || f.flag == " "):
		number = f.flag + number
	case f.flag == "0" && len(number) < f.width:
		return number[:len(number)-len(digits)] + strings.Repeat("0", f.width-len(number)) + digits
	}
	return f.align(number)
}

func (f conversion) text(s string) string {
	if f.width > 0 && f.precision >= 0 {
		s = s[:min(f.precision, len(s))]
	}
	return f.align(s)
}

func (f conversion) align(s string) string {
	gap := strings.Repeat(" ", max(f.width-len(s), 0))
	if f.flag == "-" {
		return s + gap
	}
	return gap + s
}
