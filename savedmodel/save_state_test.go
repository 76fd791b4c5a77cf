package savedmodel_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/checkpoint"
	"github.com/runnel-ml/runnel/internal/model/modeltest"
	"github.com/runnel-ml/runnel/internal/model/saved/savedfs"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/ops/raw"
	"github.com/runnel-ml/runnel/savedmodel"
)

func TestSaveAModuleAroundModelsWithAssets(t *testing.T) {
	s, otherFiles := runnel.New().Scope(t.Context()), modeltest.Files(t, "note")
	otherFiles[noteFile].Data = []byte("second")
	words, note, other := load(t, "vocabulary"), load(t, "note"), must(savedmodel.Load(t.Context(), otherFiles))
	module := savedmodel.Module{Signatures: map[string]savedmodel.Function{savedmodel.DefaultSignature: {
		Inputs: map[string]runnel.Spec{"word": {DType: runnel.String, Shape: runnel.Shape{runnel.Open}}},
		Body: func(s *runnel.Scope, in runnel.Named) runnel.Named {
			return runnel.Named{
				"id": ops.Add(s, must(words.Signature("").Call(s, in))["id"], 10),
				"a":  must(note.Signature("").Call(s, nil))["text"], "b": must(other.Signature("").Call(s, nil))["text"],
			}
		},
	}}}
	model := saveAndLoad(t, s, t.TempDir(), module)
	for _, model := range []*savedmodel.Model{model, saveAndLoad(t, s, t.TempDir(), model)} {
		got := fmt.Sprint(must(model.Run(t.Context(), runnel.Named{"word": runnel.FromSlice([]string{"two", "ten"})})))
		if want := `map[a:"first" b:"second" id:[12 9]]`; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestATracedModelKeepsItsOwnFiles(t *testing.T) {
	granted, otherFiles := modeltest.Files(t, "note"), modeltest.Files(t, "note")
	granted[noteFile].Data, otherFiles[noteFile].Data = []byte("the runtime's"), []byte("second")
	note, other := load(t, "note"), must(savedmodel.Load(t.Context(), otherFiles))
	read := func(model *savedmodel.Model) func(*runnel.Scope) *runnel.Tensor {
		return func(s *runnel.Scope) *runnel.Tensor {
			out, _ := model.Signature("").Call(s, nil)
			return out["text"]
		}
	}
	s := runnel.New(runnel.WithFiles(runnel.ReadOnly(granted))).Scope(t.Context())
	got := runnel.Trace(func(s *runnel.Scope, yes *runnel.Tensor) []*runnel.Tensor {
		return []*runnel.Tensor{
			read(note)(s), ops.Cond(s, yes, read(other), read(note)), raw.ReadFile(s, runnel.Scalar(noteFile)),
		}
	}).Call(s, runnel.Scalar(true))
	if want := `["first" "second" "the runtime's"]`; fmt.Sprint(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSaveMutableTables(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	id := func(v int64) *runnel.Tensor { return runnel.Scalar(v) }
	pair, ids := runnel.Attrs{"value_shape": runnel.Shape{2}}, runnel.FromSlice([]int64{1, 2, 3})
	for _, c := range []struct {
		table, none *runnel.Tensor
		want        string
	}{
		{raw.MutableHashTableV2(s, runnel.Int64, runnel.Int64), id(0), "[1 2 0]"},
		{raw.MutableDenseHashTableV2(s, id(-1), id(-2), runnel.Int64, runnel.Attrs{"initial_num_buckets": 4}), id(0), "[1 2 0]"},
		{raw.MutableHashTableOfTensorsV2(s, runnel.Int64, runnel.Int64, pair), runnel.Zeros(runnel.Int64, 2), "[[1 1] [2 2] [0 0]]"},
	} {
		add := func(s *runnel.Scope, in runnel.Named) runnel.Named {
			_ = raw.LookupTableInsertV2(s, c.table, in["key"], ops.Add(s, c.none, in["key"]))
			return runnel.Named{"all": raw.LookupTableFindV2(s, c.table, ids, c.none)}
		}
		add(s, runnel.Named{"key": id(1)})
		model := saveAndLoad(t, s, t.TempDir(), savedmodel.Module{Signatures: map[string]savedmodel.Function{"add": {
			Inputs: map[string]runnel.Spec{"key": {DType: runnel.Int64, Shape: runnel.Shape{}}}, Body: add,
		}}})
		runnel.Trace(func(s *runnel.Scope, key *runnel.Tensor) *runnel.Tensor { // which must find the model's own table
			return must(model.Signature("").Call(s, runnel.Named{"key": key}))["all"]
		}).Call(s, id(2))
		if got := must(saveAndLoad(t, s, t.TempDir(), model).Predict(t.Context(), id(9))).String(); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestKerasTwinsWithOneFrozen(t *testing.T) {
	s, dir, model := runnel.New().Scope(t.Context()), t.TempDir(), load(t, "frozen")
	for i, v := range model.TrainableVariables() {
		_ = v.Assign(s, ops.Add(s, ops.Mul(s, v, 0), 100+i))
	}
	must(0, savedmodel.Save(s, dir, model))
	r := must(checkpoint.Open(os.DirFS(dir), savedfs.CheckpointPrefix))
	changed := map[string][]string{} // by list: Python reads variables, and Sessions _all_variables
	for _, key := range r.Keys() {
		if must(runnel.Data[float32](must(r.Read(t.Context(), key))[key]))[0] >= 100 {
			parts := strings.Split(key, "/")
			changed[parts[0]] = append(changed[parts[0]], parts[1])
		}
	}
	// The first block has weights 0 to 5, the shared layer 6 and 7, and the second block 8 to 11 and two averages.
	if got := fmt.Sprint(changed["variables"], len(changed["_all_variables"])); got != "[10 11 6 7 8 9] 6" {
		t.Errorf("the changed weights are %v", changed)
	}
}
