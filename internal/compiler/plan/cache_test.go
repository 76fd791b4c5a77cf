package plan

import (
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// columnSums adds in another order once the number of rows is known, since the sum then joins a chain.
func columnSums(t testing.TB) *graphtest.Builder {
	b := graphtest.New(t)
	b.Outputs = []graph.Edge{b.Op("Sum", b.Op("Square", b.Input(dense.Float32, op.Unknown, 256)), 0)}
	return b
}

func TestEarlierCallsDoNotChangeAnAnswer(t *testing.T) {
	env, x := op.NewEnv(t.Context()), optest.Random(1, dense.Float32, 3000, 256)
	want := op.Must(call(env, mustNew(t, columnSums(t), Options{}), x))[0]
	f := mustNew(t, columnSums(t), Options{})
	for rows := range 50 {
		op.Must(call(env, f, dense.New(dense.Float32, rows, 256)))
	}
	for i := range 20 {
		if got := op.Must(call(env, f, x))[0]; !dense.Equal(got, want) {
			t.Fatalf("call %d gave %s, but a fresh function gives %s", i, got, want)
		}
	}
}

func TestProgramsTakeBoundedMemory(t *testing.T) {
	b := graphtest.New(t) // whose programs each fold a constant of their own
	b.Outputs = []graph.Edge{b.Op("OnesLike", b.Input(dense.Float32, op.Unknown))}
	f := mustNew(t, b, Options{})
	for i := range 100 {
		y := op.Must(call(op.NewEnv(t.Context()), f, dense.New(dense.Float32, 60000+i)))[0]
		if y.Len() != 60000+i || y.Float(i) != 1 {
			t.Fatalf("call %d gave %s", i, y)
		}
	}
	if c := f.current.Load().programs; c.bytes > maxProgramBytes || c.recent.Len() == 100 || c.recent.Len() < minPrograms {
		t.Errorf("%d programs take %d bytes", c.recent.Len(), c.bytes)
	}
}

func TestTheLengthsOfSparseInputsShareAProgram(t *testing.T) {
	b := graphtest.New(t)
	ids, rows := b.Input(dense.Int32, op.Unknown), b.Input(dense.Int32, op.Unknown)
	sums := b.Op("SparseSegmentSum", dense.Of([]float32{1, 10}, 2), ids, rows)
	b.Outputs = []graph.Edge{b.Op("AddV2", sums, b.Input(dense.Float32, op.Unknown))}
	f, env := mustNew(t, b, Options{}), op.NewEnv(t.Context())
	for n := 1; n < 5; n++ {
		zeros := dense.New(dense.Int32, n)
		optest.Close(t, op.Must(call(env, f, zeros, zeros, dense.Of([]float32{0.5})))[0], dense.Of([]float32{float32(n) + 0.5}), 0)
	}
	if n := f.current.Load().programs.recent.Len(); n != 1 {
		t.Errorf("there are %d programs", n)
	}
	if _, err := call(env, f, dense.New(dense.Int32, 1, 1), dense.New(dense.Int32, 1), dense.Of([]float32{0})); err == nil {
		t.Error("an open input took another rank than it declares")
	}
}
