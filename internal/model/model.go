// Package model is a model in any format: its signatures, variables and assets. An importer translates a format's
// files into a [Model], whose graphs hold ordinary ops, and [Load] readies that to run.
//
// A new format is a package beside saved that registers an [Importer], and a row in the table of formats.
package model

import (
	"context"
	"io/fs"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// Model is what an importer makes of a model's files. Only File and Signatures are needed.
type Model struct {
	File  string   // the one that holds the graphs, for errors
	About []string // lines that tell a person what the files are
	Tags  []string // sorted

	Signatures []*Signature  // sorted by name
	Library    graph.Library // the functions that their graphs name

	// A graph refers to a variable or table by its shared name in Resources.
	Resources *op.Resources
	Variables []Variable // sorted by name; Load drops those that Restore gave no value

	Files  fs.FS           // what ops may read
	Assets map[string]bool // the files and folders among those whose paths the graphs are given

	// Restore gives the variables their values, while the signatures are compiled. It may have programs run for that.
	Restore func(ctx context.Context, run func(Program) error) error
	Init    []Program // run once, after both
	Close   func()    // lets go of the files and of device memory

	Origin any // what the format needs to write the model again

	Runtime *eager.Runtime // set by Load
}

// Program is a graph that is translated only when it is needed, so that a model can be described without it.
type Program struct {
	Name  string
	Graph func() (*graph.Graph, error)
	Ops   func() ([]string, error) // if set, lists the ops that Graph would need, defined or not
}

// Signature is an entry point of a model.
type Signature struct {
	Program
	Method          string // TensorFlow Serving's name for its kind
	Inputs, Outputs []Port // sorted by name; the outputs are in the graph's order

	Function *eager.Function // the program compiled by Load, or a traced function instead of one
}

// Port is one input or output of a signature.
type Port struct {
	Name   string
	Tensor string // its name in the file
	DType  dense.DType
	Shape  op.Shape

	// These are for an input.
	Index    int          // among the graph's inputs; several ports may feed one
	Default  dense.Tensor // valid if it may be left out
	AnyShape bool         // Shape is only a hint
}

func (p Port) String() string { return p.Name + " " + p.DType.String() + p.Shape.String() }

// Variable is one of a model's variables.
type Variable struct {
	Resource  *op.Variable
	Trainable bool

	Live *eager.Variable // set by Load
}

// NoSignature is the error for a name that is not among those of a model's signatures.
func NoSignature(name string, names []string) error {
	if len(names) == 0 {
		return status.Errorf(status.NotFound, "the model has no signatures: export it with Keras's model.export, "+
			"or pass signatures to tf.saved_model.save")
	}
	return status.Errorf(status.NotFound, "there is no signature %q: the model has %q", name, names)
}

// AssetPath returns the one string that a variable holds.
func AssetPath(v *op.Variable) (string, error) {
	value, err := v.Read()
	if err != nil {
		return "", err
	}
	defer (*dense.Pool)(nil).Release(value)
	if value.DType() != dense.String || value.Rank() != 0 {
		return "", status.Invalidf("%s holds %s, not the path of an asset", v, value.Type())
	}
	return dense.Data[string](value)[0], nil
}

// Holder is embedded in the public model. It gives [Of] the way in, and users none.
type Holder struct{ model atomic.Pointer[Model] }

func (h *Holder) held() *atomic.Pointer[Model] { return &h.model }

// Of returns where a public model keeps its Model, which is nil once it is closed.
func Of(public interface{ held() *atomic.Pointer[Model] }) *atomic.Pointer[Model] {
	return public.held()
}

// ErrClosed is what a closed model gives.
var ErrClosed = status.Errorf(status.FailedPrecondition, "the model is closed")
