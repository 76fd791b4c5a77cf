package cluster_test

import (
	"bytes"
	"log/slog"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cluster"
	"github.com/runnel-ml/runnel/npy"
	"github.com/runnel-ml/runnel/savedmodel"
)

func TestAWorkerIsTheFallback(t *testing.T) {
	client := must(cluster.Connect(t.Context(), runnel.New(), twoWorkers(t)))
	defer client.Close()
	const folder = "../testdata/models/dense"
	var log bytes.Buffer
	rt := runnel.New(client.Fallback("/job:worker/task:1", "MatMul"),
		runnel.WithOpLog(slog.New(slog.NewTextHandler(&log, nil))))
	model := must(savedmodel.Load(t.Context(), os.DirFS(folder), savedmodel.WithRuntime(rt)))
	features := runnel.FromSlice([]float32{1, 2, 3, 4, 0.5, -1.5, 2.25, 0}, 2, 4)
	got := must(model.Run(t.Context(), runnel.Named{"features": features}))
	for name, want := range must(npy.LoadArchive(folder + "/want.npz")) {
		near := func(x, y float32) bool { return math.Abs(float64(x-y)) <= 1e-5 }
		if !slices.Equal(got[name].Shape(), want.Shape()) ||
			!slices.EqualFunc(must(runnel.Data[float32](got[name])), must(runnel.Data[float32](want)), near) {
			t.Errorf("%s is %v, want %v", name, got[name], want)
		}
	}
	if !strings.Contains(log.String(), "handler=worker") {
		t.Errorf("no op ran on the worker:\n%s", &log)
	}
}
