package wire

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op"
)

var byValue = cmp.Options{cmp.Comparer(dense.Equal), cmpopts.EquateEmpty()}

func TestTensorRoundTrip(t *testing.T) {
	for dtype := dense.Float32; dtype <= dense.Uint64; dtype++ {
		want := dense.Of([]string{"", "a\x00", "\xff"})
		if !dtype.IsBoxed() {
			want = dense.Of([]int32{0, 1, -2, 3, 100, 5}, 2, 3).As(dtype)
		}
		for _, encode := range []func(dense.Tensor) (*tfpb.TensorProto, error){TensorProto, TensorProtoValues} {
			p, err := encode(want)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := Tensor(p); err != nil || !dense.Equal(got, want) {
				t.Errorf("%s came back as %s (%v), want %s", dtype, got, err, want)
			}
		}
	}
}

func TestTensor(t *testing.T) {
	const two, seven = " tensor_shape{dim{size:2}} ", " tensor_shape{dim{size:7}} "
	for _, c := range []struct {
		text string
		want dense.Tensor
		err  string
	}{
		{text: "dtype:DT_INT8 int_val:[1,2]" + seven, want: dense.Of([]int8{1, 2, 2, 2, 2, 2, 2})},
		{text: "dtype:DT_FLOAT" + two, want: dense.Of([]float32{0, 0})},
		{text: "dtype:DT_STRING string_val:'a'" + two, want: dense.Of([]string{"a", "a"})},
		{text: `dtype:DT_STRING tensor_content:'\1\2abc'` + two, want: dense.Of([]string{"a", "bc"})},
		{text: `dtype:DT_BOOL tensor_content:'\0\7'` + two, want: dense.Of([]bool{false, true})},
		{text: "dtype:DT_STRING tensor_content:'JPEG'", err: "string_val"},
		{text: "dtype:DT_FLOAT tensor_content:'abc'", err: "3 bytes"},
		{text: "dtype:DT_COMPLEX64 scomplex_val:1", err: "odd"},
		{text: "dtype:DT_INT4", err: "DT_INT4"},
		{text: "dtype:DT_FLOAT tensor_shape{dim{size:-1}}", err: "unknown"},
		{text: "dtype:DT_FLOAT tensor_shape{dim{size:1000000000000}}", err: "limit"},
	} {
		var p tfpb.TensorProto
		if err := tfpb.UnmarshalText([]byte(c.text), &p); err != nil {
			t.Fatal(err)
		}
		got, err := Tensor(&p)
		if c.err != "" && (err == nil || !strings.Contains(err.Error(), c.err)) {
			t.Errorf("%s: got %v, want an error about %s", c.text, err, c.err)
		} else if c.err == "" && (err != nil || !dense.Equal(got, c.want)) {
			t.Errorf("%s: got %s (%v), want %s", c.text, got, err, c.want)
		}
	}
}

func TestAttrsRoundTrip(t *testing.T) {
	f := op.Func{Name: "f", Attrs: op.Attrs{"T": dense.Int64}}
	want := op.Attrs{
		"s": "text", "i": -3, "f": float32(0.5), "b": true, "type": dense.BFloat16, "func": f,
		"shape": op.Dims(2, op.Unknown), "tensor": dense.Scalar[int32](4), "empty": []int{},
		"ss": []string{"a"}, "is": []int{1}, "fs": []float32{1}, "bs": []bool{true}, "types": []dense.DType{dense.Bool},
		"shapes": []op.Shape{{}, op.Dims()}, "tensors": []dense.Tensor{dense.Scalar("x")}, "funcs": []op.Func{f},
	}
	protos, err := AttrsProto(want)
	if err != nil {
		t.Fatal(err)
	}
	protos["i"] = &tfpb.AttrValue{Value: &tfpb.AttrValue_Placeholder{Placeholder: "N"}}
	got, err := Attrs(protos, op.Attrs{"N": -3})
	if diff := cmp.Diff(want, got, byValue); err != nil || diff != "" {
		t.Errorf("error %v, difference:\n%s", err, diff)
	}
}

func TestSignatureRoundTrip(t *testing.T) {
	for _, name := range []string{"Conv2D", "ConcatV2", "While", "Assign", "ParseExampleV2"} {
		want, err := op.SignatureOf(name)
		if err != nil {
			t.Fatal(err)
		}
		p, err := SignatureProto(want)
		if err != nil {
			t.Fatal(err)
		}
		got, err := Signature(p)
		if diff := cmp.Diff(want, got, byValue); err != nil || diff != "" {
			t.Errorf("%s: error %v, difference:\n%s", name, err, diff)
		}
		p.Attr = nil
		if _, err := Signature(p); err == nil {
			t.Errorf("%s without its attributes gave no error", name)
		}
	}
}
