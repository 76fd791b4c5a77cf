package savedfs

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/sniff"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op/grant"
)

// explainAbsence says what fsys holds instead of a model, given the error from opening saved_model.pb.
func explainAbsence(fsys fs.FS, cause error) error {
	if name := grant.DirFSPath(fsys); name != "" {
		if info, err := os.Stat(name); errors.Is(err, fs.ErrNotExist) {
			return status.Errorf(status.NotFound, "there is no such folder (%w)", fs.ErrNotExist)
		} else if err == nil && !info.IsDir() {
			return cmp.Or(sniff.Mistake(name, sniff.Head(os.DirFS(filepath.Dir(name)), filepath.Base(name))),
				status.Invalidf("it is a file, but a SavedModel is a folder that holds %s", BinaryName))
		}
	}
	entries, err := fs.ReadDir(fsys, ".")
	if !errors.Is(cause, fs.ErrNotExist) || err != nil {
		return cause
	}
	folderOf := func(file string) string { return filepath.Join(grant.DirFSPath(fsys), path.Dir(file)) }
	if folders := xslices.Map(GraphsBelow(fsys), folderOf); len(folders) > 0 {
		return status.Errorf(status.NotFound, "there is no %s at the top, but there is in %s: load that folder, "+
			"by its path or with fs.Sub", BinaryName, listSome(folders, " and in "))
	}
	names := xslices.Map(entries, fs.DirEntry.Name)
	if slices.Contains(names, "model.weights.h5") {
		return sniff.OtherModel("model.keras", nil)
	}
	for _, name := range names {
		if err := sniff.Mistake(name, nil); err != nil {
			return status.Errorf(status.NotFound, "there is no %s; %w", BinaryName, err)
		}
	}
	return status.Errorf(status.NotFound, "there is no %s (%w): the folder holds %s", BinaryName, fs.ErrNotExist,
		cmp.Or(listSome(names, ", "), "nothing"))
}

func listSome(names []string, separator string) string {
	const most = 8
	if len(names) > most {
		names = append(names[:most:most], "more")
	}
	return strings.Join(names, separator)
}

// GraphsBelow returns the graph files of the models in folders of fsys, at the least depth at which there are any.
func GraphsBelow(fsys fs.FS) []string {
	files, _ := fs.Glob(fsys, "*/"+BinaryName+"*") // the patterns are well formed
	if len(files) == 0 {
		files, _ = fs.Glob(fsys, "*/*/"+BinaryName+"*")
	}
	return files
}
