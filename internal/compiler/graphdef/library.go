package graphdef

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

// functionDef is a function of a Source. All but its name and encoding are filled in on demand.
type functionDef struct {
	name  string
	raw   tfpb.Raw
	graph *graph.Graph // if it was added as one

	closure  *graph.Closure // if it is a gradient that Python saved
	captured []string       // its nodes that such gradients read

	sig              *op.Signature
	selection        *selection
	results, effects []ref
	instances        map[string]*graph.Graph // by the values of the signature's attributes
}

func (f *functionDef) signature() (_ *op.Signature, err error) {
	if f.sig == nil {
		f.sig, err = decodeSignature(f.raw.Get(fieldnum.FunctionDef_Signature))
	}
	return f.sig, err
}

func decodeSignature(def tfpb.Raw) (*op.Signature, error) {
	var p tfpb.OpDef
	if err := tfpb.Unmarshal(def, &p); err != nil {
		return nil, malformed("a signature", err)
	}
	return wire.Signature(&p)
}

func inFunction(name string, err error) error { return fmt.Errorf("function %q: %w", name, err) }

// sameFunction compares two FunctionDefs, whose maps may be encoded in any order.
func sameFunction(a, b tfpb.Raw) bool {
	var p, q tfpb.FunctionDef
	return bytes.Equal(a, b) || tfpb.Unmarshal(a, &p) == nil && tfpb.Unmarshal(b, &q) == nil && proto.Equal(&p, &q)
}

// gradientNames holds the names of a library's gradient functions.
type gradientNames struct {
	registered map[string]string // by the value of OverrideAttr
	ofFunction map[string]string // by the function that each is for, as in TensorFlow 1
}

func (g *gradientNames) add(graphDef tfpb.Raw) {
	for library := range graphDef.All(fieldnum.GraphDef_Library) {
		for def := range library.All(fieldnum.FunctionDefLibrary_Gradient) {
			name := string(def.Get(fieldnum.GradientDef_FunctionName))
			g.ofFunction[name] = string(def.Get(fieldnum.GradientDef_GradientFunc))
		}
		for def := range library.All(fieldnum.FunctionDefLibrary_RegisteredGradients) {
			name := string(def.Get(fieldnum.RegisteredGradient_RegisteredOpType))
			g.registered[name] = string(def.Get(fieldnum.RegisteredGradient_GradientFunc))
		}
	}
}

// appendTo adds the names to an encoded library.
func (g *gradientNames) appendTo(library tfpb.Raw) tfpb.Raw {
	for _, name := range slices.Sorted(maps.Keys(g.ofFunction)) {
		def := tfpb.Raw{}.With(fieldnum.GradientDef_FunctionName, []byte(name)).
			With(fieldnum.GradientDef_GradientFunc, []byte(g.ofFunction[name]))
		library = library.With(fieldnum.FunctionDefLibrary_Gradient, def)
	}
	for _, name := range slices.Sorted(maps.Keys(g.registered)) {
		def := tfpb.Raw{}.With(fieldnum.RegisteredGradient_GradientFunc, []byte(g.registered[name])).
			With(fieldnum.RegisteredGradient_RegisteredOpType, []byte(name))
		library = library.With(fieldnum.FunctionDefLibrary_RegisteredGradients, def)
	}
	return library
}
