package text

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() { define("StringFormat", op.ScalarOutputs, stringFormat) }

func stringFormat(n *op.Node) (op.Kernel, error) {
	pieces, edge := strings.Split(n.Str("template"), n.Str("placeholder")), n.Int("summarize")
	if len(pieces) != len(n.InTypes)+1 {
		return nil, status.Invalidf("template %q has %d placeholders for %d inputs",
			n.Str("template"), len(pieces)-1, len(n.InTypes))
	}
	return func(c *op.Call) error {
		text := []byte(pieces[0])
		for i, t := range c.In {
			text = append(summarize(text, t, edge), pieces[i+1]...)
		}
		strs(c.Output(0))[0] = string(text)
		return nil
	}, nil
}

// summarize appends t as tf.print shows it, with only edge entries at each end of an axis, or all if edge is negative.
func summarize(text []byte, t dense.Tensor, edge int) []byte {
	if edge < 0 || edge > t.Len() {
		edge = t.Len()
	}
	if t.Len() == 0 {
		return append(text, "[]"...)
	}
	return appendAxis(text, t, edge, 1)
}

func appendAxis(text []byte, t dense.Tensor, edge, depth int) []byte {
	if t.Rank() == 0 {
		return appendElement(text, t)
	}
	gap := " "
	if t.Rank() > 1 {
		gap = strings.Repeat("\n", t.Rank()-1) + strings.Repeat(" ", depth)
	}
	text = append(text, '[')
	for i, n := 0, t.Dim(0); i < n; i++ {
		if i > 0 || edge == 0 {
			text = append(text, gap...)
		}
		if i == edge && n > 2*edge {
			text, i = append(text, "..."...), n-edge-1
		} else {
			text = appendAxis(text, t.Row(i), edge, depth+1)
		}
	}
	return append(text, ']')
}

func appendElement(text []byte, t dense.Tensor) []byte {
	switch dtype := t.DType(); {
	case dtype == dense.String:
		return appendQuoted(text, strs(t)[0])
	case dtype == dense.Bool:
		return strconv.AppendInt(text, int64(t.Int(0)), 10)
	case dtype == dense.Float64:
		return appendFloat(text, t.Float(0), 64, 15, 17)
	case dtype.IsFloat():
		return appendFloat(text, t.Float(0), 32, 6, 9)
	}
	return append(text, t.FormatElement(0)...)
}

// appendFloat writes the few digits if they identify v, and otherwise the many.
func appendFloat(text []byte, v float64, bits, few, many int) []byte {
	if word := nonFinite(v); word != "" {
		return append(text, word...)
	}
	short := strconv.AppendFloat(text, v, 'g', few, 64)
	if back, err := strconv.ParseFloat(string(short[len(text):]), bits); err == nil && back == v {
		return short
	}
	return strconv.AppendFloat(text, v, 'g', many, 64)
}

// appendQuoted writes s with C's escapes, leaving alone the bytes beyond ASCII.
func appendQuoted(text []byte, s string) []byte {
	const special, letters = "\n\r\t\"'\\", `nrt"'\`
	text = append(text, '"')
	for _, b := range []byte(s) {
		if i := strings.IndexByte(special, b); i >= 0 {
			text = append(text, '\\', letters[i])
		} else if b < ' ' || b == 0x7f {
			text = fmt.Appendf(text, `\%03o`, b)
		} else {
			text = append(text, b)
		}
	}
	return append(text, '"')
}
