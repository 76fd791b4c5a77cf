//go:build linux || darwin

package tfclient

import (
	"os"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func TestAMissingLibraryIsNamed(t *testing.T) {
	_, err := Open("/nowhere/libtensorflow.so")
	if status.CodeOf(err) != status.NotFound || !strings.Contains(err.Error(), "/nowhere/libtensorflow.so") {
		t.Errorf("got %v", err)
	}
}

func TestRecent(t *testing.T) {
	cases := map[string]bool{"2.19.1": true, "2.20.0-rc0": true, "3.0": true, "2.9.3": false, "": false}
	for version, want := range cases {
		if got := recent(version); got != want {
			t.Errorf("recent(%q) = %v", version, got)
		}
	}
}

func TestExecute(t *testing.T) {
	path := os.Getenv("RUNNEL_LIBTENSORFLOW")
	if path == "" {
		t.Skip("RUNNEL_LIBTENSORFLOW names no library")
	}
	l, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	long := strings.Repeat("x", 100)
	const module = `func.func @main(%a: tensor<2xf32>) -> tensor<2xf32> {
		%0 = stablehlo.add %a, %a : tensor<2xf32>
		return %0 : tensor<2xf32> }`
	for _, c := range []struct {
		name     string
		attrs    op.Attrs
		in, want dense.Tensor
	}{
		{"Neg", nil, dense.Of([]int64{1, -2}), dense.Of([]int64{-1, 2})},
		{"Neg", nil, dense.New(dense.Float32, 0, 3), dense.New(dense.Float32, 0, 3)},
		{"Identity", nil, dense.Of([]string{"", "a\x00b", long}), dense.Of([]string{"", "a\x00b", long})},
		{"XlaCallModule", op.Attrs{
			"module": module, "version": 9, "Tout": []dense.DType{dense.Float32}, "Sout": []op.Shape{op.Dims(2)},
			"platforms": []string{"CPU"},
		}, dense.Of([]float32{1, 2}), dense.Of([]float32{2, 4})},
	} {
		if out, err := l.Execute(c.name, c.attrs, c.in); err != nil || !dense.Equal(out[0], c.want) {
			t.Errorf("%s gave %v, %v, want %v", c.name, out, err, c.want)
		}
	}
	_, err = l.Execute("MatMul", nil, dense.New(dense.Float32, 2, 3), dense.New(dense.Float32, 2, 3))
	if status.CodeOf(err) != status.InvalidArgument {
		t.Errorf("a bad MatMul gave %v", err)
	}
}
