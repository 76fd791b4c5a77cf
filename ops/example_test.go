package ops_test

import (
	"context"
	"fmt"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

func ExampleMean() {
	s, x := runnel.New().Scope(context.Background()), runnel.FromValue([][]float32{{1, 2}, {3, 6}})
	fmt.Println(ops.Mean(s, x), ops.Mean(s, x, ops.Along(0)), ops.Mean(s, x, ops.Along(-1), ops.KeepDims()))
	// Output: 3 [2 4] [[1.5] [4.5]]
}

// The same code runs as a Go loop, or traced, as one op.
func ExampleWhile() {
	type state struct{ n, steps *runnel.Tensor }
	collatz := func(s *runnel.Scope, n *runnel.Tensor) *runnel.Tensor {
		return ops.While(s, state{n, runnel.Scalar(0)},
			func(s *runnel.Scope, v state) *runnel.Tensor { return ops.Greater(s, v.n, 1) },
			func(s *runnel.Scope, v state) state {
				next := ops.Cond(s, ops.Equal(s, ops.Mod(s, v.n, 2), 0),
					func(s *runnel.Scope) *runnel.Tensor { return ops.Div(s, v.n, 2) },
					func(s *runnel.Scope) *runnel.Tensor { return ops.Add(s, ops.Mul(s, v.n, 3), 1) })
				return state{next, ops.Add(s, v.steps, 1)}
			}).steps
	}
	s := runnel.New().Scope(context.Background())
	fmt.Println(collatz(s, runnel.Scalar(27)), runnel.Trace(collatz).Call(s, runnel.Scalar(27)))
	// Output: 111 111
}

func ExampleCond() {
	s := runnel.New().Scope(context.Background())
	safeRoot := runnel.Trace(func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
		return ops.Cond(s, ops.Less(s, x, 0),
			func(s *runnel.Scope) *runnel.Tensor { return ops.ZerosLike(s, x) },
			func(s *runnel.Scope) *runnel.Tensor { return ops.Sqrt(s, x) })
	})
	fmt.Println(safeRoot.Call(s, runnel.Scalar(9.0)), safeRoot.Call(s, runnel.Scalar(-9.0)))
	// Output: 3 0
}

func ExampleGenerator() {
	s := runnel.New().Scope(context.Background())
	g := ops.NewGenerator(s, 42)
	saved := g.State().Read(s)
	first := g.Uniform(s, runnel.Float32, 100)
	err := g.State().Assign(s, saved)
	fmt.Println(ops.All(s, ops.Equal(s, first, g.Uniform(s, runnel.Float32, 100))), err)
	// Output: true <nil>
}
