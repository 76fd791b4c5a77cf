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
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
)

var errMalformed = errors.New("it is not a serialized tf.Example or tf.SequenceExample")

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
func (k keySet) find(found [][]byte, record tfpb.Raw, number int) error {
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
func (k keySet) findInMap(found [][]byte, entries tfpb.Raw) (ok bool) {
	for len(entries) > 0 {
		entry, rest := entries.Cut()
		if !entry.Holds(fieldnum.Features_Feature) {
			return false
		}
		key, value := entry.Data[:0], entry.Data[:0]
		for parts := entry.Data; len(parts) > 0; {
			var part tfpb.Field
			switch part, parts = parts.Cut(); {
			case part.Holds(fieldnum.MapEntry_Key):
				key = part.Data
			case part.Holds(fieldnum.MapEntry_Value):
				value = part.Data
			default:
				return false
			}
		}
		if slot, ok := k[string(key)]; ok {
			found[slot] = value
		}
		entries = rest
	}
	return true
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
	fieldnum.Feature_BytesList: dense.String,
	fieldnum.Feature_FloatList: dense.Float32,
	fieldnum.Feature_Int64List: dense.Int64,
}

// appendFeature appends the elements of a Feature message. Strings share its memory.
func (v *values) appendFeature(feature tfpb.Raw) error {
	if len(feature) == 0 {
		return nil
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
		floats := slices.Grow(v.floats, len(data)/4)
		for ; len(data) >= 4; data = data[4:] {
			floats = append(floats, math.Float32frombits(binary.LittleEndian.Uint32(data)))
		}
		v.floats = floats
	case v.dtype == dense.Int64 && (delimited || f.Kind == protowire.VarintType):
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
