package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/checkpoint"
	"github.com/runnel-ml/runnel/internal/format/bundle"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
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

// countdown is a context that cancels itself once it has been asked often enough.
type countdown struct {
	context.Context
	cancel func()
	left   atomic.Int32
}

func (c *countdown) Err() error {
	if c.left.Add(-1) < 0 {
		c.cancel()
	}
	return c.Context.Err()
}

func TestACancelledRestoreAssignsAllOrNone(t *testing.T) {
	dir, one := t.TempDir(), runnel.Scalar(1)
	must(0, checkpoint.Save(t.Context(), filepath.Join(dir, "ones"), runnel.Named{"a": one, "b": one}))
	r, s := must(checkpoint.Open(os.DirFS(dir), "ones")), runnel.New().Scope(t.Context())
	for _, s := range []*runnel.Scope{s, s.Async()} {
		a, b := runnel.NewVariable(s, runnel.Scalar(0)), runnel.NewVariable(s, runnel.Scalar(0))
		for checks, want := int32(0), "0 0"; want == "0 0"; checks++ {
			ctx := new(countdown)
			ctx.Context, ctx.cancel = context.WithCancel(t.Context())
			ctx.left.Store(checks)
			err := r.Restore(s.WithContext(ctx), map[string]*runnel.Variable{"a": a, "b": b})
			if _ = s.Wait(); err == nil {
				want = "1 1"
			}
			if got := fmt.Sprint(a.Read(s), b.Read(s)); got != want || checks > 1000 {
				t.Fatalf("cancelled at check %d: got %s, %v", checks, got, err)
			}
		}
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

func save(t *testing.T, prefix string, number int) {
	both := runnel.Named{"a": runnel.Scalar(number), "b": runnel.Scalar(number)}
	if err := checkpoint.Save(t.Context(), prefix, both); err != nil {
		t.Error(err)
	}
}

func TestSavesAtOnceLeaveOneOfThem(t *testing.T) {
	dir := t.TempDir()
	for range 5 {
		var group sync.WaitGroup
		for number := range 4 {
			group.Go(func() { save(t, filepath.Join(dir, "c"), number) })
		}
		group.Wait()
		if got := must(must(checkpoint.Open(os.DirFS(dir), "c")).Read(t.Context(), "a", "b")); got["a"].String() != got["b"].String() {
			t.Fatalf("read %v", got)
		}
	}
}

func TestAReaderIsToldOfALaterSave(t *testing.T) {
	dir := t.TempDir()
	save(t, filepath.Join(dir, "c"), 0)
	r := must(checkpoint.Open(os.DirFS(dir), "c"))
	for number := 1; number <= 2; number++ { // its data file is gone, and then is another
		save(t, filepath.Join(dir, "c"), number)
		if _, err := r.Read(t.Context(), "a"); runnel.CodeOf(err) != runnel.Aborted || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("after save %d, got %v", number, err)
		}
	}
}

func TestSaveKeepsPythonsState(t *testing.T) {
	t.Chdir(t.TempDir())
	latest := func() string { return fmt.Sprint(checkpoint.Latest(os.DirFS("."))) }
	save(t, "ckpt-9", 9)
	must(0, os.Remove("checkpoint"))
	if got := latest(); got != "ckpt-9<nil>" {
		t.Errorf("the only checkpoint was found as %s", got)
	}
	must(0, os.WriteFile("checkpoint", []byte(`model_checkpoint_path: "ckpt-9" last_preserved_timestamp: 1
		all_model_checkpoint_paths: ["deleted", "ckpt-9"] all_model_checkpoint_timestamps: [2, 3]`), 0o666))
	save(t, "ckpt-10", 10)
	save(t, "ckpt-10", 10)
	var state tfpb.CheckpointState
	must(0, tfpb.UnmarshalText(must(os.ReadFile("checkpoint")), &state))
	got := fmt.Sprint(latest(), state.GetAllModelCheckpointPaths(), state.GetAllModelCheckpointTimestamps())
	if want := "ckpt-10<nil>[ckpt-9 ckpt-10] [3 1]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	must(0, os.WriteFile("checkpoint", []byte("my notes"), 0o666))
	if save(t, "ckpt-11", 11); string(must(os.ReadFile("checkpoint"))) != "my notes" {
		t.Error("a file that is no state was overwritten")
	}
}

func TestPythonsKeysGetAnObjectGraph(t *testing.T) {
	const value = "/.ATTRIBUTES/VARIABLE_VALUE"
	dir, one := t.TempDir(), runnel.Scalar(1)
	tensors := runnel.Named{"a.Sb/w" + value: one, "a.Sb/w/.OPTIMIZER_SLOT/adam/m" + value: one}
	must(0, checkpoint.Save(t.Context(), filepath.Join(dir, "c"), tensors))
	var got, want tfpb.TrackableObjectGraph
	must(0, tfpb.Unmarshal(must(must(bundle.Open(os.DirFS(dir), "c")).ObjectGraph(t.Context())), &got))
	must(0, tfpb.UnmarshalText([]byte(`
		nodes { children { node_id: 2 local_name: "a/b" } children { node_id: 4 local_name: "adam" } }
		nodes { attributes { name: "VARIABLE_VALUE" checkpoint_key: "a.Sb/w`+value+`" } }
		nodes { children { node_id: 1 local_name: "w" } }
		nodes { attributes { name: "VARIABLE_VALUE" checkpoint_key: "a.Sb/w/.OPTIMIZER_SLOT/adam/m`+value+`" } }
		nodes { slot_variables { original_variable_node_id: 1 slot_name: "m" slot_variable_node_id: 3 } }`), &want))
	if !proto.Equal(&got, &want) {
		t.Errorf("the objects are %v", &got)
	}
}
