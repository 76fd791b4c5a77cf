package inputs

import (
	"bytes"
	"cmp"
	"errors"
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
			c.named[name] = f.array(at)
		}
		return c, f.Err
	}
	if rows := f.elements(at); len(rows) > 0 {
		return f.rows(rows)
	}
	return contents{sole: f.array(at)}, f.Err
}

// elements returns those of a list, and none for another value.
func (f *jsonFile) elements(at int) (starts []int) {
	for f.Pos = at; f.text[at] == '[' && f.Element(len(starts)); {
		starts = append(starts, f.Pass())
	}
	return starts
}

// rows reads a list of examples: arrays, or objects with the same keys.
func (f *jsonFile) rows(rows []int) (contents, error) {
	first := f.record(rows[0])
	if first == nil {
		return contents{sole: f.stack(rows)}, f.Err
	}
	names := slices.Sorted(maps.Keys(first))
	columns := make([][]int, len(names))
	for i, name := range names {
		first[name] = i
	}
	for i, at := range rows {
		if !f.addRecord(columns, first, i, at) {
			keys := slices.Sorted(maps.Keys(f.record(at)))
			return contents{}, cmp.Or(f.Err, status.Invalidf("record %d has the keys %q, but record 0 has %q", i, keys, names))
		}
	}
	c := contents{named: map[string]decoder{}}
	for i, name := range names {
		c.named[name] = f.stack(columns[i])
	}
	return c, f.Err
}

// addRecord adds a row to the columns, and reports whether the value is an object with one member for each of them.
func (f *jsonFile) addRecord(columns [][]int, index map[string]int, row, at int) bool {
	if f.Pos = at; f.Peek() != '{' || f.AtBase64() {
		return len(columns) == 0
	}
	count := 0
	for key := range f.Members {
		i, ok := index[string(key)]
		if !ok || len(columns[i]) > row {
			return false
		}
		columns[i], count = append(columns[i], f.Pass()), count+1
	}
	return count == len(columns)
}

// array returns the decoder of one value.
func (f *jsonFile) array(at int) decoder {
	if rows := f.elements(at); len(rows) > 0 {
		return f.stack(rows)
	}
	return func(spec Spec) (dense.Tensor, error) { return f.read((*tensorjson.Column).Read, spec.DType, []int{at}) }
}

// stack returns the decoder of the tensor that has some values as its rows.
func (f *jsonFile) stack(rows []int) decoder {
	return func(spec Spec) (dense.Tensor, error) {
		read := func(lo, hi int) (dense.Tensor, error) {
			return f.read((*tensorjson.Column).ReadRow, spec.DType, rows[lo:hi])
		}
		first, err := read(0, 1)
		if err != nil || len(rows) == 1 {
			return first, err
		}
		size := rows[len(rows)-1] - rows[0]
		if size < (len(rows)-1)*first.Len() { // too little text for rows like the first
			return read(0, len(rows))
		}
		t := dense.New(first.DType(), slices.Concat([]int{len(rows)}, first.Shape()[1:])...)
		if inTiles(len(rows), size, func(lo, hi int) error {
			part, err := read(lo, hi)
			if err != nil || !slices.Equal(part.Shape()[1:], first.Shape()[1:]) {
				return cmp.Or(err, errUneven)
			}
			dense.Copy(t, lo*first.Len(), part, 0, part.Len())
			return nil
		}) != nil {
			return read(0, len(rows)) // whose error counts the rows from the first
		}
		return t, nil
	}
}

var errUneven = errors.New("the rows differ in shape")

// read returns the tensor that add makes of some values.
func (f *jsonFile) read(add func(*tensorjson.Column, *tensorjson.Scanner), dtype dense.DType, values []int,
) (dense.Tensor, error) {
	var (
		account budget.Account
		s       tensorjson.Scanner
		column  tensorjson.Column
	)
	defer account.Close()
	s.Reset(&account, f.text)
	s.Lenient = true
	if dtype == dense.Bool || dtype.IsHalf() || dtype.IsComplex() {
		dtype = dense.Float64 // and convert checks the values
	}
	column.Reset(dtype)
	for _, s.Pos = range values {
		if add(&column, &s); s.Err != nil {
			return dense.Tensor{}, s.Err
		}
	}
	return column.Take(&account)
}
