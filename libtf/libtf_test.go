//go:build linux || darwin

package libtf_test

import (
	"bytes"
	"context"
	"log/slog"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/libtf"
	"github.com/runnel-ml/runnel/npy"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/savedmodel"
)

const models = "../testdata/models/"

func open(t *testing.T) *libtf.Library {
	t.Helper()
	path := os.Getenv("RUNNEL_LIBTENSORFLOW")
	if path == "" {
		t.Skip("RUNNEL_LIBTENSORFLOW names no library")
	}
	library, err := libtf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	return library
}

func near(got, want *runnel.Tensor) bool {
	s := runnel.New().Scope(context.Background())
	x, err := runnel.Data[float64](ops.Cast(s, got, runnel.Float64))
	y, _ := runnel.Data[float64](ops.Cast(s, want, runnel.Float64))
	return err == nil && slices.Equal(got.Shape(), want.Shape()) &&
		slices.EqualFunc(x, y, func(x, y float64) bool { return math.Abs(x-y) <= 1e-6+1e-5*math.Abs(y) })
}

func TestWithoutAFallbackLoadListsWhatIsMissing(t *testing.T) {
	_, err := savedmodel.Load(t.Context(), os.DirFS(models+"pipeline"))
	for _, name := range []string{"TensorSliceDataset", "MapDataset", "ReduceDataset", "libtf"} {
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("the error does not name %s: %v", name, err)
		}
	}
}

func TestModelsGiveTensorFlowsAnswers(t *testing.T) {
	tf := open(t)
	for _, c := range []struct {
		model        string
		option       runnel.Option
		there, along string // ops that must run in TensorFlow, and natively
	}{
		{"pipeline", tf.Fallback(), "OptionalGetValue", "Softmax"},
		{"pipeline", tf.FallbackForAll(), "Softmax", ""},
		{"dense", tf.Fallback("MatMul"), "MatMul", "Relu|_"},
	} {
		var log bytes.Buffer
		rt := runnel.New(c.option, runnel.WithOpLog(slog.New(slog.NewTextHandler(&log, nil))))
		model, err := savedmodel.Load(t.Context(), os.DirFS(models+c.model), savedmodel.WithRuntime(rt))
		if err != nil {
			t.Fatal(err)
		}
		features := runnel.FromSlice([]float32{1, 2, 3, 4, 0.5, -1.5, 2.25, 0}, 2, 4)
		results, err := model.Run(t.Context(), runnel.Named{"features": features})
		if err != nil {
			t.Fatal(err)
		}
		wanted, err := npy.LoadArchive(models + c.model + "/want.npz")
		if err != nil {
			t.Fatal(err)
		}
		for name, want := range wanted {
			if got := results[name]; !near(got, want) {
				t.Errorf("%s: %s is %v, want %v", c.model, name, got, want)
			}
		}
		for names, handler := range map[string]string{c.there: "libtensorflow", c.along: "native"} {
			if !regexp.MustCompile(`op=(` + names + `)\S* \S+ handler=` + handler).Match(log.Bytes()) {
				t.Errorf("%s: %s did not run %q:\n%s", c.model, handler, names, &log)
			}
		}
	}
}

// The library is testdata/twice.cc, built against the same TensorFlow.
func TestCustomOps(t *testing.T) {
	tf, path := open(t), os.Getenv("RUNNEL_OP_LIBRARY")
	if err := tf.LoadOps("/nowhere/ops.so"); err == nil || !strings.Contains(err.Error(), "/nowhere/ops.so") {
		t.Errorf("a missing library gave %v", err)
	}
	if path == "" {
		t.Skip("RUNNEL_OP_LIBRARY names no library")
	}
	if err := tf.LoadOps(path); err != nil {
		t.Fatal(err)
	}
	twice := func(rt *runnel.Runtime) ([]float32, error) {
		x := (*tensor.Handle)(runnel.FromSlice([]float32{1, 2}, 2))
		y := (*eager.Scope)(rt.Scope(t.Context())).One(&eager.Op{Name: "Twice"}, x)
		return runnel.Data[float32]((*runnel.Tensor)(y))
	}
	if got, err := twice(runnel.New(tf.Fallback())); err != nil || got[0] != 2 || got[1] != 4 {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := twice(runnel.New()); err == nil || !strings.Contains(err.Error(), "only with the fallback") {
		t.Errorf("without the fallback: %v", err)
	}
}
