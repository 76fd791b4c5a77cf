package optimize

import (
	"context"
	"time"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

// foldingGrace is how long one optimization may spend in kernels before it heeds its context. Ordinary models need
// less. If they gave up at once, callers whose deadlines are shorter than a compilation would never get a plan.
const foldingGrace = 500 * time.Millisecond

// evaluate runs a node on constants. It ends the optimization if the caller has given up and the grace is spent.
func (o *optimizer) evaluate(n *node, inputs []dense.Tensor) ([]dense.Tensor, error) {
	if o.Context == nil {
		return n.Eval(op.NewEnv(context.Background()), inputs)
	}
	start := time.Now()
	ctx := patient{o.Context, start.Add(foldingGrace - o.folding)}
	outputs, err := n.Eval(op.NewEnv(ctx), inputs)
	o.folding += time.Since(start)
	team.StopWith(ctx).Check()
	return outputs, err
}

// patient is a context for kernels, which poll Err, that hides its end until a time.
type patient struct {
	context.Context
	until time.Time
}

func (p patient) Err() error {
	if err := p.Context.Err(); err != nil && time.Now().After(p.until) {
		return err
	}
	return nil
}
