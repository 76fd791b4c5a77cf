package trace

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Control is a branch or a loop whose bodies have been traced, and which is in no graph yet.
type Control struct {
	Inputs []*tensor.Handle // the selector or the state, and then what the bodies capture
	Bodies []*graph.Graph   // the branches, or the condition and the body

	op      string
	shapes  []op.Shape // of the outputs
	results int        // the outputs that are not just captures passed on
}

// Branch implements eager.Recorder.
func (*tracer) Branch(
	s *eager.Scope, selector *tensor.Handle, indexed bool, branches []eager.BranchFunc,
) ([]*tensor.Handle, error) {
	c, err := Branch(s, selector, indexed, branches)
	if err != nil {
		return nil, err
	}
	return c.Emit(s)
}

// Loop implements eager.Recorder.
func (*tracer) Loop(
	s *eager.Scope, state []*tensor.Handle, cond eager.CondFunc, body eager.BodyFunc,
) ([]*tensor.Handle, error) {
	c, err := Loop(s, state, cond, body)
	if err != nil {
		return nil, err
	}
	return c.Emit(s)
}

// Emit appends c to the scope's graph, unseen by its tapes, and returns the results.
func (c *Control) Emit(s *eager.Scope) ([]*tensor.Handle, error) {
	name := c.op
	if !slices.ContainsFunc(c.Bodies, func(g *graph.Graph) bool { return g.Effect() != op.NoEffect }) {
		name = "Stateless" + name
	}
	attrs, err := graph.ControlAttrs(name, c.Bodies)
	if err != nil {
		return nil, err
	}
	attrs["output_shapes"] = c.shapes
	bound, err := op.Bind(name, attrs, tensor.DTypes(c.Inputs))
	if err != nil {
		return nil, err
	}
	out, err := tracerOf(s).add(s, bound, c.Inputs, func(n *graph.Node) error {
		n.Bodies = c.Bodies
		for i, shape := range c.shapes {
			n.Facts[i].Shape = shape
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return out[:c.results], nil
}

// Branch traces each of the branches.
func Branch(s *eager.Scope, selector *tensor.Handle, indexed bool, branches []eager.BranchFunc) (*Control, error) {
	bodies := make([]*Trace, len(branches))
	for i, branch := range branches {
		bodies[i] = enclose(s, "branch", func(s *eager.Scope) []*tensor.Handle { return single(s, branch(s)) })
		if err := bodies[i].Failure(); err != nil {
			return nil, err
		}
		if a, b := tensor.DTypes(bodies[0].Results), tensor.DTypes(bodies[i].Results); !slices.Equal(a, b) {
			return nil, status.Invalidf("the branches return different dtypes: %v and %v", a, b)
		}
	}
	in := append([]*tensor.Handle{selector}, shareCaptures(0, bodies...)...)
	graphs := xslices.Map(bodies, func(f *Trace) *graph.Graph { return f.Graph })
	shapes := xslices.Map(graphs[0].Outputs, graph.Edge.Shape)
	for _, g := range graphs[1:] {
		for i, e := range g.Outputs {
			shapes[i] = shapes[i].Relax(e.Shape())
		}
	}
	name := "If"
	if indexed {
		name = "Case"
	}
	return &Control{in, graphs, name, shapes, len(shapes)}, nil
}

// Loop traces the condition, and the body until no shape changes.
func Loop(s *eager.Scope, state []*tensor.Handle, cond eager.CondFunc, body eager.BodyFunc) (*Control, error) {
	if err := cmp.Or(tensor.FirstFailure(state), s.Err()); err != nil {
		return nil, err
	}
	shapes := xslices.Map(state, (*tensor.Handle).Shape)
	trace := func(name string, f eager.BodyFunc) *Trace {
		return enclose(s, name, func(s *eager.Scope) []*tensor.Handle {
			args := make([]*tensor.Handle, len(state))
			for i, h := range state {
				args[i] = Arg(s, h.DType(), op.Fact{Shape: shapes[i]})
			}
			return single(s, f(s, args))
		})
	}
	var step *Trace
	for changed := true; changed; {
		step, changed = trace("body", body), false
		if err := cmp.Or(step.Failed, eager.CheckNext(state, step.Results)); err != nil {
			return nil, err
		}
		for i, h := range step.Results {
			relaxed := shapes[i].Relax(h.Shape())
			shapes[i], changed = relaxed, changed || !relaxed.Equal(shapes[i])
		}
	}
	test := trace("cond", func(s *eager.Scope, args []*tensor.Handle) []*tensor.Handle {
		return []*tensor.Handle{cond(s, args)}
	})
	if err := test.Failure(); err != nil {
		return nil, err
	}
	in := slices.Concat(state, shareCaptures(len(state), test, step))
	for i, n := range step.Graph.Inputs[len(state):] {
		step.Graph.Outputs = append(step.Graph.Outputs, n.Out(0))
		shapes = append(shapes, in[len(state)+i].Shape())
	}
	return &Control{in, []*graph.Graph{test.Graph, step.Graph}, "While", shapes, len(state)}, nil
}

// single returns each result as one edge of a graph.
func single(s *eager.Scope, results []*tensor.Handle) []*tensor.Handle {
	return xslices.Map(results, func(h *tensor.Handle) *tensor.Handle {
		if eager.IsPacked(h) {
			return tensor.Failed(h.DType(), errPackedControl)
		}
		return s.Densify(h)
	})
}

// shareCaptures gives graphs that each have args arguments one list of captures, and returns it.
func shareCaptures(args int, bodies ...*Trace) (all []*tensor.Handle) {
	position := map[uint64]int{}
	for _, f := range bodies {
		for _, h := range f.Captures {
			if _, ok := position[h.ID()]; !ok {
				position[h.ID()] = len(all)
				all = append(all, h)
			}
		}
	}
	for _, f := range bodies {
		g, inputs := f.Graph, make([]*graph.Node, len(all))
		for i, h := range f.Captures {
			inputs[position[h.ID()]] = g.Inputs[args+i]
		}
		for i, h := range all {
			if inputs[i] == nil {
				inputs[i] = g.AddInput("unused_"+strconv.Itoa(i), h.DType(), op.Shape{}).Node
			}
		}
		g.Inputs, f.Captures = append(g.Inputs[:args], inputs...), all
	}
	return all
}
