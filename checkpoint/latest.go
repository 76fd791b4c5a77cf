package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/runnel-ml/runnel/internal/base/atomicfile"
	"github.com/runnel-ml/runnel/internal/base/sniff"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
)

// stateName is the file in which TensorFlow's savers list the checkpoints of a folder.
const stateName = "checkpoint"

// Latest returns the prefix of the checkpoint that was saved last at the root of fsys, going by the file "checkpoint"
// that [Save] and Python's savers keep there. Without that file, the folder must hold only one checkpoint. If it holds
// none, the error matches [fs.ErrNotExist].
func Latest(fsys fs.FS) (string, error) {
	if err := sniff.Name(fsys, stateName); err != nil {
		return "", err
	}
	text, err := fs.ReadFile(fsys, stateName)
	if errors.Is(err, fs.ErrNotExist) {
		return onlyPrefix(fsys, err)
	} else if err != nil {
		return "", err
	}
	state, err := parseState(text)
	if err != nil {
		return "", err
	}
	prefix := path.Clean(strings.ReplaceAll(state.GetModelCheckpointPath(), `\`, "/"))
	if _, err := fs.Stat(fsys, prefix+".index"); err != nil {
		return path.Base(prefix), nil // TensorFlow 1 records absolute paths, which go stale when the folder moves
	}
	return prefix, nil
}

func onlyPrefix(fsys fs.FS, noState error) (string, error) {
	indexes, _ := fs.Glob(fsys, "*.index") // the pattern is well formed
	switch len(indexes) {
	case 0:
		return "", status.Errorf(status.NotFound, "the folder holds no checkpoint: %w", noState)
	case 1:
		return strings.TrimSuffix(indexes[0], ".index"), nil
	}
	return "", status.Errorf(status.FailedPrecondition, "the folder holds %d checkpoints, such as %q, and no file %q "+
		"to say which is the latest: open one by its prefix", len(indexes), indexes[0], stateName)
}

func parseState(text []byte) (*tfpb.CheckpointState, error) {
	state := new(tfpb.CheckpointState)
	if err := tfpb.UnmarshalText(text, state); err != nil || state.GetModelCheckpointPath() == "" {
		return nil, status.Errorf(status.DataLoss, "the file %s is damaged: %w", stateName,
			cmp.Or(err, errors.New("it has no model_checkpoint_path")))
	}
	return state, nil
}

// markLatest records a prefix in its folder's state file. Anything else that has that file's name is left alone.
func markLatest(ctx context.Context, prefix string) error {
	dir := filepath.Dir(prefix)
	name := filepath.Join(dir, stateName)
	return atomicfile.Locked(ctx, name, func() error {
		if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
			return nil
		}
		text, err := os.ReadFile(name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		old, _ := parseState(text)
		if old == nil && len(text) > 0 {
			return nil
		}
		text, err = prototext.MarshalOptions{Multiline: true}.Marshal(withLatest(old, dir, filepath.Base(prefix)))
		if err != nil {
			return err
		}
		atomicfile.Sweep(dir, func(target string) bool { return target == stateName })
		return atomicfile.Replace(name, atomicfile.Bytes(text))
	})
}

// withLatest returns the state that follows old, which may be nil. It lists those of old's checkpoints that are still
// there, and then the latest. That one is dated so that Python's CheckpointManager never deletes it.
func withLatest(old *tfpb.CheckpointState, dir, latest string) *tfpb.CheckpointState {
	state := &tfpb.CheckpointState{ModelCheckpointPath: latest, LastPreservedTimestamp: old.GetLastPreservedTimestamp()}
	times := old.GetAllModelCheckpointTimestamps()
	add := func(prefix string, i int) {
		time := state.GetLastPreservedTimestamp()
		if i < len(times) {
			time = times[i]
		}
		state.AllModelCheckpointPaths = append(state.AllModelCheckpointPaths, prefix)
		state.AllModelCheckpointTimestamps = append(state.AllModelCheckpointTimestamps, time)
	}
	for i, prefix := range old.GetAllModelCheckpointPaths() {
		_, err := os.Stat(filepath.Join(dir, filepath.Base(prefix)+".index"))
		if filepath.Base(prefix) != latest && (err == nil || prefix != filepath.Base(prefix)) {
			add(prefix, i)
		}
	}
	add(latest, len(times))
	return state
}
