package saved

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/atomicfile"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/bundle"
	"github.com/runnel-ml/runnel/internal/model"
	"github.com/runnel-ml/runnel/internal/model/saved/export"
	"github.com/runnel-ml/runnel/internal/model/saved/savedfs"
	"github.com/runnel-ml/runnel/internal/op/grant"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Save writes m as the folder dir. A model that was a SavedModel keeps its files; any other must have been traced.
func Save(ctx context.Context, dir string, m *model.Model) error {
	owned := func(old fs.FS) func(string) bool {
		file, _ := read(old) // a damaged model may be replaced too
		return file.owned()
	}
	return savedfs.Replace(ctx, dir, owned, func(staging string, old savedfs.Target) error {
		if o, ok := m.Origin.(*origin); ok {
			return o.write(ctx, m, staging, old)
		}
		return export.Write(ctx, staging, m)
	})
}

// write fills an empty folder with the model's own files, and a checkpoint of its present state.
func (o *origin) write(ctx context.Context, m *model.Model, dir string, old savedfs.Target) error {
	if err := o.copyFiles(dir, old); err != nil {
		return err
	}
	r, err := bundle.Open(o.files, savedfs.CheckpointPrefix)
	if errors.Is(err, fs.ErrNotExist) && len(m.Variables) == 0 && !o.state.Tables {
		return nil
	} else if err != nil {
		return err
	}
	objects, err := r.ObjectGraph(ctx)
	if err != nil {
		return err
	}
	keys, complete := o.meta.keys(o.state, objects)
	c := contents{}
	if !complete && (len(o.meta.Restore().Targets) > 0 || len(m.Variables) > 0 || o.state.Tables) {
		// As in loading, the saver handles what the object graph does not reach.
		if err := o.runSaver(ctx, m, dir, c); err != nil {
			return fmt.Errorf("running its save op: %w", err)
		}
	}
	var copies map[*Variable]string
	if len(keys) > 0 {
		if copies, err = o.meta.saverKeys(o.state); err != nil {
			return err
		}
	}
	for v, key := range keys {
		value, err := v.Resource.Read()
		if err != nil {
			return err
		}
		defer tensor.Drop(value)
		for _, key := range []string{key, copies[v]} {
			if _, _, stored := r.Stat(key); stored || c[key] != nil {
				c[key] = []bundle.Item{{Key: key, Value: value}}
			}
		}
	}
	if err := c.addRest(ctx, r); err != nil {
		return err
	}
	return c.write(ctx, dir)
}

// copyFiles writes all but the checkpoint. The model's own files are those that were loaded. What a user has put beside
// them is taken as it is now, if the folder still holds this graph, and gives way to what the target keeps.
func (o *origin) copyFiles(dir string, old savedfs.Target) error {
	extras, owned := o.files, o.file.owned()
	if now, err := o.files.Again(); err == nil {
		defer now.Close()
		if data, err := fs.ReadFile(now, o.file.Name); err == nil && bytes.Equal(data, o.file.Data) {
			extras = now
		}
	}
	for _, name := range o.files.Names() {
		if !owned(name) || name == o.file.Name || bundle.IsFile(savedfs.CheckpointPrefix, name) {
			continue
		}
		if linked := old.Link(o.files, name, dir); !linked {
			if err := o.files.Copy(name, dir, name); err != nil {
				return err
			}
		}
	}
	for _, name := range extras.Names() {
		if !owned(name) && !old.Keeps(name) {
			if err := extras.Copy(name, dir, name); err != nil {
				return err
			}
		}
	}
	return atomicfile.WriteBytes(filepath.Join(dir, o.file.Name), o.file.Data)
}

// runSaver has the model's own saver write a checkpoint in a folder under dir, and takes its tensors into c.
func (o *origin) runSaver(ctx context.Context, m *model.Model, dir string, c contents) (err error) {
	const prefix = "saver/state"
	cut := o.meta.saverCut("save op", o.meta.Def.GetSaverDef().GetSaveTensorName(), prefix)
	if len(cut.Targets) == 0 {
		return status.Errorf(status.FailedPrecondition, "the model has none")
	}
	g, err := o.meta.Source.Import(cut)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(filepath.Join(dir, path.Dir(prefix)))) }()
	f := eager.NewFunction(g, eager.FunctionOptions{
		Library: o.meta.Source, Resources: m.Resources, Files: grant.Folder(dir),
	})
	if _, err := m.Runtime.Scope(ctx).Call(f); err != nil {
		return err
	}
	r, err := bundle.Open(os.DirFS(dir), prefix)
	if err != nil {
		return err
	}
	err = c.addRest(ctx, r)
	delete(c, bundle.ObjectGraphKey)
	return err
}

// contents is a checkpoint in memory: for each key, the whole tensor or its slices.
type contents map[string][]bundle.Item

// addRest reads the tensors of a checkpoint that c lacks.
func (c contents) addRest(ctx context.Context, r *bundle.Reader) error {
	items, err := r.ItemsOf(ctx, slices.DeleteFunc(r.Keys(), func(key string) bool { return c[key] != nil }))
	for _, item := range items {
		c[item.Key] = append(c[item.Key], item)
	}
	return err
}

// write writes the checkpoint of the model in dir.
func (c contents) write(ctx context.Context, dir string) error {
	var items []bundle.Item
	for _, key := range slices.Sorted(maps.Keys(c)) {
		items = append(items, c[key]...)
	}
	return bundle.Save(ctx, filepath.Join(dir, filepath.FromSlash(savedfs.CheckpointPrefix)), items)
}
