package savedmodel_test

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/checkpoint"
	"github.com/runnel-ml/runnel/internal/model/modeltest"
	"github.com/runnel-ml/runnel/internal/model/saved/savedfs"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/savedmodel"
)

// saveAndLoad saves a model in dir, and loads it from there.
func saveAndLoad[T savedmodel.Saveable](t *testing.T, s *runnel.Scope, dir string, model T) *savedmodel.Model {
	t.Helper()
	if err := savedmodel.Save(s, dir, model); err != nil {
		t.Fatal(err)
	}
	return must(savedmodel.Load(t.Context(), os.DirFS(dir)))
}

// moduleOf returns a module whose one signature maps x, a float32 matrix, to y.
func moduleOf(f func(*runnel.Scope, *runnel.Tensor) *runnel.Tensor) savedmodel.Module {
	return savedmodel.Module{Signatures: map[string]savedmodel.Function{savedmodel.DefaultSignature: {
		Inputs: map[string]runnel.Spec{"x": {DType: runnel.Float32, Shape: runnel.Shape{runnel.Open, 4}}},
		Body:   func(s *runnel.Scope, in runnel.Named) runnel.Named { return runnel.Named{"y": f(s, in["x"])} },
	}}}
}

func TestSaveAModule(t *testing.T) {
	s, dir := runnel.New().Scope(t.Context()), filepath.Join(t.TempDir(), "new", "1")
	scale := runnel.NewVariable(s, runnel.Scalar[float32](2), runnel.VariableName("odd name!"))
	calls := runnel.NewVariable(s, runnel.Scalar(0), runnel.VariableName("odd name!"))
	offset := runnel.FromSlice([]float32{0, 0, 0, 0.5})
	module := moduleOf(func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
		_ = calls.AssignAdd(s, runnel.Scalar(1))
		return ops.While(s, ops.Add(s, x, offset),
			func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor { return ops.Less(s, ops.Max(s, x), 10) },
			func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor { return ops.Mul(s, x, scale) })
	})
	module.Trainable = []*runnel.Variable{scale}
	module.Signatures["calls so far"] = savedmodel.Function{Body: func(s *runnel.Scope, _ runnel.Named) runnel.Named {
		return runnel.Named{"n": calls.Read(s), "same": calls.Read(s), "offset": offset}
	}}
	model := saveAndLoad(t, s, dir, module)
	for want := 1; want <= 3; want++ { // each time from what the last save wrote
		y := must(model.Predict(t.Context(), runnel.FromSlice([]float32{1, 2, 3, 4}, 1, 4)))
		checkClose(t, y, []float32{4, 8, 12, 18}, 0)
		model = saveAndLoad(t, s, dir, model)
		if got := must(model.Signature("calls so far").Run(t.Context(), nil))["n"].String(); got != fmt.Sprint(want) {
			t.Errorf("counted %s calls, want %d", got, want)
		}
	}
	const want = "serving_default(x float32[?,4]) -> (y float32[?,4])"
	if got := model.Signature("").String(); got != want || len(model.TrainableVariables()) != 1 {
		t.Errorf("the signature is %s, and %v are trainable", got, model.TrainableVariables())
	}
}

func TestSaveALoadedModelWithNewValues(t *testing.T) {
	for _, name := range []string{"dense", "dense_saved", "session"} {
		s, dir := runnel.New().Scope(t.Context()), t.TempDir()
		model := must(savedmodel.Load(t.Context(), zipped(modeltest.Files(t, name))))
		for range 2 {
			before := must(model.Predict(t.Context(), features))
			for _, v := range model.Variables() {
				_ = v.Assign(s, ops.Add(s, v, 1))
			}
			want := must(runnel.Data[float32](must(model.Predict(t.Context(), features))))
			if slices.Equal(want, must(runnel.Data[float32](before))) {
				t.Fatalf("%s: new values changed nothing", name)
			}
			model = saveAndLoad(t, s, dir, model)
			checkClose(t, must(model.Predict(t.Context(), features)), want, 1e-6)
		}
		if name == "dense" { // which holds each weight twice
			r := must(checkpoint.Open(os.DirFS(dir), savedfs.CheckpointPrefix))
			both := must(r.Read(t.Context(), "variables/0", "_all_variables/0"))
			checkClose(t, both["variables/0"], must(runnel.Data[float32](both["_all_variables/0"])), 0)
		}
	}
}

func TestSaveKeepsAssetsAndSignaturesThatWereNotLoaded(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	model := saveAndLoad(t, s, t.TempDir(), load(t, "vocabulary"))
	if got := must(model.Predict(t.Context(), runnel.FromSlice([]string{"two"}))).String(); got != "[2]" {
		t.Errorf("looked up %s", got)
	}
	model = load(t, "counter", savedmodel.WithSignatures("add"))
	must(model.Run(t.Context(), runnel.Named{"x": runnel.Scalar[float32](1)}))
	model = saveAndLoad(t, s, t.TempDir(), model)
	checkClose(t, must(model.Signature("read").Run(t.Context(), nil))["total"], []float32{24}, 0)
}

func TestSaveAModuleAroundALoadedModel(t *testing.T) {
	s, base := runnel.New().Scope(t.Context()), load(t, "dense").Signature("")
	f := func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
		out, _ := base.Call(s, runnel.Named{"features": x})
		return ops.Softmax(s, out[base.Outputs()[0].Name])
	}
	model := saveAndLoad(t, s, t.TempDir(), moduleOf(f))
	checkClose(t, must(model.Predict(t.Context(), features)), must(runnel.Data[float32](f(s, features))), 1e-6)
}

func TestSaveRefusesAndLeavesTheFolderAlone(t *testing.T) {
	s, parent := runnel.New().Scope(t.Context()), t.TempDir()
	dir, echo := filepath.Join(parent, "model"), moduleOf(ops.Identity[*runnel.Tensor])
	saveAndLoad(t, s, dir, echo)
	list := func() (names []string) {
		_ = fs.WalkDir(os.DirFS(parent), ".", func(name string, _ fs.DirEntry, _ error) error {
			names = append(names, name)
			return nil
		})
		return names
	}
	before, closed, files := list(), load(t, "dense"), modeltest.Files(t, "dense")
	_ = closed.Close()
	orphan := must(savedmodel.Load(t.Context(), files))
	maps.Copy(files, modeltest.Files(t, "counter"))
	for want, err := range map[string]error{
		`"model" in it is not part`: savedmodel.Save(s, parent, echo),
		"not a folder":              savedmodel.Save(s, filepath.Join(dir, savedfs.BinaryName), echo),
		"no signatures":             savedmodel.Save(s, dir, savedmodel.Module{}),
		"closed":                    savedmodel.Save(s, dir, closed),
		"nil":                       savedmodel.Save(s, dir, (*savedmodel.Model)(nil)),
		"changed or gone":           savedmodel.Save(s, dir, orphan),
		"MatMul": savedmodel.Save(s, dir, moduleOf(func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
			return ops.MatMul(s, x, runnel.Zeros(runnel.Float32, 3, 3))
		})),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if after := list(); !slices.Equal(before, after) {
		t.Errorf("the files were %q, and are %q", before, after)
	}
}
