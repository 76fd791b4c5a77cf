package main

import (
	"fmt"
	"slices"

	"github.com/runnel-ml/runnel"
)

func answerOp(s *runnel.Scope, m mode, r *request) (answer, error) {
	attrs, inputs := decodeAttrs(r.Attrs), decodeAll(r.Inputs)
	a, err := m.run(s, inputs, func(s *runnel.Scope, inputs []*runnel.Tensor) result {
		outputs, err := s.Execute(r.Op, attrs, inputs...)
		return result{outputs, err}
	})
	if err != nil || r.Time == nil {
		return a, err
	}
	op := runnel.NewOp(r.Op).SetAttrs(attrs)
	for _, t := range inputs {
		op.AddInput(t)
	}
	var outputs []*runnel.Tensor
	a.Nanos, err = r.Time.measure(func() (err error) {
		outputs, err = op.Run(s, outputs[:0]) // a synchronous scope returns them ready
		for _, t := range outputs {
			t.Release()
		}
		return err
	})
	return a, err
}

func answerGradient(s *runnel.Scope, m mode, r *request) (answer, error) {
	attrs, n := decodeAttrs(r.Attrs), len(r.Inputs)
	if slices.ContainsFunc(r.Wrt, func(i int) bool { return i < 0 || i >= n }) {
		return answer{}, &runnel.Error{
			Code: runnel.InvalidArgument, Cause: fmt.Errorf("wrt is %v for %d inputs", r.Wrt, n),
		}
	}
	all := decodeAll(slices.Concat(r.Inputs, r.Cotangents))
	return m.run(s, all, func(s *runnel.Scope, all []*runnel.Tensor) (res result) {
		inputs, cotangents := all[:n], all[n:]
		var sources []*runnel.Tensor
		for _, i := range r.Wrt {
			sources = append(sources, inputs[i])
		}
		_, res.outputs = runnel.VJP(s, sources, func(s *runnel.Scope) (outputs []*runnel.Tensor) {
			outputs, res.err = s.Execute(r.Op, attrs, inputs...)
			return outputs
		}, cotangents, runnel.ZerosIfUnconnected())
		return res
	})
}
