package bundle

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/golang/snappy"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

var fromTensorFlow = os.DirFS("../../../testdata/checkpoints")

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func readOne(t *testing.T, files fs.FS, prefix, key, slice string) dense.Tensor {
	return must(must(Open(files, prefix)).ReadAndVerify(t.Context(), Request{key, must(ParseSlice(slice))}))[0]
}

func inMemory(t *testing.T, items ...Item) fstest.MapFS {
	var data bytes.Buffer
	index := must(Encode(t.Context(), &data, items))
	return fstest.MapFS{"c.index": {Data: index}, "c.data-00000-of-00001": {Data: data.Bytes()}}
}

func TestDTypesMatchTensorFlow(t *testing.T) {
	var items []Item
	for name := range strings.FieldsSeq("bool uint8 int16 int64 float16 bfloat16 float32 float64 complex64") {
		items = append(items, Item{Key: name, Value: dense.Of([]int32{0, 1, 2, 3, 4, 5}, 2, 3).As(dense.ParseDType(name))})
	}
	items = append(items, Item{Key: "string", Value: dense.Of([]string{"", "a\x00b", strings.Repeat("x", 200)})},
		Item{Key: "empty", Value: dense.New(dense.Float32, 0, 3)})
	ours := inMemory(t, items...)
	for _, item := range items {
		for prefix, files := range map[string]fs.FS{"dtypes": fromTensorFlow, "c": ours} {
			if got := readOne(t, files, prefix, item.Key, ""); !dense.Equal(got, item.Value) {
				t.Errorf("%s of %s is %s, want %s", item.Key, prefix, got, item.Value)
			}
		}
	}
	if !bytes.Equal(ours["c.data-00000-of-00001"].Data, must(fs.ReadFile(fromTensorFlow, "dtypes.data-00000-of-00001"))) {
		t.Error("our data file differs from TensorFlow's")
	}
}

func TestSlices(t *testing.T) {
	var items []Item
	for _, spec := range []string{"3 200 0,2:-", "3 200 2,1:0,199", "3 200 2,1:199,1"} {
		items = append(items, Item{"w", must(ParseSlice(spec)), readOne(t, fromTensorFlow, "sliced", "w", spec)})
	}
	whole := readOne(t, inMemory(t, items...), "c", "w", "")
	for i, v := range whole.Ints() {
		if v != i || whole.Len() != 600 {
			t.Fatalf("element %d of %s is %d", i, whole.Type(), v)
		}
	}
	got := readOne(t, inMemory(t, Item{Key: "w", Value: whole}), "c", "w", "3 200 1,2:69,2")
	if !slices.Equal(got.Ints(), []int{269, 270, 469, 470}) {
		t.Errorf("a slice of a whole tensor is %s", got)
	}
	if _, err := must(Open(inMemory(t, items[:2]...), "c")).Read(t.Context(), Request{Key: "w"}); err == nil {
		t.Error("a tensor that lacks a slice was read")
	}
	if _, err := Encode(t.Context(), new(bytes.Buffer), append(items, items[0])); err == nil {
		t.Error("overlapping slices were written")
	}
	for _, spec := range []string{"3", "3 1,3", "3 4 -", "x -", "3 -1,2", "3 1"} {
		if _, err := ParseSlice(spec); err == nil {
			t.Errorf("slice %q was accepted", spec)
		}
	}
}

func TestDamageIsReportedWithTheFile(t *testing.T) {
	good := inMemory(t, Item{Key: "a", Value: dense.Of([]float32{1, 2})}, Item{Key: "s", Value: dense.Scalar("text")})
	for name, file := range good {
		check := func(what string, data []byte, code status.Code, mention string) {
			files := fstest.MapFS{}
			for other, f := range good {
				files[other] = f
			}
			if files[name] = (&fstest.MapFile{Data: data}); data == nil {
				delete(files, name)
			}
			r, err := Open(files, "c")
			if err == nil {
				_, err = r.ReadAndVerify(t.Context())
			}
			if status.CodeOf(err) != code || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), mention) {
				t.Errorf("%s %s: got %v", name, what, err)
			}
		}
		check("missing", nil, status.NotFound, "missing")
		check("as a pointer", []byte("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"),
			status.DataLoss, "git lfs pull")
		for i := range file.Data {
			check(fmt.Sprint("cut at ", i), file.Data[:i], status.DataLoss, "damaged")
			if name != "c.index" || i < 40 { // the end of an index holds padding and an unused block
				flipped := slices.Clone(file.Data)
				flipped[i] ^= 0x10
				check(fmt.Sprint("flipped at ", i), flipped, status.DataLoss, "damaged")
			}
		}
	}
}

func TestSaveNeverOverwritesLiveData(t *testing.T) {
	dir := t.TempDir()
	for i, wantFiles := range []int{2, 3, 2} {
		items := []Item{{Key: "step", Value: dense.Scalar(int64(i))}}
		if err := Save(t.Context(), filepath.Join(dir, "c"), items); err != nil {
			t.Fatal(err)
		}
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		if err := Save(cancelled, filepath.Join(dir, "c"), items); status.CodeOf(err) != status.Cancelled {
			t.Errorf("a cancelled save gave %v", err)
		}
		got, files := readOne(t, os.DirFS(dir), "c", "step", ""), must(os.ReadDir(dir))
		if got.Int(0) != i || len(files) != wantFiles {
			t.Errorf("save %d left %s in %v", i, got, files)
		}
	}
}

func TestTableOfManyBlocks(t *testing.T) {
	var want []record
	for i := range 30000 {
		want = append(want, record{fmt.Sprintf("layer/%06d", i), binary.AppendUvarint(nil, uint64(i))})
	}
	got := must(readTable(encodeTable(want)))
	if !slices.EqualFunc(got, want, func(a, b record) bool { return a.key == b.key && bytes.Equal(a.value, b.value) }) {
		t.Errorf("got %d records that differ from the %d written", len(got), len(want))
	}
	if block := must(decompress(snappy.Encode(nil, []byte("abababab")), snappyBlock)); string(block) != "abababab" {
		t.Errorf("a compressed block holds %q", block)
	}
}

func TestLargeShardsAreReadInRuns(t *testing.T) {
	large := dense.New(dense.Uint8, runBytes)
	large.Bytes()[runBytes-1] = 7
	files := inMemory(t, Item{Key: "a", Value: large}, Item{Key: "b", Value: large}, Item{Key: "c", Value: dense.Scalar("x")})
	if got := readOne(t, files, "c", "b", ""); !dense.Equal(got, large) {
		t.Errorf("got %v", got)
	}
	files["c.data-00000-of-00001"].Data[runBytes+9] ^= 1
	_, err := must(Open(files, "c")).ReadAndVerify(t.Context(), Request{Key: "c"})
	if err == nil || !strings.Contains(err.Error(), `tensor "b"`) {
		t.Errorf("got %v for a damaged tensor", err)
	}
}
