package restjson

import (
	"bytes"
	"encoding/base64"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tensorjson"
)

// maxEmptyLists bounds the text of a tensor such as [1000000000,0], which takes no memory.
const maxEmptyLists = 1 << 24

// Writer writes a reply in pieces, so that a long one takes no more memory than a short one.
type Writer struct {
	Out  io.Writer
	Text []byte // not yet written; callers append to it, and write what is left at the end
	Err  error  // the first failure of Out, after which the methods do next to nothing
}

// PieceBytes is the length from which a Writer passes its text on.
const PieceBytes = 64 << 10

// Next begins entry i of a list or object, and reports whether it is worth going on.
func (w *Writer) Next(i int) bool {
	if len(w.Text) >= PieceBytes {
		w.flush()
	}
	if i > 0 {
		w.Text = append(w.Text, ',')
	}
	return w.Err == nil
}

func (w *Writer) flush() {
	if w.Err == nil {
		_, w.Err = w.Out.Write(w.Text)
	}
	w.Text = w.Text[:0]
}

// Raw writes text as it is.
func (w *Writer) Raw(text string) { w.Text = append(w.Text, text...) }

// Float writes a number of the given width.
func (w *Writer) Float(v float64, bits int) { w.Text = appendFloat(w.Text, v, bits) }

// Prediction writes the answer to a predict request, in rows or in columns. If JSON cannot hold it, nothing is written.
func (w *Writer) Prediction(names []string, outputs []dense.Tensor, rows bool) error {
	for i, t := range outputs {
		lists := 1.0
		for axis := 0; t.Len() == 0 && t.Dim(axis) != 0; axis++ {
			lists *= float64(t.Dim(axis))
		}
		switch {
		case !tensorjson.Holds(t.DType()) || lists > maxEmptyLists:
			return status.Invalidf("JSON cannot hold output %q, which is %s: use gRPC", names[i], t.Type())
		case rows && t.Rank() == 0:
			return status.Invalidf(`output %q is a scalar, so it has no rows: send "inputs" instead of "instances"`,
				names[i])
		case rows && t.Dim(0) != outputs[0].Dim(0):
			return status.Invalidf(`output %q has %d rows, but %q has %d: send "inputs" instead of "instances"`,
				names[i], t.Dim(0), names[0], outputs[0].Dim(0))
		}
	}
	if !rows {
		w.Raw(`{"outputs":`)
		w.entry(names, outputs, -1)
		w.Raw("}")
		return nil
	}
	w.Raw(`{"predictions":[`)
	for row := 0; len(outputs) > 0 && row < outputs[0].Dim(0) && w.Next(row); row++ {
		w.entry(names, outputs, row)
	}
	w.Raw("]}")
	return nil
}

// entry writes one row of the outputs, or all of them if row is negative.
func (w *Writer) entry(names []string, outputs []dense.Tensor, row int) {
	bare := len(outputs) == 1
	if !bare {
		w.Raw("{")
	}
	for i := range outputs {
		if !bare {
			w.Next(i)
			w.Quote(names[i])
			w.Raw(":")
		}
		p, shape := printer{t: &outputs[i], binary: strings.HasSuffix(names[i], "_bytes")}, outputs[i].Shape()
		if row >= 0 {
			p.next, shape = row*dense.Count(shape[1:]), shape[1:]
		}
		p.print(w, shape)
	}
	if !bare {
		w.Raw("}")
	}
}

// printer prints the elements of a tensor in order.
type printer struct {
	t      *dense.Tensor
	binary bool
	next   int
}

func (p *printer) print(w *Writer, shape []int) {
	if len(shape) > 0 {
		w.Raw("[")
		for i := 0; i < shape[0] && w.Next(i); i++ {
			p.print(w, shape[1:])
		}
		w.Raw("]")
		return
	}
	i := p.next
	p.next++
	switch dtype := p.t.DType(); dtype {
	case dense.Float32, dense.Float16, dense.BFloat16:
		w.Float(p.t.Float(i), 32)
	case dense.Float64:
		w.Float(p.t.Float(i), 64)
	case dense.Bool:
		w.Text = strconv.AppendBool(w.Text, dense.Data[bool](*p.t)[i])
	case dense.Int64:
		w.Text = strconv.AppendInt(w.Text, dense.Data[int64](*p.t)[i], 10)
	case dense.Uint64:
		w.Text = strconv.AppendUint(w.Text, dense.Data[uint64](*p.t)[i], 10)
	case dense.String:
		if text := dense.Data[string](*p.t)[i]; p.binary || !utf8.ValidString(text) {
			w.base64(text) // the only form that loses no byte
		} else {
			w.Quote(text)
		}
	default:
		w.Text = strconv.AppendInt(w.Text, int64(p.t.Int(i)), 10)
	}
}

func (w *Writer) base64(text string) {
	const step = 3 << 10 // only the last part is padded
	w.Raw(`{"b64":"`)
	for ; text != "" && w.Next(0); text = text[min(step, len(text)):] {
		w.Text = base64.StdEncoding.AppendEncode(w.Text, []byte(text[:min(step, len(text))]))
	}
	w.Raw(`"}`)
}

// Quote writes text in quotes. A byte that is not part of UTF-8 becomes U+FFFD.
func (w *Writer) Quote(text string) {
	const hex = "0123456789abcdef"
	w.Raw(`"`)
	for _, r := range text {
		switch {
		case !w.Next(0):
			return
		case r == '"' || r == '\\':
			w.Text = append(w.Text, '\\', byte(r))
		case r == '\n':
			w.Raw(`\n`)
		case r < ' ':
			w.Text = append(w.Text, '\\', 'u', '0', '0', hex[r>>4], hex[r&15])
		default:
			w.Text = utf8.AppendRune(w.Text, r)
		}
	}
	w.Raw(`"`)
}

// appendFloat appends a float of the given width as TensorFlow Serving prints it: with 6 digits if they read back
// exactly, or else with all that the width needs, and never as an integer.
func appendFloat(dst []byte, f float64, bits int) []byte {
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
	if back, err := strconv.ParseFloat(string(dst[start:]), bits); err != nil || back != f {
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
