package table_test

import (
	"fmt"
	"io/fs"
	"maps"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
)

func vector[T dense.Element](values ...T) dense.Tensor { return dense.Of(values) }

var minusOne = dense.Scalar[int64](-1)

// handle is a table, and the environment that holds it.
type handle struct {
	t     *testing.T
	env   *op.Env
	table dense.Tensor
}

func create(t *testing.T, name string, key dense.DType, attrs op.Attrs, inputs ...dense.Tensor) handle {
	t.Helper()
	all, env := op.Attrs{"key_dtype": key, "value_dtype": dense.Int64}, op.NewEnv(t.Context())
	maps.Copy(all, attrs)
	out, err := op.Eval(env, name, all, inputs...)
	if err != nil {
		t.Fatal(err)
	}
	return handle{t, env, out[0]}
}

// expect runs an op on the table. Want is the outputs as they print, or the code of the error.
func (h handle) expect(want, name string, attrs op.Attrs, inputs ...dense.Tensor) []dense.Tensor {
	h.t.Helper()
	out, err := op.Eval(h.env, name, attrs, append([]dense.Tensor{h.table}, inputs...)...)
	got := status.CodeOf(err).String()
	if len(out) > 0 {
		got = fmt.Sprint(out)
		got = got[1 : len(got)-1]
	}
	if got != want {
		h.t.Errorf("%s%v: got %s (%v), want %s", name, inputs, got, err, want)
	}
	return out
}

func TestStatic(t *testing.T) {
	h := create(t, "HashTableV2", dense.String, op.Attrs{"shared_name": "words"})
	keys, values := vector("a", "b"), vector[int64](1, 2)
	h.expect("FAILED_PRECONDITION", "LookupTableFindV2", nil, keys, minusOne)
	h.expect("FAILED_PRECONDITION", "InitializeTableV2", nil, vector("a", "a"), values)
	h.expect("OK", "InitializeTableV2", nil, keys, values)
	h.expect("OK", "LookupTableImportV2", nil, keys, values)
	h.expect("FAILED_PRECONDITION", "LookupTableImportV2", nil, vector("c"), vector[int64](3))
	h.expect("UNIMPLEMENTED", "LookupTableInsertV2", nil, keys, values)
	h.expect("INVALID_ARGUMENT", "LookupTableFindV2", nil, values, minusOne)

	same := op.Attrs{"shared_name": "words", "key_dtype": dense.String, "value_dtype": dense.Int64}
	h.table = op.Must(op.Eval(h.env, "HashTableV2", same))[0]
	h.expect("[[2] [-1]]", "LookupTableFindV2", nil, dense.Of([]string{"b", "z"}, 2, 1), minusOne)
	h.env.Resources.ClearAll()
	h.expect("NOT_FOUND", "LookupTableSizeV2", nil)
}

type folder struct{ fstest.MapFS }

func (folder) WriteFile(string, []byte) error { return fs.ErrPermission }

func TestTextFile(t *testing.T) {
	for _, c := range []struct {
		contents         string
		key, value, size int
		want             string
	}{
		{"a\r\nb", -2, -1, -1, "[10 11]"},
		{"a\nb\n", -2, -1, 1, "[10 -1]"},
		{"5\tb\n7\ta\n", 1, 0, -1, "[7 5]"},
		{"a\n\nb\n", -2, -1, -1, "INVALID_ARGUMENT"},
		{"a\n", -2, -1, 2, "INVALID_ARGUMENT"},
		{"a\n", 0, 1, -1, "INVALID_ARGUMENT"},
		{"a\tx\n", 0, 1, -1, "INVALID_ARGUMENT"},
	} {
		h, name := create(t, "AnonymousHashTable", dense.String, nil), dense.Scalar("v.txt")
		attrs := op.Attrs{"key_index": c.key, "value_index": c.value, "vocab_size": c.size, "offset": 10}
		h.expect("PERMISSION_DENIED", "InitializeTableFromTextFileV2", attrs, name)
		h.env.Files = folder{fstest.MapFS{"v.txt": {Data: []byte(c.contents)}}}
		if c.want[0] != '[' {
			h.expect(c.want, "InitializeTableFromTextFileV2", attrs, name)
			continue
		}
		h.expect("OK", "InitializeTableFromTextFileV2", attrs, name)
		h.expect(c.want, "LookupTableFindV2", nil, vector("a", "b"), minusOne)
	}
}

func TestMutableRows(t *testing.T) {
	h := create(t, "MutableHashTableOfTensorsV2", dense.Int32, op.Attrs{"value_shape": []int{2}})
	h.expect("OK", "LookupTableInsertV2", nil, vector[int32](1, 2, 1), dense.Of([]int64{0, 0, 3, 4, 5, 6}, 3, 2))
	h.expect("INVALID_ARGUMENT", "LookupTableInsertV2", nil, vector[int32](1), vector[int64](1))
	h.expect("[[5 6] [8 9]]", "LookupTableFindV2", nil, vector[int32](1, 7), vector[int64](8, 9))
	h.expect("OK", "LookupTableRemoveV2", nil, vector[int32](1, 7))
	h.expect("[2] [[3 4]]", "LookupTableExportV2", op.Attrs{"Tkeys": dense.Int32, "Tvalues": dense.Int64})
	h.expect("OK", "LookupTableRemoveV2", nil, vector[int32](2))
	h.expect("0", "LookupTableSizeV2", nil)
}

func TestBucketsAreTensorFlows(t *testing.T) {
	fresh := func() handle {
		attrs := op.Attrs{"initial_num_buckets": 4}
		return create(t, "MutableDenseHashTableV2", dense.String, attrs, dense.Scalar(""), dense.Scalar("$"))
	}
	h, keys := fresh(), vector("a", "b", "c", "d")
	h.expect("OK", "LookupTableInsertV2", nil, keys, vector[int64](1, 2, 3, 4))
	h.expect("INVALID_ARGUMENT", "LookupTableFindV2", nil, vector("$"), minusOne)
	saved := h.expect(`[[""] [""] ["b"] ["d"] ["a"] ["c"] [""] [""]] [[0] [0] [2] [4] [1] [3] [0] [0]]`,
		"LookupTableExportV2", op.Attrs{"Tkeys": dense.String, "Tvalues": dense.Int64})
	h = fresh()
	h.expect("OK", "LookupTableImportV2", nil, saved...)
	h.expect("4", "LookupTableSizeV2", nil)
	h.expect("[1 2 3 4]", "LookupTableFindV2", nil, keys, minusOne)
}

func TestVectorKeys(t *testing.T) {
	h := create(t, "AnonymousMutableDenseHashTable", dense.Int64, nil, vector[int64](0, 0), vector[int64](0, 1))
	h.expect("OK", "LookupTableInsertV2", nil, dense.Of([]int64{1, 2}, 1, 2), vector[int64](5))
	h.expect("[-1 5]", "LookupTableFindV2", nil, dense.Of([]int64{2, 1, 1, 2}, 2, 2), minusOne)
}

func TestConcurrentUse(t *testing.T) {
	h := create(t, "MutableHashTableV2", dense.Int64, nil)
	var workers sync.WaitGroup
	for worker := range int64(4) {
		workers.Go(func() {
			for i := range int64(50) {
				key := vector(100*worker + i)
				h.expect("OK", "LookupTableInsertV2", nil, key, key)
				h.expect(key.String(), "LookupTableFindV2", nil, key, minusOne)
				if i%2 == 0 {
					h.expect("OK", "LookupTableRemoveV2", nil, key)
				}
			}
		})
	}
	workers.Wait()
	h.expect("100", "LookupTableSizeV2", nil)
}
