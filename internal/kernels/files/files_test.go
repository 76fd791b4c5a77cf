package files_test

import (
	"testing"
	"testing/fstest"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

type memory struct{ fstest.MapFS }

func (m memory) WriteFile(name string, data []byte) error {
	m.MapFS[name] = &fstest.MapFile{Data: data}
	return nil
}

func (m memory) Remove(name string) error {
	delete(m.MapFS, name)
	return nil
}

// session runs ops on one set of files.
type session struct {
	*testing.T
	env *op.Env
}

func newSession(t *testing.T) session {
	env := op.NewEnv(t.Context())
	env.Files = memory{fstest.MapFS{}}
	return session{t, env}
}

func (s session) run(want status.Code, name string, attrs op.Attrs, inputs ...dense.Tensor) []dense.Tensor {
	s.Helper()
	out, err := op.Eval(s.env, name, attrs, inputs...)
	if status.CodeOf(err) != want {
		s.Fatalf("%s: got %v, want %s", name, err, want)
	}
	return out
}

var one = dense.Scalar[string]

func list(s ...string) dense.Tensor { return dense.Of(s) }

func TestNoAccessWithoutFiles(t *testing.T) {
	s := session{t, op.NewEnv(t.Context())}
	s.run(status.PermissionDenied, "ReadFile", nil, one("a"))
	s.run(status.PermissionDenied, "WriteFile", nil, one("a"), one("x"))
	s.run(status.PermissionDenied, "MatchingFiles", nil, one("*"))
	s.run(status.PermissionDenied, "SaveV2", nil, one("a"), list("w"), list(""), one("x"))
	s.run(status.PermissionDenied, "Restore", op.Attrs{"dt": dense.String}, one("a"), one("w"))
	s.run(status.PermissionDenied, "MergeV2Checkpoints", nil, list("a"), one("b"))
}

func TestWriteThenRead(t *testing.T) {
	s := newSession(t)
	name := s.run(status.OK, "ShardedFilename", nil, one("d/x"), dense.Scalar[int32](1), dense.Scalar[int32](2))[0]
	s.run(status.NotFound, "ReadFile", nil, name)
	s.run(status.OK, "WriteFile", nil, name, one("a\x00b"))
	optest.Close(t, s.run(status.OK, "ReadFile", nil, name)[0], one("a\x00b"), 0)
	pattern := s.run(status.OK, "ShardedFilespec", nil, one("d/x"), dense.Scalar[int32](2))[0]
	optest.Close(t, s.run(status.OK, "MatchingFiles", nil, pattern)[0], list("d/x-00001-of-00002"), 0)
}

func TestSaveMergeRestore(t *testing.T) {
	s := newSession(t)
	s.run(status.OK, "SaveV2", nil, one("tmp/0"), list("w", "s"), list("3 0,1", ""), dense.Of([]int32{1}), one("hi"))
	s.run(status.OK, "SaveV2", nil, one("tmp/1"), list("w"), list("3 1,2"), dense.Of([]int32{2, 3}))
	s.run(status.NotFound, "MergeV2Checkpoints", nil, list("tmp/0", "tmp/2"), one("c"))
	s.run(status.OK, "MergeV2Checkpoints", nil, list("tmp/0", "tmp/1"), one("c"))
	if left := s.run(status.OK, "MatchingFiles", nil, one("tmp/*"))[0]; left.Len() != 0 {
		t.Errorf("the merge left %s", left)
	}
	ints := op.Attrs{"dtypes": []dense.DType{dense.Int32}}
	across := s.run(status.OK, "RestoreV2", ints, one("c"), list("w"), list("3 0,2"))[0]
	optest.Close(t, across, dense.Of([]int32{1, 2}), 0)
	optest.Close(t, s.run(status.OK, "Restore", op.Attrs{"dt": dense.String}, one("c"), one("s"))[0], one("hi"), 0)
	s.run(status.InvalidArgument, "RestoreV2", ints, one("c"), list("s"), list(""))
	s.run(status.InvalidArgument, "RestoreV2", ints, one("c"), list("w", "w"), list("", ""))
	s.run(status.NotFound, "RestoreV2", ints, one("c"), list("v"), list(""))
}
