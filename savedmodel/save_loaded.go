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
	"github.com/runnel-ml/runnel/internal/bundle"
	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/eager"
	"github.com/runnel-ml/runnel/internal/grant"
	"github.com/runnel-ml/runnel/internal/modelfile"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/status"
	"github.com/runnel-ml/runnel/internal/tfpb"
)

// origin is what it takes to write a loaded model again.
type origin struct {
	fsys      fs.FS
	meta      *modelfile.MetaGraph
	resources *op.Resources
	state     *modelfile.State
	variables map[*modelfile.Variable]*op.Variable
}

// write fills an empty folder with the model's own files, and a checkpoint of its present state.
func (m *Model) write(s *runnel.Scope, dir string) error {
	if m == nil {
		return status.Invalidf("the model is nil")
	}
	o := m.origin.Load()
	if o == nil {
		return errClosed
	}
	for _, name := range unchanging {
		if err := copyTree(dir, o.fsys, name); err != nil {
			return err
		}
	}
	if !o.matches(os.DirFS(dir)) {
		return status.Errorf(status.FailedPrecondition, "the files that the model was loaded from have changed or gone")
	}
	r, err := bundle.Open(o.fsys, modelfile.CheckpointPrefix)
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
	copies := o.findCopies(c, keys, objects)
	if !complete { // as in loading, the saver handles what the object graph does not reach
		if err := o.runSaver(m.runtime.Scope(s.Context()), dir, c); err != nil {
			return fmt.Errorf("running its save op: %w", err)
		}
	}
	for v, key := range keys {
		value, err := o.variables[v].Read()
		if err != nil {
			return err
		}
		defer eager.Drop(value)
		for _, key := range append(copies[v], key) {
			c[key] = []bundle.Item{{Key: key, Value: value}}
		}
	}
	return c.write(s.Context(), dir)
}

// matches reports whether fsys holds the meta graph that was loaded.
func (o *origin) matches(fsys fs.FS) bool {
	file, err := modelfile.Read(fsys)
	if err != nil {
		return false
	}
	meta, err := file.MetaGraph(append([]string{}, o.meta.Tags...))
	// The text format has no one encoding, so there the signatures stand for the whole.
	return err == nil && (bytes.Equal(meta.Encoded, o.meta.Encoded) ||
		file.Name == modelfile.TextName && slices.Equal(meta.SignatureNames(), o.meta.SignatureNames()))
}

// findCopies returns the keys under which each variable was saved a second time. A spare that equals several variables
// of its name is a copy of none, for it cannot be told which.
func (o *origin) findCopies(c contents, keys map[*modelfile.Variable]string,
	objects tfpb.Raw) map[*modelfile.Variable][]string {
	originals := map[string][]*modelfile.Variable{}
	for v, spares := range o.meta.Spares(o.state, objects) {
		for _, spare := range spares {
			if c.equal(spare, keys[v]) {
				originals[spare] = append(originals[spare], v)
			}
		}
	}
	copies := map[*modelfile.Variable][]string{}
	for spare, candidates := range originals {
		if len(candidates) == 1 {
			copies[candidates[0]] = append(copies[candidates[0]], spare)
		}
	}
	return copies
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
	saved, err := readContents(s.Context(), r)
	for key, items := range saved {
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

// equal reports whether two keys hold the same numbers.
func (c contents) equal(a, b string) bool {
	if len(c[a]) != 1 || len(c[b]) != 1 {
		return false
	}
	x, y := c[a][0].Value, c[b][0].Value
	return x.DType() != dense.String && x.Type() == y.Type() && bytes.Equal(x.Bytes(), y.Bytes())
}

// write writes the checkpoint of the model in dir.
func (c contents) write(ctx context.Context, dir string) error {
	var items []bundle.Item
	for _, key := range slices.Sorted(maps.Keys(c)) {
		items = append(items, c[key]...)
	}
	return bundle.Save(ctx, filepath.Join(dir, filepath.FromSlash(modelfile.CheckpointPrefix)), items)
}
