package fuzz

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/dev/fuzz/fuzztest"
	"github.com/runnel-ml/runnel/internal/format/npyfile"
	"github.com/runnel-ml/runnel/internal/inputs"
	"github.com/runnel-ml/runnel/internal/op"
)

// readArray reads a .npy file, and checks that what it holds is written as itself.
func readArray(_ context.Context, data []byte) error {
	t, err := npyfile.Read(bytes.NewReader(data))
	if err != nil || t.DType() == dense.String { // NumPy's strings cannot end in zeros
		return err
	}
	again, err := npyfile.Read(bytes.NewReader(written(func(w io.Writer) error { return npyfile.Write(w, t) })))
	if err != nil || again.Type() != t.Type() || !bytes.Equal(again.Bytes(), t.Bytes()) {
		return fuzztest.Wrong("%s did not survive being written: %v", t.Type(), err)
	}
	return sound(t)
}

func readArchive(_ context.Context, data []byte) error {
	arrays, err := npyfile.ReadArchive(bytes.NewReader(data), int64(len(data)))
	for _, t := range arrays {
		err = errors.Join(err, sound(t))
	}
	return err
}

// readMember reads an archive that holds data, with the right checksum.
func readMember(ctx context.Context, data []byte) error {
	return readArchive(ctx, written(func(w io.Writer) error {
		archive := zip.NewWriter(w)
		op.Must(op.Must(archive.CreateHeader(&zip.FileHeader{Name: "x.npy"})).Write(data))
		return archive.Close()
	}))
}

// asInput returns a reader that gives a file to the command, for a model with the given inputs.
func asInput(path string, options inputs.Options, specs ...inputs.Spec) fuzztest.Reader {
	return func(_ context.Context, data []byte) error {
		op.Must(0, os.WriteFile(path, data, 0o600))
		defer os.Remove(path) //nolint:errcheck // replacing a file is slower than making one
		tensors, err := inputs.Read([]string{path}, specs, options)
		for _, spec := range specs {
			t := tensors[spec.Name]
			if t.Valid() && (t.DType() != spec.DType || !spec.Shape.Compatible(op.Dims(t.Shape()...))) {
				return fuzztest.Wrong("got %s for %s", t.Type(), spec)
			}
		}
		return err
	}
}

func FuzzInputs(f *testing.F) {
	var t fuzztest.Target
	arrays := files("testdata/arrays/[bfiuv]*.npy")
	t.Add(".npy", readArray, arrays...)
	t.Add(".npy in .npz", readMember, arrays[:4]...)
	t.Add(".npz", readArchive, files("testdata/arrays/*.npz")...)

	folder := f.TempDir()
	add := func(name string, options inputs.Options, specs []inputs.Spec, examples ...string) {
		t.AddText(name, asInput(filepath.Join(folder, name), options, specs...), examples...)
	}
	x := func(dtype dense.DType, dims ...int) []inputs.Spec {
		return []inputs.Spec{{Name: "x", DType: dtype, Shape: op.Shape{Ranked: dims != nil, Dims: dims}}}
	}
	array := func(t dense.Tensor) string {
		return string(written(func(w io.Writer) error { return npyfile.Write(w, t) }))
	}
	const open = op.Unknown
	var usual inputs.Options
	two := append(x(dense.Int32, open), inputs.Spec{Name: "y", DType: dense.String, Shape: op.Dims(open, 1)})
	add("a.csv", usual, x(dense.Float32, open, 2), "1,2\n3.5,-4e2\n", "A title\n\n,a,b\n0,1,nan\n1,inf,3\n",
		"sep=;\r\na;b\r\n1,5;2\r\n", "# note\n1 2\n3 4\n", "\xff\xfe1\x00\t\x002\x00\n\x00", "\ufeff\"1\"|\"2\"")
	add("b.csv", usual, two, "notes\nX,y,z\n1,\"a,\"\"b\",0\n2,c,0\n")
	add("c.csv", inputs.Options{Header: inputs.HeaderYes}, x(dense.Uint64, open, 2, 2), "a,b,c,d\n1,2,3,4.0\n")
	add("d.tsv", inputs.Options{Header: inputs.HeaderNo}, x(dense.Bool), "true\t0\n1\tFalse\n")
	add("a.json", usual, x(dense.Float16, open, 2), `[[1,2.5],["NaN",-3e1]]`, `{"instances":[[1,2]]}`, "[1,2]\n[3,4]")
	add("b.json", usual, two, `{"inputs":{"x":[1],"y":[[{"b64":"YQ=="}]]}}`, `[{"x":1,"y":["a"]},{"x":2,"y":["\u00e9"]}]`)
	add("c", usual, x(dense.Int8), "[[[]]]", "7", "[[1],[true]]")
	add("a.npy", usual, x(dense.Int32, open, 2), array(dense.Of([]float64{1, 2})), array(dense.Of([]int64{1, 2}, 1, 2)))
	add("b.npy", usual, x(dense.String, open), array(dense.Of([]string{"a", "bc"})))
	jpeg := string(files("internal/format/codec/jpeg/testdata/chequer420.jpg")[0])
	add("a.jpg", inputs.Options{Resize: true, Pixels: []float64{-1, 1}}, x(dense.Float32, 1, 3, 5, 6), jpeg)
	add("b.jpg", usual, x(dense.Uint8), jpeg)
	t.Fuzz(f, 600)
}
