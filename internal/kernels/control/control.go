// Package control defines the ops that give a graph its structure. Plans execute calls, branches, loops, Switch and
// Merge themselves, so those have shape functions here but no kernels.
package control

import (
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	constant := op.Def{Shape: constShape, Kernel: constKernel, Grad: op.NoGradient}
	op.Define("Const", constant)
	op.Define("HostConst", constant)

	placeholder := op.Def{Shape: placeholderShape, Kernel: op.Always(unfed), Grad: op.NoGradient}
	op.Define("Placeholder", placeholder)
	op.Define("PlaceholderV2", placeholder)

	nothing := op.Def{Kernel: op.Always(func(*op.Call) error { return nil }), Grad: op.NoGradient}
	op.Define("NoOp", nothing)
	op.Define("ControlTrigger", nothing)
	op.Define("Assert", op.Def{Kernel: op.Always(assert), Grad: op.NoGradient})

	for _, name := range []string{
		"PartitionedCall", "StatefulPartitionedCall", "If", "StatelessIf", "Case", "StatelessCase",
		"While", "StatelessWhile",
	} {
		op.Define(name, op.Def{})
	}
	op.Define("Switch", op.Def{Shape: op.LikeInput(0)})
	op.Define("Merge", op.Def{Shape: mergeShape})
}

func constShape(s *op.Infer) error {
	value := s.Tensor("value")
	if value.DType() != s.Type("dtype") {
		return status.Invalidf("the value is %s, but dtype is %s", value.Type(), s.Type("dtype"))
	}
	s.Set(0, value.Shape()...)
	return nil
}

func constKernel(n *op.Node) (op.Kernel, error) {
	value := n.Tensor("value").Constant()
	return func(c *op.Call) error {
		c.SetOutput(0, value)
		return nil
	}, nil
}

func placeholderShape(s *op.Infer) error {
	s.SetShape(0, s.Shape("shape"))
	return nil
}

func unfed(c *op.Call) error {
	return status.Invalidf("this placeholder must be fed a %s%s", c.Node.Type("dtype"), c.Node.Shape("shape"))
}

func mergeShape(s *op.Infer) error {
	shape := s.Input(0)
	for i := 1; i < s.NumInputs(); i++ {
		shape = shape.Relax(s.Input(i))
	}
	s.SetShape(0, shape)
	s.Set(1)
	return nil
}

func assert(c *op.Call) error {
	if c.In[0].Rank() != 0 {
		return status.Invalidf("the condition must be a scalar, but is %s", c.In[0].Type())
	}
	if dense.Data[bool](c.In[0])[0] {
		return nil
	}
	var message strings.Builder
	for _, t := range c.In[1:] {
		message.WriteString(" " + summarize(t, c.Node.Int("summarize")))
	}
	return status.Invalidf("assertion failed:%s", message.String())
}
