package optest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// Case is one call of an op.
type Case struct {
	op     string
	attrs  op.Attrs
	inputs []dense.Tensor
	want   []string
	cause  string
}

// Call starts a case, which Gives or Fails must complete.
func Call(name string, attrs op.Attrs, inputs ...dense.Tensor) Case {
	return Case{op: name, attrs: attrs, inputs: inputs}
}

// Gives returns the case with the outputs that it must have, as they print.
func (c Case) Gives(outputs ...string) Case {
	c.want = outputs
	return c
}

// Fails returns the case as one that must fail with INVALID_ARGUMENT, and a message that holds the words of cause.
func (c Case) Fails(cause string) Case {
	c.cause = cause
	return c
}

// Table runs each case as a subtest. Where an op has a gradient and a float64 input, it also calls CheckGradient.
func Table(t *testing.T, cases ...Case) {
	for _, c := range cases {
		t.Run(c.op, func(t *testing.T) { c.check(t) })
	}
}

func (c Case) check(t testing.TB) {
	switch {
	case (len(c.want) == 0) == (c.cause == ""):
		t.Errorf("%v of %v: a case needs either Gives or Fails", c.attrs, c.inputs)
	case c.cause != "":
		Fails(t, status.InvalidArgument, c.cause, c.op, c.attrs, c.inputs...)
	default:
		if got := Run(t, c.op, c.attrs, c.inputs...); fmt.Sprint(got) != fmt.Sprint(c.want) {
			t.Errorf("%v of %v:\n got %v\nwant %v", c.attrs, c.inputs, got, c.want)
		}
		isFloat64 := func(x dense.Tensor) bool { return x.DType() == dense.Float64 }
		if op.Lookup(c.op).Grad != nil && slices.ContainsFunc(c.inputs, isFloat64) {
			CheckGradient(t, c.op, c.attrs, c.inputs...)
		}
	}
}

// Counting returns float64 values that count from 1.
func Counting(shape ...int) dense.Tensor {
	t := dense.New(dense.Float64, shape...)
	for i := range t.Len() {
		dense.Data[float64](t)[i] = float64(i + 1)
	}
	return t
}

// Int returns an int32 scalar.
func Int(value int32) dense.Tensor { return dense.Scalar(value) }

// Ints returns an int32 vector.
func Ints(values ...int32) dense.Tensor { return dense.Of(values) }

// Matrix returns an int32 matrix with the given number of columns.
func Matrix(columns int, values ...int32) dense.Tensor {
	return dense.Of(values, len(values)/columns, columns)
}

// Warm returns a function that runs an op as a warm plan does, with an arena and the shapes of the previous run.
func Warm(t testing.TB, name string, attrs op.Attrs, inputs ...dense.Tensor) func() {
	t.Helper()
	n := bind(t, name, attrs, inputs)
	kernel, err := n.Kernel()
	if err != nil {
		t.Fatal(err)
	}
	c := &op.Call{Node: n, Env: op.NewEnv(t.Context()), In: inputs, Pool: new(dense.Pool)}
	c.Out, c.Dims = make([]dense.Tensor, len(n.OutTypes)), make([][]int, len(n.OutTypes))
	run := func() {
		if err := c.Run(kernel); err != nil {
			t.Fatal(err)
		}
		for _, out := range c.Out {
			c.Pool.Release(out)
		}
		clear(c.Out)
	}
	run()
	return run
}
