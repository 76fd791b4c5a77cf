package table

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// Saved is a table as a graph would make it: an op that creates it, and then LookupTableImportV2 of Keys and Values.
type Saved struct {
	Op           string
	Attrs        op.Attrs
	Inputs       []dense.Tensor
	Keys, Values dense.Tensor
	Mutable      bool
}

// Is reports whether a tensor is the handle of a table.
func Is(handle dense.Tensor) bool {
	_, err := op.Unbox[*table](handle, "table")
	return err == nil
}

// Save describes the table that a handle refers to, with a copy of its present entries.
func Save(env *op.Env, handle dense.Tensor) (Saved, error) {
	t, err := op.Unbox[*table](handle, "table")
	if err != nil {
		return Saved{}, err
	}
	entries, err := op.Eval(env, "LookupTableExportV2", op.Attrs{"Tkeys": t.keyType, "Tvalues": t.valueType}, handle)
	if err != nil {
		return Saved{}, err
	}
	s := Saved{
		Attrs: op.Attrs{"key_dtype": t.keyType, "value_dtype": t.valueType},
		Keys:  entries[0], Values: entries[1], Mutable: t.kind != static,
	}
	switch {
	case t.kind == static:
		s.Op = "HashTableV2"
	case t.kind == bucketed:
		reserved, width := t.buckets.reserved.source, dense.Count(t.keyShape)
		s.Op, s.Inputs = "MutableDenseHashTableV2", []dense.Tensor{
			reserved.Slice(0, t.keyShape), reserved.Slice(width, t.keyShape),
		}
		s.Attrs["value_shape"] = op.Dims(t.valueShape...)
		s.Attrs["initial_num_buckets"], s.Attrs["max_load_factor"] = t.buckets.least, float32(t.buckets.maxLoad)
	case len(t.valueShape) > 0:
		s.Op, s.Attrs["value_shape"] = "MutableHashTableOfTensorsV2", op.Dims(t.valueShape...)
	default:
		s.Op = "MutableHashTableV2"
	}
	return s, nil
}
