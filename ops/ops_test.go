package ops_test

import (
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

type tensors = []*runnel.Tensor

// results pairs what ops return with what that must print as; "error" stands for any failure.
func results(s *runnel.Scope, m *runnel.Tensor, v *runnel.Variable) map[*runnel.Tensor]string {
	ints, picture := ops.Cast(s, m, runnel.Int8), ops.Reshape(s, m, 1, 2, 2, 1)
	waves := runnel.FromSlice([]complex64{3 + 4i, 1i}, 1, 1, 2)
	top, at := ops.TopK(s, m, 1)
	percent := func(x *runnel.Tensor) *runnel.Tensor { return ops.Round(s, ops.Mul(s, x, 100)) }
	return map[*runnel.Tensor]string{
		ops.Add(s, m, 1):   "float32[2,2] [[2 3] [4 5]]",
		ops.Sub(s, 0.5, v): "float32[2] [-9.5 -19.5]",
		ops.Mul(s, 2, 1.5): "float64[] 3",
		ops.Div(s, ops.Cast(s, m, runnel.Int32), -2): "int32[2,2] [[0 -1] [-1 -2]]",
		ops.Div(s, 1, m):                                   "float32[2,2] [[1 0.5] [0.33333334 0.25]]",
		ops.Mod(s, ints, -3):                               "int8[2,2] [[-2 -1] [0 -2]]",
		ops.Add(s, ints, 0.5):                              "error",
		ops.Add(s, ints, 128):                              "error",
		ops.Add(s, ints, math.NaN()):                       "error",
		ops.Add(s, runnel.Scalar[uint64](1), -1):           "error",
		ops.Add(s, m, 1i):                                  "error",
		ops.Add(s, m, true):                                "error",
		ops.Add(s, m, ints):                                "error",
		ops.Add(s, runnel.Scalar("a"), runnel.Scalar("b")): `string[] "ab"`,
		ops.Where(s, ops.Greater(s, m, 2), m, -1):          "float32[2,2] [[-1 -1] [3 4]]",
		ops.Clip(s, m, 2, 3):                               "float32[2,2] [[2 2] [3 3]]",
		ops.Abs(s, waves):                                  "float32[1,1,2] [[[5 1]]]",
		ops.Any(s, ops.And(s, ops.IsNaN(s, m), true)):      "bool[] false",
		ops.Sum(s, m):                                      "float32[] 10",
		ops.Mean(s, m, ops.Along(-1), ops.KeepDims()):      "float32[2,1] [[1.5] [3.5]]",
		ops.ArgMax(s, m, 0):                                "int64[2] [1 1]",
		ops.Cumsum(s, v, 0):                                "float32[2] [10 30]",
		top:                                                "float32[2,1] [[2] [4]]",
		at:                                                 "int32[2,1] [[1] [1]]",
		ops.MatMul(s, m, m, ops.TransposeA()):              "float32[2,2] [[10 14] [14 20]]",
		ops.MatMul(s, ops.Stack(s, 0, m), m, ops.TransposeB()): "float32[1,2,2] [[[5 11] [11 25]]]",
		ops.MatMul(s, waves, waves, ops.TransposeB()):          "complex64[1,1,1] [[[(-8+24i)]]]",
		ops.Einsum(s, "ii->", m):                               "float32[] 5",
		ops.Fill(s, int32(7), 2):                               "int32[2] [7 7]",
		ops.Range(s, 0, 1, 0.5):                                "float64[2] [0 0.5]",
		ops.Transpose(s, m):                                    "float32[2,2] [[1 3] [2 4]]",
		ops.Transpose(s, m, -1, 0):                             "float32[2,2] [[1 3] [2 4]]",
		ops.Squeeze(s, ops.ExpandDims(s, picture, -1), 0, 3):   "float32[2,2,1] [[[1] [2]] [[3] [4]]]",
		ops.Tile(s, ops.Pad(s, v, [2]int{1, 0}), 2):            "float32[6] [0 10 20 0 10 20]",
		ops.BroadcastTo(s, ops.Shape(s, m), 1, 2):              "int32[1,2] [[2 2]]",
		ops.Slice(s, m, []int{1, 0}, []int{1, -1}):             "float32[1,2] [[3 4]]",
		ops.Gather(s, m, 1, 1):                                 "float32[2] [2 4]",
		ops.Gather(s, v, 1, 0):                                 "float32[] 20",
		ops.OneHot(s, 1, 3, runnel.Uint8):                      "uint8[3] [0 1 0]",
		ops.Concat(s, 0, ops.Split(s, m, 1, 2)...):             "float32[4,1] [[1] [3] [2] [4]]",
		ops.AddN(s, ops.Unstack(s, m, 0, 2)...):                "float32[2] [4 6]",
		ops.BiasAdd(s, m, v):                                   "float32[2,2] [[11 22] [13 24]]",
		percent(ops.Gelu(s, 1.0)):                              "float64[] 84",
		percent(ops.Swish(s, 1.0)):                             "float64[] 73",
		percent(ops.CrossEntropy(s, m, ops.ArgMin(s, m, 1))):   "float32[2] [131 131]",
		percent(ops.CrossEntropy(s, m, ops.Softmax(s, m))):     "float32[2] [58 58]",
		ops.Conv2D(s, picture, ops.Reshape(s, m, 2, 2, 1, 1)):  "float32[1,1,1,1] [[[[30]]]]",
		ops.MaxPool(s, picture, 2, 1):                          "float32[1,1,2,1] [[[[3] [4]]]]",

		ops.AvgPool(s, picture, 1, 2, ops.Stride(2, 1), ops.SamePadding()): "float32[1,1,2,1] [[[[1.5] [2]]]]",
	}
}

func TestOps(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	m, v := runnel.FromSlice([]float32{1, 2, 3, 4}, 2, 2), runnel.NewVariable(s, runnel.FromSlice([]float32{10, 20}))
	var wants []string
	all := func(s *runnel.Scope, m *runnel.Tensor) (got tensors) {
		wants = nil
		for result, want := range results(s, m, v) {
			got, wants = append(got, result), append(wants, want)
		}
		return got
	}
	for way, run := range map[string]func() tensors{
		"sync":         func() tensors { return all(s, m) },
		"async":        func() tensors { return all(s.Async(), m) },
		"traced":       func() tensors { return runnel.Trace(all).Call(s, m) },
		"without rank": func() tensors { return runnel.Trace(all, runnel.TraceShapes(nil)).Call(s, m) },
	} {
		for i, result := range run() {
			if got := fmt.Sprintf("%#v", result); got != wants[i] && (wants[i] != "error" || result.Err() == nil) {
				t.Errorf("%s: got %s, want %s", way, got, wants[i])
			}
		}
	}
}

func TestANumberKeepsItsMeaning(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	one := func(dtype runnel.DType) *runnel.Tensor { return ops.Cast(s, 1, dtype) }
	for result, want := range map[*runnel.Tensor]string{
		ops.Div(s, one(runnel.Uint8), 255.0):             "is a float",
		ops.Div(s, one(runnel.Int64), 2.0):               "is a float",
		ops.Mul(s, 2.0, one(runnel.Uint8)):               "is a float",
		ops.Div(s, 2.0, one(runnel.Int32)):               "is a float",
		ops.Mul(s, one(runnel.Int32), 0.5):               "not a value of int32",
		ops.Mul(s, one(runnel.Int32), 2.0):               "int32[] 2",
		ops.Less(s, one(runnel.Int64), 1e6):              "bool[] true",
		ops.Div(s, one(runnel.Uint8), 255):               "lose its fraction",
		ops.Div(s, one(runnel.Int16), one(runnel.Int16)): "lose its fraction",
		ops.Add(s, one(runnel.Uint32), -1):               "not a value of uint32",
		ops.Add(s, one(runnel.Float16), 70000):           "not a value of float16",
		ops.Add(s, one(runnel.Float16), 1e-8):            "not a value of float16",
		ops.Add(s, one(runnel.Float32), -1e39):           "not a value of float32",
		ops.Add(s, one(runnel.Complex64), 1+1e39i):       "not a value of complex64",
		ops.Add(s, one(runnel.Float16), math.Inf(1)):     "float16[] +Inf",
		ops.Add(s, one(runnel.Float32), math.NaN()):      "float32[] NaN",
		ops.Mul(s, one(runnel.Float32), 0.1):             "float32[] 0.1",
		ops.Mul(s, one(runnel.Complex64), 2):             "complex64[] (2+0i)",
		ops.FloorDiv(s, one(runnel.Int8), -2):            "int8[] -1",
	} {
		if got := fmt.Sprintf("%#v", result); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

// The numbers are those of tf.random.Generator.from_seed(1) in TensorFlow 2.19.
func TestGeneratorMatchesTensorFlow(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	g := ops.NewGenerator(s, 1)
	normal := runnel.Trace(func(s *runnel.Scope, _ struct{}) *runnel.Tensor {
		return ops.Round(s, ops.Mul(s, g.Normal(s, runnel.Float32, 2), 1000))
	})
	got := fmt.Sprint(normal.Call(s, struct{}{}), normal.Call(s, struct{}{}), g.Uniform(s, runnel.Float32),
		g.Integers(s, runnel.Int32, -5, 100, 3), g.State().Read(s))
	if want := "[438 -534] [1631 8] 0.6805072 [55 -5 6] [2049 0 0]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// On a synchronous scope some functions issue one op in place of several, which an asynchronous one always issues.
func TestShortcutsAgreeWithTheirParts(t *testing.T) {
	direct := runnel.New().Scope(t.Context())
	inf := float32(math.Inf(1))
	x := runnel.FromSlice([]float32{-inf, -30, -1.5, 0, 0.25, 3, 40, inf})
	results := func(s *runnel.Scope) (all []float64) {
		g := ops.NewGenerator(s, 7)
		for _, result := range []*runnel.Tensor{
			ops.Swish(s, x), ops.Gelu(s, x), g.Uniform(s, runnel.Float32, 2, 3), g.Normal(s, runnel.Float64, 5),
			g.TruncatedNormal(s, runnel.Float32, 9), g.Integers(s, runnel.Int32, -4, 90, 6), g.UniformLike(s, x),
			g.State().Read(s),
		} {
			values, err := runnel.Data[float64](ops.Cast(s, result, runnel.Float64))
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, values...)
		}
		return all
	}
	near := cmp.Options{cmpopts.EquateApprox(1e-6, 1e-7), cmpopts.EquateNaNs()}
	if diff := cmp.Diff(results(direct.Async()), results(direct), near); diff != "" {
		t.Error(diff)
	}
}

func TestAttributesMayChangeFromCallToCall(t *testing.T) {
	s, x := runnel.New().Scope(t.Context()), runnel.Scalar[float32](-1)
	for i := range 60 {
		slope := float32(i * 7 % 20)
		if got, err := runnel.Item[float32](ops.LeakyRelu(s, x, slope)); got != -slope || err != nil {
			t.Fatalf("a slope of %v gives %v, %v", slope, got, err)
		}
	}
}

func TestClipIsTheMaximumOfTheMinimum(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	negativeZero := math.Copysign(0, -1)
	edges := []float64{math.NaN(), math.Inf(-1), -1, negativeZero, 0, 1, math.Inf(1)}
	x := ops.Cast(s, runnel.FromSlice(edges), runnel.Float32)
	for _, low := range edges {
		for _, high := range edges {
			got, want := ops.Clip(s, x, low, high), ops.Maximum(s, ops.Minimum(s, x, high), low)
			if runtime.GOARCH == "arm64" { // its Maximum and Minimum pick the other of the two zeros
				got, want = ops.Add(s, got, 0), ops.Add(s, want, 0)
			}
			if got.String() != want.String() {
				t.Errorf("between %v and %v, got %v, want %v", low, high, got, want)
			}
		}
	}
}

func TestLargeResultsKeepTheirShapes(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	x := ops.Range(s, 0, 1200, 1)
	for rows := 1; rows < 5; rows++ {
		view, parts := ops.Reshape(s, x, rows, -1), ops.Split(s, x, 0, 2)
		ops.Fill(s, 1, 5, 6, 7)
		if got := fmt.Sprint(view.Shape(), parts[1].Shape()); got != fmt.Sprintf("[%d,%d] [600]", rows, 1200/rows) {
			t.Errorf("with %d rows, the shapes became %s", rows, got)
		}
	}
}
