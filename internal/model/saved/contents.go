package saved

import (
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/atomicfile"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/sniff"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// contents lists what a SavedModel's folder holds beside its graph and fingerprint, the most needed first.
var contents = []string{"variables", AssetsFolder, extraFolder, "debug", "keras_metadata.pb"}

const (
	extraFolder     = "assets.extra"
	fingerprintName = "fingerprint.pb"
	debugInfoName   = "debug/saved_model_debug_info.pb"
)

// IsEntry reports whether a SavedModel may have a file or folder of this name at its top.
func IsEntry(name string) bool {
	return name == BinaryName || name == TextName || name == fingerprintName || slices.Contains(contents, name)
}

// IsCheckpoint reports whether a file is a part of a model's checkpoint.
func IsCheckpoint(name string) bool {
	return name == CheckpointPrefix+".index" || strings.HasPrefix(name, CheckpointPrefix+".data-")
}

// Owned returns a function that tells the files that saving the model wrote from those that a user has put beside
// them. For a nil File, which stands for a model that cannot be read, no asset counts as written.
func (f *File) Owned() func(name string) bool {
	assets := assetSet{}
	for i := 0; f != nil && i < len(f.metaGraphs); i++ {
		if m, err := decodeMetaGraph(f.metaGraphs[i], nil); err == nil {
			maps.Copy(assets, m.assetSet())
		}
	}
	return func(name string) bool {
		return IsEntry(name) && name != extraFolder || IsCheckpoint(name) || name == debugInfoName || assets.holds(name)
	}
}

// assetSet holds the files and folders that a graph's ops are told of.
type assetSet map[string]bool

func (m *MetaGraph) assetSet() assetSet {
	set := assetSet{}
	for _, t := range m.assets {
		set[dense.Data[string](t)[0]] = true
	}
	return set
}

func (set assetSet) holds(name string) bool {
	for ; strings.HasPrefix(name, AssetsFolder+"/"); name = path.Dir(name) {
		if set[name] {
			return true
		}
	}
	return false
}

// MarkAssets sets AssetIn for those of the variables that hold the path of an asset.
func (m *MetaGraph) MarkAssets(s *Snapshot, variables []*op.Variable) {
	assets := m.assetSet()
	for _, v := range variables {
		if name, err := assetPath(v); err == nil && assets[name] {
			v.AssetIn = s
		}
	}
}

// Read returns the meta graph to load, as File.MetaGraph does. It fails for an asset that is not the file it stands
// for, whether ops read it at once or later. One that is absent is left to the op that needs it, as in TensorFlow.
func (s *Snapshot) Read(tags []string) (*File, *MetaGraph, error) {
	file, err := Read(s)
	if err != nil {
		return nil, nil, err
	}
	meta, err := file.MetaGraph(tags)
	if err != nil {
		return nil, nil, err
	}
	assets := meta.assetSet()
	for _, name := range s.Names() {
		if assets.holds(name) {
			if err := checkAsset(s, name); err != nil {
				return nil, nil, err
			}
		}
	}
	return file, meta, nil
}

func checkAsset(s *Snapshot, name string) error {
	f, err := s.Open(name)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // only read
	return sniff.Asset(name, f)
}

// Copy writes one of the snapshot's files under dir, as the name to.
func (s *Snapshot) Copy(name, dir, to string) error {
	local, err := filepath.Localize(to)
	if err != nil {
		return status.Invalidf("the file %q is outside the model's folder", to)
	}
	if known := s.files[name]; known != nil && known.err != nil {
		return known.err
	}
	f, err := s.Open(name)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // only read
	target := filepath.Join(dir, local)
	if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(target, func(w io.Writer) error {
		_, err := io.Copy(w, f)
		return err
	})
}

// copyAsset writes an asset, which may be a folder, under dir as the name to.
func (s *Snapshot) copyAsset(asset, dir, to string) error {
	names := slices.DeleteFunc(s.Names(), func(name string) bool { return !strings.HasPrefix(name, asset+"/") })
	if len(names) == 0 {
		names = []string{asset}
	}
	for _, name := range names {
		if err := s.Copy(name, dir, to+strings.TrimPrefix(name, asset)); err != nil {
			return err
		}
	}
	return nil
}
