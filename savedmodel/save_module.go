package savedmodel

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/atomicfile"
	"github.com/runnel-ml/runnel/internal/bundle"
	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/eager"
	"github.com/runnel-ml/runnel/internal/modelfile"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/status"
)

// Module is a model made of Go functions, for [Save]. The variables that they use are saved with them, and other
// tensors from outside become constants. They may call a loaded model, unless that uses a lookup table.
type Module struct {
	Signatures map[string]Function // name the main one DefaultSignature
	Trainable  []*runnel.Variable  // the variables to mark as trainable, for whoever fine-tunes the model
}

// Function is a Go function, and the inputs to trace it with. Leave a size [runnel.Open] to accept any.
type Function struct {
	Inputs map[string]runnel.Spec
	Body   func(s *runnel.Scope, inputs runnel.Named) runnel.Named
}

// write fills an empty folder with the traced functions and a checkpoint of their variables.
func (m Module) write(s *runnel.Scope, dir string) error {
	if len(m.Signatures) == 0 {
		return status.Invalidf("the module has no signatures")
	}
	var w modelfile.Writer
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
		resource, err := resourceOf(s, (*eager.Variable)(v).Handle())
		if err != nil {
			return err
		}
		trainable[resource] = true
	}
	encoded, variables, err := w.Finish(trainable)
	if err != nil {
		return err
	}
	c := contents{}
	for key, v := range variables {
		value, err := v.Read()
		if err != nil {
			return err
		}
		defer eager.Drop(value)
		c[key] = []bundle.Item{{Key: key, Value: value}}
	}
	if err := c.write(s.Context(), dir); err != nil {
		return err
	}
	return atomicfile.WriteBytes(filepath.Join(dir, modelfile.BinaryName), encoded)
}

func (f Function) trace(s *runnel.Scope, name string) (export modelfile.Export, err error) {
	if f.Body == nil {
		return export, status.Invalidf("it has no Body")
	}
	export.Name = name
	examples, shapes := runnel.Named{}, []runnel.Shape{}
	for _, name := range slices.Sorted(maps.Keys(f.Inputs)) {
		spec := f.Inputs[name]
		sizes := slices.Clone(spec.Shape)
		for i := range sizes {
			if sizes[i] == runnel.Open {
				sizes[i] = 0
			}
		}
		examples[name], shapes = runnel.Zeros(spec.DType, sizes...), append(shapes, spec.Shape)
		export.Inputs = append(export.Inputs, modelfile.Port{Name: name})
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
	if len(outputs) == 0 || len(outputs) != len(function.Results()) {
		return export, status.Invalidf("it must return one or more plain tensors, but returns %q",
			slices.Sorted(maps.Keys(outputs)))
	}
	for i, param := range function.Params() {
		export.Inputs[i].DType, export.Inputs[i].Shape = param.OutTypes[0], param.Shape("shape")
	}
	for i, name := range slices.Sorted(maps.Keys(outputs)) {
		result := function.Results()[i]
		export.Outputs = append(export.Outputs, modelfile.Port{Name: name, DType: result.DType(), Shape: result.Shape()})
	}
	for _, h := range function.Captures() {
		if h.DType() == dense.Resource {
			v, err := resourceOf(s, h)
			if err != nil {
				return export, err
			}
			export.Variables = append(export.Variables, v)
		}
	}
	export.Define = function.Definitions
	return export, nil
}

func resourceOf(s *runnel.Scope, h *eager.Handle) (*op.Variable, error) {
	handle, err := h.Host(s.Context())
	if err != nil {
		return nil, err
	}
	v, err := op.VariableOf(handle)
	if err != nil {
		return nil, status.Errorf(status.Unimplemented, "variables are the only resources that can be saved: %w", err)
	}
	return v, nil
}
