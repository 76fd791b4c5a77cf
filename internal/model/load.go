package model

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"runtime"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/grant"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// Load reads a model as Read does, compiles its signatures, restores its variables and runs its init programs.
func Load(ctx context.Context, fsys fs.FS, name string, options *Options) (*Model, error) {
	defer runtime.KeepAlive(options) // for its headroom
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	m, err := Read(fsys, name, options)
	if err != nil {
		return nil, err
	}
	m.Runtime, m.Resources = options.Runtime, cmp.Or(m.Resources, new(op.Resources))
	closeFiles, resources := m.Close, m.Resources
	m.Close = func() {
		closeFiles()
		_ = resources.Close() // what a device fails to give back is left to the collector
	}
	if err := (loader{m, grant.Both(grant.Read{FS: m.Files}, options.Files)}).load(ctx); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

type loader struct {
	*Model
	granted op.Files
}

func (l loader) load(ctx context.Context) (err error) {
	defer status.Catch(&err)

	// Reading the weights and importing the graphs take about as long as each other, so they run side by side.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	run := func(p Program) error { return l.run(ctx, p) }
	var restoring sync.WaitGroup
	var restoreErr error
	if l.Restore != nil {
		restoring.Go(func() {
			defer status.Catch(&restoreErr)
			restoreErr = l.Restore(ctx, run)
		})
	}
	for _, s := range l.Signatures {
		if s.Function, err = l.compile(s.Program, s.Inputs, l.Programs()); err != nil {
			err = fmt.Errorf("%s: %w", l.File, err)
			cancel()
			break
		}
	}
	restoring.Wait()
	if err := cmp.Or(err, restoreErr); err != nil {
		return err
	}

	var restored, unrestored []Variable
	for _, v := range l.Variables {
		if v.Live = eager.WrapVariable(v.Resource); v.Resource.Initialized() {
			restored = append(restored, v)
		} else {
			unrestored = append(unrestored, v)
		}
	}
	l.Variables = restored
	for _, p := range l.Init {
		if err := run(p); err != nil {
			return err
		}
	}
	for _, v := range unrestored {
		if name, err := AssetPath(v.Resource); err == nil && l.Assets[name] {
			v.Resource.AssetIn = l.Files
		}
	}
	return nil
}

// Programs returns those of the signatures, and then the init programs.
func (m *Model) Programs() []Program {
	return append(xslices.Map(m.Signatures, func(s *Signature) Program { return s.Program }), m.Init...)
}

// compile returns a program as a function of the model, once it is sure that the runtime can run it. If ops are
// missing, the error lists all that some programs lack.
func (l loader) compile(p Program, inputs []Port, programs []Program) (*eager.Function, error) {
	g, err := p.Graph()
	if err == nil {
		for _, in := range inputs {
			g.Inputs[in.Index].Name = in.Name
		}
		f := eager.NewFunction(g, eager.FunctionOptions{
			Library: l.Library, Resources: l.Resources, Files: l.granted, Freeze: len(g.Outputs) > 0,
		})
		if _, err = f.Plan(l.Runtime); err == nil {
			return f, nil
		}
	}
	if l.Runtime.Config().Fallback == nil {
		if missing, _ := FindMissing(programs...); len(missing) > 0 {
			return nil, missing.Err()
		}
	}
	return nil, fmt.Errorf("%s: %w", p.Name, err)
}

// run runs a program once, for its effects.
func (l loader) run(ctx context.Context, p Program) error {
	f, err := l.compile(p, nil, []Program{p})
	if err != nil {
		return err
	}
	if _, err := l.Runtime.Scope(ctx).Call(f); err != nil {
		return fmt.Errorf("running its %s: %w", p.Name, err)
	}
	return nil
}
