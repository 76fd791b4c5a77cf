package main

import (
	"io"
	"os"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/model/modeltest"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/savedmodel"
)

func TestTheSavedModelHasLearnedTheTask(t *testing.T) {
	c := config{model: modeltest.Path(t, "models/dense"), out: t.TempDir(), epochs: 10, rate: 0.01}
	if err := run(t.Context(), c, io.Discard); err != nil {
		t.Fatal(err)
	}
	model, err := savedmodel.Load(t.Context(), os.DirFS(c.out))
	if err != nil {
		t.Fatal(err)
	}
	logits, err := model.Predict(t.Context(), runnel.FromValue([][]float32{{0, 0, 2, 1}, {2, 0, 0, 1}, {0, 2, 0, 1}}))
	if got := ops.ArgMax(runnel.New().Scope(t.Context()), logits, 1).String(); err != nil || got != "[2 0 1]" {
		t.Errorf("the classes are %s, and the error %v", got, err)
	}
}
