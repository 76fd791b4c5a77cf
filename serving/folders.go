package serving

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/model/saved/savedfs"
)

// listVersions returns the folder of each version in files, which are at base.
func listVersions(files fs.FS, base string) (map[int64]string, error) {
	entries, err := fs.ReadDir(files, ".")
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", base, err)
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
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return savedfs.IsGraph(e.Name()) }) {
		return map[int64]string{1: "."}, nil
	}
	if found := savedfs.GraphsBelow(files); len(found) > 0 {
		child, _, _ := strings.Cut(found[0], "/")
		return nil, status.Errorf(status.NotFound, "%s has no version, which is a folder with a whole number as its "+
			"name, but it has %s: rename %s, or serve %s/%[3]s", base, found[0], child, strings.TrimRight(base, "/"))
	}
	return folders, nil
}

// stamp describes the files that a version is loaded from. Its digest changes when they do, and not with other files in
// the folder, since loading a version again resets its variables.
type stamp struct {
	digest [sha256.Size]byte
	newest time.Time
}

// loadedFrom lists the files and folders of a SavedModel that the server reads.
var loadedFrom = []string{
	savedfs.BinaryName, savedfs.TextName, path.Dir(savedfs.CheckpointPrefix), savedfs.AssetsFolder,
	path.Dir(warmupFile),
}

// stampOf costs one listing of each folder. It fails if one of those does, which says nothing about the files.
func stampOf(files fs.FS, folder string) (s stamp, err error) {
	digest := sha256.New()
	var add func(folder string, depth int) error
	add = func(folder string, depth int) error {
		entries, err := fs.ReadDir(files, folder)
		if err != nil {
			return err
		}
		for _, e := range entries {
			name := path.Join(folder, e.Name())
			if depth == 0 && !slices.Contains(loadedFrom, e.Name()) {
				continue
			}
			info, err := e.Info()
			link := e.Type()&fs.ModeSymlink != 0
			if link {
				info, err = fs.Stat(files, name)
			}
			switch {
			case err != nil: // it has just gone, or is a link to nothing
			case !info.IsDir():
				_, _ = fmt.Fprintf(digest, "%q %d %d\n", name, info.Size(), info.ModTime().UnixNano()) // it cannot fail
				if info.ModTime().After(s.newest) {
					s.newest = info.ModTime()
				}
			case depth == 0 || !link: // links further down might go round
				if err := add(name, depth+1); err != nil {
					return err
				}
			}
		}
		return nil
	}
	err = add(folder, 0)
	digest.Sum(s.digest[:0])
	return s, err
}
