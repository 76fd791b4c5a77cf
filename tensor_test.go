package runnel_test

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/ops"
)

func TestValuesRoundTrip(t *testing.T) {
	for _, value := range []any{
		float32(1.5), "text", true, complex(1, 2), []uint16{1, 2}, []runnel.F16{runnel.ToF16(2)}, runnel.ToBF16(3),
		[][]string{{"a", "b"}, {"c", ""}}, [][][]int64{{{1}, {2}}, {{3}, {4}}}, []float64{}, [][]int8{{}, {}},
	} {
		if got, err := runnel.FromValue(value).Value(); err != nil || !reflect.DeepEqual(got, value) {
			t.Errorf("%#v came back as %#v, %v", value, got, err)
		}
	}
	array := runnel.FromValue([2][3]int{{1, 2, 3}, {4, 5, 6}})
	if got := fmt.Sprintf("%#v", array); got != "int64[2,3] [[1 2 3] [4 5 6]]" {
		t.Errorf("an array became %s", got)
	}
}

func TestEveryDType(t *testing.T) {
	for d := runnel.Float32; d <= runnel.Uint64; d++ {
		if parsed, _ := runnel.ParseDType(d.String()); parsed != d {
			t.Errorf("%s parses as %s", d, parsed)
		}
		if d.Size() == 0 {
			fails(t, runnel.FromBytes(d, nil).Err(), runnel.InvalidArgument, d.String())
			continue
		}
		data := make([]byte, 2*d.Size())
		data[0] = 1
		x := ops.Identity(newScope(t), runnel.FromBytes(d, data, 2, -1))
		if got := must(x.Bytes()); !slices.Equal(got, data) || x.DType() != d || x.Shape().String() != "[2,1]" {
			t.Errorf("%s came back as %#v", d, x)
		}
	}
}

func TestBadTensorsArePoisoned(t *testing.T) {
	for want, x := range map[string]tensor{
		"row [1] has length 1, but row [0] has length 2": runnel.FromValue([][]string{{"a", "b"}, {"c"}}),
		"row [1] has length 2, but row [0] has length 1": runnel.FromValue([][]float32{{1}, {2, 3}}),
		"row [1] has length 1, but row [0] has length 0": runnel.FromValue([][]float32{{}, {1}}),
		"from a map[int]int":                             runnel.FromValue(map[int]int{}),
		"from nil":                                       runnel.FromValue(nil),
		"3 elements cannot have the shape [2,2]":         runnel.FromSlice([]int{1, 2, 3}, 2, 2),
		"3 elements cannot have the shape [2,?]":         runnel.Borrow([]int{1, 2, 3}, 2, -1),
		"negative":                                       runnel.FromSlice([]int{1}, -1, -1),
		"not a whole number":                             runnel.FromBytes(runnel.Int32, []byte{1}),
		"0 or 1":                                         runnel.FromBytes(runnel.Bool, []byte{2}),
		"is nil":                                         nil,
		"or a copy":                                      copyOf(vector(1)),
		"zero value":                                     new(runnel.Tensor),
	} {
		fails(t, x.Err(), runnel.InvalidArgument, want)
		fails(t, ops.Neg(newScope(t), x).Err(), runnel.InvalidArgument, want)
		if x.Shape() != nil {
			t.Errorf("%s: the shape is %v", want, x.Shape())
		}
	}
	fails(t, runnel.FromValue([][]float32{{1, 2}, {3}}).Err(), runnel.InvalidArgument, "row [1] has length 1")
	runtime.GC() // nothing that was half made may fail when it is collected
	runtime.GC()
	fails(t, runnel.Zeros(runnel.Float32, 1<<20, 1<<20).Err(), runnel.ResourceExhausted)
	_, err := runnel.Data[int32](vector(1))
	fails(t, err, runnel.InvalidArgument, "float64[1]", "int32")
	_, err = runnel.Item[float64](vector(1, 2))
	fails(t, err, runnel.InvalidArgument, "one element")
}

func TestShapes(t *testing.T) {
	for _, shape := range []runnel.Shape{{}, {0}, {0, 4}, {2, 0, 3}} {
		if got := runnel.Zeros(runnel.Float32, shape...).Shape(); got == nil || !slices.Equal(got, shape) {
			t.Errorf("%v came back as %v", shape, got)
		}
	}
	known, open := runnel.Shape{2, 3}, runnel.Shape(nil)
	got := []int{known.Dim(-1), known.Dim(2), known.Dim(-3), known.Size(), open.Dim(0), open.Rank(), open.Size()}
	if want := []int{3, -1, -1, 6, -1, -1, -1}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAllocations(t *testing.T) {
	if testing.CoverMode() != "" || raceEnabled {
		t.Skip("instrumented code allocates more")
	}
	if err := limit.Reserve(256 << 20); err != nil { // the first look at the machine's memory allocates
		t.Fatal(err)
	}
	s, x, m := newScope(t), runnel.Scalar[float32](1), runnel.Zeros(runnel.Float32, 4, 4)
	flat, nested := make([]float32, 1e6), must(runnel.Zeros(runnel.Float32, 100, 100, 100).Value())
	for name, c := range map[string]struct {
		most float64
		run  func()
	}{
		"a scalar op":    {1, func() { ops.Add(s, x, x) }},
		"a small matmul": {1, func() { ops.MatMul(s, m, m) }},
		"a flat slice":   {6, func() { runnel.FromSlice(flat, 100, 100, 100) }},
		"nested slices":  {12, func() { runnel.FromValue(nested) }},
	} {
		if n := testing.AllocsPerRun(10, c.run); n > c.most {
			t.Errorf("%s allocates %v times, want at most %v", name, n, c.most)
		}
	}
}

func TestExternalMemoryIsReleasedOnce(t *testing.T) {
	var calls atomic.Int32
	external := func(size int) tensor {
		return runnel.External(runnel.Int32, make([]byte, size), func() { calls.Add(1) })
	}
	expect := func(want int32) {
		t.Helper()
		if calls.Load() != want {
			t.Fatalf("%d calls of release, want %d", calls.Load(), want)
		}
	}
	x := external(64)
	view := ops.Reshape(newScope(t), x, 4, 4)
	x.Release()
	expect(0)
	view.Release()
	expect(1)
	fails(t, external(3).Err(), runnel.InvalidArgument)
	expect(2)
	for external(64); calls.Load() < 3; runtime.Gosched() {
		runtime.GC()
	}
	runtime.GC()
	expect(3)
}

func TestErrorsNameTheOpAndTheLine(t *testing.T) {
	for _, w := range ways {
		var line int
		y := w.Run(newScope(t), func(s scope, x tensors) tensors {
			_, _, line, _ = runtime.Caller(0)
			quotient := ops.Div(s, x[0], x[0])
			return tensors{ops.Neg(s, quotient)}
		}, tensors{runnel.Scalar[int32](0)})
		e, found := errors.AsType[*runnel.Error](y[0].Err())
		if !found || e.Code != runnel.InvalidArgument || e.Op != "Div" ||
			e.Site != fmt.Sprint("tensor_test.go:", line+1) {
			t.Errorf("%s: got %v", w.Name, y[0].Err())
		}
	}
}
