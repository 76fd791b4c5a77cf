package graphdef

import (
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
)

// SetClosure describes a gradient function. It must be called before anything is imported.
func (s *Source) SetClosure(function string, c *graph.Closure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.functions[function]; f != nil {
		f.closure = c
	}
	for _, capture := range c.Captures {
		if f := s.functions[capture.Function]; f != nil {
			f.captured = append(f.captured, parseRef(capture.Tensor).node)
		}
	}
}

// gradientNames holds the names of a library's gradient functions.
type gradientNames struct {
	registered map[string]string // by the value of OverrideAttr
	ofFunction map[string]string // by the function that each is for, as in TensorFlow 1
}

func (g *gradientNames) add(graphDef tfpb.Raw) {
	if g.registered == nil {
		g.registered, g.ofFunction = map[string]string{}, map[string]string{}
	}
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

// GradientFunctions returns the names of the functions that the library registers as gradients, sorted.
func (s *Source) GradientFunctions() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Values(s.gradients.registered))
}

// FunctionGradient implements graph.GradientLibrary.
func (s *Source) FunctionGradient(function string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.gradients.ofFunction[function]
}

// RegisteredGradient implements graph.GradientLibrary.
func (s *Source) RegisteredGradient(name string) (function string, closure *graph.Closure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.functions[s.gradients.registered[name]]; f != nil {
		return f.name, f.closure
	}
	return "", nil
}
