package project

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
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

// layers reads the table in the architecture page. It returns a function that gives a folder's row, or -1.
func layers(t *testing.T) func(folder string) int {
	t.Helper()
	page, err := fs.ReadFile(root, "docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	rows := map[string]int{}
	for i, row := range regexp.MustCompile(`(?m)^\|[^|]*\|([^|]*)\|`).FindAllSubmatch(page, -1) {
		prefix := "" // a name without a slash is in the same folder as the one before it
		for _, name := range regexp.MustCompile("`([^`]+)`").FindAllSubmatch(row[1], -1) {
			folder, internal := strings.CutPrefix(string(name[1]), "internal/")
			if internal {
				prefix = "internal/"
			}
			rows[prefix+folder] = i
		}
	}
	return func(folder string) int {
		for {
			if row, ok := rows[folder]; ok {
				return row
			}
			if folder = path.Dir(folder); folder == "." {
				return -1
			}
		}
	}
}

func TestImportsPointDownTheLayers(t *testing.T) {
	layerOf := layers(t)
	eachFile(t, ".go", func(name string, text []byte) {
		folder := path.Dir(name)
		if strings.HasSuffix(name, "_test.go") || strings.HasSuffix(folder, "test") {
			return
		}
		if layerOf(folder) < 0 {
			t.Errorf("%s is in no layer of docs/architecture.md", folder)
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		for _, spec := range file.Imports {
			imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
			if imported = path.Clean("./" + imported); ours && layerOf(imported) < layerOf(folder) {
				t.Errorf("%s imports %s, which is in a higher layer", name, imported)
			}
		}
	})
}
