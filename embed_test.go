package runnel_test

import (
	"archive/zip"
	"bytes"
	"embed"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/savedmodel"
)

// The test is in this package because a file can embed only what is below it.
//
//go:embed testdata/models/vocabulary testdata/models/counter
var embedded embed.FS

func TestEmbeddedAndZippedModelsNeedNoDisk(t *testing.T) {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	ok(t, w.AddFS(embedded))
	ok(t, w.Close())
	dir := t.TempDir()
	t.Chdir(dir)
	for _, name := range []string{"TMPDIR", "TMP", "TEMP"} {
		t.Setenv(name, filepath.Join(dir, "missing"))
	}
	for _, files := range []fs.FS{embedded, must(zip.NewReader(bytes.NewReader(archive.Bytes()), int64(archive.Len())))} {
		load := func(name string) *savedmodel.Model {
			return must(savedmodel.Load(t.Context(), must(fs.Sub(files, "testdata/models/"+name))))
		}
		prints(t, must(load("vocabulary").Predict(t.Context(), runnel.FromSlice([]string{"two"}))), "[2]")
		prints(t, must(load("counter").Signature("read").Run(t.Context(), nil))["total"], "20")
	}
	if written := must(os.ReadDir(dir)); len(written) > 0 {
		t.Errorf("loading wrote %v", written)
	}
}
