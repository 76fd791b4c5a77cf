package fuzz

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// errNoInput says that a call was never made, because it is too large or an input could not be made.
var errNoInput = errors.New("the call cannot be made")

func findingf(format string, args ...any) error {
	return status.Errorf(status.Internal, format, args...)
}

func isFinding(err error) bool { return status.CodeOf(err) == status.Internal }

// trusting are the ops whose shape functions believe a shape that the caller declares, as TensorFlow's do. A plan
// checks their outputs as it runs.
var trusting = []string{"ParallelConcat", "PlaceholderWithDefault", "TensorListGetItem", "TensorListPopBack"}

// checker runs calls. Whatever it finds wrong is an INTERNAL error, as a panic is.
type checker struct {
	*rand.Rand
	files   op.Files
	dirty   dense.Pool // its free buffers hold rubbish
	guarded *guardtest.Memory
}

func (c *call) bind() (n *op.Node, err error) {
	defer status.Catch(&err)
	return op.Bind(c.sig.Name, c.attrs, xslices.Map(c.inputs(), func(in *input) dense.DType { return in.dtype }))
}

// prepare binds a call and makes its inputs.
func (c *call) prepare(env *op.Env) (n *op.Node, tensors []dense.Tensor, err error) {
	if n, err = c.bind(); err != nil {
		return nil, nil, err
	} else if len(n.OutTypes) > maxElements {
		return nil, nil, errNoInput
	}
	for _, in := range c.inputs() {
		t, err := in.make(env)
		if isFinding(err) {
			return nil, nil, err
		} else if err != nil || t.DType() != in.dtype || t.Len() > maxElements {
			return nil, nil, errNoInput
		}
		tensors = append(tensors, t)
	}
	return n, tensors, nil
}

func (in *input) make(env *op.Env) (dense.Tensor, error) {
	if in.from == nil {
		t, _ := in.tensor()
		return t, nil
	}
	n, inputs, err := in.from.prepare(env)
	if err != nil {
		return dense.Tensor{}, err
	}
	outputs, err := n.Eval(env, inputs)
	switch {
	case err != nil || in.output >= len(outputs):
		return dense.Tensor{}, err
	case in.output == firstInput:
		return inputs[0], nil
	}
	return outputs[in.output], nil
}

// check runs a call through its shape function, kernel and gradient, and returns the outputs.
func (k *checker) check(c *call) ([]dense.Tensor, error) {
	env := op.NewEnv(context.Background())
	env.Files, env.Step = k.files, new(op.Resources)
	n, inputs, err := c.prepare(env)
	if err != nil {
		return nil, err
	}
	if _, _, err := n.InferShapes(optest.Blur(k.Rand, inputs)); isFinding(err) {
		return nil, err
	}
	k.guarded.Reset()
	fenced := xslices.Map(inputs, k.fence)
	outputs, err := n.Eval(env, fenced)
	for i, t := range inputs {
		if !t.DType().IsBoxed() && !dense.Equal(t, fenced[i]) {
			return nil, findingf("input %d was overwritten", i)
		}
	}
	if err != nil {
		return nil, err
	}
	if err := optest.CheckShapes(n, inputs, outputs); err != nil && !slices.Contains(trusting, n.Op) {
		return nil, findingf("%v", err)
	}
	if repeatable(n) {
		if err := k.repeat(n, env, inputs, outputs); err != nil {
			return nil, err
		}
	}
	for _, blur := range []*rand.Rand{nil, k.Rand} {
		if err := k.differentiate(n, optest.Builder{Env: env, Blur: blur}, inputs, outputs); isFinding(err) {
			return nil, fmt.Errorf("in the gradient: %w", err)
		} else if err != nil {
			break
		}
	}
	return outputs, nil
}

// fence returns a copy of t next to a page that cannot be touched.
func (k *checker) fence(t dense.Tensor) dense.Tensor {
	if t.Len() == 0 || t.DType().IsBoxed() {
		return t
	}
	return dense.At(t.DType(), unsafe.Pointer(&guardtest.Copy(k.guarded, t.Bytes())[0]), t.Shape(), t.Len())
}

// repeatable reports whether an op must give the same again. Some have state or noise that their signature hides.
func repeatable(n *op.Node) bool {
	hidden := func(prefix string) bool { return strings.HasPrefix(n.Op, prefix) }
	return !n.Sig.Stateful && !slices.Contains(n.InTypes, dense.Resource) &&
		!slices.ContainsFunc([]string{"TensorArray", "Stack", "ExtractGlimpse"}, hidden)
}

// repeat runs a call again as a plan would: in used memory, and free to overwrite its inputs. A different result
// means that it reads what it has not written, or what it has already overwritten.
func (k *checker) repeat(n *op.Node, env *op.Env, inputs, want []dense.Tensor) error {
	for _, t := range want {
		rubbish := k.dirty.New(dense.Uint8, []int{t.Len() * t.DType().Size()})
		for i := range rubbish.Len() {
			rubbish.Bytes()[i] = 0x41
		}
		k.dirty.Release(rubbish)
	}
	c := &op.Call{Node: n, Env: env, Pool: &k.dirty, Dying: k.Uint64(), Out: make([]dense.Tensor, len(want))}
	c.In = xslices.Map(inputs, (*dense.Pool)(nil).Private)
	if err := c.Run(op.Must(n.Kernel())); err != nil {
		return findingf("a second run fails: %v", err)
	}
	for i, t := range c.Out {
		if difference := compare(want[i], t); difference != "" {
			return findingf("output %d differs between runs: %s", i, difference)
		}
		k.dirty.Release(t)
	}
	k.dirty.Trim(1 << 24)
	return nil
}

// compare says how two tensors differ. It does not tell NaNs apart, nor look into resources and variants. It allows
// for rounding, since a kernel that works in place may sum in another way.
func compare(a, b dense.Tensor) string {
	switch {
	case a.Type() != b.Type():
		return a.Type() + " and " + b.Type()
	case dense.Equal(a, b) || a.DType() == dense.Resource || a.DType() == dense.Variant:
		return ""
	}
	for i := range a.Len() {
		if a.DType() == dense.Float32 && math.Abs(a.Float(i)-b.Float(i)) < 1e-4*(1+math.Abs(a.Float(i))) {
			continue
		}
		if x, y := a.FormatElement(i), b.FormatElement(i); x != y {
			return fmt.Sprintf("element %d is %s and %s", i, x, y)
		}
	}
	return ""
}

// differentiate runs the gradient, and checks the dtypes and shapes of what it gives.
func (k *checker) differentiate(n *op.Node, b optest.Builder, inputs, outputs []dense.Tensor) error {
	differentiable := func(t dense.Tensor) bool { return t.DType().IsFloat() || t.DType().IsComplex() }
	g := &op.Backward{Node: n, Builder: b, Upstreams: make([]op.Value, len(outputs))}
	for _, t := range inputs {
		g.Inputs = append(g.Inputs, b.Saved(t, n.Def.Saves.Input(t.DType())))
		g.Wanted = append(g.Wanted, differentiable(t) || t.DType() == dense.Resource || t.DType() == dense.Variant)
	}
	for i, t := range outputs {
		g.Outputs = append(g.Outputs, b.Saved(t, n.Def.Saves.Outputs()))
		if (differentiable(t) || t.DType() == dense.Variant) && (i == 0 || k.IntN(2) == 0) {
			g.Upstreams[i] = b.Saved(t, true)
		}
	}
	flows := func(v op.Value) bool { return v != nil }
	if !slices.Contains(g.Wanted, true) || !slices.ContainsFunc(g.Upstreams, flows) {
		return nil
	}
	grads, err := g.Run()
	if slices.ContainsFunc(g.Inputs, func(v op.Value) bool { return !v.Shape().Ranked }) {
		return err // a gradient may then assume the usual ranks
	}
	for i, grad := range grads {
		if grad.Values == nil || grad.Indices != nil || !differentiable(inputs[i]) || inputs[i].Len() == 0 {
			continue
		}
		if got := optest.TensorOf(grad.Values); got.Type() != inputs[i].Type() {
			return findingf("the gradient of input %d, %s, is %s", i, inputs[i].Type(), got.Type())
		}
	}
	return err
}
