package npyfile

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

func fromNumPy(t testing.TB, name string) []byte {
	data, err := os.ReadFile("../../../testdata/arrays/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func counting(dtype dense.DType, shape ...int) dense.Tensor {
	t := dense.New(dense.Int32, shape...)
	for i := range t.Len() {
		dense.Data[int32](t)[i] = int32(i)
	}
	return t.As(dtype)
}

func TestFilesFromNumPy(t *testing.T) {
	digits := dense.Of(strings.Fields("0 1 2 3 4 5"), 2, 3)
	for _, c := range []struct {
		file      string
		want      dense.Tensor
		canonical bool // Write gives the same bytes
	}{
		{"float32", counting(dense.Float32, 2, 3), true},
		{"float64", counting(dense.Float64, 2, 3), true},
		{"float16", counting(dense.Float16, 2, 3), true},
		{"int64", counting(dense.Int64, 2, 3), true},
		{"uint8", counting(dense.Uint8, 2, 3), true},
		{"bool", counting(dense.Bool, 2, 3), true},
		{"big_float64", counting(dense.Float64, 2, 3), false},
		{"big_complex64", counting(dense.Complex64, 2, 3), false},
		{"fortran", counting(dense.Float32, 2, 3), false},
		{"fortran_rank3", counting(dense.Int32, 2, 3, 4), false},
		{"version3", counting(dense.Float32, 2, 3), false},
		{"bytes", digits, false},
		{"unicode", digits, false},
	} {
		file := fromNumPy(t, c.file+".npy")
		if got, err := Read(bytes.NewReader(file)); err != nil || !dense.Equal(got, c.want) {
			t.Errorf("%s: got %s (%v), want %s", c.file, got, err, c.want)
		}
		var written bytes.Buffer
		if err := Write(&written, c.want); err != nil || c.canonical && !bytes.Equal(written.Bytes(), file) {
			t.Errorf("%s: wrote %q (%v), want %q", c.file, written.Bytes(), err, file)
		}
		for n := range file {
			if _, err := Read(bytes.NewReader(file[:n])); err == nil {
				t.Errorf("%s cut at %d was read", c.file, n)
			}
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for mention, file := range map[string][]byte{
		"pickled":    fromNumPy(t, "object.npy"),
		"structured": fromNumPy(t, "record.npy"),
		"not a .npy": []byte("1,2,3\n4,5,6\n"),
		"<M8[s]":     encodeHeader("M8[s]", nil),
		"negative":   encodeHeader("f4", []int{-1}),
		"limit":      encodeHeader("S99999999", []int{1 << 20}),
		"cut short":  encodeHeader("f4", []int{1 << 30}),
	} {
		if _, err := Read(bytes.NewReader(file)); err == nil || !strings.Contains(err.Error(), mention) {
			t.Errorf("got %v, want an error that says %q", err, mention)
		}
	}
}

func TestArchives(t *testing.T) {
	file := fromNumPy(t, "compressed.npz")
	arrays, err := ReadArchive(bytes.NewReader(file), int64(len(file)))
	if err != nil || !dense.Equal(arrays["n"], dense.Scalar[int64](3)) ||
		!dense.Equal(arrays["x"], dense.Of([]float64{1, 2})) {
		t.Fatalf("got %v (%v)", arrays, err)
	}
	arrays["a/b:0"], arrays["none"] = dense.Of([]string{"", "a\x00b"}), dense.New(dense.Int8, 2, 0)
	var written bytes.Buffer
	if err := WriteArchive(&written, arrays); err != nil {
		t.Fatal(err)
	}
	file = written.Bytes()
	again, err := ReadArchive(bytes.NewReader(file), int64(len(file)))
	for name, want := range arrays {
		if !dense.Equal(again[name], want) {
			t.Errorf("%s came back as %s (%v), want %s", name, again[name], err, want)
		}
	}
	file[bytes.Index(file, []byte("a\x00b"))]++
	if _, err := ReadArchive(bytes.NewReader(file), int64(len(file))); err == nil {
		t.Error("a flipped byte went unnoticed")
	}
}

func TestNoMemberUnpacksOutsideTheFolder(t *testing.T) {
	for name, safe := range map[string]bool{
		"x:0": true, "a/b..c": true, "größe": true, "": true,
		"../a": false, "a/../../b": false, "/a": false, `..\a`: false, `\a`: false, "C:/a": false, "a\nb": false,
	} {
		if err := WriteArchive(new(bytes.Buffer), map[string]dense.Tensor{name: dense.Scalar(true)}); (err == nil) != safe {
			t.Errorf("the name %q gave %v", name, err)
		}
	}
}
