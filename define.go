package runnel

import (
	"context"
	"unicode"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/opspec"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/internal/runtime/vjp"
)

// OpDef is an op written in Go. Its functions must be safe for concurrent use, and must not change their Attrs.
type OpDef struct {
	// Name starts with a capital letter.
	Name string

	// The signature, in the notation of TensorFlow's REGISTER_OP. An argument is "x: float32", "x: T" or "xs: N * T";
	// an attribute is "T: {float32, float64}", "N: int >= 1", "alpha: float = 0.2" or "sizes: list(int)". For an op
	// that TensorFlow has and Runnel lacks, leave all three empty to take TensorFlow's.
	Inputs, Outputs, Attrs []string

	// Stateful says that the op has a side effect, or may answer the same inputs differently. It then keeps its place
	// in program order, and is never folded, merged or dropped.
	Stateful bool

	// Shape, which is optional, checks the shapes of the inputs and returns those of the outputs. Any part of a shape
	// may be open, in either direction.
	Shape func(attrs Attrs, inputs []Shape) ([]Shape, error)

	// Kernel computes the outputs from inputs that are ready.
	Kernel func(ctx context.Context, attrs Attrs, inputs []*Tensor) ([]*Tensor, error)

	// Gradient, which is optional, issues the ops that compute the gradient of each input, or nil where none flows.
	Gradient func(s *Scope, b Backward) []*Tensor
}

// Backward is what the gradient of an [OpDef] works from.
type Backward struct {
	Attrs           Attrs
	Inputs, Outputs []*Tensor
	Upstream        []*Tensor // the gradient of each output, or nil where none flows
}

// DefineOp adds an op to the process. Every runtime can then run it by name, eagerly, traced, or in a loaded model.
func DefineOp(def OpDef) error {
	if def.Name == "" || !unicode.IsUpper(rune(def.Name[0])) || def.Kernel == nil {
		return status.Invalidf("op %q needs a name that starts with a capital letter, and a kernel", def.Name)
	}
	sig, err := def.signature()
	if err != nil {
		return status.At(err, def.Name, "", "")
	}
	d := op.Def{Signature: sig, SelfChecking: true, NamesOnly: true, Kernel: def.kernel}
	if def.Shape != nil {
		d.Shape = def.infer
	}
	if def.Gradient != nil {
		d.Grad = vjp.GradientOf(func(b *vjp.Backward) []*tensor.Handle {
			return handles(def.Gradient((*Scope)(b.Scope),
				Backward{attrsOf(b.Node.Attrs), tensors(b.Inputs), tensors(b.Outputs), tensors(b.Upstreams)}))
		})
	}
	return op.Register(def.Name, d)
}

func (def *OpDef) signature() (*op.Signature, error) {
	sig, err := op.SignatureOf(def.Name)
	if err != nil || len(def.Inputs)+len(def.Outputs)+len(def.Attrs) > 0 {
		if sig, err = opspec.Parse(def.Inputs, def.Outputs, def.Attrs); err != nil {
			return nil, err
		}
	}
	own := *sig
	own.Stateful = own.Stateful || def.Stateful
	return &own, nil
}

func (def *OpDef) shapes(attrs Attrs, inputs []Shape, outputs int) ([]Shape, error) {
	if def.Shape == nil {
		return make([]Shape, outputs), nil
	}
	shapes, err := def.Shape(attrs, inputs)
	if err != nil && CodeOf(err) == Unknown {
		return nil, status.Invalidf("%w", err)
	}
	if err == nil && len(shapes) != outputs {
		err = status.Errorf(status.Internal, "the shape function returned %d shapes for %d outputs", len(shapes),
			outputs)
	}
	return shapes, err
}

func (def *OpDef) infer(s *op.Infer) error {
	inputs := make([]Shape, s.NumInputs())
	for i := range inputs {
		inputs[i] = shapeOf(s.Input(i))
	}
	shapes, err := def.shapes(attrsOf(s.Attrs), inputs, s.NumOutputs())
	for i := 0; i < len(shapes) && err == nil; i++ {
		s.SetShape(i, shapes[i].internal())
	}
	return err
}

func (def *OpDef) kernel(n *op.Node) (op.Kernel, error) {
	attrs := attrsOf(n.Attrs)
	return func(c *op.Call) error {
		inputs := xslices.Map(c.In, lend)
		shapes, err := def.shapes(attrs, xslices.Map(inputs, (*Tensor).Shape), len(c.Out))
		if err != nil {
			return err
		}
		outputs, err := def.Kernel(c.Env.Context, attrs, inputs)
		if err != nil {
			return err
		}
		if len(outputs) != len(c.Out) {
			return status.Errorf(status.Internal, "the kernel returned %d tensors for %d outputs", len(outputs),
				len(c.Out))
		}
		for i, t := range outputs {
			if c.Out[i], err = t.handle().Host(c.Env.Context); err != nil {
				return err
			}
			if !shapes[i].internal().Compatible(op.Dims(c.Out[i].Shape()...)) { // plans rely on the shape function
				return status.Errorf(status.Internal, "output %d is %s, but the shape function said %s",
					i, c.Out[i].Type(), shapes[i])
			}
		}
		return nil
	}, nil
}

// lend returns a tensor that the user's code may keep.
func lend(t dense.Tensor) *Tensor { return (*Tensor)(tensor.Wrap(t.Retain())) }
