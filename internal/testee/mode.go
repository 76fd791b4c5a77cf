package main

import "github.com/runnel-ml/runnel"

// mode is one way to run a case.
type mode struct {
	options []runnel.Option
	async   bool
	traced  bool // ops and gradients go through a traced function
	trace   []runnel.TraceOption
}

var modes = map[string]mode{
	"":         {},
	"default":  {},
	"async":    {async: true},
	"function": {traced: true},
	"plain":    {options: []runnel.Option{runnel.WithOptimizer(runnel.Optimizer{Disable: runnel.AllPasses})}},
	"jit": {
		options: []runnel.Option{runnel.WithOptimizer(runnel.Optimizer{})}, traced: true, trace: []runnel.TraceOption{runnel.MustCompile()},
	},
}

// result is what the ops of one case return.
type result struct {
	outputs []*runnel.Tensor
	err     error
}

// run calls f as the mode says, and returns its outputs once they are ready.
func (m mode) run(s *runnel.Scope, inputs []*runnel.Tensor, f func(*runnel.Scope, []*runnel.Tensor) result) (answer, error) {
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
