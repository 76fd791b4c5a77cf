package main

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/runnel-ml/runnel/internal/model/modeltest"
)

// command is the path of the built command.
var command string

func TestMain(m *testing.M) {
	dir := must(os.MkdirTemp("", "runnel"))
	defer func() { must(0, os.RemoveAll(dir)) }()
	command = filepath.Join(dir, "runnel.exe")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", command, ".")
	build.Stderr = os.Stderr
	must(0, build.Run())
	m.Run()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// workspace returns a folder with the module's testdata, and files and models of every good and bad kind.
func workspace(t *testing.T) string {
	dir := t.TempDir()
	put := func(folder string, files fs.FS) { must(0, os.CopyFS(filepath.Join(dir, folder), files)) }
	put(".", os.DirFS(modeltest.Path(t, ".")))
	put("versions/1", modeltest.Files(t, "dense"))
	put("lacking", modeltest.RenameOps(t, "dense", map[string]string{"Relu": "Frobnicate", "MatMul": "Mystery"}))
	for folder, damage := range map[string]func(fstest.MapFS){
		"pointer":     func(m fstest.MapFS) { m[modeltest.Shard].Data = []byte(modeltest.LFSPointer) },
		"flipped":     func(m fstest.MapFS) { m[modeltest.Shard].Data[9] ^= 1 },
		"short":       func(m fstest.MapFS) { m[modeltest.Shard].Data = m[modeltest.Shard].Data[:99] },
		"novariables": func(m fstest.MapFS) { delete(m, modeltest.Index); delete(m, modeltest.Shard) },
	} {
		files := modeltest.Files(t, "dense")
		damage(files)
		put(folder, files)
	}
	picture := func(canvas draw.Image, c color.Color, encode func(io.Writer, image.Image) error) string {
		for i := range 6 {
			canvas.Set(i%3, i/3, c)
		}
		var file bytes.Buffer
		must(0, encode(&file, canvas))
		return file.String()
	}
	size := image.Rect(0, 0, 3, 2)
	asJPEG := func(w io.Writer, m image.Image) error { return jpeg.Encode(w, m, &jpeg.Options{Quality: 100}) }
	for name, contents := range map[string]string{
		"features.json": "[[1, 2, 3, 4], [0.5, -1.5, 2.25, 0]]",
		"plain.csv":     "0,1,2\n3,4,5\n",
		"excel.csv":     "\ufeffa;b;c\r\n0;1;2\r\n\r\n3;4,0;5\r\n;;\r\n",
		"pandas.csv":    "0,1,2\n3.0,4.0,5.0\n",
		"ragged.csv":    "1,2,3\n4,5\n",
		"both.json":     `{"x": [1, 2], "n": 3}`,
		"misspelt.json": `{"x": [1, 2], "m": 3}`,
		"three.json":    "3",
		"halves.json":   "[[0.5]]",
		"words.csv":     "word\ntwo\nten\n",
		"empty.npy":     "",
		"model.keras":   "PK\x03\x04",
		"model.h5":      "\x89HDF\r\n",
		"grey.png":      picture(image.NewGray(size), color.Gray{51}, png.Encode),
		"rgba.png":      picture(image.NewNRGBA(size), color.NRGBA{200, 100, 50, 9}, png.Encode),
		"colour.jpg":    picture(image.NewRGBA(size), color.Gray{128}, asJPEG),
		"large.png":     picture(image.NewGray(image.Rect(0, 0, 9, 9)), color.Black, png.Encode),
	} {
		must(0, os.WriteFile(filepath.Join(dir, name), []byte(contents), 0o666))
	}
	return dir
}

// expect runs the command, and checks its exit code and what it prints: to the standard error if it fails.
func expect(t *testing.T, dir, line string, code int, mentions ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command, strings.Fields(line)...)
	var stdout, stderr strings.Builder
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
	err := cmd.Run()
	printed := stdout.String()
	if code != 0 {
		printed = stderr.String()
	}
	ok := cmd.ProcessState.ExitCode() == code
	for _, mention := range mentions {
		ok = ok && strings.Contains(strings.Join(strings.Fields(printed), " "), mention)
	}
	if !ok {
		t.Errorf("runnel %s: want exit code %d and %q, got %v:\n%s%s", line, code, mentions, err, &stdout, &stderr)
	}
}

func TestEveryInputFormat(t *testing.T) {
	dir := workspace(t)
	for _, file := range strings.Fields(`arrays/float32.npy arrays/float64.npy arrays/big_float64.npy arrays/fortran.npy
		arrays/int64.npy arrays/stored.npz plain.csv x=excel.csv`) {
		expect(t, dir, "run models/plain -s table --json --input "+file, 0,
			`{"y":{"dtype":"float32","shape":[2,3],"values":[[0,1,2],[3,4,5]]}}`)
	}
	for arguments, want := range map[string]string{
		"models/plain -i arrays/compressed.npz":                   "c float32[2] [3 6] d int32[] 4",
		"models/plain -i both.json":                               "c float32[2] [3 6] d int32[] 4",
		"models/plain -i n=three.json -i x=arrays/compressed.npz": "c float32[2] [3 6] d int32[] 4",
		"models/plain -s table -i pandas.csv --header yes":        "[[3 4 5]]",
		"models/plain -s rgb -i grey.png":                         "uint8[1,2,3,3] [[[[51 51 51]",
		"models/plain -s rgb -i rgba.png":                         "uint8[1,2,3,3] [[[[200 100 50]",
		"models/plain -s rgb -i colour.jpg":                       "uint8[1,2,3,3] [[[[128 128 128]",
		"models/plain -s grey -i grey.png --pixels 0,1":           "float32[1,2,3,1] [[[[0.2]",
		"models/plain -s grey -i large.png --resize":              "float32[1,2,3,1]",
		"models/plain -s text -i grey.png --json":                 `[{"b64":"iVBORw0KGgo`,
		"models/vocabulary/saved_model.pb -i words.csv":           "id int64[2] [2 -1]",
		"models/counter -s read":                                  "total float32[] 20",
	} {
		expect(t, dir, "run "+arguments, 0, want)
	}
}

func TestOutputAndExpect(t *testing.T) {
	dir := workspace(t)
	const run = "run models/dense -i features.json "
	expect(t, dir, run+"--expect models/dense/want.npz --output out.npz", 0, "output_0 matches")
	expect(t, dir, run+"--expect out.npz --rtol 0 --atol 0", 0, "largest difference 0)")
	expect(t, dir, run+"--expect arrays/float32.npy", exitMismatch, "differs in 6 of 6 values, first at [0,0]")
	expect(t, dir, run+"--expect arrays/compressed.npz", exitMismatch, `n is expected, but the outputs are ["output_0"]`)
	expect(t, dir, run+"--expect plain.csv", exitFailure, "plain.csv: it is not a .npz file")
	expect(t, dir, run+"--output nowhere/out.npz", exitFailure, "writing nowhere/out.npz")
}

func TestBadInputsAndModels(t *testing.T) {
	dir := workspace(t)
	for arguments, mentions := range map[string]string{
		"models/dense -i plain.csv":                      "plain.csv|features float32[?,4]|[2,3]",
		"models/dense -i feature=features.json":          `no input "feature"|features float32[?,4]`,
		"models/dense":                                   "features float32[?,4]",
		"models/dense -i absent.npy":                     "absent.npy",
		"models/dense -i empty.npy":                      "empty.npy: it is empty",
		"models/dense -i arrays/object.npy":              "object.npy|pickled",
		"models/dense -i features.json -i features.json": "twice",
		"models/dense -s predict":                        `"predict"|"serving_default"`,
		"models/dense --tags train":                      "{train}|{serve}",
		"models/plain -s table -i arrays/bytes.npy":      "x float32[?,3]|dtype string",
		"models/plain -s ids -i halves.json":             "0.5|int64",
		"models/plain -s table -i ragged.csv":            "line 2 has 2 cells",
		"models/plain -s table -i pandas.csv":            "--header=yes",
		"models/plain -s grey -i large.png":              "9 wide and 9 high, not 3 and 2|--resize",
		"models/plain -i three.json":                     "NAME=three.json|n int32[], x float32[?]",
		"models/plain -i misspelt.json":                  `["m" "x"]|n int32[]`,
		"absent":                                         "absent|no such folder",
		"model.keras":                                    ".keras archive|.export(",
		"model.h5":                                       "HDF5|.export(",
		"versions":                                       filepath.Join("versions", "1"),
		"lacking":                                        "Frobnicate|Mystery",
		"pointer":                                        modeltest.Shard + "|git lfs pull",
		"flipped":                                        modeltest.Shard + "|checksum",
		"short":                                          modeltest.Shard + "|cut short",
		"novariables":                                    modeltest.Index + " is missing",
	} {
		expect(t, dir, "run "+arguments, exitFailure, strings.Split(mentions, "|")...)
	}
}

func TestUsage(t *testing.T) {
	dir := t.TempDir()
	expect(t, dir, "--version", 0, "runnel version")
	expect(t, dir, "run --help", 0, "--input", "Examples:")
	for _, line := range []string{
		"frob", "run", "run m x.npy", "run m --frob", "run m --header maybe", "run m --output y.csv", "run m --pixels 1",
		"run m --rtol -1", "bench m --batch 0", "show", "demo extra",
	} {
		expect(t, dir, line, exitUsage, "--help")
	}
}

func TestShowAndBench(t *testing.T) {
	dir := workspace(t)
	expect(t, dir, "show models/dense", 0,
		"signature serving_default input features float32 [?,4] output output_0 float32 [?,3]",
		fmt.Sprintf("parameters: %d in 4 variables", 4*5+5+5*3+3), "missing ops: none")
	expect(t, dir, "show lacking", 0, "input features", "Frobnicate, needed by serve, serving_default", "Mystery")
	expect(t, dir, "show models/session", 0, "tags [serve]", "[[train] [serve]]")
	expect(t, dir, "show models/dense --optimized", 0, "_Dense")
	expect(t, dir, "show models/dense --graphviz", 0, "digraph")
	expect(t, dir, "show model.h5", exitFailure, "HDF5")
	expect(t, dir, "bench models/dense --runs 7 --batch 5", 0, "features float32[5,4]", "calls 7", "p50", "p99", "_Dense")
	expect(t, dir, "bench models/plain -s ids --duration 1ms --size 3", 0, "x int64[1,3]")
	expect(t, dir, "bench models/plain -s any", exitFailure, "open rank", "--input")
}

func TestDemoAgreesWithKeras(t *testing.T) {
	expect(t, t.TempDir(), "demo", 0, "ankle boot 99.6% pullover 99.9% trouser 100.0% shirt 87.7%",
		"coat 87.7% sandal 97.4% sneaker 99.9% dress 99.9%", "time:", "Fashion-MNIST")
}

func TestBatches(t *testing.T) {
	dir := workspace(t)
	for _, size := range []string{"1", "2", "3"} {
		expect(t, dir, "run models/plain -s table -i plain.csv --batch "+size, 0, "float32[2,3] [[0 1 2] [3 4 5]]")
	}
	expect(t, dir, "run models/vocabulary -i words.csv --batch 1", 0, "id int64[2] [2 -1]")
	expect(t, dir, "run models/plain -i both.json --batch 1", 1, `"d" is int32[]`)
	expect(t, dir, "run models/plain -i both.json --batch -1", 2, "--batch is -1")
}
