package savedmodel

import (
	"fmt"
	"maps"
	"slices"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/model/saved"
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

// write fills an empty folder with the traced functions and their state.
func (m Module) write(s *runnel.Scope, dir string) error {
	if len(m.Signatures) == 0 {
		return status.Invalidf("the module has no signatures")
	}
	var w saved.Writer
	for _, name := range slices.Sorted(maps.Keys(m.Signatures)) {
		export, err := m.Signatures[name].trace(s, name)
		if err == nil {
			err = w.Add(export)
		}
		if err != nil {
			return fmt.Errorf("signature %q: %w", name, err)
		}
	}
	trainable := map[*op.Variable]bool{}
	for _, v := range m.Trainable {
		handle, err := (*eager.Variable)(v).Handle().Host(s.Context())
		if err != nil {
			return fmt.Errorf("a trainable variable: %w", err)
		}
		resource, err := op.VariableOf(handle)
		if err != nil {
			return err
		}
		trainable[resource] = true
	}
	return w.Write(s.Context(), dir, trainable)
}

func (f Function) trace(s *runnel.Scope, name string) (export saved.Export, err error) {
	if f.Body == nil {
		return export, status.Invalidf("it has no Body")
	}
	export.Name, export.Inputs = name, slices.Sorted(maps.Keys(f.Inputs))
	examples, shapes := runnel.Named{}, []runnel.Shape{}
	for _, name := range export.Inputs {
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
		return export, err
	}
	function := (*eager.Function)(traced)
	export.Outputs = slices.Sorted(maps.Keys(outputs))
	if len(outputs) == 0 || len(outputs) != len(function.Results()) {
		return export, status.Invalidf("it must return one or more plain tensors, but returns %q", export.Outputs)
	}
	for _, h := range function.Captures() {
		value, err := h.Host(s.Context())
		if err != nil {
			return export, err
		}
		export.Captures = append(export.Captures, value)
	}
	export.Graph, export.Library, err = function.Portable()
	return export, err
}
