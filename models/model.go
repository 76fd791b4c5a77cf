package models

import (
	"context"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/model"
)

// DefaultSignature is the name that TensorFlow gives to a model's main signature.
const DefaultSignature = "serving_default"

// Model is a loaded model, in any format.
type Model struct {
	holder     //nolint:unused // model.Of reaches it
	tags       []string
	signatures []*Signature // sorted by name
}

type holder = model.Holder //nolint:unused // it keeps the embedded field unexported

func newModel(loaded *model.Model) *Model {
	m := &Model{tags: loaded.Tags}
	for _, s := range loaded.Signatures {
		m.signatures = append(m.signatures, newSignature(loaded.Runtime, s))
	}
	model.Of(m).Store(loaded)
	return m
}

// String prints the signatures, one a line.
func (m *Model) String() string {
	return strings.Join(xslices.Map(m.signatures, (*Signature).String), "\n")
}

// Run runs the default signature: see [Model.Signature] and [Signature.Run].
func (m *Model) Run(ctx context.Context, inputs runnel.Named) (runnel.Named, error) {
	return m.Signature("").Run(ctx, inputs)
}

// Predict is Run for a default signature with one input and one output, which then need no names.
func (m *Model) Predict(ctx context.Context, x *runnel.Tensor) (*runnel.Tensor, error) {
	s := m.Signature("")
	if s.err != nil {
		return nil, s.err
	}
	if len(s.inputs) != 1 || len(s.outputs) != 1 {
		return nil, status.Invalidf("Predict needs one input and one output, so use Run for %s", s)
	}
	outputs, err := s.Run(ctx, runnel.Named{s.inputs[0].Name: x})
	return outputs[s.outputs[0].Name], err
}

// Signature returns the signature of the given name. The empty name stands for the default one: [DefaultSignature], or
// else the only one. If there is none, the result's Err, Run and Call give an error that lists the names.
func (m *Model) Signature(name string) *Signature {
	if m == nil {
		return &Signature{name: name, err: status.Nil("model")}
	}
	if name == "" {
		if len(m.signatures) == 1 {
			return m.signatures[0]
		}
		name = DefaultSignature
	}
	for _, s := range m.signatures {
		if s.name == name {
			return s
		}
	}
	return &Signature{name: name, err: model.NoSignature(name, xslices.Map(m.signatures, (*Signature).Name))}
}

// Signatures returns the loaded signatures, sorted by name.
func (m *Model) Signatures() []*Signature { return slices.Clone(m.signatures) }

// Tags returns the tags of the SavedModel's meta graph that was loaded, sorted.
func (m *Model) Tags() []string { return slices.Clone(m.tags) }

// Variables returns the restored variables that the loaded signatures use, sorted by name. They are live: assigning to
// one changes what later calls compute.
func (m *Model) Variables() []*runnel.Variable { return m.pick(false) }

// TrainableVariables returns those of [Model.Variables] that Python lists as trainable_variables, which leaves out
// Keras's frozen layers. In a model that has no such list, they are those that were made trainable.
func (m *Model) TrainableVariables() []*runnel.Variable { return m.pick(true) }

func (m *Model) pick(onlyTrainable bool) (picked []*runnel.Variable) {
	if loaded := model.Of(m).Load(); loaded != nil {
		for _, v := range loaded.Variables {
			if v.Trainable || !onlyTrainable {
				picked = append(picked, (*runnel.Variable)(v.Live))
			}
		}
	}
	return picked
}

// Close is optional. It lets go of the model's memory and files even if the Model or its signatures are still referred
// to. Calls in progress finish, and later ones fail with FailedPrecondition. It always returns nil, and may be called
// again.
func (m *Model) Close() error {
	if loaded := model.Of(m).Swap(nil); loaded != nil {
		loaded.Close()
	}
	for _, s := range m.signatures {
		s.function.Store(nil)
	}
	return nil
}
