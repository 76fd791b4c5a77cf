package project

import (
	"go/parser"
	"go/token"
	"path"
	"slices"
	"strings"
	"testing"
)

// layers lists the folders of internal/ from the bottom up, with the public packages in their place.
var layers = []string{
	"base", "compute", "op", "format", "kernels", "compiler", "runtime", "backend", "model", public, "dev", "testee",
}

const public = "everything outside internal/"

// layerOf returns the place of a folder in layers, or -1.
func layerOf(folder string) int {
	inside, internal := strings.CutPrefix(folder, "internal/")
	if !internal {
		return slices.Index(layers, public)
	}
	group, _, _ := strings.Cut(inside, "/")
	return slices.Index(layers, group)
}

func TestImportsPointDownTheLayers(t *testing.T) {
	eachFile(t, ".go", func(name string, text []byte) {
		folder := path.Dir(name)
		if layerOf(folder) < 0 {
			t.Errorf("%s is in no layer", folder)
		}
		if strings.HasSuffix(name, "_test.go") || strings.HasSuffix(folder, "test") {
			return
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		for _, spec := range file.Imports {
			imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
			if imported = path.Clean("./" + imported); ours && layerOf(imported) > layerOf(folder) {
				t.Errorf("%s imports %s, which is in a higher layer", name, imported)
			}
		}
	})
}
