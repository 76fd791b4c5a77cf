// Package savedfs handles a SavedModel's folder as files, without decoding any: their names, a view of them that stays
// that of one save, and what a new save keeps of them.
package savedfs

import (
	"path/filepath"
	"slices"

	"github.com/runnel-ml/runnel/internal/format/bundle"
)

// The files of a SavedModel.
const (
	BinaryName       = "saved_model.pb"
	TextName         = "saved_model.pbtxt"
	CheckpointPrefix = "variables/variables"
	AssetsFolder     = "assets"
)

// contents lists what a SavedModel's folder holds beside its graph and fingerprint, the most needed first.
var contents = []string{"variables", AssetsFolder, extraFolder, "debug", "keras_metadata.pb"}

const (
	extraFolder     = "assets.extra"
	fingerprintName = "fingerprint.pb"
	debugInfoName   = "debug/saved_model_debug_info.pb"
)

// isEntry reports whether a SavedModel may have a file or folder of this name at its top.
func isEntry(name string) bool {
	return IsGraph(name) || name == fingerprintName || slices.Contains(contents, name)
}

// IsOwn reports whether saving a model writes a file or folder of this name, if it is not an asset.
func IsOwn(name string) bool {
	return isEntry(name) && name != extraFolder || bundle.IsFile(CheckpointPrefix, name) || name == debugInfoName
}

// IsGraph reports whether name is one that a SavedModel's graph may have.
func IsGraph(name string) bool { return name == BinaryName || name == TextName }

// Folder returns the folder of a model that is named by that folder, or by its saved_model.pb.
func Folder(path string) string {
	if IsGraph(filepath.Base(path)) {
		return filepath.Dir(path)
	}
	return path
}
