package list

import (
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// tensorArray is TensorFlow 1's array, each of whose slots is written once and then read. A float scalar, the flow,
// threads through its ops to order them and to carry their gradients. Its methods unwind on failure.
type tensorArray struct {
	mu    sync.Mutex
	dtype dense.DType
	shape op.Shape
	size  int
	slots map[int]slot

	dynamic, clearAfterRead, identicalShapes, closed bool

	// An array of gradients adds up what is written to one slot, and reads zeros where nothing was.
	isGradient bool
	gradients  map[string]*tensorArray // by the name of the backward pass
	filled     int                     // how many slots the last Split or Unpack wrote
}

type slot struct {
	value         dense.Tensor
	shape         op.Shape // kept after the value is cleared, for the zeros of gradients
	written, read bool
}

func init() {
	define := func(name string, shape func(*op.Infer) error, kernel op.Kernel, grad func(*op.Backward),
		versions ...string) {
		for _, version := range versions {
			op.Define("TensorArray"+name+version, op.Def{Shape: shape, Kernel: op.Always(kernel), Grad: grad,
				Effect: op.Writes})
		}
	}
	all := []string{"", "V2", "V3"}
	define("", handleAndFlow, newArray, op.NoGradient, all...)
	define("Grad", handleAndFlow, onArray((*tensorArray).gradientOp), op.NoGradient, append(all, "WithShape")...)
	define("Size", op.ScalarOutputs, onArray((*tensorArray).sizeOp), op.NoGradient, all...)
	define("Close", op.ScalarOutputs, onArray((*tensorArray).closeOp), op.NoGradient, all...)
	define("Read", unknownShapes, onArray((*tensorArray).readOp), readerGrad("Write"), all...)
	define("Write", scalarInputs(1), onArray((*tensorArray).writeOp), writerGrad("Read", 2), all...)
	define("Gather", arrayGatherShape, onArray((*tensorArray).gatherOp), readerGrad("Scatter"), all...)
	define("Scatter", scatterShape(2, 1), onArray((*tensorArray).scatterOp), writerGrad("Gather", 2), all...)
	define("Concat", concatShape, onArray((*tensorArray).concatOp), readerGrad("Split"), all...)
	define("Split", op.ScalarOutputs, onArray((*tensorArray).splitOp), writerGrad("Concat", 1), all...)
	define("Pack", unknownShapes, onArray((*tensorArray).packOp), nil, "")
	define("Unpack", op.ScalarOutputs, onArray((*tensorArray).unpackOp), nil, "")
}

func handleAndFlow(s *op.Infer) error {
	if setHandleShape(s); s.NumOutputs() > 1 {
		s.Set(1)
	}
	return nil
}

func arrayGatherShape(s *op.Infer) error {
	setStacked(s, s.WithRank(1, 1)[0], s.Shape("element_shape"))
	return nil
}

func newArray(c *op.Call) error {
	n := c.Node
	outputHandle(c, &tensorArray{
		dtype: n.Type("dtype"), shape: n.Shape("element_shape"), size: sizeIn(c, 0), slots: map[int]slot{},
		dynamic: n.Bool("dynamic_size"), clearAfterRead: n.Bool("clear_after_read"),
		identicalShapes: n.Bool("identical_element_shapes"),
	})
	outputFlow(c)
	return nil
}

// outputFlow sets the last output, if that is a flow.
func outputFlow(c *op.Call) {
	if outputs := c.Node.Sig.Outputs; len(outputs) > 0 && outputs[len(outputs)-1].Type == dense.Float32 {
		c.ZeroOutput(len(outputs) - 1)
	}
}

// onArray returns a kernel that calls method on an open array of the node's dtype, under its lock.
func onArray(method func(*tensorArray, *op.Call)) op.Kernel {
	return func(c *op.Call) error {
		a := resolve[tensorArray](c, "tensor array")
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.closed {
			return status.Invalidf("the tensor array has been closed")
		}
		if dtype := max(c.Node.Type("T"), c.Node.Type("dtype")); dtype != dense.Invalid && dtype != a.dtype {
			return status.Invalidf("the op is for dtype %s, but the tensor array holds %s", dtype, a.dtype)
		}
		if i, _ := c.Node.InputRange("flow_in"); i >= 0 && c.In[i].Rank() != 0 {
			return status.Invalidf("flow_in must be a scalar, but is %s", c.In[i].Type())
		}
		method(a, c)
		outputFlow(c)
		return nil
	}
}

func (a *tensorArray) read(i int) dense.Tensor {
	if !a.isGradient || i < 0 { // after a stopped gradient, a dynamic array may have outgrown its gradients
		checkIndex(i, a.size)
	}
	s := a.slots[i]
	if s.read && a.clearAfterRead {
		op.Failf("element %d was cleared when it was first read: set clear_after_read to false to read it twice", i)
	}
	if !s.value.Valid() {
		if !s.shape.Ranked && !a.shape.Known() {
			op.Failf("element %d has not been written, and the element shape %s does not tell its zeros", i, a.shape)
		}
		if !s.shape.Ranked {
			s.shape = a.shape
		}
		limit.Block(op.Must(dense.CheckShape(a.dtype, s.shape.Dims)), a.dtype.Size())
		s.value = dense.New(a.dtype, s.shape.Dims...)
	}
	t := s.value
	if s.written, s.read = true, true; a.clearAfterRead {
		s.value = dense.Tensor{}
	}
	a.slots[i] = s
	return t
}

// write takes over a reference to t.
func (a *tensorArray) write(c *op.Call, i int, t dense.Tensor) {
	if a.dynamic {
		a.size = max(a.size, i+1)
	}
	checkIndex(i, a.size)
	if shape := merged(a.shape, shapeOf(t)); a.identicalShapes {
		a.shape = shape
	}
	s := a.slots[i]
	if s.read || (s.written && !a.isGradient) {
		op.Failf("cannot write element %d, which has already been written or read", i)
	}
	if merged(s.shape, shapeOf(t)); s.value.Valid() {
		t = (&adder{env: c.Env}).add(s.value, t)
	}
	a.slots[i] = slot{value: t, shape: shapeOf(t), written: true}
}

func (a *tensorArray) sizeOp(c *op.Call) { dense.Data[int32](c.Output(0))[0] = int32(a.size) }

func (a *tensorArray) closeOp(*op.Call) { a.slots, a.closed = nil, true }

func (a *tensorArray) readOp(c *op.Call) { c.SetOutput(0, a.read(scalarIn(c, 1))) }

func (a *tensorArray) writeOp(c *op.Call) { a.write(c, scalarIn(c, 1), c.In[2].Retain()) }

func (a *tensorArray) gatherOp(c *op.Call) {
	a.stack(c, a.readAll(c.In[1].Len(), c.In[1].Int, c.Node.Shape("element_shape")))
}

func (a *tensorArray) packOp(c *op.Call) {
	a.stack(c, a.readAll(a.wholeSize(), identity, c.Node.Shape("element_shape")))
}

func identity(i int) int { return i }

// wholeSize is the number of slots that Pack and Concat read.
func (a *tensorArray) wholeSize() int {
	if a.isGradient && a.filled > 0 {
		return a.filled
	}
	return a.size
}

func (a *tensorArray) readAll(n int, index func(int) int, hint op.Shape) []dense.Tensor {
	a.shape = merged(a.shape, hint)
	tensors := newTensors(n)
	for i := range tensors {
		tensors[i] = a.read(index(i))
	}
	return tensors
}

func (a *tensorArray) stack(c *op.Call, tensors []dense.Tensor) {
	checkEmpty(tensors, a.shape)
	outputStacked(c, a.shape, len(tensors), func(i int) dense.Tensor { return tensors[i] })
}

func (a *tensorArray) concatOp(c *op.Call) {
	tensors, rest := a.readAll(a.wholeSize(), identity, op.Shape{}), c.Node.Shape("element_shape_except0")
	checkEmpty(tensors, rest)
	outputJoined(c, rest, len(tensors), func(i int) dense.Tensor { return tensors[i] }, nil)
}

func checkEmpty(tensors []dense.Tensor, shape op.Shape) {
	if len(tensors) == 0 && !shape.Known() {
		op.Fail(status.Errorf(status.Unimplemented,
			"there are no elements, and their shape %s is not fully known", shape))
	}
}

func (a *tensorArray) scatterOp(c *op.Call) {
	for i, row := range rows(c.In[2]) {
		a.write(c, c.In[1].Int(i), row)
	}
}

func (a *tensorArray) splitOp(c *op.Call) { a.fill(c, pieces(c.In[1], c.In[2])) }

func (a *tensorArray) unpackOp(c *op.Call) {
	tail(shapeOf(c.In[1]))
	a.fill(c, rows(c.In[1]))
}

func (a *tensorArray) fill(c *op.Call, tensors []dense.Tensor) {
	if a.size > len(tensors) || (a.size < len(tensors) && !a.dynamic) {
		op.Failf("cannot fill a tensor array of size %d with %d elements", a.size, len(tensors))
	}
	for i, t := range tensors {
		a.write(c, i, t)
	}
	a.filled = len(tensors)
}

// gradientOp outputs the array that collects a's gradients in one backward pass. Asking for it fixes a's size.
func (a *tensorArray) gradientOp(c *op.Call) {
	source := c.Node.Str("source")
	if a.dynamic = false; a.gradients == nil {
		a.gradients = map[string]*tensorArray{}
	}
	if a.gradients[source] == nil {
		prefix := op.Dims()
		if len(c.In) > 2 {
			prefix = shapeIn(c.In[2])
		}
		extend := func(shape op.Shape) op.Shape {
			return op.Shape{Ranked: prefix.Ranked && shape.Ranked, Dims: slices.Concat(prefix.Dims, shape.Dims)}
		}
		g := &tensorArray{dtype: a.dtype, shape: extend(a.shape), size: a.size, slots: make(map[int]slot, len(a.slots)),
			clearAfterRead: true, identicalShapes: a.identicalShapes, isGradient: true, filled: a.filled}
		for i, s := range a.slots {
			g.slots[i] = slot{shape: extend(s.shape)}
		}
		a.gradients[source] = g
	}
	outputHandle(c, a.gradients[source])
}

// gradientArray returns the suffix of the op's version, and a handle to the array of gradients with its flow.
func gradientArray(g *op.Backward, flow op.Value) (version string, handle, flowOut op.Value) {
	if last := g.Node.Op[len(g.Node.Op)-2:]; last[0] == 'V' {
		version = last
	}
	out := g.Ops("TensorArrayGrad"+version, op.Attrs{"source": "gradients" + g.Pass}, g.Input(0), flow)
	if len(out) > 1 {
		flow = out[1]
	}
	return version, out[0], flow
}

// readerGrad is the gradient of an op that reads: the named op writes to the same slots of the gradients.
func readerGrad(writer string) func(*op.Backward) {
	return func(g *op.Backward) {
		last := len(g.Inputs) - 1
		version, handle, flow := gradientArray(g, g.Input(last))
		inputs := []op.Value{handle, g.Input(1), g.Upstream(0), flow}
		if writer == "Split" {
			inputs[1], inputs[2] = g.Upstream(0), g.Output(1)
		}
		g.Set(last, g.Op("TensorArray"+writer+version, inputs...))
	}
}

// writerGrad is the gradient of an op that writes the given input: the named op reads the same slots of the gradients.
func writerGrad(reader string, value int) func(*op.Backward) {
	return func(g *op.Backward) {
		// The sum orders the read after the forward write, which settles the size of a dynamic array.
		version, handle, flow := gradientArray(g, g.Add(g.Upstream(0), g.Output(0)))
		inputs := slices.Concat([]op.Value{handle}, g.Inputs[1:value], []op.Value{flow})
		g.Set(value, g.OpWith("TensorArray"+reader+version, op.Attrs{"dtype": g.Type("T")}, inputs...))
		g.Set(len(g.Inputs)-1, g.Upstream(0))
	}
}
