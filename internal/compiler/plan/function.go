// Package plan compiles graphs to flat programs and runs them.
//
// A Function is optimized once without knowing its argument shapes. From that general graph it derives a specialised
// program for each set of shapes that it is called with. All of them share the same constants, and so the same packed
// weights.
//
// Function chooses the program for a call, compile makes one of a graph, and run executes it. The only way back up is
// through op.Caller, by which a kernel or a recursive call runs another Function.
package plan

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/op"
)

// Function is a graph that is ready to run, from any number of goroutines.
type Function struct {
	source *graph.Graph
	opts   Options
	caller *caller

	needsStep bool // the graph makes resources that must end with each run

	current   atomic.Pointer[version]
	compiling chan struct{} // holds a token while a goroutine compiles
}

// New links g and checks that every op in it has a kernel. Optimizing is left to the first run.
func New(g *graph.Graph, opts Options) (*Function, error) {
	return newFunction(g, opts, newCaller(opts))
}

func newFunction(g *graph.Graph, opts Options, calls *caller) (*Function, error) {
	linked, err := graph.LinkToRead(g, opts.Library)
	if err != nil {
		return nil, err
	}
	f := &Function{source: linked, opts: opts, caller: calls, compiling: make(chan struct{}, 1)}
	if opts.Optimize.Disable&optimize.JIT == 0 {
		f.source = markCompiled(linked, linked.Attrs.Bool(mustCompile))
	}
	return f, f.survey()
}

// mustCompile marks a function, or one call of it, that must run on native kernels.
const mustCompile = "_XlaMustCompile"

// markCompiled returns a marked copy of g if it is compiled, and otherwise g with such copies of the bodies that are.
func markCompiled(g *graph.Graph, compiled bool) *graph.Graph {
	if compiled {
		g = g.Clone() // its bodies may be the library's own
		g.Walk(func(g *graph.Graph) {
			for _, n := range g.Nodes {
				n.Compiled = true
			}
		})
		return g
	}
	for _, n := range g.Nodes {
		marked, overridden := n.Attrs[mustCompile].(bool)
		for i, body := range n.Bodies {
			n.Bodies[i] = markCompiled(body, marked || !overridden && body.Attrs.Bool(mustCompile))
		}
	}
	return g
}

// survey notes what the nodes will need, and checks that each has a kernel.
func (f *Function) survey() (err error) {
	missing := map[string]bool{}
	f.source.Walk(func(g *graph.Graph) {
		for _, n := range g.Nodes {
			f.needsStep = f.needsStep || n.Is("Stack", "TensorArray", "TensorArrayV2")
			if n.Form() == graph.Plain {
				f.caller.offer(n)
			}
			switch {
			case f.opts.foreign(n):
			case n.Def == nil && n.Compiled:
				missing[n.Op+" (in a function marked "+mustCompile+", where no fallback applies)"] = true
			case n.Def == nil:
				missing[n.Op] = true
			case n.Def.Kernel != nil && n.Op != "Const" && err == nil:
				if _, cause := n.Kernel(); cause != nil {
					err = failure(cause, n, "")
				}
			}
		}
	})
	if len(missing) > 0 {
		return status.Errorf(status.NotFound, "there is no kernel for %s",
			strings.Join(slices.Sorted(maps.Keys(missing)), ", "))
	}
	return err
}

// Source returns the linked graph before optimization. It must not be changed.
func (f *Function) Source() *graph.Graph { return f.source }

// Run computes results, which must have room for every output, from args, which it only borrows. The caller gets one
// reference to each result.
func (f *Function) Run(env *op.Env, args, results []dense.Tensor) error {
	return f.Call(env, args, results, nil, nil)
}

// Call is Run with room for small results and their shapes, and with an observer, either of which may be nil.
func (f *Function) Call(env *op.Env, args, results []dense.Tensor, cell *dense.Cell, observe Observer) error {
	p, err := f.programFor(env.Context, args)
	if err != nil {
		return err
	}
	if len(results) != len(p.outputs) {
		return status.Invalidf("function %q has %d outputs, not %d", p.graph.Name, len(p.outputs), len(results))
	}
	r := startRun(env, f.opts.Env, f.caller.observedBy(observe), observe)
	if f.needsStep && env.Step == nil {
		r.env.Step = new(op.Resources)
	}
	err = r.call(p, args, results, cell)
	r.finish(env.Context, err)
	return err
}

// Optimized returns the graph that runs for arguments of the given shapes, or for any shapes if there are none.
// Declined, which may be nil, is told of each rewrite that matched in part but was not made.
func (f *Function) Optimized(shapes []op.Shape, declined func(why string)) (*graph.Graph, error) {
	ctx := context.Background()
	if err := f.lock(ctx); err != nil {
		return nil, err
	}
	defer f.unlock()
	v, err := f.refresh(ctx)
	if err != nil {
		return nil, err
	}
	var facts []op.Fact
	for _, shape := range shapes {
		facts = append(facts, op.Fact{Shape: shape})
	}
	v.leaveOpen(facts)
	settings := f.opts.settings(ctx)
	settings.Declined = declined
	return optimize.Specialize(v.general, facts, settings)
}

func (f *Function) checkArgs(args []dense.Tensor) error {
	if len(args) != len(f.source.Inputs) {
		return status.Invalidf("function %q takes %d inputs, but is given %d", f.source.Name, len(f.source.Inputs), len(args))
	}
	for i, in := range f.source.Inputs {
		dtype, shape := in.OutTypes[0], optimize.Declared(in)
		if args[i].DType() != dtype || !shape.Compatible(op.Dims(args[i].Shape()...)) {
			return status.Invalidf("input %q must be %s%s, but is %s", in.Name, dtype, shape, args[i].Type())
		}
	}
	return nil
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
	if err := f.lock(ctx); err != nil {
		return nil, err
	}
	defer f.unlock()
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

// lock waits for the turn to compile, or until ctx is done.
func (f *Function) lock(ctx context.Context) error {
	select {
	case f.compiling <- struct{}{}:
		return nil
	case <-ctx.Done():
		return team.StopWith(ctx).Err()
	}
}

func (f *Function) unlock() { <-f.compiling }
