package saver

import (
	"testing"
	"testing/fstest"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/status"
)

type memory struct{ fstest.MapFS }

func (m memory) WriteFile(name string, data []byte) error {
	m.MapFS[name] = &fstest.MapFile{Data: data}
	return nil
}

func TestSaveThenRestore(t *testing.T) {
	env := op.NewEnv(t.Context())
	run := func(name string, dtype dense.DType, key, slice string, values ...dense.Tensor) ([]dense.Tensor, error) {
		in := append([]dense.Tensor{dense.Scalar("c"), dense.Of([]string{key}), dense.Of([]string{slice})}, values...)
		types := []dense.DType{dense.String, dense.String, dense.String, dtype}
		n := op.Must(op.Bind(name, op.Attrs{"dtypes": types[3:]}, types[:len(in)]))
		c := &op.Call{Node: n, Env: env, In: in, Out: make([]dense.Tensor, len(n.OutTypes))}
		return c.Out, c.Run(op.Must(n.Kernel()))
	}
	w := dense.Of([]int32{1, 2, 3})
	if _, err := run("SaveV2", dense.Int32, "w", "", w); status.CodeOf(err) != status.PermissionDenied {
		t.Errorf("saving without files gave %v", err)
	}
	env.Files = memory{fstest.MapFS{}}
	if _, err := run("SaveV2", dense.Int32, "w", "", w); err != nil {
		t.Fatal(err)
	}
	if got, err := run("RestoreV2", dense.Int32, "w", "3 1,2"); err != nil || !dense.Equal(got[0], dense.Of([]int32{2, 3})) {
		t.Errorf("restored %v (%v), want [2 3]", got, err)
	}
	if _, err := run("RestoreV2", dense.Float32, "w", ""); status.CodeOf(err) != status.InvalidArgument {
		t.Errorf("restoring another dtype gave %v", err)
	}
	if _, err := run("RestoreV2", dense.Int32, "v", ""); status.CodeOf(err) != status.NotFound {
		t.Errorf("restoring another key gave %v", err)
	}
}
