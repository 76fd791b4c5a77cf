package savedmodel

import (
	"fmt"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/model"
	"github.com/runnel-ml/runnel/internal/model/saved"
)

// Saveable is what [Save] writes.
type Saveable interface{ *Model | Module }

// Save writes a SavedModel as the folder dir, with the values that its variables have after the ops issued on s so far.
// Python reads it with tf.saved_model.load or a Session.
//
// A loaded SavedModel keeps the graph, assets and signatures that it was loaded with, those that were not loaded too.
// Dir may be where it came from. A [Module], or a model in another format, is traced first.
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
	m, err := writable(s, model)
	if err != nil {
		return fmt.Errorf("saving %s: %w", dir, err)
	}
	return saved.Save(s.Context(), dir, m)
}

// writable returns a loaded SavedModel as it is, and traces anything else.
func writable(s *runnel.Scope, saveable any) (*model.Model, error) {
	public, isLoaded := saveable.(*Model)
	if !isLoaded {
		return saveable.(Module).trace(s)
	}
	if public == nil {
		return nil, status.Nil("model")
	}
	switch m := model.Of(public).Load(); {
	case m == nil:
		return nil, model.ErrClosed
	case saved.Is(m):
		return m, nil
	}
	return moduleOf(public).trace(s)
}
