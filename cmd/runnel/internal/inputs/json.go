package inputs

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

type object = map[string]any

// parseJSON reads a nested array, an object of them by input name, or a list of such objects with one for each
// example. Any of those may be wrapped as a request to TensorFlow Serving, and a list may be written as JSON Lines.
func parseJSON(text string, targets []Spec) (contents, error) {
	value, err := decodeJSON(text)
	if err != nil {
		return contents{}, err
	}
	for _, wrapper := range []string{"instances", "inputs"} {
		o, _ := value.(object)
		_, nested := o[wrapper].(object)
		if o[wrapper] != nil && (nested || !slices.ContainsFunc(targets, func(s Spec) bool { return s.Name == wrapper })) {
			value = o[wrapper]
		}
	}
	if list, ok := value.([]any); ok && len(list) > 0 && isRecord(list[0]) {
		if value, err = byColumn(list); err != nil {
			return contents{}, err
		}
	}
	if !isRecord(value) {
		return contents{sole: jsonArray(value)}, nil
	}
	c := contents{named: map[string]decoder{}}
	for name, v := range value.(object) {
		c.named[name] = jsonArray(v)
	}
	return c, nil
}

func decodeJSON(text string) (any, error) {
	if !utf8.ValidString(text) { // which the decoder would replace without a word
		return nil, status.Invalidf("its JSON is not in UTF-8: save it again in that encoding")
	}
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	var values []any
	for {
		var v any
		err := d.Decode(&v)
		switch syntax, isSyntax := errors.AsType[*json.SyntaxError](err); {
		case err == nil:
			values = append(values, v)
		case isSyntax:
			at := min(max(int(syntax.Offset)-1, 0), len(text))
			if strings.HasPrefix(text[at:], "NaN") || strings.HasPrefix(text[at:], "Infinity") {
				err = errors.New(`JSON has no NaN or Infinity: put them in quotes`)
			}
			return nil, status.Invalidf("it is not valid JSON: line %d: %w", 1+strings.Count(text[:at], "\n"), err)
		case !errors.Is(err, io.EOF):
			return nil, status.Invalidf("its JSON is cut short: a bracket or quote is not closed")
		case len(values) == 0:
			return nil, status.Invalidf("it is empty")
		case len(values) == 1:
			return values[0], nil
		default:
			return values, nil
		}
	}
}

// isRecord reports whether v is an object other than {"b64": ...}, which is how JSON holds a binary string.
func isRecord(v any) bool {
	o, ok := v.(object)
	return ok && (len(o) != 1 || o["b64"] == nil)
}

// byColumn turns a list of objects with the same keys into an object of lists.
func byColumn(records []any) (object, error) {
	names := slices.Sorted(maps.Keys(records[0].(object)))
	columns := object{}
	for i, record := range records {
		o, _ := record.(object)
		if keys := slices.Sorted(maps.Keys(o)); !slices.Equal(keys, names) {
			return nil, status.Invalidf("record %d has the keys %q, but record 0 has %q", i, keys, names)
		}
		for name, v := range o {
			column, _ := columns[name].([]any)
			columns[name] = append(column, v)
		}
	}
	return columns, nil
}

// jsonArray returns the decoder of a nested array, whose shape is that of its first elements.
func jsonArray(value any) decoder {
	return func(spec Spec) (dense.Tensor, error) {
		a := flattener{text: spec.DType == dense.String}
		for list, ok := value.([]any); ok; list, ok = list[0].([]any) {
			if a.shape = append(a.shape, len(list)); len(list) == 0 {
				break
			}
		}
		if len(a.shape) > dense.MaxRank {
			return dense.Tensor{}, status.Invalidf("it is nested %d deep", len(a.shape))
		}
		if err := a.add(value, nil); err != nil {
			return dense.Tensor{}, err
		}
		t, err := parseCells(a.cells, spec.DType, func(i int) string {
			index := dense.Strides(a.shape)
			for axis, stride := range index {
				index[axis] = i / stride % a.shape[axis]
			}
			return element(index)
		})
		if err != nil {
			return t, err
		}
		return t.Reshape(a.shape), nil
	}
}

func element(index []int) string { return "element " + dense.FormatShape(index) }

// flattener collects the leaves of a nested array as text.
type flattener struct {
	shape []int
	text  bool // the leaves are to be strings
	cells []string
}

func (a *flattener) add(value any, index []int) error {
	list, isList := value.([]any)
	if len(index) == len(a.shape) {
		cell, err := a.leaf(value)
		if err != nil {
			return status.Invalidf("%s %w", element(index), err)
		}
		a.cells = append(a.cells, cell)
		return nil
	}
	if want := a.shape[len(index)]; !isList {
		return status.Invalidf("%s is not a list, but those before it are lists of %d", element(index), want)
	} else if len(list) != want {
		return status.Invalidf("%s has %d values, but those before it have %d", element(index), len(list), want)
	}
	index = append(index, 0)
	for i, v := range list {
		index[len(index)-1] = i
		if err := a.add(v, index); err != nil {
			return err
		}
	}
	return nil
}

func (a *flattener) leaf(value any) (string, error) {
	switch v := value.(type) {
	case string:
		return v, nil
	case json.Number:
		if a.text {
			return "", fmt.Errorf("is the number %s: put it in quotes", v)
		}
		return string(v), nil
	case bool:
		return strconv.FormatBool(v), nil
	case object:
		encoded, ok := v["b64"].(string)
		if decoded, err := base64.StdEncoding.DecodeString(encoded); ok && err == nil {
			return string(decoded), nil
		}
		return "", errors.New(`is an object, and not of the form {"b64": "..."}`)
	case nil:
		return "", errors.New(`is null: fill it in, with "NaN" if the model takes that`)
	}
	return "", errors.New("is a list, but those before it are not")
}
