// Package op defines what an op is. One definition serves eager execution, traces and plans.
//
// A kernel family calls Define from init for each of its ops:
//
//	op.Define("Softplus", op.Def{
//		Shape: op.LikeInput(0),
//		Widen: op.Halves,
//		Kernel: op.ByType("T", op.Kernels{dense.Float32: softplus[float32], dense.Float64: softplus[float64]}),
//		Saves: op.SavesInputs,
//		Grad:  func(g *op.Backward) { g.Set(0, g.Op("SoftplusGrad", g.Upstream(0), g.Input(0))) },
//	})
//
//	func softplus[T dense.Float](c *op.Call) error {
//		x, y := dense.Data[T](c.In[0]), dense.Data[T](c.Output(0))
//		...
//	}
//
// The op's Signature (arguments, attributes, defaults) is TensorFlow's, and is looked up by name. Bind checks
// attributes and input dtypes against it and gives a Node. The Node's Kernel is made once, and then called with a Call.
//
// The shape function is also the op's input check. It runs on partly known shapes in graphs, and on the real inputs
// before every kernel call, so a kernel may trust whatever its shape function verified and take its output shapes from
// it. See Infer.
//
// Infer, Backward and the allocating methods of Call report failure by unwinding to their caller in this package, which
// returns it as an ordinary error. That keeps the hundreds of definitions free of checks after every step.
package op

import (
	"maps"
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Def is the implementation of one op.
type Def struct {
	// Signature is set only for ops that TensorFlow does not have. Internal ones have names that start with "_".
	Signature *Signature

	// Shape checks the inputs and sets the output shapes that it can.
	Shape func(*Infer) error

	// Kernel parses a node's attributes and returns the function that computes it, which must be safe for concurrent
	// use. State that belongs to the node, such as a seeded generator, lives in that function's closure. Kernel is nil
	// for the ops that plans execute themselves: calls and control flow.
	Kernel func(*Node) (Kernel, error)

	// SelfChecking says that the kernel checks its inputs and works out its output shapes without the shape function.
	// It is for ops whose dispatch time matters; their kernels cannot use Call.Output.
	SelfChecking bool

	// NamesOnly says that the kernel calls none of the functions that its attributes name, so they need not exist.
	NamesOnly bool

	// Effect is set where the signature misleads: TensorFlow does not mark ReadFile as stateful, nor tell an op that
	// reads a variable from one that writes it.
	Effect Effect

	// KeepsNothing says that the kernel, for all its effect, stores none of the tensors that it allocates.
	KeepsNothing bool

	// Widen names the dtypes that the kernel never sees, because they are converted on the way in and out.
	Widen Widening

	// SelfWidening says that the kernel is made for those dtypes all the same, and converts them itself.
	SelfWidening bool

	// Grad emits the ops that compute the gradients of the inputs. Use NoGradient where there is none by design; nil
	// makes differentiating through the op an error.
	Grad func(*Backward)

	// Saves names the values that Grad reads, so that a tape can drop the rest. Shapes are always available.
	Saves Saved
}

// Kernel computes one op.
type Kernel func(*Call) error

// Kernels holds one kernel for each dtype.
type Kernels map[dense.DType]Kernel

// Always is a Def.Kernel for a kernel that needs no preparation.
func Always(k Kernel) func(*Node) (Kernel, error) {
	return func(*Node) (Kernel, error) { return k, nil }
}

// ByType is a Def.Kernel that picks a kernel by the value of a type attribute.
func ByType(attr string, kernels Kernels) func(*Node) (Kernel, error) {
	return func(n *Node) (Kernel, error) { return n.Pick(attr, kernels) }
}

var registry = struct {
	sync.RWMutex
	defs map[string]*Def
}{defs: make(map[string]*Def, 1024)}

// Define registers a built-in op. Defining one twice is a bug, and panics.
func Define(name string, def Def) {
	if err := Register(name, def); err != nil {
		panic(err)
	}
}

// Register adds an op to the process, or fails if it already has a definition.
func Register(name string, def Def) error {
	registry.Lock()
	defer registry.Unlock()
	if registry.defs[name] != nil {
		return status.Errorf(status.AlreadyExists, "op %s is already defined", name)
	}
	if def.Signature != nil {
		sig := *def.Signature
		sig.Name, def.Signature = name, &sig
	}
	registry.defs[name] = &def
	return nil
}

// Lookup returns the definition of an op, or nil if it has none here.
func Lookup(name string) *Def {
	registry.RLock()
	defer registry.RUnlock()
	return registry.defs[name]
}

// Names returns every defined op, sorted.
func Names() []string {
	registry.RLock()
	defer registry.RUnlock()
	return slices.Sorted(maps.Keys(registry.defs))
}
