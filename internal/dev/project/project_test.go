package project

import (
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"
)

const module = "github.com/runnel-ml/runnel"

var root = os.DirFS("../../..")

// eachFile visits the files of the main module whose names end in suffix.
func eachFile(t *testing.T, suffix string, visit func(name string, text []byte)) {
	t.Helper()
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (name == "tools" || name == ".git" || path.Base(name) == "testdata") {
			return fs.SkipDir
		}
		if err != nil || entry.IsDir() || !strings.HasSuffix(name, suffix) {
			return err
		}
		text, err := fs.ReadFile(root, name)
		visit(name, text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
