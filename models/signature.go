package models

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/model"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Signature is one entry point of a model: a function from named tensors to named tensors.
type Signature struct {
	runtime         *eager.Runtime
	name, method    string
	inputs, outputs []model.Port
	feeds           int
	function        atomic.Pointer[eager.Function] // nil once the model is closed
	err             error
}

func newSignature(rt *eager.Runtime, loaded *model.Signature) *Signature {
	s := &Signature{
		runtime: rt, name: loaded.Name, method: loaded.Method, inputs: loaded.Inputs, outputs: loaded.Outputs,
		feeds: len(loaded.Function.Params()),
	}
	s.function.Store(loaded.Function)
	return s
}

// Port describes one input or output of a signature. The parts of a sparse value x are the ports x.indices, x.values
// and x.dense_shape, and those of any other composite value are x.0, x.1 and so on.
type Port struct {
	Name     string
	DType    runnel.DType
	Shape    runnel.Shape
	Tensor   string // its name in the model's graph
	Optional bool   // an input that has a default value
}

// String prints the port as: image float32[?,28,28,1].
func (p Port) String() string { return p.Name + " " + p.DType.String() + p.Shape.String() }

func ports(list []model.Port) []Port {
	public := make([]Port, len(list))
	for i, p := range list {
		public[i] = Port{Name: p.Name, DType: runnel.DType(p.DType), Tensor: p.Tensor, Optional: p.Default.Valid()}
		if p.Shape.Ranked {
			public[i].Shape = append(runnel.Shape{}, p.Shape.Dims...)
		}
	}
	return public
}

func describe(list []model.Port) string {
	return "(" + strings.Join(xslices.Map(list, model.Port.String), ", ") + ")"
}

// Name returns the signature's name.
func (s *Signature) Name() string { return s.name }

// Method returns the kind of signature that TensorFlow Serving takes it for, such as "tensorflow/serving/predict".
func (s *Signature) Method() string { return s.method }

// Inputs returns the inputs, sorted by name.
func (s *Signature) Inputs() []Port { return ports(s.inputs) }

// Outputs returns the outputs, sorted by name.
func (s *Signature) Outputs() []Port { return ports(s.outputs) }

// Err returns an error if the model has no such signature.
func (s *Signature) Err() error { return s.err }

// String prints the name, inputs and outputs.
func (s *Signature) String() string {
	return s.name + describe(s.inputs) + " -> " + describe(s.outputs)
}

// Run computes every output, and returns when they are ready or ctx ends. The results are the caller's to keep.
func (s *Signature) Run(ctx context.Context, inputs runnel.Named) (runnel.Named, error) {
	outputs := runnel.Named{} // this much is inlined, so the map can live on the caller's stack
	return outputs, s.run(ctx, inputs, outputs)
}

func (s *Signature) run(ctx context.Context, inputs, outputs runnel.Named) error {
	var argRoom, resultRoom [8]*tensor.Handle
	f, args, err := s.prepare(argRoom[:0], inputs)
	if err != nil {
		return err
	}
	results, err := s.runtime.CallOnce(ctx, f, resultRoom[:0], args)
	if err == nil {
		s.label(outputs, results)
	}
	return err
}

func (s *Signature) label(outputs runnel.Named, results []*tensor.Handle) {
	for i := range s.outputs {
		outputs[s.outputs[i].Name] = (*runnel.Tensor)(results[i])
	}
}

// Call issues the signature on a scope like one op, so it can be asynchronous, traced and differentiated, with respect
// to its inputs or the model's variables. The error is a failure that is known already, and the outputs hold it too.
func (s *Signature) Call(scope *runnel.Scope, inputs runnel.Named) (runnel.Named, error) {
	outputs := make(runnel.Named, len(s.outputs))
	f, args, err := s.prepare(nil, inputs)
	if err != nil {
		for _, p := range s.outputs {
			outputs[p.Name] = runnel.Poison(err)
		}
		return outputs, err
	}
	results, err := (*eager.Scope)(scope).Call(f, args...)
	s.label(outputs, results)
	return outputs, err
}

// Function returns the signature's graph, for [runnel.Function.Explain] or a runtime's library. Its arguments are the
// [Signature.Inputs], less any that repeats an earlier one's Tensor, and its results are the [Signature.Outputs].
func (s *Signature) Function() (*runnel.Function, error) {
	f := s.function.Load()
	if f == nil {
		return nil, cmp.Or(s.err, model.ErrClosed)
	}
	return (*runnel.Function)(f), nil
}

// prepare returns the function to call, and appends its arguments to room.
func (s *Signature) prepare(room []*tensor.Handle, inputs runnel.Named) (*eager.Function, []*tensor.Handle, error) {
	f := s.function.Load()
	args, err := s.arguments(room, inputs)
	if err == nil && f == nil {
		err = model.ErrClosed
	}
	return f, args, err
}

// arguments checks the inputs, and returns them in the order that the function takes them.
func (s *Signature) arguments(room []*tensor.Handle, inputs runnel.Named) ([]*tensor.Handle, error) {
	if s.err != nil {
		return nil, s.err
	}
	args, used := append(room, make([]*tensor.Handle, s.feeds)...), 0
	for i := range s.inputs {
		p := &s.inputs[i]
		t, given := inputs[p.Name]
		if !given {
			continue
		}
		h := (*tensor.Handle)(t)
		if err := h.Failure(); err != nil {
			return nil, fmt.Errorf("input %q: %w", p.Name, err)
		}
		if h.DType() != p.DType || !p.AnyShape && !p.Shape.Compatible(h.Shape()) {
			return nil, status.Invalidf("input %q of %s must be %s%s, but is %s", p.Name, s.name, p.DType, p.Shape, h.Type())
		}
		args[p.Index], used = h, used+1
	}
	complete := used == len(inputs)
	if complete && used == len(s.inputs) {
		return args, nil
	}
	for i := range s.inputs {
		if p := &s.inputs[i]; args[p.Index] == nil && p.Default.Valid() {
			args[p.Index] = tensor.Literal(p.Default.Retain())
		}
	}
	if !complete || slices.Contains(args, nil) {
		return nil, status.Invalidf("%s takes the inputs %s, but was given %q", s.name, describe(s.inputs),
			slices.Sorted(maps.Keys(inputs)))
	}
	return args, nil
}
