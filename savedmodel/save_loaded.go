package savedmodel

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

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/atomicfile"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/bundle"
	"github.com/runnel-ml/runnel/internal/model/saved"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/grant"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// origin is what it takes to write a loaded model again.
type origin struct {
	files     *saved.Snapshot
	file      *saved.File
	meta      *saved.MetaGraph
	resources *op.Resources
	state     *saved.State
	variables map[*saved.Variable]*op.Variable
}

// write fills an empty folder with the model's own files, and a checkpoint of its present state.
func (m *Model) write(s *runnel.Scope, dir string, old target) error {
	if m == nil {
		return status.Invalidf("the model is nil")
	}
	o := m.origin.Load()
	if o == nil {
		return errClosed
	}
	if err := o.copyFiles(dir, old); err != nil {
		return err
	}
	r, err := bundle.Open(o.files, saved.CheckpointPrefix)
	if errors.Is(err, fs.ErrNotExist) && len(m.Variables()) == 0 && !o.state.Tables {
		return nil
	} else if err != nil {
		return err
	}
	c, err := readContents(s.Context(), r)
	if err != nil {
		return err
	}
	objects, err := r.ObjectGraph(s.Context())
	if err != nil {
		return err
	}
	keys, complete := o.meta.Keys(o.state, objects)
	if !complete && (len(o.meta.Restore().Targets) > 0 || len(m.Variables()) > 0 || o.state.Tables) {
		// As in loading, the saver handles what the object graph does not reach.
		if err := o.runSaver(m.runtime.Scope(s.Context()), dir, c); err != nil {
			return fmt.Errorf("running its save op: %w", err)
		}
	}
	var copies map[*saved.Variable]string
	if len(keys) > 0 {
		if copies, err = o.meta.SaverKeys(o.state); err != nil {
			return err
		}
	}
	for v, key := range keys {
		value, err := o.variables[v].Read()
		if err != nil {
			return err
		}
		defer eager.Drop(value)
		for _, key := range []string{key, copies[v]} {
			if c[key] != nil {
				c[key] = []bundle.Item{{Key: key, Value: value}}
			}
		}
	}
	return c.write(s.Context(), dir)
}

// copyFiles writes all but the checkpoint. The model's own files are those that were loaded. What a user has put beside
// them is taken as it is now, if the folder still holds this graph, and gives way to what the target keeps.
func (o *origin) copyFiles(dir string, old target) error {
	extras, owned := o.files, o.file.Owned()
	if now, err := o.files.Again(); err == nil {
		defer now.Close()
		if data, err := fs.ReadFile(now, o.file.Name); err == nil && bytes.Equal(data, o.file.Data) {
			extras = now
		}
	}
	for _, name := range o.files.Names() {
		if !owned(name) || name == o.file.Name || saved.IsCheckpoint(name) {
			continue
		}
		if linked := old.handOn(o.files, name, dir); !linked {
			if err := o.files.Copy(name, dir, name); err != nil {
				return err
			}
		}
	}
	for _, name := range extras.Names() {
		if !owned(name) && !old.keeps(name) {
			if err := extras.Copy(name, dir, name); err != nil {
				return err
			}
		}
	}
	return atomicfile.WriteBytes(filepath.Join(dir, o.file.Name), o.file.Data)
}

// runSaver has the model's own saver write a checkpoint in a folder under dir, and takes its tensors into c.
func (o *origin) runSaver(s *runnel.Scope, dir string, c contents) (err error) {
	const prefix = "saver/state"
	cut := o.meta.Save(prefix)
	if len(cut.Targets) == 0 {
		return status.Errorf(status.FailedPrecondition, "the model has none")
	}
	g, err := o.meta.Source.Import(cut)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(filepath.Join(dir, path.Dir(prefix)))) }()
	f := eager.NewFunction(g, eager.FunctionOptions{
		Library: o.meta.Source, Resources: o.resources, Files: grant.Folder(dir),
	})
	if _, err := (*eager.Scope)(s).Call(f); err != nil {
		return err
	}
	r, err := bundle.Open(os.DirFS(dir), prefix)
	if err != nil {
		return err
	}
	written, err := readContents(s.Context(), r)
	for key, items := range written {
		if key != bundle.ObjectGraphKey {
			c[key] = items
		}
	}
	return err
}

// contents is a checkpoint in memory: for each key, the whole tensor or its slices.
type contents map[string][]bundle.Item

func readContents(ctx context.Context, r *bundle.Reader) (contents, error) {
	items, err := r.Items(ctx)
	c := contents{}
	for _, item := range items {
		c[item.Key] = append(c[item.Key], item)
	}
	return c, err
}

// write writes the checkpoint of the model in dir.
func (c contents) write(ctx context.Context, dir string) error {
	var items []bundle.Item
	for _, key := range slices.Sorted(maps.Keys(c)) {
		items = append(items, c[key]...)
	}
	return bundle.Save(ctx, filepath.Join(dir, filepath.FromSlash(saved.CheckpointPrefix)), items)
}
