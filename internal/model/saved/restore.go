package saved

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/format/bundle"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op"
)

// RestoreState creates the variables of state in shared, and gives them their values from the model's checkpoint. Run
// runs a cut on those same resources.
func (m *MetaGraph) RestoreState(ctx context.Context, fsys fs.FS, state *State, shared *op.Resources,
	run func(graphdef.Cut) error) (resources map[*Variable]*op.Variable, err error) {
	resources = make(map[*Variable]*op.Variable, len(state.Variables))
	for _, v := range state.Variables {
		resources[v], err = op.Shared(shared, v.Container, v.SharedName, func() *op.Variable {
			return &op.Variable{Name: v.Name, DType: v.DType, Shape: v.Shape}
		})
		if err != nil {
			return nil, err
		}
	}
	return resources, m.readCheckpoint(ctx, fsys, state, resources, run)
}

// readCheckpoint restores through the object graph, as Python does: the saver of some Keras 3 models restores only
// copies of the variables that the signatures read. The saver runs first if there is state that the object graph does
// not reach.
func (m *MetaGraph) readCheckpoint(ctx context.Context, fsys fs.FS, state *State,
	resources map[*Variable]*op.Variable, run func(graphdef.Cut) error) error {
	saver := m.Restore()
	r, err := bundle.Open(fsys, CheckpointPrefix)
	if errors.Is(err, fs.ErrNotExist) && (len(saver.Targets) == 0 || len(resources) == 0 && !state.Tables) {
		return nil
	} else if err != nil {
		return err
	}
	objects, err := r.ObjectGraph(ctx)
	if err != nil {
		return err
	}
	keys, complete := m.Keys(state, tfpb.Raw(objects))
	if !complete {
		if err := run(saver); err != nil || len(keys) == 0 {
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
				CheckpointPrefix, requests[i].Key, err)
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
