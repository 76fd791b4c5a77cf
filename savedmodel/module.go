package savedmodel

import (
	"fmt"
	"maps"
	"slices"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/model"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// Module is a model made of Go functions, for [Save]. The variables and tables that they use are saved with them, and
// other tensors from outside become constants. They may call a loaded model, whose assets then come along.
type Module struct {
	Signatures map[string]Function // name the main one DefaultSignature
	Trainable  []*runnel.Variable  // the variables to mark as trainable, for whoever fine-tunes the model
}

// Function is a Go function, and the inputs to trace it with. Leave a size [runnel.Open] to accept any.
type Function struct {
	Inputs map[string]runnel.Spec
	Body   func(s *runnel.Scope, inputs runnel.Named) runnel.Named
}

// moduleOf returns a module that calls a model's signatures.
func moduleOf(m *Model) Module {
	module := Module{Signatures: map[string]Function{}, Trainable: m.TrainableVariables()}
	for _, signature := range m.Signatures() {
		f := Function{Inputs: map[string]runnel.Spec{}, Body: func(s *runnel.Scope, inputs runnel.Named) runnel.Named {
			outputs, _ := signature.Call(s, inputs) // they hold the error too
			return outputs
		}}
		for _, p := range signature.Inputs() {
			f.Inputs[p.Name] = runnel.Spec{DType: p.DType, Shape: p.Shape}
		}
		module.Signatures[signature.Name()] = f
	}
	return module
}

func (m Module) trace(s *runnel.Scope) (*model.Model, error) {
	if len(m.Signatures) == 0 {
		return nil, status.Invalidf("the module has no signatures")
	}
	traced := new(model.Model)
	for _, name := range slices.Sorted(maps.Keys(m.Signatures)) {
		signature, err := m.Signatures[name].trace(s)
		if err != nil {
			return nil, fmt.Errorf("signature %q: %w", name, err)
		}
		signature.Name, traced.Signatures = name, append(traced.Signatures, signature)
	}
	for _, v := range m.Trainable {
		handle, err := (*eager.Variable)(v).Handle().Host(s.Context())
		if err != nil {
			return nil, fmt.Errorf("a trainable variable: %w", err)
		}
		resource, err := op.VariableOf(handle)
		if err != nil {
			return nil, err
		}
		traced.Variables = append(traced.Variables, model.Variable{Resource: resource, Trainable: true})
	}
	return traced, nil
}

func (f Function) trace(s *runnel.Scope) (*model.Signature, error) {
	if f.Body == nil {
		return nil, status.Invalidf("it has no Body")
	}
	inputNames, examples, shapes := slices.Sorted(maps.Keys(f.Inputs)), runnel.Named{}, []runnel.Shape{}
	for _, name := range inputNames {
		spec := f.Inputs[name]
		sizes := slices.Clone(spec.Shape)
		for i := range sizes {
			if sizes[i] == runnel.Open {
				sizes[i] = 0
			}
		}
		examples[name], shapes = runnel.Zeros(spec.DType, sizes...), append(shapes, spec.Shape)
	}
	var outputs runnel.Named
	traced, err := runnel.Trace(func(s *runnel.Scope, inputs runnel.Named) runnel.Named {
		outputs = maps.Clone(f.Body(s, inputs))
		for name, t := range outputs { // a copy is dense, whatever the original
			outputs[name] = s.CopyTo(t, s.Device())
		}
		return outputs
	}, runnel.TraceShapes(shapes...)).Function(s, examples)
	if err != nil {
		return nil, err
	}
	function, outputNames := (*eager.Function)(traced), slices.Sorted(maps.Keys(outputs))
	if len(outputs) == 0 || len(outputs) != len(function.Results()) {
		return nil, status.Invalidf("it must return one or more plain tensors, but returns %q", outputNames)
	}
	signature := &model.Signature{Function: function}
	for i, name := range inputNames {
		e := function.Params()[i].Out(0)
		signature.Inputs = append(signature.Inputs, model.Port{Name: name, DType: e.DType(), Shape: e.Shape(), Index: i})
	}
	for i, e := range function.Results() {
		signature.Outputs = append(signature.Outputs, model.Port{Name: outputNames[i], DType: e.DType(), Shape: e.Shape()})
	}
	return signature, nil
}
