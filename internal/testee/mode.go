package main

import (
	"context"

	"github.com/runnel-ml/runnel"
)

// mode is one way to run a case.
type mode struct {
	options []runnel.Option
	async   bool
	remote  bool // the work is placed on a worker
	traced  bool // ops and gradients go through a traced function
	trace   []runnel.TraceOption

	// scope, if set, makes the runtime of a request from its options, and returns the scope that the work goes to.
	scope func(context.Context, *request, []runnel.Option) (*runnel.Scope, error)
}

var modes = map[string]mode{
	"":         {},
	"default":  {},
	"async":    {async: true},
	"function": {traced: true},
	"remote":   {remote: true},
	"plain":    {options: []runnel.Option{runnel.WithOptimizer(runnel.OptimizerOptions{Disable: runnel.AllPasses})}},
	"jit": {
		options: []runnel.Option{runnel.WithOptimizer(runnel.OptimizerOptions{})}, traced: true,
		trace: []runnel.TraceOption{runnel.TraceJITCompile()},
	},
}

func (m mode) start(ctx context.Context, r *request, options []runnel.Option) (*runnel.Scope, error) {
	if m.scope != nil {
		return m.scope(ctx, r, options)
	}
	return runnel.New(options...).Scope(ctx), nil
}

// result is what the ops of one case return.
type result struct {
	outputs []*runnel.Tensor
	err     error
}

// run calls f as the mode says, and returns its outputs once they are ready.
func (m mode) run(
	s *runnel.Scope, inputs []*runnel.Tensor, f func(*runnel.Scope, []*runnel.Tensor) result,
) (answer, error) {
	if m.traced {
		f = runnel.Trace(f, m.trace...).Call
	}
	r := f(s, inputs)
	if r.err == nil {
		r.err = s.Wait()
	}
	if r.err != nil {
		return answer{}, r.err
	}
	outputs, err := encodeAll(r.outputs)
	return answer{Outputs: outputs}, err
}
