package atomicfile

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// WriteDir replaces the folder at path with one that fill makes, in the empty folder that it is given. Fill must write
// each file with Write. When WriteDir returns nil the folder is on the disk. Calls for one path take turns.
//
// Only Linux and macOS can replace a folder that is not empty in one step, and not on every file system. Elsewhere that
// fails with errors.ErrUnsupported, and leaves the old folder.
func WriteDir(ctx context.Context, path string, fill func(dir string) error) error {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		target = path
	}
	if err := Locked(ctx, target, func() error { return writeDir(target, fill) }); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

func writeDir(path string, fill func(dir string) error) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	old, err := os.Stat(path)
	if err == nil && !old.IsDir() {
		return errors.New("it exists and is not a folder")
	}
	parent, name := filepath.Split(path)
	Sweep(parent, func(target string) bool { return target == name })
	staging := temporary(path)
	if err := os.Mkdir(staging, 0o777); err != nil {
		return err
	}
	if err = fill(staging); err == nil {
		err = syncTree(staging)
	}
	if err == nil {
		err = commitDir(staging, path, old)
	}
	if err == nil {
		err = SyncDir(parent)
	}
	return errors.Join(err, os.RemoveAll(staging)) // by now it holds the old folder, or the unfinished one
}

func commitDir(staging, path string, old fs.FileInfo) error {
	if old != nil {
		_ = os.Chmod(staging, old.Mode().Perm()) // not every file system has permissions
		if os.Remove(path) != nil {              // it is not empty
			return exchange(staging, path)
		}
	}
	return os.Rename(staging, path)
}

var errNoExchange = fmt.Errorf("this file system cannot replace a folder in one step, so write to a new one: %w",
	errors.ErrUnsupported)

func syncTree(root string) error {
	return filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			err = SyncDir(path)
		}
		return err
	})
}

const (
	temporaryMark = ".tmp"
	randomLength  = 8
)

// temporary returns a new hidden name beside path.
func temporary(path string) string {
	dir, name := filepath.Split(path)
	return dir + "." + name + temporaryMark + rand.Text()[:randomLength]
}

// Sweep removes from a folder what killed writers left behind, on their way to the names that match. No such write
// may be in progress. What cannot be removed costs only space, so it is not an error.
func Sweep(dir string, match func(name string) bool) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		name, hidden := strings.CutPrefix(entry.Name(), ".")
		name, marked := strings.CutSuffix(name[:max(len(name)-randomLength, 0)], temporaryMark)
		if hidden && marked && match(name) {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
}
