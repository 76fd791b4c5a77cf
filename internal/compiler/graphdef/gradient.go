package graphdef

import (
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/graph"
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
