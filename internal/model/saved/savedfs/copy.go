package savedfs

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/atomicfile"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Copy writes one of the snapshot's files under dir, as the name to.
func (s *Snapshot) Copy(name, dir, to string) error {
	local, err := filepath.Localize(to)
	if err != nil {
		return status.Invalidf("the file %q is outside the model's folder", to)
	}
	if known := s.files[name]; known != nil && known.err != nil {
		return known.err
	}
	return copyFile(s, name, filepath.Join(dir, local))
}

func copyFile(fsys fs.FS, name, target string) error {
	f, err := fsys.Open(name)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // only read
	if err := os.MkdirAll(filepath.Dir(target), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(target, func(w io.Writer) error {
		_, err := io.Copy(w, f)
		return err
	})
}

// CopyAsset writes an asset, which may be a folder, under dir as the name to.
func (s *Snapshot) CopyAsset(asset, dir, to string) error {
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
