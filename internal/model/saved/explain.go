package saved

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/sniff"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op/grant"
)

// Folder returns the path that fsys was made from by os.DirFS, or else "". It serves only to word errors.
func Folder(fsys fs.FS) string { return grant.DirFSPath(fsys) }

// explainAbsence says what fsys holds instead of a model, given the error from opening saved_model.pb.
func explainAbsence(fsys fs.FS, cause error) error {
	if name := Folder(fsys); name != "" {
		if info, err := os.Stat(name); errors.Is(err, fs.ErrNotExist) {
			return status.Errorf(status.NotFound, "there is no such folder (%w)", fs.ErrNotExist)
		} else if err == nil && !info.IsDir() {
			return cmp.Or(explainFile(name, sniff.Head(os.DirFS(filepath.Dir(name)), filepath.Base(name))),
				status.Invalidf("it is a file, but a SavedModel is a folder that holds %s", BinaryName))
		}
	}
	entries, err := fs.ReadDir(fsys, ".")
	if !errors.Is(cause, fs.ErrNotExist) || err != nil {
		return cause
	}
	if folders := modelsBelow(fsys); len(folders) > 0 {
		return status.Errorf(status.NotFound, "there is no %s at the top, but there is in %s: load that folder, "+
			"by its path or with fs.Sub", BinaryName, listSome(folders, " and in "))
	}
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
		if names[i] == "model.weights.h5" {
			return sniff.OtherModel("model.keras", nil)
		}
	}
	for _, name := range names {
		if err := explainFile(name, nil); err != nil {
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

// modelsBelow returns the folders that hold a model, at the least depth at which there are any.
func modelsBelow(fsys fs.FS) (folders []string) {
	for _, pattern := range []string{"*/", "*/*/"} {
		files, _ := fs.Glob(fsys, pattern+BinaryName+"*") // the pattern is well formed
		for _, file := range files {
			folders = append(folders, filepath.Join(Folder(fsys), path.Dir(file)))
		}
		if len(folders) > 0 {
			break
		}
	}
	return folders
}

// explainFile says what a file other than a SavedModel is, going by its name and first bytes, or returns nil.
func explainFile(name string, head []byte) error {
	if err := cmp.Or(sniff.Stub(name, head), sniff.OtherModel(name, head)); err != nil {
		return err
	}
	switch base, ext := filepath.Base(name), filepath.Ext(name); {
	case base == BinaryName || base == TextName:
		return status.Invalidf("%s is only a part of the model: load the folder that holds it", name)
	case ext == ".cpb":
		return status.Errorf(status.Unimplemented, "%s is a chunked model, which is not supported", name)
	case ext == ".index" || ext == ".meta":
		return status.Invalidf("%s belongs to a checkpoint: restore it in Python and export it with tf.saved_model.save",
			name)
	case (ext == ".pb" || ext == ".pbtxt") && base != "fingerprint.pb" && base != "keras_metadata.pb":
		return isGraphDef(name + " looks like")
	}
	return nil
}

func isGraphDef(subject string) error {
	return status.Invalidf("%s a bare GraphDef (a frozen graph), which has no signatures: "+
		"load it with package session, and name the tensors to feed and fetch", subject)
}

// explainContents says why the file with a model's name is not one, given the error from decoding it.
func explainContents(name string, data tfpb.Raw, cause error) error {
	var graph tfpb.GraphDef
	firstOp := data.Get(1).Get(2)
	if name == TextName && tfpb.UnmarshalText(data, &graph) == nil && len(graph.GetNode()) > 0 ||
		name == BinaryName && len(firstOp) > 0 && firstOp[0] >= 'A' && data.Check() == nil {
		return isGraphDef(name + " is")
	}
	if len(data) == 0 {
		cause = errors.New("it is empty")
	}
	return cmp.Or(sniff.OtherModel(name, data), status.Errorf(status.DataLoss,
		"%s is damaged, or is not a SavedModel (%w): copy or export it again", name, cause))
}
