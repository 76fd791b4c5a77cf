package fuse_test

import (
	"math/rand/v2"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// checkAssignments compares the plain and the optimized plan of a function of three variables, a gradient and the
// index 9, and returns the latter.
func checkAssignments(t *testing.T, size int, build func(b *builder, variables edges, gradient, index edge)) *graph.Graph {
	t.Helper()
	var after [2][]dense.Tensor
	var f *plan.Function
	for i, disable := range []optimize.Pass{optimize.All, 0} {
		b, env := graphtest.New(t), op.NewEnv(t.Context())
		handles, variables := make(edges, 3), make([]*op.Variable, 3)
		for k := range handles {
			handles[k], variables[k] = b.Variable(env, "abc"[k:k+1], optest.Random(uint64(k), dense.Float32, size))
		}
		build(b, handles, b.Input(dense.Float32, size), b.Input(dense.Int32))
		f = op.Must(plan.New(b.Graph, plan.Options{Env: env, Optimize: optimize.Options{Disable: disable}}))
		results := make([]dense.Tensor, len(b.Outputs))
		if f.Run(env, []dense.Tensor{weights(size), dense.Scalar[int32](9)}, results) == nil {
			after[i] = append(results, dense.Scalar(1.0))
		}
		for _, v := range variables {
			after[i] = append(after[i], op.Must(v.Read()))
		}
	}
	g := op.Must(f.Optimized(nil, nil))
	if len(after[0]) != len(after[1]) {
		t.Fatalf("only one plan failed:\n%s", g)
	}
	for i := range after[0] {
		if optest.Close(t, after[1][i], after[0][i], 0); t.Failed() {
			t.Fatal(g)
		}
	}
	return g
}

func TestAnOptimizersAssignmentsAreOnePass(t *testing.T) {
	g := checkAssignments(t, 50000, func(b *builder, v edges, gradient, _ edge) {
		b.Node("AssignVariableOp", v[1], b.Op("AddV2", b.Op("Mul", b.Op("Abs", b.Read(v[1])), 0.9), b.Op("Square", gradient)))
		b.Node("AssignVariableOp", v[2], b.Op("Sub", b.Op("Mul", b.Read(v[2]), 0.9), b.Op("RealDiv", gradient, b.Op("Sqrt", b.Read(v[1])))))
		b.Node("AssignAddVariableOp", v[0], b.Read(v[2]))
	})
	if count := graphtest.Count(g); len(count) != 1 || count["_ApplyProgram"] != 1 {
		t.Error(g)
	}
}

func TestRandomAssignmentsKeepTheirMeaning(t *testing.T) {
	for seed := range uint64(400) {
		checkAssignments(t, 5, func(b *builder, v edges, gradient, index edge) {
			r, known := rand.New(rand.NewPCG(seed, 0)), edges{gradient}
			var value func(depth int) edge
			value = func(depth int) (e edge) {
				switch choice := r.IntN(8); {
				case choice == 0:
					return known[r.IntN(len(known))]
				case choice < 3 || depth == 0:
					e = b.Read(v[r.IntN(3)])
				default:
					e = b.Op([]string{"AddV2", "Sub", "Mul"}[r.IntN(3)], value(depth-1), value(depth-1))
				}
				known = append(known, e)
				return e
			}
			for range 5 {
				switch r.IntN(12) {
				case 0:
					b.Outputs = append(b.Outputs, value(1))
				case 1:
					b.Node("Assert", b.Op("Less", index, 0), index)
				default:
					b.Node([]string{"AssignVariableOp", "AssignAddVariableOp", "AssignSubVariableOp"}[r.IntN(3)], v[r.IntN(3)], value(2))
				}
			}
		})
	}
}
