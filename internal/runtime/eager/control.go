package eager

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// The Go functions that control flow is made of. Eagerly they are simply called; under a trace each becomes a graph.
type (
	// BranchFunc is one arm of a Branch.
	BranchFunc func(*Scope) []*tensor.Handle
	// CondFunc says whether a Loop goes on.
	CondFunc func(s *Scope, state []*tensor.Handle) *tensor.Handle
	// BodyFunc returns the next state of a Loop.
	BodyFunc func(s *Scope, state []*tensor.Handle) []*tensor.Handle
)

// Truth waits for a condition and reads it as If and While do.
func (s *Scope) Truth(h *tensor.Handle) (bool, error) {
	i, err := s.pick(h, false, 2)
	return i == 0, err
}

// pick waits for a selector, and returns the index of the branch that it selects.
func (s *Scope) pick(selector *tensor.Handle, indexed bool, branches int) (int, error) {
	if err := cmp.Or(s.Err(), selector.Await(s.env.Context)); err != nil {
		return 0, err
	}
	t, known := selector.Constant()
	if !known || !s.lenient {
		var err error
		if t, err = selector.Host(s.env.Context); err != nil {
			return 0, err
		}
		defer tensor.Drop(t)
	}
	switch {
	case !indexed && graph.Truth(t):
		return 0, nil
	case !indexed:
		return 1, nil
	case t.Rank() != 0 || t.DType() != dense.Int32:
		return 0, status.Invalidf("a branch index must be an int32 scalar, but is %s", t.Type())
	case t.Int(0) < 0:
		return branches - 1, nil
	}
	return min(t.Int(0), branches-1), nil
}

// Branch runs one of the branches: by the truth of the selector, or by its value if indexed is set. It may return nil
// with an error, if no branch got as far as to say how many results there are.
func (s *Scope) Branch(selector *tensor.Handle, indexed bool, branches []BranchFunc) ([]*tensor.Handle, error) {
	if !selector.Symbolic() || s.trace == nil || s.err != nil {
		i, err := s.pick(selector, indexed, len(branches))
		if err != nil {
			return nil, err
		}
		return branches[i](s), nil
	}
	bodies := make([]*traced, len(branches))
	for i, branch := range branches {
		bodies[i] = s.traceBody("branch", s.depth+1, func(s *Scope) []*tensor.Handle { return xslices.Map(branch(s), s.single) })
		if err := cmp.Or(bodies[i].failed, tensor.FirstFailure(bodies[i].results)); err != nil {
			return nil, err
		}
		if a, b := tensor.DTypes(bodies[0].results), tensor.DTypes(bodies[i].results); !slices.Equal(a, b) {
			return nil, status.Invalidf("the branches return different dtypes: %v and %v", a, b)
		}
	}
	in := append([]*tensor.Handle{selector}, shareCaptures(0, bodies...)...)
	graphs := xslices.Map(bodies, func(f *traced) *graph.Graph { return f.graph })
	if s.noteStrays(in); s.watches(in[1:]) {
		return s.tapedBranch(in, indexed, graphs)
	}
	shapes := xslices.Map(graphs[0].Outputs, graph.Edge.Shape)
	for _, g := range graphs[1:] {
		for i, e := range g.Outputs {
			shapes[i] = shapes[i].Relax(e.Shape())
		}
	}
	name, attrs := "If", op.Attrs{"then_branch": nameOf(graphs[0]), "else_branch": nameOf(graphs[len(graphs)-1])}
	if indexed {
		name, attrs = "Case", op.Attrs{"branches": xslices.Map(graphs, nameOf)}
	}
	attrs["Tout"] = graph.Types(graphs[0].Outputs)
	return s.addControl(name, attrs, in, graphs, shapes)
}

// single returns h as one edge of a graph.
func (s *Scope) single(h *tensor.Handle) *tensor.Handle {
	if IsPacked(h) {
		return tensor.Failed(h.DType(), errPackedControl)
	}
	return s.densify(h)
}

func nameOf(g *graph.Graph) op.Func { return op.Func{Name: g.Name} }

// shareCaptures gives graphs that each have args arguments one list of captures, and returns it.
func shareCaptures(args int, bodies ...*traced) (all []*tensor.Handle) {
	position := map[uint64]int{}
	for _, f := range bodies {
		for _, h := range f.captures {
			if _, ok := position[h.ID()]; !ok {
				position[h.ID()] = len(all)
				all = append(all, h)
			}
		}
	}
	for _, f := range bodies {
		g, inputs := f.graph, make([]*graph.Node, len(all))
		for i, h := range f.captures {
			inputs[position[h.ID()]] = g.Inputs[args+i]
		}
		for i, h := range all {
			if inputs[i] == nil {
				inputs[i] = g.AddInput("unused_"+strconv.Itoa(i), h.DType(), op.Shape{}).Node
			}
		}
		g.Inputs, f.captures = append(g.Inputs[:args], inputs...), all
	}
	return all
}

// addControl appends a node that runs other graphs.
func (s *Scope) addControl(
	name string, attrs op.Attrs, in []*tensor.Handle, bodies []*graph.Graph, shapes []op.Shape,
) ([]*tensor.Handle, error) {
	if !slices.ContainsFunc(bodies, func(g *graph.Graph) bool { return g.Effect() != op.NoEffect }) {
		name = "Stateless" + name
	}
	attrs["output_shapes"] = shapes
	bound, err := op.Bind(name, attrs, tensor.DTypes(in))
	if err != nil {
		return nil, err
	}
	out, err := s.trace.addNode(s, bound, in, func(n *graph.Node) error {
		n.Bodies = bodies
		for i, shape := range shapes {
			n.Facts[i].Shape = shape
		}
		return nil
	})
	s.inherited(&binding{node: bound}, in).Mark(out)
	return out, err
}

// Loop replaces the state by the body's results for as long as the condition holds, and returns the last state. Under
// a trace, the body is traced again if it changes a shape, with that size left open.
func (s *Scope) Loop(state []*tensor.Handle, cond CondFunc, body BodyFunc) []*tensor.Handle {
	run := s.runLoop
	if s.trace != nil {
		run = s.traceLoop
	}
	out, err := run(xslices.Map(state, s.densify), cond, body)
	if err != nil {
		err = locate(err, "While", state, callSite())
		s.effectFailed(err)
		return tensor.FailAll(state, err)
	}
	return out
}

func (s *Scope) runLoop(state []*tensor.Handle, cond CondFunc, body BodyFunc) ([]*tensor.Handle, error) {
	for {
		if err := tensor.FirstFailure(state); err != nil {
			return nil, err
		}
		if more, err := s.Truth(cond(s, slices.Clone(state))); !more || err != nil {
			return state, err
		}
		next := body(s, slices.Clone(state))
		if err := checkNext(state, next); err != nil {
			return nil, err
		}
		state = next
	}
}

func checkNext(state, next []*tensor.Handle) error {
	if err := tensor.FirstFailure(next); err != nil {
		return err
	}
	if a, b := tensor.DTypes(state), tensor.DTypes(next); !slices.Equal(a, b) {
		return status.Invalidf("the body takes %v but returns %v", a, b)
	}
	return nil
}

func (s *Scope) traceLoop(state []*tensor.Handle, cond CondFunc, body BodyFunc) ([]*tensor.Handle, error) {
	if err := cmp.Or(tensor.FirstFailure(state), s.Err()); err != nil {
		return nil, err
	}
	shapes := xslices.Map(state, (*tensor.Handle).Shape)
	trace := func(name string, f BodyFunc) *traced {
		return s.traceBody(name, s.depth+1, func(s *Scope) []*tensor.Handle {
			args := make([]*tensor.Handle, len(state))
			for i, h := range state {
				args[i] = s.trace.arg(h.DType(), op.Fact{Shape: shapes[i]})
			}
			return xslices.Map(f(s, args), s.single)
		})
	}
	var step *traced
	for changed := true; changed; {
		step, changed = trace("body", body), false
		if err := cmp.Or(step.failed, checkNext(state, step.results)); err != nil {
			return nil, err
		}
		for i, h := range step.results {
			relaxed := shapes[i].Relax(h.Shape())
			shapes[i], changed = relaxed, changed || !relaxed.Equal(shapes[i])
		}
	}
	test := trace("cond", func(s *Scope, args []*tensor.Handle) []*tensor.Handle { return []*tensor.Handle{cond(s, args)} })
	if err := cmp.Or(test.failed, tensor.FirstFailure(test.results)); err != nil {
		return nil, err
	}
	in := slices.Concat(state, shareCaptures(len(state), test, step))
	for i, n := range step.graph.Inputs[len(state):] {
		step.graph.Outputs = append(step.graph.Outputs, n.Out(0))
		shapes = append(shapes, in[len(state)+i].Shape())
	}
	if s.noteStrays(in); s.watches(in) {
		return s.tapedLoop(in, len(state), test.graph, step.graph)
	}
	attrs := op.Attrs{"cond": nameOf(test.graph), "body": nameOf(step.graph)}
	out, err := s.addControl("While", attrs, in, []*graph.Graph{test.graph, step.graph}, shapes)
	if err != nil {
		return nil, err
	}
	return out[:len(state)], nil
}
