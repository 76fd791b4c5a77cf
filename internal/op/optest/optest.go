// Package optest runs single ops for the tests of kernel families.
package optest

import (
	"math"
	"math/cmplx"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

// Run returns the outputs of an op. It also checks that the shape function agrees with them, however little it is told.
func Run(t testing.TB, name string, attrs op.Attrs, inputs ...dense.Tensor) []dense.Tensor {
	t.Helper()
	out, err := op.Eval(op.NewEnv(t.Context()), name, attrs, inputs...)
	if err != nil {
		t.Fatal(err)
	}
	if err := CheckShapes(bind(t, name, attrs, inputs), inputs, out); err != nil {
		t.Errorf("%s(%s): %v", name, dense.Types(inputs), err)
	}
	return out
}

func bind(t testing.TB, name string, attrs op.Attrs, inputs []dense.Tensor) *op.Node {
	t.Helper()
	n, err := op.Bind(name, attrs, xslices.Map(inputs, dense.Tensor.DType))
	if err != nil {
		t.Fatal(err)
	}
	return n
}

// CheckShapes hides facts about the inputs of a successful call from the shape function, in many seeded ways, and
// reports the first time that it fails or contradicts the outputs.
func CheckShapes(n *op.Node, inputs, outputs []dense.Tensor) error {
	r := rand.New(rand.NewPCG(1, 2))
	for round := range 24 {
		facts := xslices.Map(inputs, op.FactOf)
		if round > 0 {
			facts = Blur(r, inputs)
		}
		known := xslices.Map(facts, func(f op.Fact) op.Shape { return f.Shape })
		shapes, _, err := n.InferShapes(facts)
		if err != nil {
			return status.Invalidf("the shape function refuses %v: %w", known, err)
		}
		for i, shape := range shapes {
			if !shape.Compatible(op.Dims(outputs[i].Shape()...)) {
				return status.Invalidf("from %v, output %d is inferred as %s but is %s", known, i, shape, outputs[i].Type())
			}
		}
	}
	return nil
}

// Blur returns facts about tensors, of which about half lack the value and some of the shape.
func Blur(r *rand.Rand, tensors []dense.Tensor) []op.Fact {
	return xslices.Map(tensors, func(t dense.Tensor) op.Fact {
		if r.IntN(2) == 0 {
			return op.Fact{Shape: blur(r, t.Shape())}
		}
		return op.FactOf(t)
	})
}

func blur(r *rand.Rand, dims []int) op.Shape {
	if r.IntN(6) == 0 {
		return op.Shape{}
	}
	dims = slices.Clone(dims)
	for i := range dims {
		if r.IntN(3) == 0 {
			dims[i] = op.Unknown
		}
	}
	return op.Dims(dims...)
}

// Fails checks that an op fails with the given code, and with a message that holds the words of cause.
func Fails(t testing.TB, code status.Code, cause, name string, attrs op.Attrs, inputs ...dense.Tensor) {
	t.Helper()
	_, err := op.Eval(op.NewEnv(t.Context()), name, attrs, inputs...)
	if got := status.CodeOf(err); got != code || !isCausedBy(err, cause) {
		t.Errorf("%s(%s): got %s (%v), want %s (%q)", name, dense.Types(inputs), got, err, code, cause)
	}
}

// isCausedBy reports whether an error's message holds the words of cause. An empty cause matches nothing.
func isCausedBy(err error, cause string) bool {
	return err != nil && cause != "" && strings.Contains(err.Error(), cause)
}

// Close checks that got has want's dtype and shape, and values within tolerance*(1+|want|). NaN matches NaN.
func Close(t testing.TB, got, want dense.Tensor, tolerance float64) {
	t.Helper()
	if dense.Equal(got, want) {
		return
	}
	if got.Type() != want.Type() || (!want.DType().IsFloat() && !want.DType().IsComplex()) {
		t.Errorf("got %s %s, want %s %s", got.Type(), got, want.Type(), want)
		return
	}
	g := dense.Data[complex128](got.As(dense.Complex128))
	for i, w := range dense.Data[complex128](want.As(dense.Complex128)) {
		near := !cmplx.IsInf(w) && cmplx.Abs(g[i]-w) <= tolerance*(1+cmplx.Abs(w))
		if !near && g[i] != w && (!cmplx.IsNaN(g[i]) || !cmplx.IsNaN(w)) {
			t.Errorf("element %d is %s, want %s\n got %s\nwant %s", i, got.FormatElement(i), want.FormatElement(i), got, want)
			return
		}
	}
}

// Random returns seeded values, as a real dtype: floats uniform in [-1, 1), or integers below 100 in magnitude, of
// which an unsigned dtype wraps the negative ones.
func Random(seed uint64, dtype dense.DType, shape ...int) dense.Tensor {
	r, t := rand.New(rand.NewPCG(seed, 0)), dense.New(dense.Float64, shape...)
	for i := range t.Len() {
		dense.Data[float64](t)[i] = 2*r.Float64() - 1
	}
	if dtype.IsInteger() {
		for i := range t.Len() {
			dense.Data[float64](t)[i] *= 100
		}
		t = t.As(dense.Int64)
	}
	return t.As(dtype)
}

// CheckGradient compares the gradient of every float64 input with central differences. The test binary must link the
// families whose ops the gradient emits: import internal/kernels from an external test package.
func CheckGradient(t testing.TB, name string, attrs op.Attrs, inputs ...dense.Tensor) {
	t.Helper()
	b := Builder{Env: op.NewEnv(t.Context())}
	g := &op.Backward{Node: bind(t, name, attrs, inputs), Builder: b}
	if g.Def.Grad == nil {
		t.Fatalf("%s has no gradient", name)
	}
	for _, in := range inputs {
		g.Inputs = append(g.Inputs, b.Saved(in, g.Def.Saves.Input(in.DType())))
		g.Wanted = append(g.Wanted, in.DType() == dense.Float64)
	}
	for i, out := range Run(t, name, attrs, inputs...) {
		g.Outputs, g.Upstreams = append(g.Outputs, b.Saved(out, g.Def.Saves.Outputs())), append(g.Upstreams, nil)
		if out.DType() == dense.Float64 {
			g.Upstreams[i] = b.Const(Random(uint64(100+i), dense.Float64, out.Shape()...))
		}
	}
	grads, err := g.Run()
	if err != nil {
		t.Fatal(err)
	}
	for i, in := range inputs {
		if g.Wanted[i] {
			Close(t, densify(grads[i], in), differences(t, g, inputs, i), 1e-5)
		}
	}
}

func differences(t testing.TB, g *op.Backward, inputs []dense.Tensor, wrt int) dense.Tensor {
	t.Helper()
	inputs = slices.Clone(inputs)
	inputs[wrt] = (*dense.Pool)(nil).Clone(inputs[wrt])
	x, slopes := dense.Data[float64](inputs[wrt]), dense.New(dense.Float64, inputs[wrt].Shape()...)
	loss := func(i int, at float64) (sum float64) {
		old := x[i]
		defer func() { x[i] = old }()
		x[i] = at
		inputs[wrt].TryOverwrite() // forgets packed copies of the old contents
		outputs, err := g.Eval(op.NewEnv(t.Context()), inputs)
		if err != nil {
			t.Fatal(err)
		}
		for o, upstream := range g.Upstreams {
			if upstream != nil {
				for j, w := range dense.Data[float64](upstream.(value).Tensor) {
					sum += w * outputs[o].Float(j)
				}
			}
		}
		return sum
	}
	for i, v := range x {
		h := 1e-6 * math.Max(1, math.Abs(v))
		dense.Data[float64](slopes)[i] = (loss(i, v+h) - loss(i, v-h)) / (2 * h)
	}
	return slopes
}

func densify(g op.Gradient, like dense.Tensor) dense.Tensor {
	if g.Values != nil && g.Indices == nil {
		return g.Values.(value).Tensor
	}
	sum := dense.New(dense.Float64, like.Shape()...)
	if g.Values != nil {
		for i, row := range g.Indices.(value).Ints() {
			for j, v := range dense.Data[float64](g.Values.(value).Row(i)) {
				dense.Data[float64](sum.Row(row))[j] += v
			}
		}
	}
	return sum
}
