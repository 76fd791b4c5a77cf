// Package grant has the kinds of access to files that a caller can give to a graph's ops.
package grant

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/runnel-ml/runnel/internal/base/atomicfile"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// Access is a grant in the opaque form that users hold. The zero Access grants nothing.
type Access struct{ files op.Files }

// To returns the Access that stands for files.
func To(files op.Files) Access { return Access{files} }

// Files returns what is granted, or nil.
func (a Access) Files() op.Files { return a.files }

// Read lets ops read the files of FS, by relative names, and nothing else.
type Read struct{ FS fs.FS }

func outside(name string) error {
	return status.Errorf(status.PermissionDenied, "%q is outside the folder that the model may use", name)
}

// Open implements op.Files.
func (r Read) Open(name string) (fs.File, error) {
	if !fs.ValidPath(path.Clean(name)) {
		return nil, outside(name)
	}
	return r.FS.Open(path.Clean(name))
}

// WriteFile implements op.Files.
func (Read) WriteFile(name string, _ []byte) error {
	return status.Errorf(status.PermissionDenied, "the model may not write files, such as %q", name)
}

// Disk is a grant whose files are those of the operating system.
type Disk interface {
	// Path returns where a file may be written, and makes the folders on the way.
	Path(name string) (string, error)
}

// Folder lets ops read and write below one folder, by names that are absolute or relative to it. No link leads out.
type Folder string

// in calls use with the folder and a name inside it.
func (f Folder) in(name string, use func(*os.Root, string) error) error {
	dir, err := filepath.Abs(string(f))
	local := name
	if err == nil && filepath.IsAbs(name) {
		local, err = filepath.Rel(dir, name)
	}
	if err != nil || !filepath.IsLocal(local) {
		return outside(name)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	return errors.Join(use(root, filepath.Clean(local)), root.Close())
}

// Open implements op.Files.
func (f Folder) Open(name string) (file fs.File, err error) {
	err = f.in(name, func(root *os.Root, local string) (err error) {
		file, err = root.Open(local)
		return err
	})
	return file, err
}

// Path implements Disk.
func (f Folder) Path(name string) (path string, err error) {
	err = f.in(name, func(root *os.Root, local string) error {
		if info, err := root.Lstat(local); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return status.Errorf(status.PermissionDenied, "%q is a link, which ops may not write through", name)
		}
		path = filepath.Join(root.Name(), local)
		return root.MkdirAll(filepath.Dir(local), 0o777)
	})
	return path, err
}

// WriteFile implements op.Files. It makes the folders on the way.
func (f Folder) WriteFile(name string, data []byte) error {
	path, err := f.Path(name)
	if err != nil {
		return err
	}
	return atomicfile.Replace(path, atomicfile.Bytes(data))
}

// Remove implements op.Remover.
func (f Folder) Remove(name string) error { return f.in(name, (*os.Root).Remove) }

// All lets ops use every file that the process can, as TensorFlow does.
type All struct{}

// Open implements op.Files.
func (All) Open(name string) (fs.File, error) { return os.Open(name) }

// Path implements Disk.
func (All) Path(name string) (string, error) { return name, os.MkdirAll(filepath.Dir(name), 0o777) }

// WriteFile implements op.Files. It makes the folders on the way.
func (a All) WriteFile(name string, data []byte) error {
	if _, err := a.Path(name); err != nil {
		return err
	}
	return atomicfile.WriteBytes(name, data)
}

// Remove implements op.Remover.
func (All) Remove(name string) error { return os.Remove(name) }

// Both returns the access of more, which may be nil, and lets ops read the files of own as well. Those come first.
func Both(own Read, more op.Files) op.Files {
	if more == nil {
		return own
	}
	if disk, ok := more.(Disk); ok {
		return struct {
			both
			Disk
		}{both{own, more}, disk}
	}
	return both{own, more}
}

type both struct {
	own Read
	op.Files
}

func (b both) Open(name string) (fs.File, error) {
	if fs.ValidPath(path.Clean(name)) {
		if f, err := b.own.Open(name); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrInvalid) {
			return f, err
		}
	}
	return b.Files.Open(name)
}

func (b both) Remove(name string) error {
	if r, ok := b.Files.(op.Remover); ok {
		return r.Remove(name)
	}
	return nil
}
