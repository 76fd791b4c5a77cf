package inputs

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

func spec(name string, dtype dense.DType, dims ...int) Spec {
	return Spec{Name: name, DType: dtype, Shape: op.Dims(dims...)}
}

// read returns the tensors in a file as text, or the error.
func read(t *testing.T, name, contents string, opts Options, specs ...Spec) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(contents), 0o666); err != nil {
		t.Fatal(err)
	}
	tensors, err := Read([]string{path}, specs, opts)
	if err != nil {
		return "error: " + err.Error()
	}
	var texts []string
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		texts = append(texts, tensors[name].String())
	}
	return strings.Join(texts, " ")
}

func check(t *testing.T, contents, got, want string) {
	t.Helper()
	if mention, isError := strings.CutPrefix(want, "error: "); got != want &&
		(!isError || !strings.HasPrefix(got, "error: ") || !strings.Contains(got, mention)) {
		t.Errorf("%q:\n got %s\nwant %s", contents, got, want)
	}
}

func TestTablesOfNumbers(t *testing.T) {
	const same = "[[1.5 2] [-3 4]]"
	for contents, want := range map[string]string{
		"1.5,2\n-3,4": same,
		"\ufeffa,b\r\n1.5,2\r\n\r\n-3,4\r\n,\r\n":        same,
		"a;b\n1,5;2\n-3;4\n":                             same,
		"sep=;\n1.5;2\n-3;4\n":                           same,
		"Title\n\na\tb\n1.5\t2\n-3\t4\n":                 same,
		"# a b\n1.5e+00 2.0e+00\n-3 4\n":                 same,
		",a,b\n0,1.5,2\n1,-3,4\n":                        same,
		",0,1\n0,1.5,2\n1,-3,4\n":                        same,
		`"1.5", "2",` + "\r" + `"−3", "4",`:              same,
		"\xff\xfe1\x00,\x002\x00":                        "[[1 2]]",
		"[[1.5, 2], [-3, 4]]":                            same,
		"[1.5, 2]\n[-3, 4]\n":                            same,
		`{"instances": [{"x": [1.5,2]}, {"x": [-3,4]}]}`: same,
		`{"inputs": {"x": [[1.5,2], [-3,4]]}}`:           same,
		`["NaN", "-Infinity"]`:                           "[[NaN -Inf]]",
		"0,1\n1.5,2\n":                                   "error: --header",
		"1,234;2\n3;4\n":                                 "error: line 1, column 1: the comma in \"1,234\"",
		"a,b\n1,\n3,4\n":                                 "error: line 2, column \"b\": a value is missing",
		"1,x2\n3,4\n":                                    "error: line 1, column 2: \"x2\"",
		"#N/A,2\n3,4\n":                                  "error: #N/A",
		"1,2\n3\n":                                       "error: line 2 has 1 cells, but line 1 has 2",
		"1,2,3\n":                                        "error: x float32[?,2]: it has the shape [1,3]",
		"a,b\n":                                          "error: no rows",
		"1e60,2\n":                                       "error: float32 cannot hold",
		"[[1,2],[3]]":                                    "error: element [1]: a list on axis 1 has 1 elements",
		"[[1,null]]":                                     "error: element [0,1]: it is null",
		"[[1,2],\n[NaN,2]]":                              "[[1 2] [NaN 2]]",
		"[[1,2],\n[nan,2]]":                              "error: at line 2",
		`[[true, " 1.5"]]`:                               "[[1 1.5]]",
		`[[1, "x"]]`:                                     `error: element [0,1]: "x" is not a plain number`,
		`{"x": [1,2], "x": [3,4]}`:                       "error: twice",
		"[[1e60,2]]":                                     "error: range of float32",
		"[[1,2]":                                         "error: the text ends",
		`{"a": [1,2], "b": [1,2]}`:                       `error: holds ["a" "b"]`,
		"GIF89a\x00":                                     "error: not a .npy",
	} {
		check(t, contents, read(t, "f", contents, Options{}, spec("x", dense.Float32, -1, 2)), want)
	}
}

func TestOtherTargets(t *testing.T) {
	people := []Spec{spec("age", dense.Int32, -1, 1), spec("job", dense.String, -1)}
	for _, c := range []struct {
		contents, want string
		specs          []Spec
	}{
		{"job,label,age\n\"a, b\",1,30\nc,0,41.0\n", `[[30] [41]] ["a, b" "c"]`, people},
		{`[{"job": {"b64": "YQ=="}, "age": 30}]`, `[[30]] ["a"]`, people},
		{"job,years\nc,41\n", `error: holds ["job" "years"]`, people},
		{"Staff;\n\nJob;AGE\n\"a,b\";30,0\n", `[[30]] ["a,b"]`, people},
		{"c,41\n", "error: NAME=", people},
		{"job,age\nc,41.5\n", "error: \"41.5\" is not a value of int32", people},
		{"job,age\nc,3000000000\n", "error: int32 cannot hold", people},
		{"good; very\nbad film\n", `["good; very" "bad film"]`, people[1:]},
		{"9007199254740993", "9007199254740993", []Spec{spec("id", dense.Int64)}},
		{`[2.0, -1e2, "9007199254740993", "-7"]`, "[2 -100 9007199254740993 -7]", []Spec{spec("id", dense.Int64, -1)}},
		{"[2.5]", "error: 2.5 is not an integer", []Spec{spec("id", dense.Int64, -1)}},
		{"[256.0]", "error: range of uint8", []Spec{spec("id", dense.Uint8, -1)}},
		{"[1e5]", "error: float16 cannot hold", []Spec{spec("x", dense.Float16, -1)}},
		{"[true, 0]", "[true false]", []Spec{spec("x", dense.Bool, -1)}},
		{"[2]", "error: bool cannot hold", []Spec{spec("x", dense.Bool, -1)}},
		{"[7]", "error: expected a string", people[1:]},
		{"1,2,3,4\n", "[[[1 2] [3 4]]]", []Spec{spec("x", dense.Uint8, -1, 2, 2)}},
	} {
		check(t, c.contents, read(t, "f", c.contents, Options{}, c.specs...), c.want)
	}
}

func TestNoRowVanishes(t *testing.T) {
	column, pairs := spec("x", dense.Float32, -1, 1), spec("x", dense.Float32, -1, 2)
	text := spec("text", dense.String, -1)
	for _, c := range []struct {
		contents, want string
		spec           Spec
	}{
		{"price\n1\n\"\"\n3\n", "error: line 3, column \"price\": a value is missing", column},
		{"\"\"\n1\n", "error: line 1", column},
		{"NA\n1\n", "error: line 1", column},
		{"5%\n1\n", "error: --header=yes", column},
		{"$5\n1\n", "error: line 1", column},
		{"#DIV/0!\n1\n", "error: line 1", column},
		{"1\n2\nx\n3\n", "error: line 3", column},
		{"rate %\n1\n", "[[1]]", column},
		{"null,\n1,2\n", "error: line 1", pairs},
		{"5 kg,\na,b\n1,2\n", "error: line 1", pairs},
		{"1,2\nx,y\n3,4\n", "error: line 2", pairs},
		{"RI,Na\n1,2\n", "[[1 2]]", pairs},
		{"text\na\n\"\"\n\n\" b \"\n007\nNA\n", `["a" "" " b " "007" "NA"]`, text},
		{"\"\"\n", `[""]`, text},
		{"[\"caf\xe9\"]", "error: UTF-8", text},
	} {
		check(t, c.contents, read(t, "f", c.contents, Options{}, c.spec), c.want)
	}
}

func TestPictures(t *testing.T) {
	picture := image.NewNRGBA(image.Rect(0, 0, 2, 1))
	picture.SetNRGBA(0, 0, color.NRGBA{255, 255, 255, 255})
	picture.SetNRGBA(1, 0, color.NRGBA{200, 100, 0, 10})
	var file bytes.Buffer
	if err := png.Encode(&file, picture); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		dims []int
		opts Options
		want string
	}{
		{[]int{-1, -1, -1, 3}, Options{}, "[[[[255 255 255] [200 100 0]]]]"},
		{[]int{1, 2, 4}, Options{}, "[[[255 255 255 255] [200 100 0 10]]]"},
		{[]int{-1, 3, 1, 2}, Options{}, "[[[[255 200]] [[255 100]] [[255 0]]]]"},
		{[]int{-1, 1, 2}, Options{}, "[[[255 118]]]"},
		{[]int{-1, 1, 2}, Options{Pixels: []float64{-255, 255}}, "[[[255 -19]]]"},
		{[]int{1, 1, 3}, Options{Resize: true}, "[[[227.5 177.5 127.5]]]"},
		{[]int{1, 1, 3}, Options{}, "error: 2 wide and 1 high, not 1 and 1"},
		{[]int{-1, 4}, Options{}, "error: it is a picture"},
	} {
		check(t, fmt.Sprint(c.dims), read(t, "f.png", file.String(), c.opts, spec("x", dense.Float32, c.dims...)), c.want)
	}
	check(t, "cut", read(t, "f.png", file.String()[:40], Options{}, spec("x", dense.Uint8, -1, -1, 3)), "error: damaged")
}
