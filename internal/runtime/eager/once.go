package eager

import (
	"context"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// fewTensors is the number of arguments and results that CallOnce keeps on its stack.
const fewTensors = 8

// CallOnce calls f on an executor of its own, waits for it, and appends the results to dst. Neither slice is kept.
// The caller has checked the number and dtypes of the arguments.
func (rt *Runtime) CallOnce(ctx context.Context, f *Function, dst, args []*tensor.Handle) ([]*tensor.Handle, error) {
	b := f.bind(rt)
	if ctx == nil || !rt.quiet || b.kernel == nil || b.outputs != nil || len(f.captures) > 0 ||
		tensor.Watching() || !tensor.AllPlain(args) || !tensor.PinAll(args, false) {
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
	spare, out := frames.Get().(*frame), tensors[len(args):] // for its cell, from which adopt copies
	env := op.Env{Context: ctx, Resources: &rt.resources, Files: rt.config.Files}
	err := b.plan.Call(&env, tensors[:len(args)], out, &spare.cell, nil)
	tensor.UnpinAll(args)
	if err != nil {
		frames.Put(spare)
		err = locate(err, b.node.Op, args, callSite())
		return append(dst, b.poison(err)...), err
	}
	for _, t := range out {
		dst = append(dst, tensor.Adopt(t))
	}
	frames.Put(spare)
	return dst, nil
}
