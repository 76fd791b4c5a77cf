package grant

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
)

// Confine returns fsys without the links that lead out of it, which os.DirFS would follow.
//
// A cache keeps its files in a store, and shows a model as a folder of links. Links into the folder's own store are
// followed. The store is known from Hugging Face's layout, or from where the first of the anchors that exists leads. An
// anchor must be a file that the caller goes on to validate, so that a link to any other file unlocks nothing.
func Confine(fsys fs.FS, anchors ...string) fs.FS { return confined{fsys, anchors} }

type confined struct {
	fsys    fs.FS
	anchors []string
}

// DirFSPath returns the path that fsys was made from by os.DirFS, or else "".
func DirFSPath(fsys fs.FS) string {
	if v := reflect.ValueOf(fsys); reflect.TypeOf(fsys) == reflect.TypeOf(os.DirFS("")) && v.Kind() == reflect.String {
		return v.String()
	}
	return ""
}

// diskFolder returns the folder that fsys shows, however it is wrapped, or "" if it is not on the disk.
func diskFolder(fsys fs.FS) string {
	if dir := DirFSPath(fsys); dir != "" {
		return dir
	}
	root, err := fsys.Open(".")
	if err != nil {
		return ""
	}
	defer root.Close() //nolint:errcheck // only read
	if file, ok := root.(*os.File); ok {
		return file.Name()
	}
	return ""
}

// Open checks where a name leads, and then that the file opened is the one checked, since links can change meanwhile.
func (c confined) Open(name string) (fs.File, error) {
	dir := diskFolder(c.fsys)
	if dir == "" || name == "." || !fs.ValidPath(name) {
		return c.fsys.Open(name)
	}
	const maxTries = 8
	for range maxTries {
		checked, err := c.stat(dir, filepath.FromSlash(name))
		if status.CodeOf(err) == status.PermissionDenied {
			return nil, err
		}
		f, err := c.fsys.Open(name)
		if err != nil || !openedAs(f, filepath.Join(dir, name)) {
			return f, err
		}
		if opened, _ := f.Stat(); os.SameFile(checked, opened) {
			return f, nil
		}
		_ = f.Close()
	}
	return nil, status.Errorf(status.Aborted, "%q changes while it is being opened", name)
}

// openedAs reports whether f was opened by a path, as it need not be by a file system that looks in several places.
func openedAs(f fs.File, path string) bool {
	file, ok := f.(*os.File)
	return ok && filepath.Clean(file.Name()) == path
}

// stat describes the file that a name in dir leads to, if it may.
func (c confined) stat(dir, name string) (fs.FileInfo, error) {
	info, err := statWithin(dir, name)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return info, err
	}
	if dir, err = realPath(dir); err != nil {
		return nil, err
	}
	target, err := realPath(filepath.Join(dir, name))
	if err != nil {
		return nil, err
	}
	for _, home := range []string{dir, hubStore(dir), c.anchoredStore(dir, name, target)} {
		if local, err := filepath.Rel(home, target); home != "" && err == nil && filepath.IsLocal(local) {
			return statWithin(home, local)
		}
	}
	return nil, status.Errorf(status.PermissionDenied, "%q is a link that leads out of its folder: put the file "+
		"itself there", filepath.ToSlash(name))
}

func statWithin(dir, name string) (fs.FileInfo, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close() //nolint:errcheck // only read
	return root.Stat(name)
}

func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// hubStore returns REPOSITORY/blobs for a folder below REPOSITORY/snapshots, and else "".
func hubStore(dir string) string {
	const snapshots = string(filepath.Separator) + "snapshots" + string(filepath.Separator)
	if i := strings.LastIndex(dir, snapshots); i >= 0 {
		return filepath.Join(dir[:i+1], "blobs")
	}
	return ""
}

// anchoredStore returns the store that the anchor leads into, if target looks like that store's file for the name.
func (c confined) anchoredStore(dir, name, target string) string {
	for _, anchor := range c.anchors {
		path, err := realPath(filepath.Join(dir, anchor))
		if err != nil {
			continue
		}
		store := filepath.Dir(path)
		switch {
		case store == dir:
		case filepath.Base(path) == anchor && isMirror(dir, store, name, target): // Bazel, Nix and cp -rs
			return store
		case isBlob(path) && isBlob(target): // DVC and git-annex, which spread their files over subfolders
			for levels := 0; levels < 3 && (len(filepath.Base(store)) == 2 || hasDigest(store)); levels++ {
				store = filepath.Dir(store)
			}
			return store
		}
		break
	}
	return ""
}

// isMirror reports whether target has the same name in store as in dir. A store that holds dir would be whatever
// folder a model was unpacked in.
func isMirror(dir, store, name, target string) bool {
	local, err := filepath.Rel(store, dir)
	return target == filepath.Join(store, name) && (err != nil || !filepath.IsLocal(local))
}

func isBlob(path string) bool { return hasDigest(path) || filepath.Base(filepath.Dir(path)) == "blobs" }

// hasDigest reports whether the last part of a path holds a long hexadecimal number.
func hasDigest(path string) bool {
	const shortest = 30 // an MD5 sum, less the two digits that name its folder
	notHex := func(r rune) bool { return !strings.ContainsRune("0123456789abcdef", r) }
	for digits := range strings.FieldsFuncSeq(filepath.Base(path), notHex) {
		if len(digits) >= shortest {
			return true
		}
	}
	return false
}
