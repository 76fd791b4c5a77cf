package savedmodel

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/atomicfile"
	"github.com/runnel-ml/runnel/internal/modelfile"
	"github.com/runnel-ml/runnel/internal/status"
)

// Saveable is what [Save] writes.
type Saveable interface{ *Model | Module }

// Save writes a SavedModel as the folder dir, with the values that its variables have after the ops issued on s so far.
// Python reads it with tf.saved_model.load or a Session.
//
// A [Module] is traced first. A loaded [Model] keeps its graph, assets and signatures, those that were not loaded too.
// They are copied from where it was loaded, which must still hold the same model, and may be dir.
//
// The write is atomic and synced. If it fails, or the process or machine dies, dir holds either what it did before or
// the new model, whole. Save replaces a folder only if that holds nothing but a SavedModel, and only on the file
// systems of Linux and macOS that can swap two folders. Two saves to one folder must not run at once.
func Save[T Saveable](s *runnel.Scope, dir string, model T) (err error) {
	defer status.Catch(&err)
	if s.Tracing() {
		return status.Errorf(status.FailedPrecondition, "a model cannot be saved under a trace")
	}
	if err := checkReplaceable(dir); err != nil {
		return err
	}
	if err := s.Wait(); err != nil {
		return fmt.Errorf("saving %s: an earlier op failed: %w", dir, err)
	}
	return atomicfile.WriteDir(s.Context(), dir, func(staging string) error {
		if module, ok := any(model).(Module); ok {
			return module.write(s, staging)
		}
		return any(model).(*Model).write(s, staging)
	})
}

// The entries of a SavedModel's folder.
var (
	// unchanging ones do not depend on the values of variables.
	unchanging = []string{
		modelfile.BinaryName, modelfile.TextName, modelfile.AssetsFolder, "assets.extra", "debug", "keras_metadata.pb",
	}
	changing = []string{"variables", "fingerprint.pb"}
)

// checkReplaceable refuses a folder with anything in it that a save would destroy and not replace.
func checkReplaceable(dir string) error {
	if dir == "" {
		return status.Invalidf("saving a model: the folder's name is empty")
	}
	entries, _ := os.ReadDir(dir) // if it cannot be read, it is absent or the write will say why
	isModel := slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return e.Name() == modelfile.BinaryName || e.Name() == modelfile.TextName
	})
	for _, e := range entries {
		if !isModel || !slices.Contains(unchanging, e.Name()) && !slices.Contains(changing, e.Name()) {
			return status.Errorf(status.FailedPrecondition,
				"saving would replace the folder %s, but %q in it is not part of a SavedModel", dir, e.Name())
		}
	}
	return nil
}

// copyTree copies a file or folder of fsys, if it is there, to the same name under dir.
func copyTree(dir string, fsys fs.FS, root string) error {
	return fs.WalkDir(fsys, root, func(name string, d fs.DirEntry, err error) error {
		target := filepath.Join(dir, filepath.FromSlash(name))
		switch {
		case name == root && errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case !filepath.IsLocal(name):
			return status.Invalidf("the file %q is outside the model's folder", name)
		case d.IsDir():
			return os.Mkdir(target, 0o777)
		}
		f, err := fsys.Open(name)
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
		return atomicfile.Write(target, func(w io.Writer) error {
			_, err := io.Copy(w, f)
			return err
		})
	})
}
