package runnel

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/runtime/autodiff"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Source is something to differentiate with respect to. To mix the two kinds, give a variable's [Variable.Handle].
type Source interface{ *Tensor | *Variable }

// GradOption configures a gradient.
type GradOption func(*gradConfig)

type gradConfig = autodiff.Unconnected

// ZerosIfUnconnected gives zeros, rather than a poisoned tensor, for a source that the result does not depend on.
func ZerosIfUnconnected() GradOption { return func(u *gradConfig) { *u = autodiff.Zeros } }

// NilIfUnconnected gives nil, rather than a poisoned tensor, for a source that the result does not depend on.
func NilIfUnconnected() GradOption { return func(u *gradConfig) { *u = autodiff.Nil } }

// Grad calls f, and returns its result and the gradient of that result's sum with respect to each source.
//
// Only ops on the scope that f is given are recorded, so let its parameter shadow s. The backward ops run on s itself:
// nest Grad for higher derivatives, or call it under [Trace] to compile both passes together. The gradient of a gather
// stays sparse: see [Tensor.Sparse].
//
// A gradient is poisoned if the result is, if an op on its way has no gradient, or if none reaches its source. It is
// poisoned too if the result depends on a tensor that was computed from a source while f ran, but on another scope:
// use [Scope.NoGrad] for one that is meant as a constant.
func Grad[S Source](s *Scope, sources []S, f func(*Scope) *Tensor, options ...GradOption) (*Tensor, []*Tensor) {
	var list func(*Scope) []*Tensor
	if f != nil {
		list = func(s *Scope) []*Tensor { return []*Tensor{f(s)} }
	}
	results, grads := VJP(s, sources, list, nil, options...)
	return results[0], grads
}

// VJP is [Grad] for several results, each weighted by a cotangent of its own dtype and shape: the product of a vector
// and the Jacobian. A nil cotangent leaves its result out, and with no cotangents at all each is taken as ones.
func VJP[S Source](
	s *Scope, sources []S, f func(*Scope) []*Tensor, cotangents []*Tensor, options ...GradOption,
) (results, grads []*Tensor) {
	results, tape := Record(s, sources, f)
	return results, tape.backward(s, results, cotangents, options, false)
}

// Tape is a recording that can be differentiated any number of times. It keeps the values that those gradients need
// until it is released or collected.
type Tape struct{ recording *autodiff.Recording }

// Record calls f as [Grad] does, and returns its results and a tape for later.
func Record[S Source](s *Scope, sources []S, f func(*Scope) []*Tensor) ([]*Tensor, *Tape) {
	if f == nil {
		f = func(*Scope) []*Tensor { return []*Tensor{Poison(status.Nil("function"))} }
	}
	results, recording := autodiff.Record(s.internal(), xslices.Map(sources, sourceHandle),
		func(s *eager.Scope, _ *autodiff.Recording) []*tensor.Handle { return handles(f((*Scope)(s))) })
	return tensors(results), &Tape{recording}
}

func sourceHandle[S Source](source S) *tensor.Handle {
	if v, ok := any(source).(*Variable); ok {
		return v.Handle().handle()
	}
	return any(source).(*Tensor).handle()
}

// Grad returns the gradient of the sum of any recorded tensor with respect to each source.
func (t *Tape) Grad(s *Scope, target *Tensor, options ...GradOption) []*Tensor {
	return t.VJP(s, []*Tensor{target}, nil, options...)
}

// VJP is [Tape.Grad] for several targets, weighted as by the function [VJP].
func (t *Tape) VJP(s *Scope, targets, cotangents []*Tensor, options ...GradOption) []*Tensor {
	return t.backward(s, targets, cotangents, options, true)
}

func (t *Tape) backward(s *Scope, targets, cotangents []*Tensor, options []GradOption, keep bool) []*Tensor {
	if t == nil || t.recording == nil {
		return []*Tensor{Poison(status.Nil("tape"))}
	}
	var unconnected autodiff.Unconnected
	scope := s.internal()
	if err := status.Apply(&unconnected, options); err != nil {
		scope = scope.Failing(err)
	}
	return tensors(t.recording.Backward(scope, handles(targets), handles(cotangents), unconnected, keep))
}

// Release is an optional hint that the tape will not be used again.
func (t *Tape) Release() {
	if t != nil && t.recording != nil {
		t.recording.Release()
	}
}

// CustomGrad returns copies of outputs, whose gradient is what backward says instead of what the ops that made them
// would give. Backward is given the gradient of each output, and returns one for each input, or nil where none flows.
// It may use any tensor of the forward pass. A variable that needs a gradient must be among the inputs, by its
// [Variable.Handle].
//
// Under a trace, backward is traced at once, and stays part of the function, also when that is exported or saved.
func CustomGrad(s *Scope, inputs, outputs []*Tensor, backward func(s *Scope, upstream []*Tensor) []*Tensor) []*Tensor {
	if backward == nil {
		return slices.Repeat([]*Tensor{Poison(status.Nil("backward function"))}, len(outputs))
	}
	return tensors(autodiff.CustomGradient(s.internal(), handles(inputs), handles(outputs),
		func(s *eager.Scope, upstream []*tensor.Handle) []*tensor.Handle {
			return handles(backward((*Scope)(s), tensors(upstream)))
		}))
}
