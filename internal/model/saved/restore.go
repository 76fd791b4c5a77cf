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
	"github.com/runnel-ml/runnel/internal/model/saved/savedfs"
	"github.com/runnel-ml/runnel/internal/op"
)

// RestoreState checks the model's assets, and gives the variables of state their values. Run runs a cut on them.
//
// It restores through the object graph, as Python does: the saver of some Keras 3 models restores only copies of the
// variables that the signatures read. The saver runs first if there is state that the object graph does not reach.
func (m *MetaGraph) RestoreState(ctx context.Context, files *savedfs.Snapshot, state *State,
	run func(graphdef.Cut) error) error {
	if err := m.checkAssets(files); err != nil {
		return err
	}
	saver := m.Restore()
	r, err := bundle.Open(files, savedfs.CheckpointPrefix)
	if errors.Is(err, fs.ErrNotExist) && (len(saver.Targets) == 0 || len(state.Variables) == 0 && !state.Tables) {
		return nil
	} else if err != nil {
		return err
	}
	objects, err := r.ObjectGraph(ctx)
	if err != nil {
		return err
	}
	keys, complete := m.keys(state, tfpb.Raw(objects))
	if !complete && len(saver.Targets) > 0 {
		err = run(saver)
	}
	if err != nil || !complete && len(keys) == 0 {
		return err
	}
	var requests []bundle.Request
	var targets []*op.Variable
	for _, v := range state.Variables {
		if key := keys[v]; key != "" {
			requests, targets = append(requests, bundle.Request{Key: key}), append(targets, v.Resource)
		}
	}
	values, err := r.ReadAndVerify(ctx, requests...)
	if err != nil {
		return err
	}
	for i, v := range targets {
		if err := assign(v, values[i]); err != nil {
			return fmt.Errorf("%s.index is not this model's checkpoint: tensor %q: %w",
				savedfs.CheckpointPrefix, requests[i].Key, err)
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
