package plan

import (
	"context"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/op"
)

// version is a function's programs for one state of its frozen variables.
type version struct {
	general  *graph.Graph
	frozen   Frozen
	programs *programCache
}

// programFor returns the program for the shapes of args. Programs for other shapes may fuse other ops, and so round
// otherwise. None of them ever stands in, so that a call gives the same bits whatever calls came before.
func (f *Function) programFor(ctx context.Context, args []dense.Tensor) (*program, error) {
	if v := f.current.Load(); v != nil && v.frozen.Fresh() {
		if p := v.programs.find(args); p != nil {
			return p, nil
		}
	}
	if err := f.checkArgs(args); err != nil {
		return nil, err
	}
	return f.compileFor(ctx, args)
}

func (f *Function) compileFor(ctx context.Context, args []dense.Tensor) (*program, error) {
	if err := f.compiling.lock(ctx); err != nil {
		return nil, err
	}
	defer f.compiling.unlock()
	v, err := f.refresh(ctx)
	if err != nil {
		return nil, err
	}
	if p := v.programs.find(args); p != nil {
		return p, nil
	}
	s := &specialisation{}
	for _, arg := range args {
		s.types = append(s.types, arg.DType())
		s.facts = append(s.facts, op.Fact{Shape: op.Dims(slices.Clone(arg.Shape())...), Held: heldShape(arg)})
	}
	v.leaveOpen(s.facts)
	g, err := optimize.Specialize(v.general, s.facts, f.opts.settings(ctx))
	if err != nil {
		return nil, err
	}
	if s.program, err = compile(g, &f.opts); err != nil {
		return nil, err
	}
	s.bytes = ownBytes(g, v.general)
	v.programs.add(args, s)
	return s.program, nil
}

// leaveOpen forgets the shapes of the arguments that do not choose the program.
func (v *version) leaveOpen(facts []op.Fact) {
	for i, open := range v.programs.open {
		if open && i < len(facts) {
			facts[i].Shape = optimize.Declared(v.general.Inputs[i])
		}
	}
}

// refresh returns the current version, after optimizing the source again if a frozen variable has changed.
func (f *Function) refresh(ctx context.Context) (*version, error) {
	v, settings := &version{}, f.opts.settings(ctx)
	if old := f.current.Load(); old != nil {
		if old.frozen.Fresh() {
			return old, nil
		}
		v.frozen = old.frozen.Thaw()
	}
	if f.opts.Freeze {
		settings.Freeze = v.frozen.Freeze
	}
	var err error
	if v.general, err = optimize.General(f.source, settings); err != nil {
		return nil, err
	}
	v.frozen.adopt()
	if f.opts.Optimize.Off() {
		v.programs = newProgramCache(slices.Repeat([]bool{true}, len(v.general.Inputs)))
	} else {
		v.programs = newProgramCache(openInputs(v.general))
	}
	f.current.Store(v)
	return v, nil
}
