package runnel

import (
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/runtime/autodiff"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// Function is one graph, traced or imported, that is called like an op.
type Function eager.Function

// internal gives an empty function for nil, which only check tells apart.
func (f *Function) internal() *eager.Function {
	if f == nil {
		return eager.NewFunction(&graph.Graph{}, eager.FunctionOptions{})
	}
	return (*eager.Function)(f)
}

func (f *Function) check() error {
	if f == nil {
		return status.Nil("function")
	}
	return nil
}

// Spec is a dtype, and a shape that may be partly open.
type Spec struct {
	DType DType
	Shape Shape
}

// String prints the spec as float32[?,3].
func (s Spec) String() string { return s.DType.String() + s.Shape.String() }

// Name returns the name that the function was traced or defined with.
func (f *Function) Name() string { return f.internal().Name() }

// Inputs describes the arguments.
func (f *Function) Inputs() []Spec {
	return xslices.Map(f.internal().Params(), func(n *graph.Node) Spec {
		return Spec{DType(n.OutTypes[0]), shapeOf(optimize.Declared(n))}
	})
}

// Outputs describes the results.
func (f *Function) Outputs() []Spec {
	return xslices.Map(f.internal().Results(), func(e graph.Edge) Spec {
		return Spec{DType(e.DType()), shapeOf(e.Shape())}
	})
}

// Call issues the function as [Scope.Execute] does an op.
func (f *Function) Call(s *Scope, args ...*Tensor) ([]*Tensor, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	out, err := s.internal().Call(f.internal(), handles(args)...)
	return tensors(out), err
}

// String lists the graph as it is before optimization, one node a line.
func (f *Function) String() string {
	g, err := f.internal().Graph()
	if err != nil {
		return "<error: " + err.Error() + ">"
	}
	return g.String()
}

// Export returns serialized FunctionDefs: one for each function that f calls, and last f itself, under the given name.
// Captured tensors become constants, and captured variables the last arguments.
// The gradient of each [CustomGrad] is one more function, which [Runtime.AddFunctionDef] and package session honour.
func (f *Function) Export(name string) ([][]byte, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	return autodiff.Definitions(f.internal(), name)
}

// AddFunction puts f in the library, so that [Scope.Execute], an [Op] and other functions can call it by name.
func (rt *Runtime) AddFunction(name string, f *Function) error {
	if err := f.check(); err != nil {
		return err
	}
	return rt.internal().AddFunction(name, f.internal())
}

// AddFunctionDef puts a serialized FunctionDef in the library, under its own name. Sites, which may be nil, gives by
// node name the source line or stack trace to report when that node fails. The functions that it calls may be added in
// any order before it runs.
func (rt *Runtime) AddFunctionDef(def []byte, sites map[string]string) (*Function, error) {
	f, err := rt.internal().AddFunctionDef(def, sites)
	if err != nil {
		return nil, err
	}
	return (*Function)(f), nil
}

// Function returns the named function of the library, or nil.
func (rt *Runtime) Function(name string) *Function {
	return (*Function)(rt.internal().FindFunction(name))
}

// Functions returns the names in the library, sorted.
func (rt *Runtime) Functions() []string { return rt.internal().FunctionNames() }

// RemoveFunction takes a name out of the library, and clears the caches. Calls that were issued already still finish.
func (rt *Runtime) RemoveFunction(name string) error { return rt.internal().RemoveFunction(name) }
