package schedule_test

import (
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

func TestASliceOfAVariableDoesNotMakeItsUpdateCopy(t *testing.T) {
	b, env := graphtest.New(t), op.NewEnv(t.Context())
	handle, v := b.Variable(env, "table", dense.New(dense.Float32, 1000, 16))
	b.Outputs = []graph.Edge{b.Op("Slice", b.Read(handle), []int{0, 0}, []int{1, 16})}
	b.Node("ResourceScatterAdd", handle, []int{0}, graphtest.Weights(1, 16))
	f, results := op.Must(plan.New(b.Graph, plan.Options{Env: env})), make([]dense.Tensor, 1)
	var places [2]uintptr
	for i := range places {
		if err := f.Run(env, nil, results); err != nil {
			t.Fatal(err)
		}
		value := op.Must(v.Read())
		places[i] = uintptr(value.Pointer())
		(*dense.Pool)(nil).Release(value)
	}
	if optest.Close(t, results[0], graphtest.Weights(1, 16), 0); places[0] != places[1] {
		t.Error("the variable has moved")
	}
}
