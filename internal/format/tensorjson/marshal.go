package tensorjson

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// Marshal returns the values of t as nested arrays. A number that JSON cannot hold is "NaN", "Infinity" or "-Infinity",
// a complex number is a pair, and a string that is not UTF-8 is {"b64": "..."}.
func Marshal(t dense.Tensor) ([]byte, error) {
	for axis := range t.Rank() { // an empty tensor may have any number of rows
		if _, err := dense.CheckShape(dense.String, t.Shape()[:axis]); err != nil {
			return nil, err
		}
	}
	if t.Rank() == 0 {
		return appendElement(nil, t, 0), nil
	}
	const elementCost = 64
	rows := t.Dim(0)
	grain := team.Grain(elementCost * t.Len() / max(rows, 1))
	parts := make([][]byte, team.Tiles(rows, grain)+2)
	team.Never.For(rows, grain, func(lo, hi int) {
		const usualBytes = 13 // of a float32 and its comma
		parts[1+lo/grain] = appendRows(make([]byte, 0, (hi-lo)*(t.Len()/rows)*usualBytes), t, t.Shape()[1:], 0, lo, hi)
	})
	parts[0], parts[len(parts)-1] = []byte("["), []byte("]")
	return bytes.Join(parts, nil), nil
}

// appendRows appends the entries [lo, hi) of a list that starts at the element first. They have the given shape.
func appendRows(dst []byte, t dense.Tensor, shape []int, first, lo, hi int) []byte {
	size := dense.Count(shape)
	for i := lo; i < hi; i++ {
		if i > 0 {
			dst = append(dst, ',')
		}
		if len(shape) == 0 {
			dst = appendElement(dst, t, first+i)
		} else {
			dst = append(appendRows(append(dst, '['), t, shape[1:], first+i*size, 0, shape[0]), ']')
		}
	}
	return dst
}

func appendElement(dst []byte, t dense.Tensor, i int) []byte {
	switch dtype := t.DType(); {
	case dtype == dense.String:
		s := dense.Data[string](t)[i]
		if !utf8.ValidString(s) {
			return append(base64.StdEncoding.AppendEncode(append(dst, `{"b64":"`...), []byte(s)), `"}`...)
		}
		return AppendString(dst, s)
	case dtype.IsBoxed():
		return AppendString(dst, t.Slice(i, nil).String())
	case dtype == dense.Complex64:
		return appendRows(dst, t.Slice(i, nil).Bitcast(dense.Float32, []int{2}), []int{2}, 0, 0, 1)
	case dtype == dense.Complex128:
		return appendRows(dst, t.Slice(i, nil).Bitcast(dense.Float64, []int{2}), []int{2}, 0, 0, 1)
	case dtype.IsFloat():
		switch v := t.Float(i); {
		case math.IsNaN(v):
			return append(dst, `"NaN"`...)
		case math.IsInf(v, 1):
			return append(dst, `"Infinity"`...)
		case math.IsInf(v, -1):
			return append(dst, `"-Infinity"`...)
		case !dtype.IsHalf():
			return strconv.AppendFloat(dst, v, 'g', -1, 8*dtype.Size())
		}
	}
	return append(dst, t.FormatElement(i)...)
}

// AppendString appends s in quotes.
func AppendString(dst []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // no string fails
	return append(dst, quoted...)
}
