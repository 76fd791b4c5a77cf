package tensorjson

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"unicode/utf8"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

// Marshal returns the values of t as nested arrays. A number that JSON cannot hold is "NaN", "Infinity" or "-Infinity",
// a complex number is a pair, and a string that is not UTF-8 is {"b64": "..."}.
func Marshal(t dense.Tensor) ([]byte, error) {
	for axis := range t.Rank() { // an empty tensor may have any number of rows
		if _, err := dense.CheckShape(dense.String, t.Shape()[:axis]); err != nil {
			return nil, err
		}
	}
	return json.Marshal(value(t))
}

func value(t dense.Tensor) any {
	switch dtype := t.DType(); {
	case t.Rank() > 0:
		rows := make([]any, t.Dim(0))
		for i := range rows {
			rows[i] = value(t.Row(i))
		}
		return rows
	case dtype == dense.String:
		s := dense.Data[string](t)[0]
		if !utf8.ValidString(s) {
			return map[string]string{"b64": base64.StdEncoding.EncodeToString([]byte(s))}
		}
		return s
	case dtype.IsBoxed():
		return t.String()
	case dtype == dense.Complex64:
		return value(t.Bitcast(dense.Float32, []int{2}))
	case dtype == dense.Complex128:
		return value(t.Bitcast(dense.Float64, []int{2}))
	case dtype.IsFloat() && math.IsNaN(t.Float(0)):
		return "NaN"
	case dtype.IsFloat() && math.IsInf(t.Float(0), 1):
		return "Infinity"
	case dtype.IsFloat() && math.IsInf(t.Float(0), -1):
		return "-Infinity"
	}
	return json.RawMessage(t.FormatElement(0))
}
