package dataflow

import (
	"context"
	"slices"

	"github.com/runnel-ml/runnel/cluster/internal/rendezvous"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// Exchange moves the tensors of one step. A dead tensor is the zero Tensor, and each call passes on a reference.
type Exchange interface {
	Send(key rendezvous.Key, t dense.Tensor) error
	Recv(ctx context.Context, key rendezvous.Key) (dense.Tensor, error)
}

type run struct {
	env      op.Env
	exchange Exchange
	slots    []dense.Tensor
	dead     []bool // for each unit
}

// Run computes results from args, which it only borrows. The caller gets one reference to each result.
func (p *Program) Run(env *op.Env, exchange Exchange, args, results []dense.Tensor) error {
	if p.whole != nil {
		return p.whole.Run(env, args, results)
	}
	if len(args) != p.args || len(results) != len(p.results) {
		return status.Invalidf("the function has %d inputs and %d outputs, not %d and %d",
			p.args, len(p.results), len(args), len(results))
	}
	r := &run{env: *env, exchange: exchange, slots: make([]dense.Tensor, p.slots), dead: make([]bool, len(p.units))}
	copy(r.slots, args)
	defer func() {
		for _, t := range r.slots[p.args:] {
			(*dense.Pool)(nil).Release(t)
		}
	}()
	if err := r.schedule(p.units); err != nil {
		return err
	}
	for i, slot := range p.results {
		if results[i] = r.slots[slot].Retain(); !results[i].Valid() {
			return status.Invalidf("result %d has no value, because it is in a branch that was not taken", i)
		}
	}
	return nil
}

// schedule starts each unit when those before it have finished. After a failure it only waits for those that run.
func (r *run) schedule(units []*unit) (first error) {
	ctx, cancel := context.WithCancelCause(r.env.Context)
	defer cancel(nil)
	r.env.Context = ctx
	type outcome struct {
		*unit
		err error
	}
	finished, waits, running := make(chan outcome, len(units)), make([]int, len(units)), 0
	start := func(u *unit) {
		running++
		go func() { finished <- outcome{u, r.execute(u)} }()
	}
	for i, u := range units {
		if waits[i] = u.waits; u.waits == 0 {
			start(u)
		}
	}
	for ; running > 0; running-- {
		o := <-finished
		if o.err != nil && first == nil {
			first = o.err
			cancel(first)
		}
		for _, u := range o.followers {
			if waits[u.index]--; waits[u.index] == 0 && first == nil {
				start(u)
			}
		}
	}
	return first
}

func (r *run) execute(u *unit) (err error) {
	defer func() {
		if err != nil && u.gate != nil {
			err = status.At(err, u.gate.Op, u.gate.Name, "")
		}
	}()
	defer status.Catch(&err)
	in, out := make([]dense.Tensor, len(u.in)), make([]dense.Tensor, len(u.out))
	live, dead := 0, slices.ContainsFunc(u.after, func(before *unit) bool { return r.dead[before.index] })
	for i, slot := range u.in {
		if in[i] = r.slots[slot]; in[i].Valid() {
			live++
		}
	}
	if u.plan == nil {
		dead, err = r.gate(u.gate, in, out, u.gate.IsDead(live, dead))
	} else if dead = dead || live < len(in); !dead {
		err = u.plan.Run(&r.env, in, out)
	}
	r.dead[u.index] = dead
	for i, slot := range u.out {
		r.slots[slot] = out[i]
	}
	return err
}

// gate runs a node that no plan does, given whether it is dead. It returns that, which a _Recv learns from its sender.
func (r *run) gate(n *graph.Node, in, out []dense.Tensor, dead bool) (_ bool, err error) {
	switch {
	case rendezvous.IsSend(n.Op):
		var t dense.Tensor
		if !dead {
			t = in[0].Retain()
		}
		err = r.exchange.Send(rendezvous.KeyOf(n.Attrs), t)
	case dead:
	case n.Transfers():
		out[0], err = r.exchange.Recv(r.env.Context, rendezvous.KeyOf(n.Attrs))
		if dead = !out[0].Valid(); !dead && out[0].DType() != n.OutTypes[0] {
			err = status.Invalidf("received %s, want %s", out[0].Type(), n.OutTypes[0])
		}
	case n.Op == "Merge":
		live := slices.IndexFunc(in, dense.Tensor.Valid)
		out[0], out[1] = in[live].Retain(), dense.Scalar(int32(live))
	case n.Op == "Switch":
		var taken int
		if taken, err = graph.SwitchOutput(in[1]); err == nil {
			out[taken] = in[0].Retain()
		}
	}
	return dead, err
}
