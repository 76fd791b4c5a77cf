package list

import (
	"strconv"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// The oldest versions of arrays and stacks have a pair of strings for a handle: a container of the step, and a name.

const container = "_collections"

var handlesMade atomic.Uint64

func registry(env *op.Env) *op.Resources {
	if env.Step != nil {
		return env.Step
	}
	return env.Resources
}

// setHandleShape sets the shape of output 0, a handle.
func setHandleShape(s *op.Infer) {
	if s.Set(0); s.OutTypes[0] == dense.String {
		s.Set(0, 2)
	}
}

// outputHandle makes output 0 a handle to object.
func outputHandle[T any](c *op.Call, object *T) {
	if c.Node.OutTypes[0] == dense.Resource {
		c.SetOutput(0, dense.Box(dense.Resource, object))
		return
	}
	name := strconv.FormatUint(handlesMade.Add(1), 10)
	op.Must(op.Shared(registry(c.Env), container, name, func() *T { return object }))
	c.SetOutput(0, dense.Of([]string{container, name}))
}

// resolve returns the object that input 0 is a handle to.
func resolve[T any](c *op.Call, what string) *T {
	handle := c.In[0]
	if handle.DType() == dense.Resource {
		return op.Must(op.Unbox[*T](handle, what))
	}
	if handle.Len() != 2 {
		op.Failf("the handle of a %s must be two strings, but is %s", what, handle.Type())
	}
	names := dense.Data[string](handle)
	return op.Must(op.Shared(registry(c.Env), names[0], names[1], func() *T {
		return op.Must[*T](nil, status.Errorf(status.NotFound, "there is no %s %s", what, handle))
	}))
}
