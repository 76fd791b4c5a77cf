package models_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/models"
)

// No file of this test imports a format.
func TestOpenSaysWhyItCannot(t *testing.T) {
	dir := t.TempDir()
	for name, want := range map[string]struct {
		code    runnel.Code
		mention string
	}{
		".":              {runnel.Unimplemented, `import _ "github.com/runnel-ml/runnel/savedmodel"`},
		"saved_model.pb": {runnel.Unimplemented, "cannot read the SavedModel format"},
		"model.onnx":     {runnel.InvalidArgument, "is an ONNX model"},
		"frozen.pb":      {runnel.InvalidArgument, "package session"},
		"notes.md":       {runnel.InvalidArgument, "no format that Runnel reads"},
		"absent":         {runnel.NotFound, "no such folder"},
		"absent.keras":   {runnel.NotFound, "no such folder or file"},
	} {
		path := filepath.Join(dir, name)
		if name != "." && !strings.HasPrefix(name, "absent") {
			if err := os.WriteFile(path, []byte("contents"), 0o666); err != nil {
				t.Fatal(err)
			}
		}
		_, err := models.Open(t.Context(), path)
		if text := fmt.Sprint(err); runnel.CodeOf(err) != want.code || !strings.Contains(text, want.mention) ||
			!strings.Contains(text, path) {
			t.Errorf("%s: got %s: %v\nwant %s and %q", name, runnel.CodeOf(err), err, want.code, want.mention)
		}
	}
}

func TestAnErrorGivesThePathAsItWasWritten(t *testing.T) {
	const path = "./absent//model"
	if _, err := models.Open(t.Context(), path); !strings.HasPrefix(fmt.Sprint(err), "loading "+path+": ") {
		t.Errorf("got %v", err)
	}
}
