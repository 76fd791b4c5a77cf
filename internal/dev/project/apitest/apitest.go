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
// it writes them to the record instead.
func Check(t testing.TB, record string, lines []string) {
	t.Helper()
	if os.Getenv("RUNNEL_RECORD_API") != "" && !t.Failed() {
		if err := write(pathOf(t, record), lines); err != nil {
			t.Fatal(err)
		}
	}
	recorded := Recorded(t, record)
	if gone := Without(recorded, lines); len(gone) > 0 {
		t.Errorf("api/%s has what is now gone or changed. If users gain by that, add the upgrade step to CHANGELOG.md "+
			"and run api/record:\n\t%s", record, strings.Join(gone, "\n\t"))
	}
	if added := Without(lines, recorded); len(added) > 0 {
		t.Errorf("api/%s lacks these. If they are meant to be public, run api/record and commit the result:\n\t%s",
			record, strings.Join(added, "\n\t"))
	}
}

// write replaces a record, or removes it if there are no lines.
func write(path string, lines []string) error {
	if len(lines) == 0 {
		return os.Remove(path)
	}
	sorted := slices.Compact(slices.Sorted(slices.Values(lines)))
	return os.WriteFile(path, []byte(strings.Join(sorted, "\n")+"\n"), 0o666)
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
