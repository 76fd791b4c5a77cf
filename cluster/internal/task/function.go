package task

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/cluster/internal/dataflow"
	"github.com/runnel-ml/runnel/cluster/internal/partition"
	"github.com/runnel-ml/runnel/cluster/internal/together"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/op"
)

// Function is a linked graph that can be called on any device of one Context. Its parts leave the other tasks when it
// is collected.
type Function struct {
	Graph     *graph.Graph
	Options   plan.Options // for the parts that run in this process
	Resources string       // see partition.Site

	mu       sync.Mutex
	view     *view
	programs map[string]*program // by the devices of the call and of its resources
}

// program is a function cut up for one site.
type program struct {
	stages [][]*part
	values int
}

// part has one of local, remote and bodies.
type part struct {
	*partition.Part
	local  *dataflow.Program
	remote *component
	bodies []*Function
}

func (c *Context) programFor(v *view, f *Function, device string, args []*Tensor) (*program, error) {
	if len(args) != len(f.Graph.Inputs) {
		return nil, status.Invalidf("function %q takes %d inputs, but is given %d",
			f.Graph.Name, len(f.Graph.Inputs), len(args))
	}
	site := partition.Site{Cluster: v, Device: device, Resources: f.Resources, Homes: make([][]string, len(args))}
	key := []byte(device)
	for i, t := range args {
		if want := f.Graph.Inputs[i].OutTypes[0]; t.DType != want {
			return nil, status.Invalidf("input %d of function %q must be %s, but is %s", i, f.Graph.Name, want, t.DType)
		}
		site.Homes[i], key = t.homes(), append(key, ';')
		for _, home := range site.Homes[i] {
			key = append(key, home...)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.view != v {
		f.view, f.programs = v, map[string]*program{}
	}
	if p := f.programs[string(key)]; p != nil {
		return p, nil
	}
	split, err := partition.Split(f.Graph, site)
	if err != nil {
		return nil, err
	}
	p := &program{values: split.Values, stages: make([][]*part, len(split.Stages))}
	for i, stage := range split.Stages {
		p.stages[i], err = xslices.TryMap(stage, func(piece *partition.Part) (*part, error) { return c.prepare(v, f, piece) })
		if err != nil {
			return nil, err
		}
	}
	f.programs[string(key)] = p
	return p, nil
}

func (c *Context) prepare(v *view, f *Function, piece *partition.Part) (p *part, err error) {
	p = &part{Part: piece}
	switch {
	case p.Driven != nil && p.Driven.Bodies == nil:
		err = status.Errorf(status.Unimplemented, "the recursive call %q cannot involve several devices", p.Driven.Name)
	case p.Driven != nil:
		for _, body := range p.Driven.Bodies {
			p.bodies = append(p.bodies, &Function{Graph: body, Options: f.Options, Resources: f.Resources})
		}
	case v.local(p.Device):
		p.local, err = dataflow.Compile(p.Graph, f.Options)
	default:
		p.remote, err = newComponent(v, piece, fmt.Sprintf("runnel_%x", rand.Uint64()))
	}
	return p, err
}

// Call runs a function with the given device for the nodes that ask for none. Each result stays where it was made.
func (c *Context) Call(env *op.Env, f *Function, device string, args []*Tensor) ([]*Tensor, error) {
	return c.call(env, f, device, args, c.newID())
}

// call is one call of a function. Other tasks keep value number len(args)+i under the handle (id, i).
type call struct {
	*Context
	view   *view
	env    *op.Env
	id     int64
	args   int
	values []*Tensor
}

func (c *Context) call(env *op.Env, f *Function, device string, args []*Tensor, id int64) ([]*Tensor, error) {
	v := c.view.Load()
	p, err := c.programFor(v, f, device, args)
	if err != nil {
		return nil, err
	}
	x := &call{Context: c, view: v, env: env, id: id, args: len(args), values: make([]*Tensor, p.values)}
	copy(x.values, args)
	defer runtime.KeepAlive(x)
	for _, stage := range p.stages {
		if err := x.runStage(stage); err != nil {
			freeAll(x.values[len(args):])
			return nil, err
		}
	}
	end := len(args) + len(f.Graph.Outputs)
	freeAll(x.values[end:])
	return slices.Clone(x.values[len(args):end]), nil
}

func (x *call) runStage(parts []*part) error {
	shared := x.shared.Load()
	step := cmp.Or(shared, rand.Int64())
	err := together.Run(x.env.Context, len(parts), func(ctx context.Context, i int) error {
		p := parts[i]
		in := xslices.Map(p.In, func(number int) *Tensor { return x.values[number] })
		out, err := x.runPart(ctx, p, step, in)
		for j, t := range out {
			x.values[p.Out[j]] = t
		}
		return err
	})
	if shared == 0 && (err != nil || len(parts) > 1) {
		x.task.tensors.Forget(step)
		for _, p := range parts {
			if p.remote != nil {
				p.remote.link.discard(cleanup(step))
			}
		}
	}
	return err
}

func (x *call) runPart(ctx context.Context, p *part, step int64, in []*Tensor) ([]*Tensor, error) {
	switch {
	case p.local != nil:
		return x.runLocal(ctx, x.env, p.local, p.Device, step, in, len(p.Out))
	case p.remote != nil:
		return p.remote.run(ctx, x, step, in)
	}
	out, err := graph.Driver[*Tensor]{
		Call:   func(i int, args []*Tensor) ([]*Tensor, error) { return x.Call(x.env, p.bodies[i], p.Device, args) },
		Fetch:  func(t *Tensor) (dense.Tensor, error) { return x.Fetch(x.env.Context, t) },
		Retain: (*Tensor).share, Release: freeAll,
	}.Run(x.env.Context, p.Driven, in)
	if err != nil {
		return nil, status.At(err, p.Driven.Op, p.Driven.Name, "")
	}
	return out, nil
}

// runLocal runs a part in this process. If it fails, so do those who wait for what it would have sent.
func (c *Context) runLocal(
	ctx context.Context, env *op.Env, p *dataflow.Program, device string, step int64, in []*Tensor, outputs int,
) ([]*Tensor, error) {
	results := make([]dense.Tensor, outputs)
	args, err := c.fetchAll(ctx, in, device)
	if err == nil {
		defer release(args)
		err = p.Run(c.on(ctx, env, device), exchange{c, step}, args, results)
	}
	if err != nil {
		c.task.tensors.Abort(step, err)
		return nil, err
	}
	return locals(results, device), nil
}
