package loop

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// Op describes an op of one to three inputs, which broadcast together, and one output.
type Op struct {
	// Loops are chosen by the dtype of the last input. Without one of their own, halves are widened to float32, narrow
	// integers to int32 and complex64 to complex128, block by block.
	Loops Loops
	Grad  Gradient

	// Shape, if set, replaces the check that the inputs broadcast.
	Shape func(*op.Infer) error

	// Signature is set for an op that is not TensorFlow's.
	Signature *op.Signature
	// Configure, if set, replaces Loops with those for a node's attributes. Only halves are widened.
	Configure func(*op.Node) Loops
	// Align, if set, returns the alignment that a node needs, if any.
	Align func(*op.Node) Alignment
	// Adjust, if set, changes the definition before it is registered.
	Adjust func(*op.Def)
}

// An Alignment returns an op's inputs reshaped so that they broadcast as it means them to. Inputs of one shape
// need none.
type Alignment func(in []dense.Tensor) []dense.Tensor

// Always is an Op.Align for an op whose nodes all need a.
func (a Alignment) Always(*op.Node) Alignment { return a }

// Gradient is an op's gradient function, with the values that it reads.
type Gradient struct {
	Saves op.Saved
	Func  func(*op.Backward)
}

// NoGradient is the gradient of an op that is constant wherever it is continuous.
var NoGradient = Gradient{op.SavesNothing, op.NoGradient}

// FromInput returns the gradient of a unary op, given as a function of the upstream gradient and the conjugated input.
func FromInput(f func(g *op.Backward, dy, x op.Value) op.Value) Gradient {
	return Gradient{op.SavesInputs, func(g *op.Backward) { g.Set(0, f(g, g.Upstream(0), g.Conj(g.Input(0)))) }}
}

// FromOutput is FromInput with the conjugated output.
func FromOutput(f func(g *op.Backward, dy, y op.Value) op.Value) Gradient {
	return Gradient{op.SavesOutputs, func(g *op.Backward) { g.Set(0, f(g, g.Upstream(0), g.Conj(g.Output(0)))) }}
}

// Partial returns the gradient of one input of a binary op at (x, y), in the shape of the upstream gradient dz.
type Partial func(g *op.Backward, dz, x, y op.Value) op.Value

// Partials returns the gradient of a binary op. It sums each wanted partial, unless nil, back to its input's shape.
func Partials(saves op.Saved, dx, dy Partial) Gradient {
	return Gradient{saves, func(g *op.Backward) {
		for i, partial := range []Partial{dx, dy} {
			if partial != nil && g.Wants(i) {
				g.SetBroadcast(i, partial(g, g.Upstream(0), g.Input(0), g.Input(1)))
			}
		}
	}}
}

// Define registers an element-wise op.
func Define(name string, o Op) {
	def := o.def()
	if o.Adjust != nil {
		o.Adjust(&def)
	}
	op.Define(name, def)
	defined[name] = &o
}

// defined holds the ops that chains draw on. It is written only during initialization.
var defined = make(map[string]*Op, 128)

// Defined reports whether an op is element-wise.
func Defined(name string) bool { return defined[name] != nil }

// loop returns the loop for a node, or nil.
func (o *Op) loop(n *op.Node) *Loop {
	find := func(n *op.Node) *Loop {
		if o.Configure != nil {
			return o.Configure(n).Find(n.InTypes[len(n.InTypes)-1])
		}
		return o.Loops.Find(n.InTypes[len(n.InTypes)-1])
	}
	if l := find(n); l != nil {
		return l
	}
	if wide := n.Widened(); wide != nil {
		if l := find(wide); l != nil {
			return l.narrowed(n, wide)
		}
	}
	return nil
}

func (o *Op) def() op.Def {
	def := op.Def{Signature: o.Signature, Shape: o.Shape, Kernel: o.kernel, Grad: o.Grad.Func, Saves: o.Grad.Saves}
	def.SelfWidening = true
	if o.Shape == nil {
		def.Shape, def.SelfChecking = op.Broadcasting, true
	}
	for _, w := range []struct {
		narrow, wide dense.DType
		widening     op.Widening
	}{
		{dense.Float16, dense.Float32, op.Halves},
		{dense.Int8, dense.Int32, op.NarrowInts},
		{dense.Complex64, dense.Complex128, op.Complexes},
	} {
		if !o.Loops.names(w.narrow) && o.Loops.names(w.wide) {
			def.Widen |= w.widening
		}
	}
	if o.Configure != nil || o.Loops.names(dense.Invalid) { // a loop for many dtypes computes halves in float32 too
		def.Widen |= op.Halves
	}
	return def
}

func (o *Op) kernel(n *op.Node) (op.Kernel, error) {
	l := o.loop(n)
	if l == nil {
		return nil, n.NoKernel("T")
	}
	if o.Align != nil {
		if align := o.Align(n); align != nil {
			p, direct := single(l, len(n.InTypes)), l.Kernel(len(n.InTypes))
			return func(c *op.Call) error {
				if !slices.ContainsFunc(c.In, func(t dense.Tensor) bool { return !slices.Equal(t.Shape(), c.In[0].Shape()) }) {
					return direct(c)
				}
				return p.run(c, align(c.In))
			}, nil
		}
	}
	return l.Kernel(len(n.InTypes)), nil
}
