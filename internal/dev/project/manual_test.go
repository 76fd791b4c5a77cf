package project

import (
	"bytes"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fenced = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	link   = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
)

// TestManualsCodeCompiles checks each block of Go. A whole program stands alone. A fragment may use the imports and the
// variables of testdata/given.go, and may leave a variable unused.
func TestManualsCodeCompiles(t *testing.T) {
	config, files := types.Config{Importer: packages(t)}, token.NewFileSet()
	given, err := fs.ReadFile(root, "internal/dev/project/testdata/given.go")
	if err != nil {
		t.Fatal(err)
	}
	blocks := 0
	eachFile(t, ".md", func(name string, text []byte) {
		for _, at := range fenced.FindAllSubmatchIndex(text, -1) {
			if string(text[at[2]:at[3]]) != "go" {
				continue
			}
			blocks++
			code := string(text[at[4]:at[5]])
			whole := strings.HasPrefix(code, "package ")
			source := fmt.Sprintf("\n//line /%s:%d\n%s", name, 1+strings.Count(string(text[:at[4]]), "\n"), code)
			if strings.HasPrefix(strings.TrimSpace(code), "func ") {
				source = string(given) + source
			} else if !whole {
				source = string(given) + "func _() error {" + source + "return nil }"
			}
			file, err := parser.ParseFile(files, name, source, 0)
			if err != nil {
				t.Error(err)
				continue
			}
			config.Error = func(err error) {
				if e, _ := errors.AsType[types.Error](err); whole || !e.Soft || !strings.Contains(e.Msg, "not used") {
					t.Error(err)
				}
			}
			_, _ = config.Check("manual", files, []*ast.File{file}, nil) // each error has gone to config.Error
		}
	})
	if blocks == 0 {
		t.Error("found no Go code in the manual")
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	eachFile(t, ".md", func(name string, text []byte) {
		prose := regexp.MustCompile("`[^`\n]*`").ReplaceAllString(fenced.ReplaceAllString(string(text), ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			target := name
			if match[1] != "" {
				target = path.Join(path.Dir(name), match[1])
			}
			if _, err := fs.Stat(root, target); err != nil {
				t.Errorf("%s: %v", name, err)
			} else if match[2] != "" && !slices.Contains(anchors(target), match[2]) {
				t.Errorf("%s: %s has no heading %s", name, target, match[2])
			}
		}
	})
}

// anchors returns the names by which GitHub links to the headings of a page.
func anchors(page string) (names []string) {
	text, _ := fs.ReadFile(root, page)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(string(text), -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		names = append(names, strings.ReplaceAll(words, " ", "-"))
	}
	return names
}

func TestReadmesExampleIsTheProgram(t *testing.T) {
	example := fenced.FindSubmatch(must(fs.ReadFile(root, "README.md")))[2]
	if !bytes.HasSuffix(must(fs.ReadFile(root, "examples/predict/main.go")), example) {
		t.Errorf("examples/predict does not end in README.md's example:\n%s", example)
	}
}

func TestIndexListsEveryPage(t *testing.T) {
	index := must(fs.ReadFile(root, "docs/README.md"))
	eachFile(t, ".md", func(name string, _ []byte) {
		page, inManual := strings.CutPrefix(name, "docs/")
		if inManual && page != "README.md" && !bytes.Contains(index, []byte("]("+page+") |")) {
			t.Errorf("the tables in docs/README.md lack %s", page)
		}
	})
}

// TestCommentsNamePagesThatExist covers the Go files of the main module.
func TestCommentsNamePagesThatExist(t *testing.T) {
	page := regexp.MustCompile(`\bdocs/[\w/-]+\.md`)
	eachFile(t, ".go", func(name string, text []byte) {
		for _, target := range page.FindAllString(string(text), -1) {
			if _, err := fs.Stat(root, target); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}
