package opspec

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

func TestParse(t *testing.T) {
	got, err := Parse([]string{"x: N * T", "rest: L"}, []string{"y: double"}, []string{
		"T: {float, int32} = DT_FLOAT", "N: int >= 2", "L: list(type)", "mode: {'a', 'b'} = 'a'",
		"sizes: list(int) = [1, -2]", "none: list(string) = []", "alpha: float = 0.5", "on: bool = true", "s: shape",
	})
	want := &op.Signature{
		Inputs:  []op.Arg{{Name: "x", NumberAttr: "N", TypeAttr: "T"}, {Name: "rest", TypeListAttr: "L"}},
		Outputs: []op.Arg{{Name: "y", Type: dense.Float64}},
		Attrs: []op.AttrDef{
			{Name: "T", Kind: "type", Types: []dense.DType{dense.Float32, dense.Int32}, Default: dense.Float32},
			{Name: "N", Kind: "int", Min: new(2)}, {Name: "L", Kind: "list(type)"},
			{Name: "mode", Kind: "string", Strings: []string{"a", "b"}, Default: "a"},
			{Name: "sizes", Kind: "list(int)", Default: []int{1, -2}},
			{Name: "none", Kind: "list(string)", Default: []string{}},
			{Name: "alpha", Kind: "float", Default: float32(0.5)}, {Name: "on", Kind: "bool", Default: true},
			{Name: "s", Kind: "shape"},
		},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestParseRefuses(t *testing.T) {
	for _, attr := range []string{"", "a", "a: blob", "a: int = x", "a: list(int", "a: {cow}", "a: shape = 1",
		"_a: int"} {
		if _, err := Parse(nil, nil, []string{attr}); err == nil {
			t.Errorf("the attribute %q was accepted", attr)
		}
	}
	for _, arg := range []string{"x", "x: U", "x: T * T", "x: M * float"} {
		if _, err := Parse([]string{arg}, nil, []string{"T: type"}); err == nil {
			t.Errorf("the argument %q was accepted", arg)
		}
	}
}
