package op

import (
	"fmt"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

func TestBind(t *testing.T) {
	const f32, i32, i64 = dense.Float32, dense.Int32, dense.Int64
	for _, c := range []struct {
		op     string
		attrs  Attrs
		inputs []dense.DType
		want   string // the output dtypes, or part of the error
	}{
		{"ConcatV2", nil, []dense.DType{f32, f32, f32, i64}, "[float32]"},
		{"DynamicStitch", nil, []dense.DType{i32, i32, f32, f32}, "[float32]"},
		{"IdentityN", nil, []dense.DType{i32, f32}, "[int32 float32]"},
		{"Split", Attrs{"num_split": int64(2)}, []dense.DType{i32, f32}, "[float32 float32]"},
		{"ArgMax", Attrs{"_note": 1}, []dense.DType{f32, i32}, "[int64]"},
		{"Split", nil, []dense.DType{i32, f32}, "attribute num_split is required"},
		{"Split", Attrs{"num_split": 1 << 40}, []dense.DType{i32, f32}, "cannot have"},
		{"AddV2", nil, []dense.DType{f32, i32}, "input y has dtype int32, want float32"},
		{"AddV2", nil, []dense.DType{f32}, "got 1 inputs, want 2"},
		{"Sqrt", nil, []dense.DType{i32}, "attribute T is int32, and must be one of"},
		{"MatMul", Attrs{"transpose": true}, []dense.DType{f32, f32}, `no attribute "transpose"`},
		{"MatMul", Attrs{"transpose_a": 1}, []dense.DType{f32, f32}, "must be of kind bool"},
		{"Conv2D", Attrs{"strides": []int{}, "padding": "FULL"}, []dense.DType{f32, f32}, `padding is "FULL"`},
		{"ConcatV2", nil, []dense.DType{f32, i32}, "must be at least 2"},
		{"Nonesuch", nil, nil, "no op named"},
	} {
		n, err := Bind(c.op, c.attrs, c.inputs)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%v", n.OutTypes)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s%v: got %s, want %s", c.op, c.inputs, got, c.want)
		}
	}
}

func init() {
	Define("_Double", Def{
		Signature: &Signature{
			Inputs: []Arg{{Name: "x", TypeAttr: "T"}}, Outputs: []Arg{{Name: "y", TypeAttr: "T"}},
			Attrs: []AttrDef{{Name: "T", Kind: "type"}},
		},
		Shape: func(s *Infer) error {
			s.Set(0, s.WithRank(0, 1)...)
			return nil
		},
		Widen: Halves,
		Kernel: ByType("T", Kernels{dense.Float32: func(c *Call) error {
			y := dense.Data[float32](c.Output(0))
			for i, v := range dense.Data[float32](c.In[0]) {
				y[i] = 2 * v
			}
			return nil
		}}),
	})
}

func TestKernelsAreCheckedAndWidened(t *testing.T) {
	x := dense.Of([]float32{1, 2.5})
	if out, err := Eval(nil, "_Double", nil, x.As(dense.BFloat16)); err != nil || out[0].Type()+out[0].String() != "bfloat16[2][2 5]" {
		t.Errorf("got %v, %v", out, err)
	}
	_, err := Eval(nil, "_Double", nil, x.Reshape([]int{1, 2}))
	if want := "_Double (inputs float32[1,2]): x must have rank 1, but has shape [1,2]"; fmt.Sprint(err) != want {
		t.Errorf("got %v, want %s", err, want)
	}
	if _, err := Eval(nil, "_Double", nil, x.As(dense.Int32)); status.CodeOf(err) != status.NotFound {
		t.Errorf("got %v, want no kernel", err)
	}
}

func TestAWriteLeavesEarlierReadsAlone(t *testing.T) {
	v := &Variable{DType: dense.Int32}
	if _, err := v.Read(); status.CodeOf(err) != status.FailedPrecondition {
		t.Errorf("reading an empty variable gave %v", err)
	}
	var addresses []*int32
	increment := func(value dense.Tensor) error {
		addresses = append(addresses, &dense.Data[int32](value)[0])
		dense.Data[int32](value)[0]++
		return nil
	}
	first := dense.Scalar(int32(0))
	_, _, _ = v.Assign(nil, first), new(Call).Update(v, increment), new(Call).Update(v, increment)
	second := Must(v.Read())
	_ = new(Call).Update(v, increment)
	if got := fmt.Sprint(first, second, Must(v.Read())); got != "0 2 3" || addresses[0] != addresses[1] {
		t.Errorf("read %s, updated at %v", got, addresses)
	}
}
