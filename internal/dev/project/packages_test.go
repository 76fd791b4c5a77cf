package project

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
)

// compiled is the module's packages as the compiler sees them.
type compiled struct {
	types.Importer
	public []string // the import paths that users can name
}

// compile takes export data from the build cache, which already has it when the whole module is being tested.
var compile = sync.OnceValues(func() (compiled, error) {
	list := func(args ...string) ([]string, error) {
		command := exec.Command("go", append([]string{"list"}, args...)...)
		command.Dir, command.Stderr = "../../..", os.Stderr
		out, err := command.Output()
		return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' }), err
	}
	libraries, err := list("-e", "-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}`, "./...")
	if err != nil {
		return compiled{}, err
	}
	var c compiled
	for _, path := range libraries {
		if !regexp.MustCompile(`/internal(/|$)`).MatchString(path) {
			c.public = append(c.public, path)
		}
	}
	args := []string{"-deps", "-export", "-f", "{{.ImportPath}}={{.Export}}", "./internal/op/optest"}
	fields, err := list(append(args, c.public...)...)
	files := map[string]string{}
	for _, field := range fields {
		path, file, _ := strings.Cut(field, "=")
		files[path] = file
	}
	c.Importer = importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		if files[path] == "" {
			return nil, fmt.Errorf("no public package imports %s", path)
		}
		return os.Open(files[path])
	})
	return c, err
})

func packages(t *testing.T) compiled {
	t.Helper()
	eachFile(t, ".go", func(string, []byte) {}) // go test runs a test again only if a file that it has read changes
	c, err := compile()
	if err != nil {
		t.Fatal(err)
	}
	return c
}
