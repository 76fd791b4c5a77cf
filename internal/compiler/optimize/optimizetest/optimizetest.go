// Package optimizetest runs graphs for the tests of the optimizer's packages.
package optimizetest

import (
	"math"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

func init() { rewrite.CheckEverySweep = true }

// Run calls the graph once, with some passes off.
func Run(t *testing.T, b *graphtest.Builder, disable optimize.Pass, args ...dense.Tensor) (*plan.Function, []dense.Tensor) {
	t.Helper()
	f, err := plan.New(b.Graph, plan.Options{Library: b.Library, Optimize: optimize.Options{Disable: disable}})
	if err != nil {
		t.Fatal(err)
	}
	results := make([]dense.Tensor, len(b.Outputs))
	if err := f.Run(op.NewEnv(t.Context()), args, results); err != nil {
		t.Fatalf("%v\n%s", err, b.Graph)
	}
	return f, results
}

// Optimized returns the graph as it would be compiled.
func Optimized(t *testing.T, b *graphtest.Builder, options optimize.Options) *graph.Graph {
	t.Helper()
	settings := optimize.Settings{Options: options}
	general := op.Must(optimize.General(op.Must(graph.Link(b.Graph, b.Library)), settings))
	return op.Must(optimize.Specialize(general, nil, settings))
}

// Extremes holds the values at which look-alikes of an activation part from it.
var Extremes = []float32{
	0, float32(math.Copysign(0, -1)), 1e-30, -1e-7, 0.3, -0.7, 2.5, -3, 3, -9.5, 25.5, -200, 2e4, -1e9, 1e14, -1e20, 1e30,
	1e38, math.MaxFloat32, -math.MaxFloat32, float32(math.Inf(1)), float32(math.Inf(-1)), float32(math.NaN()),
}

// Agree checks that the optimized and the plain plan give the same results, or fail with the same code.
func Agree(t *testing.T, b *graphtest.Builder, tolerance float64, args ...dense.Tensor) {
	t.Helper()
	var results [2][]dense.Tensor
	var errs [2]error
	for i, disable := range []optimize.Pass{optimize.All, 0} {
		env := op.NewEnv(t.Context())
		f := op.Must(plan.New(b.Graph, plan.Options{Library: b.Library, Env: env,
			Optimize: optimize.Options{Disable: disable}}))
		results[i] = make([]dense.Tensor, len(b.Outputs))
		errs[i] = f.Run(env, args, results[i])
	}
	if status.CodeOf(errs[0]) != status.CodeOf(errs[1]) {
		t.Fatalf("the plain plan gave the error %v, and the optimized one %v", errs[0], errs[1])
	}
	for i := 0; errs[0] == nil && i < len(b.Outputs); i++ {
		optest.Close(t, results[1][i], results[0][i], tolerance)
	}
}
