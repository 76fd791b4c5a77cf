package inputs

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tensorjson"
)

// jsonFile finds the arrays in a file. A value is known by where it starts, and is read once its dtype is known.
type jsonFile struct {
	tensorjson.Scanner
	text []byte
}

// parseJSON reads a nested array, an object of them by input name, or a list of such objects with one for each
// example. Any of those may be wrapped as a request to TensorFlow Serving, and a list may be written as JSON Lines.
func parseJSON(text []byte, targets []Spec) (contents, error) {
	if !utf8.Valid(text) {
		return contents{}, status.Invalidf("its JSON is not in UTF-8: save it again in that encoding")
	}
	var account budget.Account
	defer account.Close()
	f := jsonFile{text: text}
	var values []int
	for f.Reset(&account, text); !f.AtEnd(); f.Skip(0) {
		values = append(values, f.Pos)
	}
	if f.Err != nil {
		return contents{}, fmt.Errorf("it is not valid JSON: %w", f.Err)
	}
	switch len(values) {
	case 0:
		return contents{}, status.Invalidf("it is empty")
	case 1:
		return f.value(f.unwrap(values[0], targets))
	}
	return f.rows(values)
}

// record returns the members of an object, or nil for another value or for {"b64": ...}, which is a binary string.
func (f *jsonFile) record(at int) map[string]int {
	if f.Pos = at; f.Peek() != '{' || f.AtBase64() {
		return nil
	}
	members := map[string]int{}
	for key := range f.Members {
		name := string(key)
		if members[name] != 0 {
			f.Fail("the key %q appears twice", name)
		}
		members[name] = f.Pass()
	}
	return members
}

// unwrap returns the instances or inputs of a request, and any other value as it is.
func (f *jsonFile) unwrap(at int, targets []Spec) int {
	for _, wrapper := range []string{"instances", "inputs"} {
		inner := f.record(at)[wrapper]
		if inner == 0 || bytes.HasPrefix(f.text[inner:], []byte("null")) {
			continue
		}
		if f.text[inner] == '{' || !slices.ContainsFunc(targets, func(s Spec) bool { return s.Name == wrapper }) {
			at = inner
		}
	}
	return at
}

func (f *jsonFile) value(at int) (contents, error) {
	if members := f.record(at); members != nil {
		c := contents{named: map[string]decoder{}}
		for name, at := range members {
			c.named[name] = f.array((*tensorjson.Column).Read, at)
		}
		return c, f.Err
	}
	var rows []int
	for f.Pos = at; f.text[at] == '[' && f.Element(len(rows)); {
		rows = append(rows, f.Pass())
	}
	if len(rows) > 0 {
		return f.rows(rows)
	}
	return contents{sole: f.array((*tensorjson.Column).Read, at)}, f.Err
}

// rows reads a list of examples: arrays, or objects with the same keys.
func (f *jsonFile) rows(rows []int) (contents, error) {
	first := f.record(rows[0])
	if first == nil {
		return contents{sole: f.array((*tensorjson.Column).ReadRow, rows...)}, f.Err
	}
	names, columns := slices.Sorted(maps.Keys(first)), map[string][]int{}
	for i, at := range rows {
		members := f.record(at)
		if keys := slices.Sorted(maps.Keys(members)); !slices.Equal(keys, names) {
			return contents{}, cmp.Or(f.Err, status.Invalidf("record %d has the keys %q, but record 0 has %q", i, keys, names))
		}
		for name, at := range members {
			columns[name] = append(columns[name], at)
		}
	}
	c := contents{named: map[string]decoder{}}
	for name, column := range columns {
		c.named[name] = f.array((*tensorjson.Column).ReadRow, column...)
	}
	return c, f.Err
}

// array returns the decoder of the tensor that read makes of some values.
func (f *jsonFile) array(read func(*tensorjson.Column, *tensorjson.Scanner), values ...int) decoder {
	return func(spec Spec) (dense.Tensor, error) {
		var (
			account budget.Account
			s       tensorjson.Scanner
			column  tensorjson.Column
		)
		defer account.Close()
		s.Reset(&account, f.text)
		s.Lenient = true
		switch dtype := spec.DType; { // convert checks the values that are read as another dtype
		case dtype == dense.Bool, dtype.IsHalf(), dtype.IsComplex():
			column.Reset(dense.Float64)
		default:
			column.Reset(dtype)
		}
		for _, s.Pos = range values {
			if read(&column, &s); s.Err != nil {
				return dense.Tensor{}, s.Err
			}
		}
		return column.Take(&account)
	}
}
