package inputs

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/dev/fuzz/fuzztest"
	"github.com/runnel-ml/runnel/internal/format/codec"
	"github.com/runnel-ml/runnel/internal/format/npyfile"
	"github.com/runnel-ml/runnel/internal/op"
)

// asInput returns a reader that gives a file to the command, for a model with the given inputs.
func asInput(path string, options Options, specs ...Spec) fuzztest.Reader {
	return func(_ context.Context, data []byte) error {
		op.Must(0, os.WriteFile(path, data, 0o600))
		defer os.Remove(path) //nolint:errcheck // replacing a file is slower than making one
		tensors, err := Read([]string{path}, specs, options)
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
	folder := f.TempDir()
	add := func(name string, options Options, specs []Spec, examples ...string) {
		t.AddText(name, asInput(filepath.Join(folder, name), options, specs...), examples...)
	}
	x := func(dtype dense.DType, dims ...int) []Spec {
		return []Spec{{Name: "x", DType: dtype, Shape: op.Shape{Ranked: dims != nil, Dims: dims}}}
	}
	array := func(t dense.Tensor) string {
		var file strings.Builder
		op.Must(0, npyfile.Write(&file, t))
		return file.String()
	}
	const open = op.Unknown
	var usual Options
	two := append(x(dense.Int32, open), Spec{Name: "y", DType: dense.String, Shape: op.Dims(open, 1)})
	add("a.csv", usual, x(dense.Float32, open, 2), "1,2\n3.5,-4e2\n", "A title\n\n,a,b\n0,1,nan\n1,inf,3\n",
		"sep=;\r\na;b\r\n1,5;2\r\n", "# note\n1 2\n3 4\n", "\xff\xfe1\x00\t\x002\x00\n\x00", "\ufeff\"1\"|\"2\"")
	add("b.csv", usual, two, "notes\nX,y,z\n1,\"a,\"\"b\",0\n2,c,0\n")
	add("c.csv", Options{Header: HeaderYes}, x(dense.Uint64, open, 2, 2), "a,b,c,d\n1,2,3,4.0\n")
	add("d.tsv", Options{Header: HeaderNo}, x(dense.Bool), "true\t0\n1\tFalse\n")
	add("a.json", usual, x(dense.Float16, open, 2), `[[1,2.5],["NaN",-3e1]]`, `{"instances":[[1,2]]}`, "[1,2]\n[3,4]")
	add("b.json", usual, two, `{"inputs":{"x":[1],"y":[[{"b64":"YQ=="}]]}}`, `[{"x":1,"y":["a"]},{"x":2,"y":["\u00e9"]}]`)
	add("c", usual, x(dense.Int8), "[[[]]]", "7", "[[1],[true]]")
	add("a.npy", usual, x(dense.Int32, open, 2), array(dense.Of([]float64{1, 2})), array(dense.Of([]int64{1, 2}, 1, 2)))
	add("b.npy", usual, x(dense.String, open), array(dense.Of([]string{"a", "bc"})))
	jpeg := string(op.Must(os.ReadFile("../../../../internal/format/codec/jpeg/testdata/chequer420.jpg")))
	add("a.jpg", Options{Resize: true, Pixels: []float64{-1, 1}}, x(dense.Float32, 1, 3, 5, 6), jpeg)
	add("b.jpg", usual, x(dense.Uint8), jpeg)
	t.Fuzz(f, 600)
}

func TestAPictureMayFitAsBytesButNotAsFloats(t *testing.T) {
	limit.TensorBytes.Set(1 << 20)
	defer limit.TensorBytes.Set(0)
	file := op.Must(codec.EncodePNG(team.Never, dense.New(dense.Uint8, 1000, 1000, 1), 1))
	read := asInput(filepath.Join(t.TempDir(), "a.png"), Options{}, Spec{Name: "x", DType: dense.Float32})
	before := fuzztest.Allocated()
	err := read(t.Context(), file)
	if used := fuzztest.Allocated() - before; status.CodeOf(err) != status.ResourceExhausted || used > 16<<20 {
		t.Errorf("it took %d bytes and gave %v", used, err)
	}
}
