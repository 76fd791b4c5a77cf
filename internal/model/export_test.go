package model

import (
	"io/fs"
	"path"
	"testing"
)

// AddFormat gives the files with an extension to an importer, for the length of a test.
func AddFormat(t *testing.T, ext string, importer Importer) {
	old := formats
	t.Cleanup(func() { formats = old })
	f := &Format{holds: func(_ fs.FS, name string) bool { return path.Ext(name) == ext }}
	f.Register(importer)
	formats = append([]*Format{f}, old...)
}
