package cluster_test

import (
	"bytes"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cluster"
	"github.com/runnel-ml/runnel/internal/inputs"
	"github.com/runnel-ml/runnel/internal/outputs"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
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
	got := must(eager.HostNamed(t.Context(), must(model.Run(t.Context(), runnel.Named{"features": features}))))
	lines, same := outputs.Compare(got, must(inputs.ReadArrays(folder+"/want.npz")), outputs.Tolerance{Absolute: 1e-5})
	if !same || !strings.Contains(log.String(), "handler=worker") {
		t.Errorf("%v\n%s", lines, &log)
	}
}
