package list

import (
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// tensorStack is the resource in which a TensorFlow 1 loop saves values for its gradient.
type tensorStack struct {
	mu      sync.Mutex
	dtype   dense.DType
	limit   int // negative for none
	tensors []dense.Tensor
	closed  bool
}

func init() {
	for _, version := range []string{"", "V2"} {
		define := func(name string, shape func(*op.Infer) error, kernel op.Kernel) {
			op.Define(name+version, op.Def{Shape: shape, Kernel: op.Always(kernel), Grad: op.NoGradient,
				Effect: op.Writes, Saves: op.SavesNothing})
		}
		define("Stack", func(s *op.Infer) error { setHandleShape(s); return nil }, newStack)
		define("StackPush", op.LikeInput(1), onStack((*tensorStack).push))
		define("StackPop", unknownShapes, onStack((*tensorStack).pop))
		define("StackClose", unknownShapes, onStack((*tensorStack).close))
	}
}

func newStack(c *op.Call) error {
	s := &tensorStack{dtype: c.Node.Type("elem_type"), limit: unlimited}
	if len(c.In) > 0 {
		s.limit = scalarIn(c, 0)
	}
	outputHandle(c, s)
	return nil
}

// onStack returns a kernel that calls method on an open stack, under its lock.
func onStack(method func(*tensorStack, *op.Call) error) op.Kernel {
	return func(c *op.Call) error {
		s := resolve[tensorStack](c, "stack")
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.closed {
			return status.Invalidf("the stack has been closed")
		}
		return method(s, c)
	}
}

func (s *tensorStack) push(c *op.Call) error {
	t := c.In[1]
	if t.DType() != s.dtype {
		return status.Invalidf("cannot push %s onto a stack of %s", t.Type(), s.dtype)
	}
	if s.limit >= 0 && len(s.tensors) >= s.limit {
		return status.Invalidf("cannot push onto a full stack: its max_size is %d", s.limit)
	}
	s.tensors = append(s.tensors, t.Retain())
	c.SetOutput(0, t)
	return nil
}

func (s *tensorStack) pop(c *op.Call) error {
	last := len(s.tensors) - 1
	if last < 0 || c.Node.OutTypes[0] != s.dtype {
		return status.Invalidf("cannot pop a %s from a stack of %d %s", c.Node.OutTypes[0], len(s.tensors), s.dtype)
	}
	c.SetOutput(0, c.Hold(s.tensors[last]))
	s.tensors[last] = dense.Tensor{}
	s.tensors = s.tensors[:last]
	return nil
}

func (s *tensorStack) close(*op.Call) error {
	s.tensors, s.closed = nil, true
	return nil
}
