// Package example builds serialized tf.Example records, which is what Estimators and many other tabular models take as
// their input: a string tensor with one record for each row of the batch.
package example

import (
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
)

// Feature is a list of floats, of integers or of byte strings. The zero Feature has no value, and a model treats it as
// missing.
type Feature struct {
	encoded []byte
}

func appendField(message []byte, number protowire.Number, contents []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, number, protowire.BytesType), contents)
}

func numbers(kind protowire.Number, packed []byte) Feature {
	if len(packed) > 0 {
		packed = appendField(nil, fieldnum.FloatList_Value, packed) // or Int64List_Value
	}
	return Feature{appendField(nil, kind, packed)}
}

// Floats returns a feature of dtype float32.
func Floats(values ...float32) Feature {
	packed := make([]byte, 0, 4*len(values))
	for _, v := range values {
		packed = protowire.AppendFixed32(packed, math.Float32bits(v))
	}
	return numbers(fieldnum.Feature_FloatList, packed)
}

// Ints returns a feature of dtype int64.
func Ints(values ...int64) Feature {
	var packed []byte
	for _, v := range values {
		packed = protowire.AppendVarint(packed, uint64(v))
	}
	return numbers(fieldnum.Feature_Int64List, packed)
}

// Bytes returns a feature of dtype string, from text or from binary data such as an encoded image.
func Bytes[S ~string | ~[]byte](values ...S) Feature {
	var list []byte
	for _, v := range values {
		list = appendField(list, fieldnum.BytesList_Value, []byte(v))
	}
	return Feature{appendField(nil, fieldnum.Feature_BytesList, list)}
}

// Record is a tf.Example: features by name.
type Record map[string]Feature

// Serialize returns the record in the wire format, as an element for a string tensor. Equal records give equal bytes.
func (r Record) Serialize() string { return string(r.appendTo(nil)) }

func (r Record) appendTo(message []byte) []byte {
	return appendMap(message, fieldnum.Example_Features, r, func(f Feature) []byte { return f.encoded })
}

// Sequence is a tf.SequenceExample: features of the whole, and named lists with one feature for each step.
type Sequence struct {
	Context Record
	Lists   map[string][]Feature
}

// Serialize returns the sequence in the wire format, as an element for a string tensor.
func (s Sequence) Serialize() string {
	encode := func(steps []Feature) (list []byte) {
		for _, f := range steps {
			list = appendField(list, fieldnum.FeatureList_Feature, f.encoded)
		}
		return list
	}
	return string(appendMap(s.Context.appendTo(nil), fieldnum.SequenceExample_FeatureLists, s.Lists, encode))
}

// appendMap appends a field that holds a message whose only field is the map m.
func appendMap[V any](message []byte, number protowire.Number, m map[string]V, encode func(V) []byte) []byte {
	var entries, entry []byte
	for _, name := range slices.Sorted(maps.Keys(m)) {
		entry = appendField(entry[:0], fieldnum.MapEntry_Key, []byte(name))
		entry = appendField(entry, fieldnum.MapEntry_Value, encode(m[name]))
		entries = appendField(entries, fieldnum.Features_Feature, entry) // or FeatureLists_FeatureList
	}
	return appendField(message, number, entries)
}
