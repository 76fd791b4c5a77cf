package savedmodel_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops/raw"
	"github.com/runnel-ml/runnel/savedmodel"
)

func TestOpsReachOnlyTheFilesThatAreGranted(t *testing.T) {
	dir := t.TempDir()
	model, data := filepath.Join(dir, "model"), filepath.Join(dir, "data")
	name := runnel.Spec{DType: runnel.String, Shape: runnel.Shape{}}
	module := savedmodel.Module{Signatures: map[string]savedmodel.Function{"copy": {
		Inputs: map[string]runnel.Spec{"from": name, "to": name},
		Body: func(s *runnel.Scope, in runnel.Named) runnel.Named {
			text := raw.ReadFile(s, in["from"])
			_ = raw.WriteFile(s, in["to"], text)
			return runnel.Named{"text": text}
		},
	}}}
	must(0, savedmodel.Save(runnel.New().Scope(t.Context()), model, module))
	must(0, os.Mkdir(data, 0o777))
	must(0, os.WriteFile(filepath.Join(data, "note"), []byte("hello"), 0o666))
	for _, c := range []struct {
		option             savedmodel.Option
		from, to, failedOp string
	}{
		{savedmodel.WithSignatures("copy"), filepath.Join(data, "note"), "a", "ReadFile"},
		{savedmodel.WithSignatures("copy"), "saved_model.pb", "a", "WriteFile"},
		{savedmodel.WithFiles(runnel.ReadOnly(os.DirFS(data))), "note", "a", "WriteFile"},
		{savedmodel.WithFiles(runnel.ReadWrite(data)), "note", "../a", "WriteFile"},
		{savedmodel.WithFiles(runnel.ReadWrite(data)), "saved_model.pb", "b", ""},
		{savedmodel.WithFiles(runnel.AllFiles()), filepath.Join(data, "note"), filepath.Join(data, "c"), ""},
	} {
		loaded := must(savedmodel.Load(t.Context(), os.DirFS(model), c.option))
		_, err := loaded.Run(t.Context(), runnel.Named{"from": runnel.Scalar(c.from), "to": runnel.Scalar(c.to)})
		e, _ := errors.AsType[*runnel.Error](err)
		if (err == nil) != (c.failedOp == "") || e != nil && (e.Code != runnel.PermissionDenied || e.Op != c.failedOp) {
			t.Errorf("copying %s to %s gave the error %v, want a refusal of %q", c.from, c.to, err, c.failedOp)
		}
	}
	if entries := must(os.ReadDir(data)); len(entries) != 3 {
		t.Errorf("the folder holds %v, want b, c and note", entries)
	}
}
