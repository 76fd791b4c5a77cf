// Package apitest holds a part of the API to its record in the folder api. See docs/stability.md.
package apitest

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Check fails unless the lines, each of which is one promise, are those of the named record. With RUNNEL_RECORD_API set
// it adds the new ones to the record instead. It never takes one out.
func Check(t testing.TB, record string, lines []string) {
	t.Helper()
	recorded := Recorded(t, record)
	if broken := Without(recorded, lines); len(broken) > 0 {
		t.Errorf("api/%s promises what is now gone or changed, which would break its users:\n\t%s",
			record, strings.Join(broken, "\n\t"))
	}
	added := Without(lines, recorded)
	switch {
	case len(added) == 0:
	case os.Getenv("RUNNEL_RECORD_API") == "" || t.Failed():
		t.Errorf("api/%s lacks these. If they are meant to last for good, run api/record and commit the result:\n\t%s",
			record, strings.Join(added, "\n\t"))
	default:
		all := slices.Compact(slices.Sorted(slices.Values(append(recorded, added...))))
		if err := os.WriteFile(pathOf(t, record), []byte(strings.Join(all, "\n")+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
	}
}

// Recorded returns the lines of a record, which need not exist yet.
func Recorded(t testing.TB, record string) []string {
	t.Helper()
	text, err := os.ReadFile(pathOf(t, record))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
}

// Without returns the lines that are not among others.
func Without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

// pathOf finds a record from the folder of any of the module's packages.
func pathOf(t testing.TB, record string) string {
	t.Helper()
	for dir := "."; strings.Count(dir, "..") < 8; dir = filepath.Join(dir, "..") {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, "api", record)
		}
	}
	t.Fatal("the test is not running inside the module")
	return ""
}
