package eager

import (
	"cmp"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Replayer issues the nodes of a graph on a scope, one by one. That is how a call is inlined into a trace, how a tape
// sees into it, and how its ops reach devices that no plan can.
type Replayer struct {
	Function *Function // whose library and resources the graph uses; nil for a graph that needs neither
	Each     NodeFunc
	Symbolic bool // leaves the ops that name the function's resources as ops

	depth int
	frame *activation
}

// NodeFunc issues one node for r, and reports whether its outputs are new handles. The plain one is Replayer.Issue.
type NodeFunc func(r Replayer, s *Scope, n *graph.Node, in []*tensor.Handle) ([]*tensor.Handle, bool, error)

// Detached returns r without the values of the run that it is in.
func (r Replayer) Detached() Replayer {
	r.frame = nil
	return r
}

// Find returns a value of this run or of a caller's.
func (r Replayer) Find(c graph.Capture) (*tensor.Handle, error) {
	a := r.frame
	for a != nil && a.graph.Name != c.Function {
		a = a.caller
	}
	if a != nil && a.named == nil {
		a.named = make(map[string]*graph.Node, len(a.graph.Nodes))
		for _, n := range a.graph.Nodes {
			a.named[n.Name] = n
		}
	}
	if node, index := c.Port(); a != nil && index < len(a.values[a.named[node]]) {
		return a.values[a.named[node]][index], nil
	}
	return nil, status.Errorf(status.Unimplemented, "it reads %q of the function %q, which has no value at that point",
		c.Tensor, c.Function)
}

// activation is one run of a graph, within that of its caller.
type activation struct {
	caller *activation
	graph  *graph.Graph
	values map[*graph.Node][]*tensor.Handle // of the nodes so far
	named  map[string]*graph.Node           // made on demand
}

// inline runs a call by replaying its function. The inputs are pinned.
func (s *Scope) inline(b *binding, in []*tensor.Handle, each NodeFunc) ([]*tensor.Handle, error) {
	f := b.function
	g, err := f.Graph()
	if err == nil {
		err = f.checkShapes(in)
	}
	if err != nil {
		return s.fail(b, Locate(err, b.node.Op, in))
	}
	inner := s.derive(func(d *Scope) { d.env, d.allowReleased, d.copying = f.Environment(&s.env), true, true })
	var out []*tensor.Handle
	if err := inner.undoably(func(s *Scope) (err error) {
		out, err = Replayer{Function: f, Each: each}.Run(s, g, in)
		return err
	}); err != nil {
		return s.fail(b, err)
	}
	return xslices.Map(out, inner.Alias), nil
}

// Run returns the outputs of g, which may be the very handles that it was given. The error is the first one known.
func (r Replayer) Run(s *Scope, g *graph.Graph, args []*tensor.Handle) (results []*tensor.Handle, err error) {
	values := make(map[*graph.Node][]*tensor.Handle, len(g.Nodes))
	r.frame = &activation{caller: r.frame, graph: g, values: values}
	for i, n := range g.Inputs {
		values[n] = args[i : i+1]
	}
	value := func(e graph.Edge) *tensor.Handle { return values[e.Node][e.Index] }
	var owned []*tensor.Handle
	for _, n := range g.Nodes {
		if _, isInput := values[n]; isInput {
			continue
		}
		out, fresh, failure := r.Each(r, s, n, xslices.Map(n.In, value))
		if values[n], err = out, cmp.Or(err, failure); fresh {
			owned = append(owned, out...)
		}
	}
	results = xslices.Map(g.Outputs, value)
	for _, h := range owned {
		if !slices.Contains(results, h) {
			h.Disown()
		}
	}
	return results, err
}

// Issue is the NodeFunc that issues a node as it is.
func (r Replayer) Issue(s *Scope, n *graph.Node, in []*tensor.Handle) (out []*tensor.Handle, fresh bool, err error) {
	switch {
	case n.Op == "Const":
		return []*tensor.Handle{tensor.Literal(n.Tensor("value").Retain())}, false, nil
	case n.Op == "Identity" && (n.Device == "" || n.OutTypes[0] == dense.Resource):
		return in, false, nil
	case n.Op == "NoOp":
		return nil, false, nil
	case r.Function != nil && !r.Symbolic && slices.Equal(n.OutTypes, []dense.DType{dense.Resource}) &&
		!op.IsAnonymous(n.Str("shared_name")) && !slices.ContainsFunc(in, s.notFoldable):
		// The resource is the function's own, whichever scope or later call it is used on.
		env := r.Function.Environment(&s.env)
		if values, err := n.Eval(&env, xslices.Map(in, (*tensor.Handle).Value)); err == nil {
			return []*tensor.Handle{tensor.Literal(values[0])}, false, nil
		}
	}
	if n.Device != "" || s.tracer != nil {
		s = s.derive(func(d *Scope) { d.site, d.device = n.Site, cmp.Or(s.rt.find(n.Device), s.device) })
	}
	if n.Form() == graph.Plain {
		bound := n.Node
		if s.tracer != nil && r.Function != nil && r.Function.options.Resources != nil {
			bound = r.Function.confine(bound)
		}
		b := s.rt.bindNode(bound)
		b.bodies = n.Bodies
		if n.Calls() && s.tracer == nil {
			b = r.planned(s.rt, n)
		}
		out, err = s.dispatch(b, in)
		return out, true, err
	}
	if out, err = r.control(s, n, in); err != nil {
		out, err = s.fail(&binding{node: n.Node}, status.At(err, n.Op, n.Name, ""))
	}
	return out, false, err
}

// planned binds a node as a function of its own, since only in a plan can its kernel call others.
func (r Replayer) planned(rt *Runtime, n *graph.Node) *binding {
	g := graph.OfNode(n.Node)
	g.Targets[0].Bodies = n.Bodies
	var options FunctionOptions
	if r.Function != nil {
		options = r.Function.options
	}
	b := NewFunction(g, options).bind(rt)
	b.opaque = true
	if b.scatters {
		b.noKernel = status.Errorf(status.Unimplemented, "a kernel cannot call a function that has ops on other devices")
	}
	return b
}

// notFoldable waits for h, so that the answer does not depend on timing.
func (s *Scope) notFoldable(h *tensor.Handle) bool {
	return h.Await(s.env.Context) != nil || !foldable(h)
}

// confine returns a node that reaches f's files and resources and no others, whichever graph it becomes part of.
func (f *Function) confine(n *op.Node) *op.Node {
	namesFile := n.IsEffect() && slices.Contains(n.InTypes, dense.String)
	if n.Def == nil || n.Def.Kernel == nil || !namesFile && !n.Calls() {
		return n
	}
	resources, files := f.options.Resources, f.options.Files // the node must not keep f's plans alive
	def, twin := *n.Def, n.Twin()
	def.Kernel, twin.Def = func(bound *op.Node) (op.Kernel, error) {
		kernel, err := n.Def.Kernel(bound)
		return func(c *op.Call) error {
			outer, own := c.Env, *c.Env
			defer func() { c.Env = outer }()
			own.Resources, own.Files, c.Env = resources, files, &own
			return kernel(c)
		}, err
	}, &def
	return twin
}

func (r Replayer) control(s *Scope, n *graph.Node, in []*tensor.Handle) (out []*tensor.Handle, err error) {
	if !limit.CallDepth.Allows(r.depth + 1) {
		return nil, limit.CallDepth.Exceeded("the depth of calls")
	}
	if err := cmp.Or(tensor.FirstFailure(in), s.Err()); err != nil {
		return nil, err
	}
	if n.Bodies == nil {
		if s.tracer != nil && r.depth > 0 {
			return nil, status.Errorf(status.Unimplemented, "a recursive function cannot be called under a trace")
		}
		if n, err = graph.LinkBodies(n, r.Function.options.Library); err != nil {
			return nil, err
		}
	}
	inner := r
	inner.depth++
	call := func(s *Scope, body *graph.Graph, args []*tensor.Handle) []*tensor.Handle {
		results, failure := inner.Run(s, body, args)
		err = cmp.Or(err, failure)
		return results
	}
	switch n.Form() {
	case graph.Call:
		out = call(s, n.Bodies[0], in)
	case graph.Branch:
		branches := xslices.Map(n.Bodies, func(body *graph.Graph) BranchFunc {
			return func(s *Scope) []*tensor.Handle { return call(s, body, in[1:]) }
		})
		var failure error
		out, failure = s.Branch(in[0], n.Is("Case", "StatelessCase"), branches)
		err = cmp.Or(err, failure)
	default:
		out = s.loopOver(in, invariants(n.Bodies[1]),
			func(s *Scope, vars []*tensor.Handle) *tensor.Handle { return call(s, n.Bodies[0], vars)[0] },
			func(s *Scope, vars []*tensor.Handle) []*tensor.Handle { return call(s, n.Bodies[1], vars) })
	}
	return out, cmp.Or(err, tensor.FirstFailure(out))
}

// invariants reports which variables a loop's body only passes on.
func invariants(body *graph.Graph) []bool {
	fixed := make([]bool, len(body.Inputs))
	for i, e := range body.Outputs {
		fixed[i] = e.SkipIdentities().Node == body.Inputs[i]
	}
	return fixed
}

// loopOver is Loop for a condition and body that also take the fixed variables.
func (s *Scope) loopOver(vars []*tensor.Handle, fixed []bool, cond CondFunc, body BodyFunc) []*tensor.Handle {
	varying := func(all []*tensor.Handle) (state []*tensor.Handle) {
		for i, h := range all {
			if !fixed[i] {
				state = append(state, h)
			}
		}
		return state
	}
	whole := func(state []*tensor.Handle) []*tensor.Handle {
		all := slices.Clone(vars)
		for i := range all {
			if !fixed[i] {
				all[i], state = state[0], state[1:]
			}
		}
		return all
	}
	return whole(s.Loop(varying(vars),
		func(s *Scope, state []*tensor.Handle) *tensor.Handle { return cond(s, whole(state)) },
		func(s *Scope, state []*tensor.Handle) []*tensor.Handle { return varying(body(s, whole(state))) }))
}
