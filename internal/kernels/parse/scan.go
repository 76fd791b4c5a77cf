package parse

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

// Field numbers. A message of a tf.Example that has one field numbers it 1.
const (
	onlyField         = 1
	keyField          = 1
	valueField        = 2
	contextField      = 1 // an Example's features are a SequenceExample's context
	featureListsField = 2
	bytesListField    = 1
	floatListField    = 2
	int64ListField    = 3
)

var errMalformed = errors.New("it is not a serialized tf.Example or tf.SequenceExample")

// field is one field of a message. Its data is the contents if it is length-delimited, and else the encoded value.
type field struct {
	number protowire.Number
	kind   protowire.Type
	data   []byte
}

// holds reports whether f is the length-delimited field with the given number.
func (f field) holds(number protowire.Number) bool {
	return f.number == number && f.kind == protowire.BytesType
}

// cut splits the first field off a message.
func cut(message []byte) (f field, rest []byte, err error) {
	// Nearly every field has a tag and a length of one byte each.
	if len(message) >= 2 && message[0]&0x87 == byte(protowire.BytesType) && message[0] >= 8 && message[1] < 0x80 {
		if end := 2 + int(message[1]); end <= len(message) {
			return field{protowire.Number(message[0] >> 3), protowire.BytesType, message[2:end]}, message[end:], nil
		}
	}
	number, kind, n := protowire.ConsumeTag(message)
	if n < 0 {
		return f, nil, errMalformed
	}
	f, rest = field{number: number, kind: kind}, message[n:]
	if kind == protowire.BytesType {
		f.data, n = protowire.ConsumeBytes(rest)
	} else if n = protowire.ConsumeFieldValue(number, kind, rest); n >= 0 {
		f.data = rest[:n]
	}
	if n < 0 {
		return f, nil, errMalformed
	}
	return f, rest[n:], nil
}

// keySet gives each wanted key a slot.
type keySet map[string]int

func (k keySet) slot(key string) int {
	if _, ok := k[key]; !ok {
		k[key] = len(k)
	}
	return k[key]
}

// find sets found[slot] to the value of each wanted key in the map that a record holds in the given field, or to nil if
// the map lacks the key. Records may be concatenated, and the last entry for a key counts.
func (k keySet) find(found [][]byte, record []byte, number protowire.Number) error {
	clear(found)
	for len(record) > 0 {
		f, rest, err := cut(record)
		if err == nil && f.holds(number) {
			err = k.findInMap(found, f.data)
		}
		if err != nil {
			return err
		}
		record = rest
	}
	return nil
}

func (k keySet) findInMap(found [][]byte, entries []byte) error {
	for len(entries) > 0 {
		entry, rest, err := cut(entries)
		if err != nil || !entry.holds(onlyField) {
			return errMalformed
		}
		key, value := entry.data[:0], entry.data[:0]
		for parts := entry.data; len(parts) > 0; {
			var part field
			switch part, parts, err = cut(parts); {
			case err == nil && part.holds(keyField):
				key = part.data
			case err == nil && part.holds(valueField):
				value = part.data
			default:
				return errMalformed
			}
		}
		if slot, ok := k[string(key)]; ok {
			found[slot] = value
		}
		entries = rest
	}
	return nil
}

// values is a growing list of elements of one of the three dtypes that features have.
type values struct {
	dtype  dense.DType
	floats []float32
	ints   []int64
	strs   []string
}

func (v *values) len() int { return len(v.floats) + len(v.ints) + len(v.strs) }

func (v *values) reset() {
	clear(v.strs)
	v.floats, v.ints, v.strs = v.floats[:0], v.ints[:0], v.strs[:0]
}

// tensor returns a view of the list, which lasts until the next change.
func (v *values) tensor() dense.Tensor {
	switch v.dtype {
	case dense.Float32:
		return dense.Of(v.floats)
	case dense.Int64:
		return dense.Of(v.ints)
	}
	return dense.Of(v.strs)
}

func (v *values) appendTensor(t dense.Tensor) {
	switch v.dtype {
	case dense.Float32:
		v.floats = append(v.floats, dense.Data[float32](t)...)
	case dense.Int64:
		v.ints = append(v.ints, dense.Data[int64](t)...)
	default:
		v.strs = append(v.strs, dense.Data[string](t)...)
	}
}

var listTypes = [...]dense.DType{
	bytesListField: dense.String, floatListField: dense.Float32, int64ListField: dense.Int64,
}

// appendFeature appends the elements of a Feature message. Strings share its memory.
func (v *values) appendFeature(feature []byte) error {
	if len(feature) == 0 {
		return nil
	}
	list, _, err := cut(feature)
	if err != nil || list.kind != protowire.BytesType || int(list.number) >= len(listTypes) {
		return errMalformed
	}
	if dtype := listTypes[list.number]; dtype != v.dtype {
		return fmt.Errorf("it holds %s, want %s", dtype, v.dtype)
	}
	for rest := list.data; len(rest) > 0; {
		var f field
		if f, rest, err = cut(rest); err != nil || f.number != onlyField || !v.appendField(f) {
			return errMalformed
		}
	}
	return nil
}

// appendField appends one string, one number, or a packed run of numbers.
func (v *values) appendField(f field) (ok bool) {
	data, delimited := f.data, f.kind == protowire.BytesType
	switch {
	case v.dtype == dense.String && delimited:
		v.strs, data = append(v.strs, unsafe.String(unsafe.SliceData(data), len(data))), nil
	case v.dtype == dense.Float32 && (delimited || f.kind == protowire.Fixed32Type):
		floats := slices.Grow(v.floats, len(data)/4)
		for ; len(data) >= 4; data = data[4:] {
			floats = append(floats, math.Float32frombits(binary.LittleEndian.Uint32(data)))
		}
		v.floats = floats
	case v.dtype == dense.Int64 && (delimited || f.kind == protowire.VarintType):
		for len(data) > 0 {
			x, n := protowire.ConsumeVarint(data)
			if n < 0 {
				return false
			}
			v.ints, data = append(v.ints, int64(x)), data[n:]
		}
	}
	return len(data) == 0
}
