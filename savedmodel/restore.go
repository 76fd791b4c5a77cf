package savedmodel

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/bundle"
	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/eager"
	"github.com/runnel-ml/runnel/internal/modelfile"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/status"
	"github.com/runnel-ml/runnel/internal/tfpb"
)

// variable is one of a model's variables.
type variable struct {
	*runnel.Variable
	trainable bool
}

// restore creates the variables that the model's signatures and init op use, and gives them their saved values.
func (l *loader) restore(ctx context.Context, m *Model, state *modelfile.State) (err error) {
	resources := make(map[*modelfile.Variable]*op.Variable, len(state.Variables))
	for _, v := range state.Variables {
		resources[v], err = op.Shared(l.resources, v.Container, v.SharedName, func() *op.Variable {
			return &op.Variable{Name: v.Name, DType: v.DType, Shape: v.Shape}
		})
		if err != nil {
			return err
		}
	}
	if err := l.readCheckpoint(ctx, state, resources); err != nil {
		return err
	}
	var variables []variable
	for _, v := range state.Variables {
		if resources[v].Initialized() { // the rest are the init op's own
			variables = append(variables, variable{(*runnel.Variable)(eager.WrapVariable(resources[v])), v.Trainable})
		}
	}
	m.variables.Store(&variables)
	return nil
}

// readCheckpoint restores through the object graph, as Python does: the saver of some Keras 3 models restores only
// copies of the variables that the signatures read. The saver runs first if there is state that the object graph does
// not reach.
func (l *loader) readCheckpoint(ctx context.Context, state *modelfile.State,
	resources map[*modelfile.Variable]*op.Variable) error {
	saver := l.meta.Restore()
	r, err := bundle.Open(l.fsys, modelfile.CheckpointPrefix)
	if errors.Is(err, fs.ErrNotExist) && (len(saver.Targets) == 0 || len(resources) == 0 && !state.Tables) {
		return nil
	} else if err != nil {
		return err
	}
	objects, err := r.ObjectGraph(ctx)
	if err != nil {
		return err
	}
	keys, complete := l.meta.Keys(state, tfpb.Raw(objects))
	if !complete {
		if err := l.run(ctx, saver); err != nil || len(keys) == 0 {
			return err
		}
	}
	var requests []bundle.Request
	var targets []*op.Variable
	for _, v := range state.Variables {
		if key := keys[v]; key != "" {
			requests, targets = append(requests, bundle.Request{Key: key}), append(targets, resources[v])
		}
	}
	values, err := r.ReadAndVerify(ctx, requests...)
	if err != nil {
		return err
	}
	for i, v := range targets {
		if err := assign(v, values[i]); err != nil {
			return fmt.Errorf("%s.index is not this model's checkpoint: tensor %q: %w",
				modelfile.CheckpointPrefix, requests[i].Key, err)
		}
	}
	return nil
}

// assign hands the caller's reference to value over to v.
func assign(v *op.Variable, value dense.Tensor) error {
	if !v.Shape.Compatible(op.Dims(value.Shape()...)) {
		return status.Invalidf("cannot assign %s to %s", value.Type(), v)
	}
	defer (*dense.Pool)(nil).Release(value)
	return v.Assign(nil, value)
}
