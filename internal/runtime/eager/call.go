package eager

import (
	"context"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Call issues a call of f. As with Run, the error is one that is known already, and the results hold it too.
func (s *Scope) Call(f *Function, args ...*tensor.Handle) ([]*tensor.Handle, error) {
	s = s.OrFailing()
	if b := f.current(s.rt.epoch.Load()); len(f.captures) == 0 && s.fast(b, args) {
		return s.runDirect(b, nil, args)
	}
	return s.CallWith(f, slices.Concat(args, f.captures))
}

// CallWith is Call for inputs that end with the captures, or with copies of them. It keeps in.
func (s *Scope) CallWith(f *Function, in []*tensor.Handle) ([]*tensor.Handle, error) {
	b, args := f.Under(s).bind(s.rt), in[:max(len(in)-len(f.captures), 0)]
	if err := f.checkArgs(args); err != nil {
		return s.fail(b, Locate(err, f.graph.Name, args))
	}
	if slices.ContainsFunc(f.captures, (*tensor.Handle).Released) {
		s = s.AllowReleased()
	}
	return s.dispatch(b, in)
}

func (f *Function) checkArgs(args []*tensor.Handle) error {
	params := f.Params()
	if len(args) != len(params) {
		return status.Invalidf("got %d inputs, want %d", len(args), len(params))
	}
	if err := tensor.FirstFailure(args); err != nil {
		return err
	}
	for i, n := range params {
		if args[i].Released() {
			return tensor.ErrReleased
		}
		if args[i].DType() != n.OutTypes[0] {
			return mismatch(n, args[i])
		}
	}
	return nil
}

func (f *Function) checkShapes(in []*tensor.Handle) error {
	for i, n := range f.graph.Inputs {
		if !optimize.Declared(n).Compatible(in[i].Shape()) {
			return mismatch(n, in[i])
		}
	}
	return nil
}

func mismatch(param *graph.Node, arg *tensor.Handle) error {
	return status.Invalidf("input %q must be %s%s, but is %s",
		param.Name, param.OutTypes[0], optimize.Declared(param), arg.Type())
}

// fewTensors is the number of arguments and results that CallOnce keeps on its stack.
const fewTensors = 8

// CallOnce calls f on an executor of its own, waits for it, and appends the results to dst. Neither slice is kept.
// The caller has checked the number and dtypes of the arguments.
func (rt *Runtime) CallOnce(ctx context.Context, f *Function, dst, args []*tensor.Handle) ([]*tensor.Handle, error) {
	b := f.bind(rt)
	if ctx == nil || len(f.captures) > 0 || !rt.fresh.fast(b, args) || !tensor.PinAll(args, false) {
		results, err := rt.Scope(ctx).Call(f, append([]*tensor.Handle(nil), args...)...)
		return append(dst, results...), err
	}
	// Nothing can order or observe this call, so it needs no scope, and goes straight to the plan.
	var room [fewTensors]dense.Tensor
	var tensors []dense.Tensor
	if n := len(args) + len(b.node.OutTypes); n <= len(room) {
		tensors = room[:n]
	} else {
		tensors = make([]dense.Tensor, n)
	}
	for i, h := range args {
		tensors[i] = h.PlainValue()
	}
	spare, out := frames.Get().(*frame), tensors[len(args):] // for its cell, from which AdoptFrom copies
	spare.cell.Reset()
	env := op.Env{Context: ctx, Resources: &rt.resources, Files: rt.config.Files}
	err := b.plan.Call(&env, tensors[:len(args)], out, spare.cell, nil)
	tensor.UnpinAll(args)
	if err != nil {
		frames.Put(spare)
		err = Locate(err, b.node.Op, args)
		return append(dst, b.poison(err)...), err
	}
	for _, t := range out {
		dst = append(dst, tensor.AdoptFrom(spare.cell, t))
	}
	frames.Put(spare)
	return dst, nil
}
