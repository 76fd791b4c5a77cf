package files

import (
	"bytes"
	"path"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/bundle"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/grant"
)

// The ops without a version use the same format as the rest, not the one that TensorFlow replaced in 2016.
func init() {
	define("SaveV2", nil, func(c *op.Call) error { return save(c, c.In[3:], str(c.In[2])) })
	define("SaveSlices", nil, func(c *op.Call) error { return save(c, c.In[3:], str(c.In[2])) })
	define("Save", nil, func(c *op.Call) error { return save(c, c.In[2:], make([]string, len(c.In)-2)) })
	define("RestoreV2", restoreShape, func(c *op.Call) error { return restore(c, str(c.In[2])) })
	define("RestoreSlice", restoreShape, func(c *op.Call) error { return restore(c, str(c.In[2])) })
	define("Restore", nil, func(c *op.Call) error { return restore(c, []string{""}) })
	define("MergeV2Checkpoints", func(s *op.Infer) error {
		s.WithRank(0, 1)
		s.Scalars(1)
		return nil
	}, merge)
}

// requests returns the prefix that is an op's first input, and pairs the keys that are its second with their slices.
func requests(c *op.Call, n int, specs []string) (prefix string, all []bundle.Request) {
	keys := str(c.In[1])
	if c.In[0].Len() != 1 || len(keys) != n || len(specs) != n {
		op.Failf("got %d prefixes, %d names and %d slices for %d tensors", c.In[0].Len(), len(keys), len(specs), n)
	}
	for i, key := range keys {
		all = append(all, bundle.Request{Key: key, Slice: op.Must(bundle.ParseSlice(specs[i]))})
	}
	return str(c.In[0])[0], all
}

func save(c *op.Call, tensors []dense.Tensor, specs []string) error {
	prefix, all := requests(c, len(tensors), specs)
	items := make([]bundle.Item, len(all))
	for i, r := range all {
		items[i] = bundle.Item{Key: r.Key, Slice: r.Slice, Value: tensors[i]}
	}
	return write(c.Env, prefix, items)
}

// write replaces a checkpoint on the disk atomically. Elsewhere it writes the index last, so that no new checkpoint is
// seen before it is whole.
func write(env *op.Env, prefix string, items []bundle.Item) error {
	allowed := op.Must(granted(env, prefix))
	if disk, ok := allowed.(grant.Disk); ok {
		index := op.Must(disk.Path(prefix + ".index"))
		return bundle.Save(env.Context, strings.TrimSuffix(index, ".index"), items)
	}
	var data bytes.Buffer
	index := op.Must(bundle.Encode(env.Context, &data, items))
	indexName, dataNames := bundle.Files(prefix, 1)
	if err := allowed.WriteFile(dataNames[0], data.Bytes()); err != nil {
		return err
	}
	return allowed.WriteFile(indexName, index)
}

func restoreShape(s *op.Infer) error {
	for i, spec := range str(s.Value(2)) {
		if slice := op.Must(bundle.ParseSlice(spec)); slice != nil && i < s.NumOutputs() {
			s.Set(i, slice.Shape()...)
		}
	}
	return nil
}

func restore(c *op.Call, specs []string) error {
	prefix, all := requests(c, len(c.Out), specs)
	r := op.Must(bundle.Open(op.Must(granted(c.Env, prefix)), prefix))
	for i, request := range all {
		if dtype, _, ok := r.Stat(request.Key); ok && dtype != c.Node.OutTypes[i] {
			return status.Invalidf("tensor %q is stored as %s, not %s", request.Key, dtype, c.Node.OutTypes[i])
		}
	}
	copy(c.Out, op.Must(r.Read(c.Env.Context, all...)))
	return nil
}

func merge(c *op.Call) error {
	prefixes, destination := str(c.In[0]), str(c.In[1])[0]
	allowed := op.Must(granted(c.Env, destination))
	var items []bundle.Item
	for _, prefix := range prefixes {
		r, err := bundle.Open(allowed, prefix)
		if err == nil {
			items = append(items, op.Must(r.Items(c.Env.Context))...)
		} else if status.CodeOf(err) != status.NotFound || !c.Node.Bool("allow_missing_files") {
			return err
		}
	}
	if len(items) == 0 {
		return status.Invalidf("there is no tensor to merge in %q", prefixes)
	}
	if err := write(c.Env, destination, items); err != nil {
		return err
	}
	removeParts(allowed, prefixes, destination, c.Node.Bool("delete_old_dirs"))
	return nil
}

// removeParts tidies up after a merge. What it cannot remove does no harm, and so is no failure.
func removeParts(allowed op.Files, prefixes []string, destination string, folders bool) {
	remover, ok := allowed.(op.Remover)
	if !ok {
		return
	}
	for _, prefix := range prefixes {
		if prefix == destination {
			continue
		}
		r, err := bundle.Open(allowed, prefix)
		if err != nil {
			continue
		}
		index, names := bundle.Files(prefix, min(r.Shards(), 2)) // as many as write makes
		if names = append(names, index); folders && path.Dir(prefix) != path.Dir(destination) {
			names = append(names, path.Dir(prefix))
		}
		for _, name := range names {
			_ = remover.Remove(name)
		}
	}
}
