package lower

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// scope holds the values of one graph's edges.
type scope map[graph.Edge]*value

func (l *lowering) edge(values scope, e graph.Edge) *value {
	switch {
	case values[e] != nil:
	case e.Node.Op == "Const":
		values[e] = l.constant(e.Node.Tensor("value"))
	default:
		values[e] = l.parameter(Slot{Edge: e})
	}
	return values[e]
}

func (l *lowering) visit(values scope, n *graph.Node) {
	in := xslices.Map(n.In, func(e graph.Edge) *value { return l.edge(values, e) })
	for i, v := range l.node(n, in) {
		values[n.Out(i)] = v
	}
}

func (l *lowering) node(n *graph.Node, in []*value) []*value {
	switch {
	case n.Form() != graph.Plain:
		return l.control(n, in)
	case forwards(n.Node):
		return in
	case !Supports(n.Node):
		decline("it has no lowering to StableHLO")
	case OnHost(n):
		decline("it asks for the CPU")
	}
	op.Must(n.Kernel()) // checks the attributes
	c, r := &call{lowering: l, n: n, in: in}, rules[n.Op]
	c.infer(r.steers)
	out := c.fold(r.lower == nil)
	if out == nil {
		out = c.apply(r)
	}
	step := Step{Node: n, Folded: len(out) > 0 && !slices.ContainsFunc(out, isUnknown)}
	if !step.Folded {
		step.FLOPs = FLOPs(n.Node, typesOf(in), typesOf(out))
	}
	l.part.Steps = append(l.part.Steps, step)
	return out
}

func init() {
	defineAll(rule{lower: func(c *call) []*value {
		c.require(c.in[0])
		return nil
	}}, "Assert")
}

// control lowers a call, a branch or a loop. Whatever is wrong inside one declines it, since that may never run.
func (l *lowering) control(n *graph.Node, in []*value) (out []*value) {
	err := l.attempt(func() {
		switch {
		case n.Form() == graph.Call:
			out = l.inline(n.Bodies[0], in)
		case n.Form() == graph.Loop:
			out = l.loop(n, in)
		case in[0].known.Valid():
			out = l.inline(n.Bodies[op.Must(n.Choose(in[0].known))], in[1:])
		default:
			out = l.branch(n, in[0], in[1:])
		}
	})
	if err != nil {
		decline("%v", err)
	}
	l.part.Steps = append(l.part.Steps, Step{Node: n})
	return out
}

func (l *lowering) inline(g *graph.Graph, args []*value) []*value {
	values := scope{}
	for i, n := range g.Inputs {
		values[n.Out(0)] = args[i]
	}
	for _, n := range g.Nodes {
		if !n.Is("Const", "Placeholder") {
			l.visit(values, n)
		}
	}
	return xslices.Map(g.Outputs, func(e graph.Edge) *value { return l.edge(values, e) })
}

// rehearse lowers a body only to learn the types of its results, and the cells that it changes.
func (l *lowering) rehearse(body *graph.Graph, args []*value) (results []Type, cells []*cell) {
	defer l.checkpoint()()
	before := l.written
	l.nested++
	return typesOf(l.inline(body, args)), l.changed(before)
}

// enclosed is region for ops that may change cells, which it restores.
func (l *lowering) enclosed(params []Type, body func(args []*value) []*value) string {
	before := l.written
	l.nested++
	text := l.region(params, body)
	l.nested, l.written = l.nested-1, before
	return text
}

func truth(v *value) *value {
	if v.rank() > 0 {
		return v.b.constant(dense.Scalar(v.count() > 0))
	}
	return v.as(dense.Bool)
}

func sameTypes(values []*value, want []Type) []*value {
	if !slices.EqualFunc(typesOf(values), want, Type.Equal) {
		decline("the shapes of its results depend on the path taken")
	}
	return values
}

// settle writes the last values to the cells, and returns the others.
func (l *lowering) settle(values []*value, cells []*cell) []*value {
	n := len(values) - len(cells)
	for i, c := range cells {
		l.write(c, values[n+i])
	}
	return values[:n]
}

func (l *lowering) branch(n *graph.Node, selector *value, args []*value) []*value {
	var types []Type
	var cells []*cell
	for _, body := range n.Bodies {
		results, changed := l.rehearse(body, args)
		types = results
		cells = append(cells, slices.DeleteFunc(changed, func(c *cell) bool { return slices.Contains(cells, c) })...)
	}
	types = append(types, typesOf(xslices.Map(cells, l.read))...)
	if len(types) == 0 {
		return nil
	}
	if n.Is("If", "StatelessIf") {
		selector = truth(selector).not().as(dense.Int32)
	}
	regions := xslices.Map(n.Bodies, func(body *graph.Graph) string {
		return l.enclosed(nil, func([]*value) []*value {
			results := l.inline(body, args)
			return sameTypes(append(results, xslices.Map(cells, l.read)...), types)
		})
	})
	return l.settle(l.emitAll("case", types, regions, "", selector.reshape()), cells)
}

// loop carries the values that the body changes, and then the cells. The rest stay visible from outside, so that
// constants among them can steer.
func (l *lowering) loop(n *graph.Node, in []*value) []*value {
	cond, body := n.Bodies[0], n.Bodies[1]
	carried := slices.DeleteFunc(span(0, len(in)), func(i int) bool {
		return body.Outputs[i].SkipIdentities().Node == body.Inputs[i]
	})
	merged := func(state []*value) []*value {
		all := slices.Clone(in)
		for j, i := range carried {
			all[i] = state[j]
		}
		return all
	}
	results, cells := l.rehearse(body, merged(xslices.Map(carried, func(i int) *value {
		if in[i].blank != nil {
			return in[i]
		}
		return l.fresh(in[i].Type)
	})))
	initial := append(xslices.Map(carried, func(i int) *value {
		if in[i].blank != nil && results[i].List {
			return asList(l.full(results[i], 0))
		}
		return in[i]
	}), xslices.Map(cells, l.read)...)
	types := typesOf(initial)
	regions := []string{
		l.enclosed(types, func(state []*value) []*value {
			args := merged(l.settle(state, cells))
			before := l.written
			more := truth(l.inline(cond, args)[0])
			if len(l.changed(before)) > 0 {
				decline("its condition has effects")
			}
			return []*value{more}
		}),
		l.enclosed(types, func(state []*value) []*value {
			next := l.inline(body, merged(l.settle(state, cells)))
			return sameTypes(append(xslices.Map(carried, func(i int) *value {
				return next[i]
			}), xslices.Map(cells, l.read)...), types)
		}),
	}
	return merged(l.settle(l.emitAll("while", types, regions, "", initial...), cells))
}
