package savedfs

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/atomicfile"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op/grant"
)

// Target is the folder that a save replaces. It need not exist.
type Target struct {
	dir   string
	owned func(name string) bool // by the model in it; every other file is the user's
}

// Replace has fill write a model into an empty folder, and swaps that for dir, whose files that are not owned by the
// model in it are kept. It refuses a dir that holds anything but a SavedModel, for its name may well be a mistake.
func Replace(ctx context.Context, dir string, owned func(fs.FS) func(name string) bool,
	fill func(staging string, old Target) error) error {
	return atomicfile.WriteDir(ctx, dir, func(staging string) error {
		if err := checkReplaceable(dir); err != nil {
			return err
		}
		old := Target{dir, owned(os.DirFS(dir))}
		if err := fill(staging, old); err != nil {
			return err
		}
		return old.carry(staging)
	})
}

func checkReplaceable(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	isModel := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return IsGraph(e.Name()) })
	for _, e := range entries {
		if !isModel || !isEntry(e.Name()) {
			return status.Errorf(status.FailedPrecondition,
				"saving would replace the folder, but %q in it is not part of a SavedModel", e.Name())
		}
	}
	return nil
}

// Keeps reports whether a file of the user's has the name, or stands in its way.
func (t Target) Keeps(name string) bool {
	for ; name != "."; name = path.Dir(name) {
		if info, err := os.Lstat(filepath.Join(t.dir, name)); err == nil && !info.IsDir() && !t.owned(name) {
			return true
		}
	}
	return false
}

// Link links a file into the new folder if it is the very one that a model was loaded with, and reports whether it
// did. To the model a copy would be a changed file, which it could neither read nor save again.
func (t Target) Link(files *Snapshot, name, staging string) bool {
	from, to := filepath.Join(t.dir, name), filepath.Join(staging, name)
	info, err := os.Lstat(from)
	return err == nil && files.has(name, info) && os.MkdirAll(filepath.Dir(to), 0o777) == nil && os.Link(from, to) == nil
}

// carry puts the user's files into the new folder too, except where the new model has one of the same name.
func (t Target) carry(staging string) error {
	return fs.WalkDir(os.DirFS(t.dir), ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil || name == "." || t.owned(name):
			return err
		}
		from, to := filepath.Join(t.dir, name), filepath.Join(staging, name)
		if _, err := os.Lstat(to); err == nil {
			return nil
		}
		if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
			return err
		}
		return duplicate(from, to, d)
	})
}

// duplicate makes another entry like d, which is at the path from. It follows no link.
func duplicate(from, to string, d fs.DirEntry) error {
	info, err := d.Info()
	switch {
	case err != nil:
		return err
	case d.IsDir():
		return os.Mkdir(to, info.Mode().Perm()|0o700)
	case d.Type() == fs.ModeSymlink:
		destination, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(destination, to)
	}
	if err := os.Link(from, to); err == nil || !d.Type().IsRegular() {
		return err
	}
	err = copyFile(grant.All{}, from, to) // not every file system has hard links
	_ = os.Chmod(to, info.Mode().Perm())  // nor permissions
	return err
}
