// Package checkpoint reads and writes TensorFlow's checkpoints.
//
// A checkpoint holds tensors by key. It is named by a prefix: "run/step" stands for the file run/step.index and the
// files run/step.data-*. The variables of a SavedModel are the checkpoint "variables/variables".
//
// What [Save] writes, Python reads with tf.train.load_checkpoint. If the keys are in the form that
// tf.train.Checkpoint writes, as those of [Reader.Keys] are, its restore reads them too.
package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/sniff"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/bundle"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// valueSuffix follows a variable's path in the keys that tf.train.Checkpoint writes.
const valueSuffix = attributeMark + "VARIABLE_VALUE"

// Reader reads one checkpoint. It keeps no file open, and is safe for concurrent use.
//
// Wherever it takes a key, a variable that tf.train.Checkpoint saved may be named by its path alone: "layer/kernel"
// for "layer/kernel/.ATTRIBUTES/VARIABLE_VALUE".
type Reader struct {
	bundle *bundle.Reader
	prefix string
}

// Open reads the index of a checkpoint. If there is none, the error matches [fs.ErrNotExist].
func Open(fsys fs.FS, prefix string) (*Reader, error) {
	if err := sniff.Name(fsys, prefix+".index"); err != nil {
		return nil, err
	}
	r, err := bundle.Open(fsys, prefix)
	if errors.Is(err, fs.ErrNotExist) && strings.HasSuffix(prefix, ".index") {
		return Open(fsys, strings.TrimSuffix(prefix, ".index"))
	} else if err != nil {
		return nil, err
	}
	return &Reader{r, prefix}, nil
}

// Keys returns the key of every tensor, sorted.
func (r *Reader) Keys() []string {
	return slices.DeleteFunc(r.bundle.Keys(), func(key string) bool { return key == bundle.ObjectGraphKey })
}

func (r *Reader) resolve(key string) string {
	if _, _, exact := r.bundle.Stat(key); !exact {
		if _, _, ok := r.bundle.Stat(key + valueSuffix); ok {
			return key + valueSuffix
		}
	}
	return key
}

// Spec returns the dtype and shape of a tensor without reading it.
func (r *Reader) Spec(key string) (spec runnel.Spec, ok bool) {
	dtype, shape, ok := r.bundle.Stat(r.resolve(key))
	if !ok {
		return spec, false
	}
	return runnel.Spec{DType: runnel.DType(dtype), Shape: append(runnel.Shape{}, shape...)}, true
}

// Read returns the tensors with the given keys, after checking their checksums. One saved in slices comes back whole.
// It never returns those of a later save to the prefix: that is the error Aborted, and Open then gives the new ones.
func (r *Reader) Read(ctx context.Context, keys ...string) (runnel.Named, error) {
	if ctx == nil {
		return nil, status.Nil("context")
	}
	requests := make([]bundle.Request, len(keys))
	for i, key := range keys {
		requests[i].Key = r.resolve(key)
	}
	values, err := r.bundle.Read(ctx, requests...)
	if err != nil {
		return nil, err
	}
	tensors := make(runnel.Named, len(keys))
	for i, key := range keys {
		tensors[key] = (*runnel.Tensor)(tensor.Wrap(values[i]))
	}
	return tensors, nil
}

// Restore assigns each variable the tensor with its key. If a tensor is missing, damaged or does not fit, no variable
// is changed. The checkpoint may hold other tensors too.
func (r *Reader) Restore(s *runnel.Scope, variables map[string]*runnel.Variable) error {
	keys := slices.Sorted(maps.Keys(variables))
	for _, key := range keys {
		v := (*eager.Variable)(variables[key])
		if err := v.Handle().Failure(); err != nil {
			return fmt.Errorf("variable %q: %w", key, err)
		}
		dtype, shape, ok := r.bundle.Stat(r.resolve(key))
		if ok && (dtype != v.DType() || !v.Shape().Compatible(op.Dims(shape...))) {
			return status.Invalidf("%s.index: tensor %q is %s%s, but its variable is %s%s", r.prefix, key,
				dtype, dense.FormatShape(shape), v.DType(), v.Shape())
		}
	}
	tensors, err := r.Read(s.Context(), keys...)
	if err != nil {
		return err
	}
	return (*eager.Scope)(s).OrFailing().Indivisibly(nil, func(s *eager.Scope) error {
		for _, key := range keys {
			if err := variables[key].Assign((*runnel.Scope)(s), tensors[key]); err != nil {
				return err
			}
			tensors[key].Release()
		}
		return s.Wait()
	})
}

// Save waits for the tensors, and writes them as the checkpoint with the given prefix, which is a path on the disk. It
// makes the folder if need be.
//
// The write is atomic and synced. If it fails, or the process or machine dies, the checkpoint is either the one that
// was there before or the new one, whole. To that end the data files alternate between *-of-00001 and *-of-00002.
// Saves to one prefix take turns, also between processes. Last, the checkpoint becomes its folder's [Latest].
func Save(ctx context.Context, prefix string, tensors runnel.Named) error {
	if ctx == nil {
		return status.Nil("context")
	}
	values, err := tensor.HostNamed(ctx, tensors)
	if err != nil {
		return err
	}
	keys, items := slices.Sorted(maps.Keys(values)), make([]bundle.Item, 0, len(values))
	for _, key := range keys {
		defer tensor.Drop(values[key])
		items = append(items, bundle.Item{Key: key, Value: values[key]})
	}
	if objects := objectGraph(keys); objects != nil {
		encoded, err := proto.Marshal(objects)
		if err != nil {
			return err
		}
		items = append(items, bundle.Item{Key: bundle.ObjectGraphKey, Value: dense.Scalar(string(encoded))})
	}
	if err := bundle.Save(ctx, prefix, items); err != nil {
		return err
	}
	return markLatest(context.WithoutCancel(ctx), prefix)
}

// SaveVariables is [Save] for the values that variables have after the ops issued on s so far.
func SaveVariables(s *runnel.Scope, prefix string, variables map[string]*runnel.Variable) error {
	if s == nil {
		return status.Nil("scope")
	}
	tensors := make(runnel.Named, len(variables))
	for key, v := range variables {
		tensors[key] = v.Read(s)
		defer tensors[key].Release() // or the variable's next update would have to copy it
	}
	return Save(s.Context(), prefix, tensors)
}
