package project

import (
	"io/fs"
	"path"
	"regexp"
	"strings"
	"testing"
)

func TestEveryFaultNamesTestsThatExist(t *testing.T) {
	exists := map[string]bool{}
	collect := func(pattern, prefix string, text []byte) {
		for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
			exists[prefix+string(match[1])] = true
		}
	}
	read := func(name string) []byte {
		text, err := fs.ReadFile(root, name)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	eachFile(t, "_test.go", func(name string, text []byte) {
		collect(`(?m)^func ((?:Test|Example)\w+)`, path.Base(path.Join(module, path.Dir(name)))+".", text)
	})
	collect(`(?m)^\t"(\w+)": +\{`, "soak ", read("internal/dev/acceptance/soak/main.go"))
	collect(`(?m)^def (check_\w+)`, "", read("serving/acceptance/check.py"))
	collect(`(?m)^TEST\((\w+)`, "", read("cmd/libtensorflow/testdata/calls.cc"))

	_, table, _ := strings.Cut(string(read("docs/internals/reliability.md")), "| what must hold |")
	rows := regexp.MustCompile(`(?m)^\| ([^*-].*) \| (.*) \|$`).FindAllStringSubmatch(table, -1)
	if len(rows) == 0 {
		t.Fatal("the table of faults is missing")
	}
	for _, row := range rows {
		names := regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(row[2], -1)
		if len(names) == 0 {
			t.Errorf("%q has no test", row[1])
		}
		for _, name := range names {
			if _, err := fs.Stat(root, name[1]); err != nil && !exists[name[1]] {
				t.Errorf("%q: there is no %s", row[1], name[1])
			}
		}
	}
}
