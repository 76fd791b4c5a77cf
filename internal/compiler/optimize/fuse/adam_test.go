package fuse_test

import (
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// adamStep is Keras 3's update, whose parts a test may change.
type adamStep struct {
	w, m, v, gradient edge
	weight            any    // of the second moment
	between           func() // runs after the moments' updates
}

func (s adamStep) build(b *builder) {
	b.Node("AssignAddVariableOp", s.m, b.Op("Mul", b.Op("Sub", s.gradient, b.Read(s.m)), 0.1))
	b.Node("AssignAddVariableOp", s.v, b.Op("Mul", b.Op("Sub", b.Op("Square", s.gradient), b.Read(s.v)), s.weight))
	if s.between != nil {
		s.between()
	}
	step := b.Op("RealDiv", b.Op("Mul", b.Read(s.m), 0.01), b.Op("AddV2", b.Op("Sqrt", b.Read(s.v)), 1e-7))
	b.Node("AssignSubVariableOp", s.w, step)
}

func TestAdamIsFusedOnlyWhereNothingShows(t *testing.T) {
	// The arguments are the gradient, the weight 1e-8, the first moment's handle, and the index 9.
	for _, c := range []struct {
		name   string
		fused  int
		change func(b *builder, s *adamStep, args edges)
	}{
		{"as Keras writes it", 1, func(*builder, *adamStep, edges) {}},
		{"a tiny weight", 1, func(_ *builder, s *adamStep, _ edges) { s.weight = 1e-8 }},
		{"a tiny weight that is fed", 1, func(_ *builder, s *adamStep, args edges) { s.weight = args[1] }},
		{"one variable for both moments", 0, func(_ *builder, s *adamStep, _ edges) { s.v = s.m }},
		{"weights that are passed a moment", 0, func(_ *builder, s *adamStep, args edges) { s.w = args[2] }},
		{"a moment is read in between", 0, func(b *builder, s *adamStep, _ edges) {
			s.between = func() { b.Outputs = edges{b.Read(s.v)} }
		}},
		{"a moment is read by another handle", 0, func(b *builder, s *adamStep, args edges) {
			s.between = func() { b.Outputs = edges{b.Read(args[2])} }
		}},
		{"an assertion fails in between", 0, func(b *builder, s *adamStep, args edges) {
			s.between = func() { b.Node("Assert", b.Op("Less", args[3], 0), args[3]) }
		}},
		{"a gather fails in between", 0, func(b *builder, s *adamStep, args edges) {
			s.between = func() { b.Outputs = edges{b.Op("GatherV2", args[0], args[3], 0)} }
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var after [2][]dense.Tensor
			var failed [2]bool
			for i, disable := range []optimize.Pass{optimize.All, 0} {
				b, env := graphtest.New(t), op.NewEnv(t.Context())
				w, first := b.Variable(env, "w", weights(9))
				m, second := b.Variable(env, "m", positive(9))
				v, third := b.Variable(env, "v", dense.New(dense.Float32, 9))
				args := edges{b.Input(dense.Float32, 9), b.Input(dense.Float32), b.Input(dense.Resource), b.Input(dense.Int32)}
				s := adamStep{w: w, m: m, v: v, gradient: args[0], weight: 0.001}
				c.change(b, &s, args)
				s.build(b)
				f := op.Must(plan.New(b.Graph, plan.Options{Env: env, Optimize: optimize.Options{Disable: disable}}))
				results := make([]dense.Tensor, len(b.Outputs))
				failed[i] = f.Run(env, []dense.Tensor{
					dense.Of(slices.Repeat([]float32{1e4}, 9)), dense.Scalar[float32](1e-8), second.Handle(), dense.Scalar[int32](9),
				}, results) != nil
				after[i] = []dense.Tensor{op.Must(first.Read()), op.Must(second.Read()), op.Must(third.Read())}
				if !failed[i] {
					after[i] = append(after[i], results...)
				}
				if g := op.Must(f.Optimized(nil, nil)); graphtest.Count(g)["_ApplyAdam"] != i*c.fused {
					t.Errorf("with %q off:\n%s", disable, g)
				}
			}
			if failed[0] != failed[1] {
				t.Fatalf("the plain and the optimized plan failed: %v", failed)
			}
			for i := range after[0] {
				optest.Close(t, after[1][i], after[0][i], 1e-6)
			}
		})
	}
}
