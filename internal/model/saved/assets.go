package saved

import (
	"maps"
	"path"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/sniff"
	"github.com/runnel-ml/runnel/internal/model/saved/savedfs"
)

// owned returns a function that tells the files that saving the model wrote from those that a user has put beside
// them. For a nil File, which stands for a model that cannot be read, no asset counts as written.
func (f *File) owned() func(name string) bool {
	assets := assetSet{}
	for i := 0; f != nil && i < len(f.metaGraphs); i++ {
		if m, err := decodeMetaGraph(f.metaGraphs[i], nil); err == nil {
			maps.Copy(assets, m.assetSet())
		}
	}
	return func(name string) bool { return savedfs.IsOwn(name) || assets.holds(name) }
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
	for ; strings.HasPrefix(name, savedfs.AssetsFolder+"/"); name = path.Dir(name) {
		if set[name] {
			return true
		}
	}
	return false
}

// checkAssets fails for an asset that is not the file it stands for, whether ops read it at once or later. One that is
// absent is left to the op that needs it, as in TensorFlow.
func (m *MetaGraph) checkAssets(s *savedfs.Snapshot) error {
	assets := m.assetSet()
	for _, name := range s.Names() {
		if assets.holds(name) {
			if err := checkAsset(s, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkAsset(s *savedfs.Snapshot, name string) error {
	f, err := s.Open(name)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // only read
	return sniff.Asset(name, f)
}
