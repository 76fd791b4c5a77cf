package model

import (
	"cmp"
	"embed"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/runnel-ml/runnel/internal/base/sniff"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/grant"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// Importer translates the model in the file of the given name, or in the whole of fsys if that is ".". It runs nothing,
// and leaves reading large weights to [Model.Restore].
type Importer func(fsys fs.FS, name string, options *Options) (*Model, error)

// Format is a way to store a model. It can be recognised without its importer, which a program may not have linked.
type Format struct {
	name, publicPackage string
	holds               func(fsys fs.FS, name string) bool
	importer            Importer
}

// SavedModel takes any folder, and its importer says what is there instead of a model.
var SavedModel = &Format{name: "SavedModel", publicPackage: "savedmodel", holds: func(_ fs.FS, name string) bool {
	return name == "." || name == "saved_model.pb" || name == "saved_model.pbtxt"
}}

// formats are tried in this order.
var formats = []*Format{SavedModel}

// Register links an importer. Its package calls this as it is initialized.
func (f *Format) Register(importer Importer) { f.importer = importer }

// Options say what to load, and where. Their zero values are the defaults.
type Options struct {
	Tags, Signatures []string // both are the importer's to follow
	Runtime          *eager.Runtime
	Files            op.Files // granted beyond the model's own

	headroom []byte
}

// Locate returns a path on the disk as a file system, and a name in that.
func Locate(path string) (fsys fs.FS, name string) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return os.DirFS(path), "."
	}
	path = filepath.Clean(path)
	return os.DirFS(filepath.Dir(path)), filepath.Base(path)
}

// Read translates the model in the named file or folder, in whichever format it has. The caller closes it.
func Read(fsys fs.FS, name string, options *Options) (m *Model, err error) {
	defer status.Catch(&err)
	if fsys, name, err = descend(fsys, name); err != nil {
		return nil, err
	}
	importer, err := importerFor(fsys, name)
	if err != nil {
		return nil, err
	}
	if m, err = importer(fsys, name, options); err != nil {
		return nil, err
	}
	if m.Files == nil {
		m.Files = embed.FS{} // an empty one
	}
	if m.Close == nil {
		m.Close = func() {}
	}
	return m, nil
}

// descend returns the named folder and ".", or the folder of the named file and its name there.
func descend(fsys fs.FS, name string) (fs.FS, string, error) {
	if name == "." {
		return fsys, name, nil
	}
	info, err := fs.Stat(fsys, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, "", status.Errorf(status.NotFound, "there is no such folder or file (%w)", fs.ErrNotExist)
	case err != nil:
		return nil, "", err
	case info.IsDir():
		name += "/."
	}
	folder, base := path.Split(name)
	fsys, err = fs.Sub(fsys, path.Clean(folder))
	return fsys, base, err
}

func importerFor(fsys fs.FS, name string) (Importer, error) {
	for _, f := range formats {
		if !f.holds(fsys, name) {
			continue
		}
		if f.importer == nil {
			return nil, status.Errorf(status.Unimplemented, "this program cannot read the %s format: add the line "+
				`import _ "github.com/runnel-ml/runnel/%s"`, f.name, f.publicPackage)
		}
		return f.importer, nil
	}
	return nil, cmp.Or(sniff.Mistake(filepath.Join(grant.DirFSPath(fsys), name), sniff.Head(fsys, name)),
		status.Invalidf("it is a file in no format that Runnel reads; a SavedModel is a folder that holds saved_model.pb"))
}
