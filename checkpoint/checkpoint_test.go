package checkpoint_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/checkpoint"
)

type variables = map[string]*runnel.Variable

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestReadWhatPythonWrote(t *testing.T) {
	r := must(checkpoint.Open(os.DirFS("../testdata/checkpoints"), "objects.index"))
	spec, _ := r.Spec("layer/kernel")
	got := fmt.Sprint(r.Keys(), spec, must(r.Read(t.Context(), "step", "layer/kernel")))
	const want = "[layer/kernel/.ATTRIBUTES/VARIABLE_VALUE step/.ATTRIBUTES/VARIABLE_VALUE] float32[2,4] " +
		"map[layer/kernel:[[1 2 3 4] [0.5 -1.5 2.25 0]] step:7]"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if _, err := checkpoint.Open(fstest.MapFS{}, "none"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing checkpoint gave %v", err)
	}
}

func TestRestoreIsAllOrNothing(t *testing.T) {
	s, dir := runnel.New().Scope(t.Context()).Async(), t.TempDir()
	a, b := runnel.NewVariable(s, runnel.Scalar[float32](1)), runnel.NewVariable(s, runnel.FromSlice([]string{"x", "y"}))
	must(0, a.AssignAdd(s, runnel.Scalar[float32](1)))
	must(0, checkpoint.SaveVariables(s, filepath.Join(dir, "run", "c"), variables{"a": a, "b": b}))
	must(0, a.Assign(s, runnel.Scalar[float32](9)))
	r := must(checkpoint.Open(os.DirFS(dir), "run/c"))
	for mention, wrong := range map[string]variables{
		`no tensor "z"`: {"a": a, "z": b},
		"string[2], but its variable is float32[]": {"a": a, "b": a},
		"nil": {"a": a, "b": nil},
	} {
		if err := r.Restore(s, wrong); err == nil || !strings.Contains(err.Error(), mention) || a.Read(s).String() != "9" {
			t.Errorf("got %v and a = %s, want an error that says %s and a = 9", err, a.Read(s), mention)
		}
	}
	if err := r.Restore(s, variables{"a": a, "b": b}); err != nil || a.Read(s).String() != "2" {
		t.Errorf("got %v and a = %s, want a = 2", err, a.Read(s))
	}
	err := checkpoint.Save(t.Context(), dir+string(filepath.Separator), nil)
	if runnel.CodeOf(err) != runnel.InvalidArgument {
		t.Errorf("a folder as the prefix gave %v", err)
	}
}

func TestLatest(t *testing.T) {
	state := &fstest.MapFile{Data: []byte(`model_checkpoint_path: "/old/place/ckpt-7" novelty: 1`)}
	if prefix, err := checkpoint.Latest(fstest.MapFS{"checkpoint": state}); prefix != "ckpt-7" {
		t.Errorf("got %q (%v), want ckpt-7", prefix, err)
	}
}

func TestAPathOnTheDiskIsNotAName(t *testing.T) {
	for _, prefix := range []string{"/run/state", "./state", "../state"} {
		if _, err := checkpoint.Open(os.DirFS("."), prefix); runnel.CodeOf(err) != runnel.InvalidArgument {
			t.Errorf("opening %s gave %v", prefix, err)
		}
	}
}
