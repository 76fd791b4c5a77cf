package rewrite_test

import (
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/grant"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

func TestAFileIsReadAgainAfterAWrite(t *testing.T) {
	b, env := graphtest.New(t), op.NewEnv(t.Context())
	env.Files = grant.Folder(t.TempDir())
	name := b.Edge(dense.Scalar("note"))
	for _, text := range []string{"first", "second"} {
		b.Node("WriteFile", name, dense.Scalar(text))
		b.Outputs = append(b.Outputs, b.Op("ReadFile", name))
	}
	got := make([]dense.Tensor, 2)
	if err := op.Must(plan.New(b.Graph, plan.Options{})).Run(env, nil, got); err != nil {
		t.Fatal(err)
	}
	optest.Close(t, got[1], dense.Scalar("second"), 0)
}
