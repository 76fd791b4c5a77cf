// Package state defines the ops that read and change resource variables, the optimizers among them.
//
// The gradient that flows to a variable's handle is that of its value. Every change happens in place under the
// variable's lock, and a failed one leaves the variable as it was.
package state

import (
	"cmp"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/kernels/internal/variables"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("VarHandleOp", reader(op.ScalarOutputs, op.Always(varHandle)))
	op.Define("ReadVariableOp", op.Def{Shape: unknownShapes, SelfChecking: true, Saves: op.SavesNothing,
		Effect: op.Reads, Grad: func(g *op.Backward) { g.Set(0, g.Upstream(0)) },
		Kernel: op.Always(func(c *op.Call) error {
			c.Out[0] = op.Must(variables.Of(c, 0, c.Node.OutTypes[0]).Read())
			return nil
		})})
	op.Define("VarIsInitializedOp", reader(op.ScalarOutputs, op.Always(func(c *op.Call) error {
		v, err := op.VariableOf(c.In[0])
		dense.Data[bool](c.Output(0))[0] = err == nil && v.Initialized()
		return nil
	})))
	op.Define("VariableShape", reader(vectorShape, op.Always(func(c *op.Call) error {
		shape := read(c, dense.Invalid).Shape()
		c.NewOutput(0, len(shape)).SetInts(shape)
		return nil
	})))
	op.Define("AssignVariableOp", plain(op.ScalarOutputs, op.Always(assign)))
	op.Define("AssignAddVariableOp", plain(op.ScalarOutputs, accumulateKernel(false)))
	op.Define("AssignSubVariableOp", plain(op.ScalarOutputs, accumulateKernel(true)))
	op.Define("DestroyResourceOp", plain(op.ScalarOutputs, op.Always(destroy)))
	op.Define("ResourceCountUpTo", plain(op.ScalarOutputs, op.Always(countUpTo)))
	// Reads never copy, so there is nothing to disable.
	op.Define("DisableCopyOnRead", plain(op.ScalarOutputs, op.Always(func(c *op.Call) error {
		_, err := op.VariableOf(c.In[0])
		return err
	})))
}

// plain returns the definition of an op through which no gradient flows.
func plain(shape func(*op.Infer) error, kernel func(*op.Node) (op.Kernel, error)) op.Def {
	return op.Def{Shape: shape, Kernel: kernel, Grad: op.NoGradient, Saves: op.SavesNothing}
}

// unknownShapes is the shape function of the ops whose outputs follow a variable, which only a graph can look into.
func unknownShapes(*op.Infer) error { return nil }

func vectorShape(s *op.Infer) error {
	s.Set(0, op.Unknown)
	return nil
}

func varHandle(c *op.Call) error {
	n := c.Node
	name := n.Str("shared_name")
	v, err := op.Shared(c.Env.Resources, n.Str("container"), name, func() *op.Variable {
		v := &op.Variable{Name: name, DType: n.Type("dtype"), Shape: n.Shape("shape")}
		if op.IsAnonymous(name) {
			v.Name = cmp.Or(n.Str("debug_name"), "anonymous")
		}
		return v
	})
	if err != nil {
		return err
	}
	c.SetOutput(0, v.Handle())
	return nil
}

// read returns the value of the variable in input 0, which lasts until the kernel returns.
func read(c *op.Call, dtype dense.DType) dense.Tensor {
	return c.Hold(op.Must(variables.Of(c, 0, dtype).Read()))
}

// assign refuses a value that contradicts the declared shape even without validate_shape, because plans rely on it.
func assign(c *op.Call) error {
	v, value := variables.Of(c, 0, dense.Invalid), c.In[1]
	if !v.Shape.Compatible(op.Dims(value.Shape()...)) {
		return status.Invalidf("cannot assign %s to %s", value.Type(), v)
	}
	if c.Node.Bool("validate_shape") && v.Initialized() {
		if err := variables.CheckSameShape(v, read(c, dense.Invalid), "the new value", value); err != nil {
			return err
		}
	}
	return c.Assign(v, value)
}

func destroy(c *op.Call) error {
	resource, err := op.Unbox[any](c.In[0], "resource")
	if v, ok := resource.(*op.Variable); ok && !v.Initialized() {
		err = status.Errorf(status.NotFound, "%s has no value to destroy", v)
	}
	if d, ok := resource.(op.Destroyer); ok {
		d.Destroy()
	}
	if c.Node.Bool("ignore_lookup_error") {
		return nil
	}
	return err
}

func countUpTo(c *op.Call) error {
	return c.Update(variables.Of(c, 0, c.Node.Type("T")), func(value dense.Tensor) error {
		if value.Rank() != 0 {
			return status.Invalidf("a counter must be a scalar, but is %s", value.Type())
		}
		count, limit := value.Int(0), c.Node.Int("limit")
		if count >= limit {
			return status.Errorf(status.OutOfRange, "the counter has reached its limit of %d", limit)
		}
		c.Output(0).SetInts([]int{count})
		value.SetInts([]int{count + 1})
		return nil
	})
}

// reader is plain for an op that only names or looks at its variable.
func reader(shape func(*op.Infer) error, kernel func(*op.Node) (op.Kernel, error)) op.Def {
	def := plain(shape, kernel)
	def.Effect = op.Reads
	return def
}
