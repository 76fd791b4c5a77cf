package savedmodel

import (
	"fmt"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/atomicfile"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Saveable is what [Save] writes.
type Saveable interface{ *Model | Module }

// Save writes a SavedModel as the folder dir, with the values that its variables have after the ops issued on s so far.
// Python reads it with tf.saved_model.load or a Session.
//
// A [Module] is traced first. A loaded [Model] keeps the graph, assets and signatures that it was loaded with, those
// that were not loaded too. Dir may be where it came from.
//
// The write is atomic and synced. If it fails, or the process or machine dies, dir holds either what it did before or
// the new model, whole. Save replaces a folder only if that holds nothing but a SavedModel, and only on the file
// systems of Linux and macOS that can swap two folders. Files that were put inside that model, as in assets.extra, are
// kept. Saves to one folder take turns, also between processes.
func Save[T Saveable](s *runnel.Scope, dir string, model T) (err error) {
	defer status.Catch(&err)
	if s.Tracing() {
		return status.Errorf(status.FailedPrecondition, "a model cannot be saved under a trace")
	}
	if dir == "" {
		return status.Invalidf("saving a model: the folder's name is empty")
	}
	if err := s.Wait(); err != nil {
		return fmt.Errorf("saving %s: an earlier op failed: %w", dir, err)
	}
	return atomicfile.WriteDir(s.Context(), dir, func(staging string) error {
		old, err := inspect(dir)
		if err != nil {
			return err
		}
		if module, ok := any(model).(Module); ok {
			err = module.write(s, staging)
		} else {
			err = any(model).(*Model).write(s, staging, old)
		}
		if err != nil {
			return err
		}
		return old.carry(staging)
	})
}
