package parse

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
)

var errMalformed = errors.New("it is not a serialized tf.Example or tf.SequenceExample")

// keySet gives each wanted key a slot.
type keySet struct {
	slots map[string]int
	order []placedKey // the first keys of the latest record, since the next is likely to list the same
}

type placedKey struct {
	key  []byte
	slot int // -1 if it is not wanted
}

// What order holds at most.
const orderedKeys, orderedKeyBytes = 1024, 256

func (k *keySet) slot(key string) int {
	if k.slots == nil {
		k.slots = map[string]int{}
	}
	if _, ok := k.slots[key]; !ok {
		k.slots[key] = len(k.slots)
	}
	return k.slots[key]
}

// lookUp returns the slot of entry i of a map, or -1, and expects that key there from now on.
func (k *keySet) lookUp(i int, key []byte) int {
	slot, ok := k.slots[string(key)]
	if !ok {
		slot = -1
	}
	if i <= len(k.order) && i < orderedKeys && len(key) <= orderedKeyBytes {
		if i == len(k.order) {
			k.order = append(k.order, placedKey{})
		}
		k.order[i].key, k.order[i].slot = append(k.order[i].key[:0], key...), slot
	}
	return slot
}

// find sets found[slot] to the value of each wanted key in the map that a record holds in the given field, or to nil if
// the map lacks the key. Records may be concatenated, and the last entry for a key counts.
func (k *keySet) find(found [][]byte, record tfpb.Raw, number int) error {
	clear(found)
	for len(record) > 0 {
		f, rest := record.Cut()
		if f.Number < 0 || f.Holds(number) && !k.findInMap(found, f.Data) {
			return errMalformed
		}
		record = rest
	}
	return nil
}

// findInMap reads Features or FeatureLists, which are laid out alike.
func (k *keySet) findInMap(found [][]byte, entries tfpb.Raw) (ok bool) {
	for i := 0; len(entries) > 0; i++ {
		entry, rest, _ := cutShort(entries, fieldnum.Features_Feature)
		key, parts, _ := cutShort(entry, fieldnum.MapEntry_Key)
		value, parts, ok := cutShort(parts, fieldnum.MapEntry_Value)
		if !ok || len(parts) > 0 {
			if key, value, rest, ok = cutEntry(entries); !ok {
				return false
			}
		}
		var slot int
		if i < len(k.order) && string(k.order[i].key) == string(key) {
			slot = k.order[i].slot
		} else {
			slot = k.lookUp(i, key)
		}
		if entries = rest; slot >= 0 {
			found[slot] = value
		}
	}
	return true
}

// cutShort is Raw.Cut for a field that must have the given number, and a length that takes one or two bytes.
// Where it declines, it returns nothing.
func cutShort(m []byte, number int) (data, rest []byte, ok bool) {
	if len(m) > 1 && int(m[0]) == number<<3|int(protowire.BytesType) {
		start, n := 2, int(m[1])
		if n >= 0x80 && len(m) > 2 {
			start, n = 3, n-0x80+int(m[2])<<7
		}
		if n < 1<<14 && start+n <= len(m) {
			return m[start : start+n], m[start+n:], true
		}
	}
	return
}

// cutEntry splits off an entry of a map, whose parts may be absent, repeated or in any order.
func cutEntry(entries tfpb.Raw) (key, value, rest []byte, ok bool) {
	entry, rest := entries.Cut()
	if !entry.Holds(fieldnum.Features_Feature) {
		return nil, nil, nil, false
	}
	key, value = entry.Data[:0], entry.Data[:0]
	for parts := entry.Data; len(parts) > 0; {
		var part tfpb.Field
		switch part, parts = parts.Cut(); {
		case part.Holds(fieldnum.MapEntry_Key):
			key = part.Data
		case part.Holds(fieldnum.MapEntry_Value):
			value = part.Data
		default:
			return nil, nil, nil, false
		}
	}
	return key, value, rest, true
}

// values is a growing list of elements of one of the three dtypes that features have.
type values struct {
	dtype  dense.DType
	list   int // the field of a Feature that holds that dtype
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
	fieldnum.Feature_BytesList: dense.String,
	fieldnum.Feature_FloatList: dense.Float32,
	fieldnum.Feature_Int64List: dense.Int64,
}

// appendFeature appends the elements of a Feature message. Strings share its memory.
func (v *values) appendFeature(feature tfpb.Raw) error {
	if len(feature) == 0 {
		return nil
	}
	if list, _, ok := cutShort(feature, v.list); ok { // nearly always one list, of one string or one packed run
		if data, rest, ok := cutShort(list, fieldnum.BytesList_Value); ok && len(rest) == 0 {
			if !v.appendField(tfpb.Field{Kind: protowire.BytesType, Data: data}) {
				return errMalformed
			}
			return nil
		}
	}
	list, _ := feature.Cut()
	if list.Kind != protowire.BytesType || int(list.Number) >= len(listTypes) {
		return errMalformed
	}
	if dtype := listTypes[list.Number]; dtype != v.dtype {
		return fmt.Errorf("it holds %s, want %s", dtype, v.dtype)
	}
	for rest := list.Data; len(rest) > 0; {
		var f tfpb.Field // the three kinds of list number their values alike
		if f, rest = rest.Cut(); f.Number != fieldnum.BytesList_Value || !v.appendField(f) {
			return errMalformed
		}
	}
	return nil
}

// appendField appends one string, one number, or a packed run of numbers.
func (v *values) appendField(f tfpb.Field) (ok bool) {
	data, delimited := f.Data, f.Kind == protowire.BytesType
	switch {
	case v.dtype == dense.String && delimited:
		v.strs, data = append(v.strs, unsafe.String(unsafe.SliceData(data), len(data))), nil
	case v.dtype == dense.Float32 && (delimited || f.Kind == protowire.Fixed32Type):
		before, n := len(v.floats), len(data)/4
		v.floats = slices.Grow(v.floats, n)[:before+n]
		data = data[copy(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(v.floats[before:]))), 4*n), data):]
	case v.dtype == dense.Int64 && (delimited || f.Kind == protowire.VarintType):
		v.ints, data = appendVarints(v.ints, data)
	}
	return len(data) == 0
}

// appendVarints appends the numbers in data, and returns what is left from the first that is malformed.
func appendVarints(ints []int64, data []byte) (_ []int64, rest []byte) {
	for len(data) > 0 {
		switch b := data; {
		case b[0] < 0x80:
			ints, data = append(ints, int64(b[0])), b[1:]
		case len(b) > 1 && b[1] < 0x80:
			ints, data = append(ints, int64(b[0]&0x7f)|int64(b[1])<<7), b[2:]
		case len(b) > 2 && b[2] < 0x80:
			ints, data = append(ints, int64(b[0]&0x7f)|int64(b[1]&0x7f)<<7|int64(b[2])<<14), b[3:]
		default:
			x, n := protowire.ConsumeVarint(data)
			if n < 0 {
				return ints, data
			}
			ints, data = append(ints, int64(x)), data[n:]
		}
	}
	return ints, data
}
