package savedmodel

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"runtime"
	"slices"
	"sync"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/model/saved"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/grant"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// Option changes what [Load] loads, or where.
type Option func(*options)

type options struct {
	tags, signatures []string
	runtime          *runnel.Runtime
	granted          op.Files // beyond the model's own files
}

// WithTags picks the meta graph that has exactly these tags. Most models have only one, and need no tags. Among
// several, the default is the one tagged only "serve", or else the only one tagged "serve" but not "gpu" or "tpu".
func WithTags(tags ...string) Option {
	return func(o *options) { o.tags = append([]string{}, tags...) }
}

// WithSignatures loads only the named signatures, and the variables that they use. The others may lack kernels.
func WithSignatures(names ...string) Option {
	return func(o *options) { o.signatures = slices.Compact(slices.Sorted(slices.Values(names))) }
}

// WithRuntime runs the model on rt, with its options, instead of on a default runtime of its own. The model's variables
// and functions still belong to the model alone.
func WithRuntime(rt *runnel.Runtime) Option { return func(o *options) { o.runtime = rt } }

// WithFiles grants the model's ops more files than its own, which they can always read and which come first.
func WithFiles(access runnel.FileAccess) Option {
	return func(o *options) { o.granted = grant.Access(access).Files() }
}

// Load reads the SavedModel at the root of fsys, restores its variables and runs its init op. It checks every
// signature and the whole checkpoint. Afterwards only [Save] and ops that read assets use fsys, and nothing uses ctx.
//
// The model is that of one save, even if the folder is replaced meanwhile or later. No link leads out of the folder,
// except into the store of a cache whose files are all links.
func Load(ctx context.Context, fsys fs.FS, opts ...Option) (*Model, error) {
	if ctx == nil {
		return nil, status.Nil("context")
	}
	if fsys == nil {
		return nil, status.Invalidf("loading a model: the file system is nil")
	}
	l := loader{resources: new(op.Resources)}
	if err := status.Apply(&l.options, opts); err != nil {
		return nil, err
	}
	if l.runtime == nil {
		l.runtime = runnel.New()
	}
	m, err := l.load(ctx, fsys)
	if err != nil {
		return nil, fmt.Errorf("loading %s: %w", cmp.Or(saved.Folder(fsys), "a model"), err)
	}
	return m, nil
}

// loader holds what the steps of one Load share.
type loader struct {
	options
	files      *saved.Snapshot
	file       *saved.File
	meta       *saved.MetaGraph
	resources  *op.Resources
	cuts       []graphdef.Cut // of every signature, and the init op
	unrestored []*op.Variable // the init op's own
}

func (l *loader) load(ctx context.Context, fsys fs.FS) (m *Model, err error) {
	defer status.Catch(&err)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if l.files, err = saved.Open(fsys); err != nil {
		return nil, err
	}
	defer func() {
		if m == nil {
			l.files.Close()
		}
	}()
	defer runtime.KeepAlive(headroom(l.files))
	if l.file, l.meta, err = l.files.Read(l.tags); err != nil {
		return nil, err
	}
	m = &Model{runtime: l.runtime, tags: l.meta.Tags}
	var state *saved.State
	if m.signatures, err = l.findSignatures(); err == nil {
		state, err = l.meta.State(l.cuts...)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", l.file.Name, err)
	}

	// Reading the checkpoint and importing the graphs take about as long as each other, so they run side by side.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var restoring sync.WaitGroup
	var restoreErr error
	restoring.Go(func() {
		defer status.Catch(&restoreErr)
		restoreErr = l.restore(ctx, m, state)
	})
	if err = l.compileSignatures(m.signatures); err != nil {
		err = fmt.Errorf("%s: %w", l.file.Name, err)
		cancel()
	}
	restoring.Wait()
	if err := cmp.Or(err, restoreErr); err != nil {
		return nil, err
	}
	if err := l.run(ctx, l.meta.Init()); err != nil {
		return nil, err
	}
	l.meta.MarkAssets(l.files, l.unrestored)
	return m, nil
}

// findSignatures returns the wanted signatures without their functions, and sets l.cuts.
func (l *loader) findSignatures() ([]*Signature, error) {
	if l.signatures == nil {
		l.signatures = l.meta.SignatureNames()
	}
	signatures := make([]*Signature, len(l.signatures))
	for i, name := range l.signatures {
		def, err := l.meta.Signature(name)
		if err != nil {
			return nil, err
		}
		signatures[i], l.cuts = newSignature(l.runtime, def), append(l.cuts, def.Cut)
	}
	l.cuts = append(l.cuts, l.meta.Init())
	return signatures, nil
}

func (l *loader) compileSignatures(signatures []*Signature) error {
	for i, s := range signatures {
		f, err := l.compile(l.cuts[i], s.inputs)
		if err != nil {
			return err
		}
		s.function.Store(f)
	}
	return nil
}

// compile returns a cut as a function of the model, once it is sure that the runtime can run it.
func (l *loader) compile(c graphdef.Cut, inputs []saved.Port) (*eager.Function, error) {
	rt := (*eager.Runtime)(l.runtime)
	g, err := l.meta.Source.Import(c)
	if err == nil {
		for _, p := range inputs {
			g.Inputs[p.Index].Name = p.Name
		}
		f := eager.NewFunction(g, eager.FunctionOptions{
			Library: l.meta.Source, Resources: l.resources, Files: grant.Both(grant.Read{FS: l.files}, l.granted),
			Freeze: len(c.Fetches) > 0,
		})
		if _, err = f.Plan(rt); err == nil {
			return f, nil
		}
	}
	if rt.Config().Fallback == nil { // the first failure may be one missing op of many
		cuts := l.cuts
		if !slices.ContainsFunc(cuts, func(other graphdef.Cut) bool { return other.Name == c.Name }) {
			cuts = []graphdef.Cut{c}
		}
		if missing, _ := saved.FindMissing(l.meta.Source, cuts...); len(missing) > 0 {
			return nil, missing.Err()
		}
	}
	return nil, fmt.Errorf("%s: %w", c.Name, err)
}

// run runs a cut once, for its effects.
func (l *loader) run(ctx context.Context, c graphdef.Cut) error {
	if len(c.Targets) == 0 {
		return nil
	}
	f, err := l.compile(c, nil)
	if err != nil {
		return err
	}
	if _, err := (*eager.Scope)(l.runtime.Scope(ctx)).Call(f); err != nil {
		return fmt.Errorf("running its %s: %w", c.Name, err)
	}
	return nil
}
