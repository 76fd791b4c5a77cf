package savedmodel

import (
	"context"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/model/saved"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// variable is one of a model's variables.
type variable struct {
	*runnel.Variable
	trainable bool
}

// restore creates the variables that the model's signatures and init op use, and gives them their saved values.
func (l *loader) restore(ctx context.Context, m *Model, state *saved.State) error {
	run := func(c graphdef.Cut) error { return l.run(ctx, c) }
	resources, err := l.meta.RestoreState(ctx, l.files, state, l.resources, run)
	if err != nil {
		return err
	}
	var variables []variable
	for _, v := range state.Variables {
		if resources[v].Initialized() {
			variables = append(variables, variable{(*runnel.Variable)(eager.WrapVariable(resources[v])), v.Trainable})
		} else {
			l.unrestored = append(l.unrestored, resources[v])
		}
	}
	m.variables.Store(&variables)
	m.origin.Store(&origin{l.files, l.file, l.meta, l.resources, state, resources})
	return nil
}
