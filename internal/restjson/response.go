package restjson

import (
	"encoding/base64"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/status"
)

// maxEmptyLists bounds the text of a tensor such as [1000000000,0], which takes no memory.
const maxEmptyLists = 1 << 24

// AppendPrediction appends the answer to a predict request, in rows or in columns.
func AppendPrediction(dst []byte, names []string, outputs []dense.Tensor, rows bool) ([]byte, error) {
	for i, t := range outputs {
		lists := 1.0
		for axis := 0; t.Len() == 0 && t.Dim(axis) != 0; axis++ {
			lists *= float64(t.Dim(axis))
		}
		switch {
		case !printable(t.DType()) || lists > maxEmptyLists:
			return dst, status.Invalidf("JSON cannot hold output %q, which is %s: use gRPC", names[i], t.Type())
		case rows && t.Rank() == 0:
			return dst, status.Invalidf(`output %q is a scalar, so it has no rows: send "inputs" instead of "instances"`,
				names[i])
		case rows && t.Dim(0) != outputs[0].Dim(0):
			return dst, status.Invalidf(`output %q has %d rows, but %q has %d: send "inputs" instead of "instances"`,
				names[i], t.Dim(0), names[0], outputs[0].Dim(0))
		}
	}
	if !rows {
		return append(appendEntry(append(dst, `{"outputs":`...), names, outputs, -1), '}'), nil
	}
	dst = append(dst, `{"predictions":[`...)
	for row := 0; len(outputs) > 0 && row < outputs[0].Dim(0); row++ {
		dst = appendEntry(AppendComma(dst, row), names, outputs, row)
	}
	return append(dst, "]}"...), nil
}

// appendEntry appends one row of the outputs, or all of them if row is negative.
func appendEntry(dst []byte, names []string, outputs []dense.Tensor, row int) []byte {
	bare := len(outputs) == 1
	if !bare {
		dst = append(dst, '{')
	}
	for i := range outputs {
		if !bare {
			dst = append(AppendString(AppendComma(dst, i), names[i]), ':')
		}
		p, shape := printer{t: &outputs[i], binary: strings.HasSuffix(names[i], "_bytes")}, outputs[i].Shape()
		if row >= 0 {
			p.next, shape = row*dense.Count(shape[1:]), shape[1:]
		}
		dst = p.append(dst, shape)
	}
	if !bare {
		dst = append(dst, '}')
	}
	return dst
}

// printer prints the elements of a tensor in order.
type printer struct {
	t      *dense.Tensor
	binary bool
	next   int
}

func (p *printer) append(dst []byte, shape []int) []byte {
	if len(shape) > 0 {
		dst = append(dst, '[')
		for i := range shape[0] {
			dst = p.append(AppendComma(dst, i), shape[1:])
		}
		return append(dst, ']')
	}
	i := p.next
	p.next++
	switch dtype := p.t.DType(); dtype {
	case dense.Float32, dense.Float16, dense.BFloat16:
		return AppendFloat(dst, p.t.Float(i), 32)
	case dense.Float64:
		return AppendFloat(dst, p.t.Float(i), 64)
	case dense.Bool:
		return strconv.AppendBool(dst, dense.Data[bool](*p.t)[i])
	case dense.Int64:
		return strconv.AppendInt(dst, dense.Data[int64](*p.t)[i], 10)
	case dense.Uint64:
		return strconv.AppendUint(dst, dense.Data[uint64](*p.t)[i], 10)
	case dense.String:
		text := dense.Data[string](*p.t)[i]
		if p.binary || !utf8.ValidString(text) { // the only form that loses no byte
			return append(base64.StdEncoding.AppendEncode(append(dst, `{"b64":"`...), []byte(text)), `"}`...)
		}
		return AppendString(dst, text)
	}
	return strconv.AppendInt(dst, int64(p.t.Int(i)), 10)
}

// AppendComma appends what comes before entry i of a list or object.
func AppendComma(dst []byte, i int) []byte {
	if i == 0 {
		return dst
	}
	return append(dst, ',')
}

// AppendString appends text in quotes. A byte that is not part of UTF-8 becomes U+FFFD.
func AppendString(dst []byte, text string) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case r == '\n':
			dst = append(dst, `\n`...)
		case r < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[r>>4], hex[r&15])
		default:
			dst = utf8.AppendRune(dst, r)
		}
	}
	return append(dst, '"')
}
