package offload

import (
	"time"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/stablehlo/lower"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// run is one request. Its methods borrow their arguments, and return results with a reference for the caller.
type run struct {
	*Handler
	program *program
	request *eager.Request
	env     *op.Env
}

func (r *run) call(args []*tensor) ([]*tensor, error) {
	g := r.program.graph
	for i, n := range g.Inputs {
		if want := optimize.Declared(n); !want.Compatible(op.Dims(args[i].Dims...)) {
			return nil, status.Invalidf("input %q must have shape %s, but has %s", n.Name, want,
				op.Dims(args[i].Dims...))
		}
	}
	if !r.program.hostOnly {
		return r.body(g, args)
	}
	if !r.rt.Config().SoftPlacement {
		return nil, r.refusal("it is recursive, or has Switch nodes or a kernel that calls functions")
	}
	plan, err := r.request.Function.Plan(r.rt)
	if err != nil {
		return nil, err
	}
	return r.native(args, func(in []dense.Tensor) ([]dense.Tensor, error) {
		out := make([]dense.Tensor, len(g.Outputs))
		return out, plan.Call(r.env, in, out, nil,
			func(n *graph.Node, _ []dense.Tensor, start time.Time, _ time.Duration) {
				r.observe(lower.Step{Node: n}, true, start)
			})
	})
}

func (r *run) refusal(reason any) error {
	return status.Errorf(status.NotFound, "%s cannot run it: %v; soft placement would use the CPU",
		r.request.Device.Name(), reason)
}

// observe reports a step. An eager op that stayed on the device needs none, since the runtime reports that itself.
func (r *run) observe(step lower.Step, onHost bool, start time.Time) {
	if r.request.Observe != nil && (onHost || r.request.Function != nil) {
		r.request.Observe(eager.Step{
			Op: step.Node.Op, Node: step.Node.Name, OnHost: onHost, FLOPs: step.FLOPs, Start: start,
			Duration: time.Since(start),
		})
	}
}

func (r *run) fetch(t *tensor) (dense.Tensor, error) { return t.Fetch(r.env.Context) }

func (r *run) native(args []*tensor, compute func([]dense.Tensor) ([]dense.Tensor, error)) ([]*tensor, error) {
	in, err := xslices.TryMap(args, r.fetch)
	if err != nil {
		return nil, err
	}
	out, err := compute(in)
	if err != nil {
		return nil, err
	}
	return xslices.Map(out, onHost), nil
}

// frame is one run of one graph. It holds a reference to each value, and is the lower.Source of its parts.
type frame struct {
	*run
	graph  *graph.Graph
	values map[graph.Edge]*tensor
}

func (r *run) body(g *graph.Graph, args []*tensor) ([]*tensor, error) {
	f := &frame{r, g, make(map[graph.Edge]*tensor, len(args)+len(g.Outputs))}
	defer func() {
		for _, t := range f.values {
			t.Free()
		}
	}()
	for i, n := range g.Inputs {
		f.values[n.Out(0)] = args[i].retain()
	}
	for at := 0; at < len(g.Nodes); {
		if given(g.Nodes[at]) {
			at++
			continue
		}
		if err := team.StopWith(r.env.Context).Err(); err != nil {
			return nil, err
		}
		p := f.partAt(at)
		if err := f.advance(at, p); err != nil {
			return nil, err
		}
		at = max(p.End, at+1)
	}
	return xslices.Map(xslices.Map(g.Outputs, f.edge), (*tensor).retain), nil
}

func given(n *graph.Node) bool { return n.Op == "Const" || n.Op == "Placeholder" }

func (f *frame) edge(e graph.Edge) *tensor {
	if e.Node.Op == "Const" {
		return f.program.constant(e.Node.Tensor("value"))
	}
	return f.values[e]
}

// advance runs a part, or if that is empty the node that it stops at.
func (f *frame) advance(start int, p *part) error {
	n := f.graph.Nodes[start]
	if p.End > start {
		passed, err := f.launch(p)
		for _, n := range f.graph.Nodes[start:p.End] {
			if err != nil || passed {
				break
			} else if !given(n) {
				err = f.onHost(n)
			}
		}
		return err
	}
	switch code := status.CodeOf(p.Stop); {
	case n.Form() != graph.Plain || usesHostObjects(n.Node) || lower.OnHost(n) || f.rt.Config().SoftPlacement:
		return f.onHost(n)
	case code == status.Unimplemented || code == status.Internal:
		return locate(f.refusal(p.Stop), n)
	}
	return locate(p.Stop, n)
}

// locate names the node of a function at which err arose. The runtime does so for an eager op.
func locate(err error, n *graph.Node) error {
	if n.Name == "" {
		return err
	}
	return status.At(err, n.Op, n.Name, "")
}

// onHost runs a node's kernel, or drives its bodies, whose nodes go to the device again.
func (f *frame) onHost(n *graph.Node) (err error) {
	start, in := time.Now(), xslices.Map(n.In, f.edge)
	var out []*tensor
	if n.Form() == graph.Plain {
		out, err = f.native(in, func(in []dense.Tensor) ([]dense.Tensor, error) { return n.Eval(f.env, in) })
	} else {
		out, err = graph.Driver[*tensor]{
			Call:  func(i int, args []*tensor) ([]*tensor, error) { return f.body(n.Bodies[i], args) },
			Fetch: f.fetch, Retain: (*tensor).retain, Release: freeAll,
		}.Run(f.env.Context, n, in)
	}
	if err != nil {
		return locate(err, n)
	}
	for i, t := range out {
		f.values[n.Out(i)] = t
	}
	if f.request.Observe != nil {
		typeOf := func(t *tensor) lower.Type { return t.Type }
		flops := lower.FLOPs(n.Node, xslices.Map(in, typeOf), xslices.Map(out, typeOf))
		f.observe(lower.Step{Node: n, FLOPs: flops}, true, start)
	}
	return nil
}
