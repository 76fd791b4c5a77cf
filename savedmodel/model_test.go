package savedmodel_test

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/fstest"
	"time"
	"weak"

	"go.uber.org/goleak"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/model/modeltest"
	"github.com/runnel-ml/runnel/savedmodel"
)

func TestPortsAreSortedByName(t *testing.T) {
	const want = "serving_default(n int32[], x float32[?]) -> " +
		"(a float32[?], b float32[?], c float32[?], d int32[], e float32[?])"
	for range 20 {
		if got := load(t, "plain").Signature("").String(); got != want {
			t.Fatalf("got  %s\nwant %s", got, want)
		}
	}
	out := must(load(t, "plain").Run(t.Context(),
		runnel.Named{"x": runnel.FromSlice([]float32{3}), "n": runnel.Scalar[int32](5)}))
	if got := fmt.Sprint(out); got != "map[a:[-3] b:[6] c:[15] d:6 e:[4]]" {
		t.Errorf("the outputs are %s", got)
	}
}

func TestBadInputsNameBothSides(t *testing.T) {
	model := load(t, "dense")
	for _, c := range []struct {
		inputs   runnel.Named
		mentions []string
	}{
		{runnel.Named{"feature": features}, []string{`["feature"]`, "(features float32[?,4])"}},
		{runnel.Named{"features": features, "extra": features}, []string{`"extra"`}},
		{nil, []string{"features float32[?,4]"}},
		{runnel.Named{"features": runnel.Zeros(runnel.Float64, 2, 4)}, []string{"float32[?,4]", "float64[2,4]"}},
		{runnel.Named{"features": runnel.Zeros(runnel.Float32, 4)}, []string{`"features"`, "float32[?,4]", "float32[4]"}},
		{runnel.Named{"features": nil}, []string{`"features"`, "nil"}},
	} {
		_, err := model.Run(t.Context(), c.inputs)
		checkError(t, err, runnel.InvalidArgument, c.mentions...)
		out, _ := model.Signature("").Call(runnel.New().Scope(t.Context()), c.inputs)
		checkError(t, out["output_0"].Err(), runnel.InvalidArgument, c.mentions...)
	}
	_, err := model.Signature("predict").Run(t.Context(), nil)
	checkError(t, err, runnel.NotFound, `"predict"`, `["serve" "serving_default"]`)
	_, err = load(t, "plain").Predict(t.Context(), features)
	checkError(t, err, runnel.InvalidArgument, "use Run")
}

func TestConcurrentCallsWithEveryBatchSize(t *testing.T) {
	model := load(t, "dense")
	rows := func(seed, batch int) *runnel.Tensor {
		return runnel.FromSlice(slices.Repeat([]float32{float32(seed), 1, -2, 3}, batch), batch, 4)
	}
	var callers sync.WaitGroup
	for caller := range 64 {
		callers.Go(func() {
			row := must(runnel.Data[float32](must(model.Predict(t.Context(), rows(caller, 1)))))
			kept := map[int]*runnel.Tensor{}
			for batch := caller; batch < 512; batch += 64 {
				kept[batch] = must(model.Predict(t.Context(), rows(caller, batch)))
			}
			for batch, y := range kept {
				if checkClose(t, y, slices.Repeat(row, batch), 1e-4); !slices.Equal(y.Shape(), runnel.Shape{batch, 3}) {
					t.Errorf("a batch of %d gave the shape %s", batch, y.Shape())
				}
			}
		})
	}
	callers.Wait()
}

func TestResultsOfEveryWidthAreKept(t *testing.T) {
	echo := load(t, "plain").Signature("ids")
	values := func(width int) []int64 { return slices.Repeat([]int64{int64(width)}, width) }
	kept := map[int]*runnel.Tensor{}
	for _, width := range []int{100, 150, 200} {
		x := runnel.FromSlice(values(width), 1, width)
		kept[width] = must(echo.Run(t.Context(), runnel.Named{"x": x}))["y"]
		x.Release()
	}
	for width, y := range kept {
		if !slices.Equal(y.Shape(), runnel.Shape{1, width}) || !slices.Equal(must(runnel.Data[int64](y)), values(width)) {
			t.Errorf("the result of width %d has become %#v", width, y)
		}
	}
}

func TestCallsUnderConstantCollection(t *testing.T) {
	model := load(t, "dense")
	predict := func(seed int) []float32 { // nothing refers to the input once the call has begun
		return must(runnel.Data[float32](must(model.Predict(t.Context(),
			runnel.FromSlice(slices.Repeat([]float32{float32(seed), 1, -2, 3}, 2000), -1, 4)))))
	}
	var serial [32][]float32
	for seed := range serial {
		serial[seed] = predict(seed)
	}
	defer debug.SetGCPercent(debug.SetGCPercent(1))
	var callers sync.WaitGroup
	for seed, want := range serial {
		callers.Go(func() {
			for range 4 {
				if !slices.Equal(predict(seed), want) {
					t.Errorf("caller %d got another answer than alone", seed)
				}
			}
		})
	}
	callers.Wait()
}

func TestStateIsLiveAndPrivate(t *testing.T) {
	rt := runnel.New()
	model, other := load(t, "counter", savedmodel.WithRuntime(rt)), load(t, "counter", savedmodel.WithRuntime(rt))
	read := func(m *savedmodel.Model) *runnel.Tensor {
		return must(m.Signature("read").Run(t.Context(), nil))["total"]
	}
	checkClose(t, read(model), []float32{20}, 0)
	must(model.Signature("add").Run(t.Context(), runnel.Named{"x": runnel.Scalar[float32](1)}))
	checkClose(t, read(model), []float32{24}, 0)
	scale := model.Variables()[0]
	must(0, scale.Assign(rt.Scope(t.Context()), runnel.Scalar[float32](-1)))
	checkClose(t, read(model), []float32{-12}, 0)
	checkClose(t, read(other), []float32{20}, 0)
	_, err := model.Run(t.Context(), nil)
	checkError(t, err, runnel.NotFound, `["add" "read"]`)
}

func TestCallUnderEveryScope(t *testing.T) {
	model, s := load(t, "dense"), runnel.New().Scope(t.Context())
	predict := func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
		out, _ := model.Signature("").Call(s, runnel.Named{"features": x})
		return out["output_0"]
	}
	want := must(runnel.Data[float32](predict(s, features)))
	checkClose(t, predict(s.Async(), features), want, 0)
	checkClose(t, runnel.Trace(predict).Call(s, features), want, 1e-5)

	gradients := func(s *runnel.Scope, x *runnel.Tensor) []*runnel.Tensor {
		_, grads := runnel.Grad(s, model.TrainableVariables(), func(s *runnel.Scope) *runnel.Tensor { return predict(s, x) })
		return grads
	}
	lastBias := slices.IndexFunc(model.TrainableVariables(), func(v *runnel.Variable) bool {
		return v.Name() == "dense_1/bias"
	})
	checkClose(t, gradients(s, features)[lastBias], []float32{2, 2, 2}, 0)
	checkClose(t, runnel.Trace(gradients).Call(s, features)[lastBias], []float32{2, 2, 2}, 0)
}

func TestDeadlineAndClose(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	model := load(t, "plain")
	spin := func(ctx context.Context, x float32) error {
		_, err := model.Signature("spin").Run(ctx, runnel.Named{"x": runnel.Scalar(x)})
		return err
	}
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	checkError(t, spin(brief, 1), runnel.DeadlineExceeded)
	checkError(t, spin(t.Context(), 0), runnel.OK)

	long, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- spin(long, 1) }()
	time.Sleep(10 * time.Millisecond)
	checkError(t, model.Close(), runnel.OK)
	checkError(t, spin(t.Context(), 0), runnel.FailedPrecondition, "closed")
	checkError(t, model.Close(), runnel.OK)
	stop()
	if code := runnel.CodeOf(<-ended); code != runnel.Cancelled && code != runnel.FailedPrecondition {
		t.Errorf("the call in progress ended with %s", code)
	}
}

func TestARuntimeDoesNotKeepItsModels(t *testing.T) {
	rt := runnel.New()
	for _, closing := range []bool{false, true} {
		files := &struct{ fstest.MapFS }{modeltest.Files(t, "dense")}
		model := must(savedmodel.Load(t.Context(), files, savedmodel.WithRuntime(rt)))
		must(model.Predict(t.Context(), features))
		held := weak.Make(files) // every function of the model refers to it
		if closing {
			must(0, model.Close())
		} else {
			model = nil
		}
		for range 3 { // pools let go after two cycles
			runtime.GC()
		}
		if held.Value() != nil {
			t.Errorf("closing=%v: the model's functions are still reachable", closing)
		}
		runtime.KeepAlive(model)
	}
	runtime.KeepAlive(rt)
}

// A model that outlived a collection would count as alive in the heap's next size, which would then only ever grow.
func TestOneCollectionFreesDroppedModels(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var held []weak.Pointer[struct{ fstest.MapFS }]
	for range 10 {
		files := &struct{ fstest.MapFS }{modeltest.Files(t, "dense")}
		must(must(savedmodel.Load(t.Context(), files)).Predict(t.Context(), features))
		held = append(held, weak.Make(files))
	}
	runtime.GC()
	for i, files := range held[:len(held)-1] { // the idle run is ready to do the last one again
		if files.Value() != nil {
			t.Errorf("model %d is still reachable", i)
		}
	}
}

func TestRunKeepsItsMapOnTheStack(t *testing.T) {
	m, err := savedmodel.Load(t.Context(), os.DirFS("../testdata/models/dense"))
	if err != nil {
		t.Fatal(err)
	}
	signature := m.Signature(savedmodel.DefaultSignature)
	inputs := runnel.Named{"features": runnel.FromSlice(make([]float32, 4), 1, 4)}
	var escaped runnel.Named
	local := testing.AllocsPerRun(100, func() { _, _ = signature.Run(t.Context(), inputs) })
	kept := testing.AllocsPerRun(100, func() { escaped, _ = signature.Run(t.Context(), inputs) })
	if local >= kept || len(escaped) == 0 {
		t.Errorf("a run allocates %v times, and %v times if its map is kept", local, kept)
	}
}
