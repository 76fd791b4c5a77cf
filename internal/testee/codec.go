package main

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/xslices"
)

// tensor is a tensor on the wire.
type tensor struct {
	DType   dtype    `json:"dtype"`
	Shape   []int    `json:"shape"`
	Data    []byte   `json:"data,omitzero"`
	Strings [][]byte `json:"strings,omitzero"`
	Bulk    int      `json:"bulk,omitzero"` // in place of Data; see readRequest
}

func (t *tensor) decode() *runnel.Tensor {
	if t == nil {
		return nil
	}
	shape := append(runnel.Shape{}, t.Shape...)
	if t.DType.decode() == runnel.String {
		return runnel.FromSlice(xslices.Map(t.Strings, func(b []byte) string { return string(b) }), shape...)
	}
	return runnel.FromBytes(t.DType.decode(), t.Data, shape...)
}

func decodeAll(list []*tensor) []*runnel.Tensor { return xslices.Map(list, (*tensor).decode) }

func encode(t *runnel.Tensor) (encoded *tensor, err error) {
	encoded = &tensor{DType: dtype(t.DType().String()), Shape: t.Shape()}
	switch t.DType() {
	case runnel.String:
		var texts []string
		texts, err = runnel.View[string](t)
		encoded.Strings = xslices.Map(texts, func(s string) []byte { return append([]byte{}, s...) })
	case runnel.Resource, runnel.Variant:
		err = t.Err()
	default:
		encoded.Data, err = t.Bytes()
	}
	return encoded, err
}

func encodeAll(list []*runnel.Tensor) (encoded []*tensor, err error) {
	encoded = make([]*tensor, len(list))
	for i := 0; i < len(list) && err == nil; i++ {
		encoded[i], err = encode(list[i])
	}
	return encoded, err
}

type dtype string

func (name dtype) decode() runnel.DType {
	d, _ := runnel.ParseDType(string(name)) // the op or tensor that gets an invalid one says so
	return d
}

// float is a JSON number, or a string for those that JSON cannot hold.
type float float32

func (f *float) UnmarshalJSON(text []byte) error {
	v, err := strconv.ParseFloat(strings.Trim(string(text), `"`), 64)
	*f = float(v)
	return err
}

// attribute is an object with one key, which names the kind of its value.
type attribute struct{ value any }

var attributeKinds = map[string]func([]byte) (any, error){
	"i": as(same[int]), "list_i": as(same[[]int]),
	"f": as(same[float]), "list_f": as(same[[]float]),
	"b": as(same[bool]), "list_b": as(same[[]bool]),
	"s": as(same[string]), "list_s": as(same[[]string]),
	"shape": as(same[runnel.Shape]), "list_shape": as(same[[]runnel.Shape]),
	"type":      as(dtype.decode),
	"list_type": as(func(list []dtype) []runnel.DType { return xslices.Map(list, dtype.decode) }),
	"tensor":    as((*tensor).decode),
}

func (a *attribute) UnmarshalJSON(text []byte) error {
	var object map[string]json.RawMessage
	err := json.Unmarshal(text, &object)
	for kind, value := range object {
		if decode := attributeKinds[kind]; decode != nil {
			a.value, err = decode(value)
		}
	}
	return err
}

func decodeAttrs(attrs map[string]attribute) runnel.Attrs {
	decoded := runnel.Attrs{}
	for name, a := range attrs {
		decoded[name] = a.value
	}
	return decoded
}

func as[J, V any](convert func(J) V) func([]byte) (any, error) {
	return func(text []byte) (any, error) {
		var j J
		err := json.Unmarshal(text, &j)
		return convert(j), err
	}
}

func same[T any](v T) T { return v }
