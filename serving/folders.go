package serving

import (
	"fmt"
	"io/fs"
	"strings"

	"github.com/runnel-ml/runnel/internal/modelfile"
	"github.com/runnel-ml/runnel/internal/status"
)

// listVersions returns the folder of each version in files, which are at path.
func listVersions(files fs.FS, path string) (map[int64]string, error) {
	entries, err := fs.ReadDir(files, ".")
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", path, err)
	}
	folders := map[int64]string{}
	for _, e := range entries {
		if number, ok := parseVersion(e.Name()); ok && !e.Type().IsRegular() && folders[number] == "" {
			folders[number] = e.Name()
		}
	}
	if len(folders) > 0 {
		return folders, nil
	}
	for _, e := range entries {
		if e.Name() == modelfile.BinaryName || e.Name() == modelfile.TextName {
			return map[int64]string{1: "."}, nil
		}
	}
	for _, pattern := range []string{"*/", "*/*/"} {
		if found, _ := fs.Glob(files, pattern+modelfile.BinaryName+"*"); len(found) > 0 { // the pattern is well formed
			child, _, _ := strings.Cut(found[0], "/")
			return nil, status.Errorf(status.NotFound, "%s has no version, which is a folder with a whole number as its "+
				"name, but it has %s: rename %s, or serve %s/%[3]s", path, found[0], child, strings.TrimRight(path, "/"))
		}
	}
	return folders, nil
}

// stamp returns a text that changes when the files in a folder do.
func stamp(files fs.FS, folder string) string {
	var text strings.Builder
	_ = fs.WalkDir(files, folder, func(name string, e fs.DirEntry, err error) error { // an error leaves a file out
		if err == nil && !e.IsDir() {
			if info, err := e.Info(); err == nil {
				fmt.Fprintln(&text, name, info.Size(), info.ModTime().UnixNano())
			}
		}
		return nil
	})
	return text.String()
}
