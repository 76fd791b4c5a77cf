package op

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/base/xslices"
)

// Call is one execution of a kernel. An executor fills in the exported fields, calls Run, and may then reuse the Call.
//
// A kernel reads In, which is only lent to it: to store an input beyond the call, Retain it. It must produce every
// output, through the methods below; new outputs hold garbage until it fills them.
type Call struct {
	Node *Node
	Env  *Env // may be nil for an op that needs nothing but its inputs
	In   []dense.Tensor
	Out  []dense.Tensor // after Run succeeds, the executor holds one reference to each

	Pool  *dense.Pool // where outputs and temporaries come from; may be nil
	Cell  *dense.Cell // optional room for small outputs and temporaries, and for shapes: see Node.IsTransient
	Dying uint64      // bit i says that the executor releases input i right after the call
	Known []Shape     // the final output shapes, if the executor has them: the shape function is then skipped
	Dims  [][]int     // optional, one for each output: the shapes of the previous run, to reuse rather than allocate

	shapes []Shape
	temps  []dense.Tensor
	infer  Infer
}

// Run checks the inputs with the shape function, where that is still needed, and calls the kernel, which must be that
// of c.Node. Out must hold one zero tensor for each output, and does so again after a failure.
func (c *Call) Run(kernel Kernel) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = status.Recovered(p)
		}
		if err != nil {
			c.temps = append(c.temps, c.Out...)
			clear(c.Out)
		}
		if len(c.temps) > 0 {
			c.releaseTemps()
		}
	}()
	if c.Known != nil {
		c.shapes = c.Known
	} else if c.Node.needsShapes() {
		if err := c.inferShapes(); err != nil {
			return err
		}
	} else if c.shapes != nil {
		c.shapes = nil
	}
	if len(c.In) > 0 && c.In[0].Len() == 0 && c.vastAndEmpty() {
		kernel = emptyOutputs
	}
	if err := kernel(c); err != nil {
		return err
	}
	for i := range c.Out {
		if dtype := c.Out[i].DType(); dtype != c.Node.OutTypes[i] {
			return status.Errorf(status.Internal, "output %d is %s, want %s", i, dtype, c.Node.OutTypes[i])
		}
	}
	return nil
}

func (n *Node) needsShapes() bool { return n.Def != nil && !n.Def.SelfChecking && n.Def.Shape != nil }

func (c *Call) inferShapes() error {
	if known := c.Node.inferred.find(c.In); known != nil {
		c.shapes = known.out
		return nil
	}
	s := &c.infer
	s.Node, s.in, s.valued = c.Node, s.in[:0], 0
	for _, t := range c.In {
		s.in = append(s.in, FactOf(t))
	}
	s.out = append(s.out[:0], make([]Shape, len(c.Out))...)
	c.shapes = s.out
	err := c.Node.Def.Shape(s)
	clear(s.in)
	if err == nil {
		c.Node.inferred.note(c.In, s.valued, s.out)
	}
	return err
}

func (c *Call) releaseTemps() {
	for _, t := range c.temps {
		c.Pool.Release(t)
	}
	clear(c.temps)
	c.temps = c.temps[:0]
}

// Stop returns what ends the kernel when its context is done. A kernel whose work can be long must heed it.
func (c *Call) Stop() team.Stop {
	if c.Env == nil {
		return team.Never
	}
	return team.StopWith(c.Env.Context)
}

// For spreads a loop over the team, and ends the kernel between tiles if its context is done.
func (c *Call) For(n, grain int, body func(lo, hi int)) { c.Stop().For(n, grain, body) }

// Check ends the kernel if its context is done.
func (c *Call) Check() { c.Stop().Check() }

// OutputDims returns the dimensions that the shape function gave output i.
func (c *Call) OutputDims(i int) []int {
	if !c.shapes[i].Ranked {
		panic("op: the shape function left an output unset")
	}
	return c.shapes[i].Dims
}

// Output allocates output i with the shape that the shape function gave it.
func (c *Call) Output(i int) dense.Tensor { return c.Allocate(i, c.OutputDims(i)) }

// ZeroOutput is Output, filled with zeros.
func (c *Call) ZeroOutput(i int) dense.Tensor {
	t := c.Output(i)
	t.Zero()
	return t
}

// OutputLike allocates output i with the shape of t.
func (c *Call) OutputLike(i int, t dense.Tensor) dense.Tensor { return c.Allocate(i, t.Shape()) }

// NewOutput allocates output i with a copy of the given dimensions.
func (c *Call) NewOutput(i int, dims ...int) dense.Tensor {
	if t, ok := c.Cell.New(c.Node.OutTypes[i], dims); ok {
		c.Out[i] = t
		return t
	}
	c.Out[i] = c.Pool.Claim(c.Node.OutTypes[i], c.KeepDims(i, dims))
	return c.Out[i]
}

// KeepDims returns an immutable copy of dims for the shape of output i, without allocating if the shape recurs.
func (c *Call) KeepDims(i int, dims []int) []int {
	if c.Dims != nil && slices.Equal(c.Dims[i], dims) {
		return c.Dims[i]
	}
	if c.Dims == nil {
		if kept, ok := c.Cell.Dims(dims); ok {
			return kept
		}
	}
	kept := make([]int, len(dims))
	copy(kept, dims)
	if c.Dims != nil {
		c.Dims[i] = kept
	}
	return kept
}

// Allocate allocates output i with an immutable shape, which it keeps. It is the quickest way, for the hottest ops.
func (c *Call) Allocate(i int, shape []int) dense.Tensor {
	dtype := c.Node.OutTypes[i]
	t, ok := c.Cell.New(dtype, shape)
	if !ok {
		t = c.Pool.Claim(dtype, shape)
	}
	c.Out[i] = t
	return t
}

// SetOutput makes t output i: an input, a view of one, a temporary, or a tensor from elsewhere. It retains t.
func (c *Call) SetOutput(i int, t dense.Tensor) { c.Out[i] = t.Retain() }

// Forward makes an input's memory that of output i, with the input's shape and contents, if nothing else can see it.
// The kernel may then overwrite it.
func (c *Call) Forward(input, i int) (dense.Tensor, bool) {
	t := c.In[input]
	if c.Dying>>input&1 == 0 || t.DType() != c.Node.OutTypes[i] || !t.TryOverwrite() {
		return dense.Tensor{}, false
	}
	c.SetOutput(i, t)
	return t, true
}

// InPlace returns output i with the shape of an input, and in that input's memory where Forward allows.
func (c *Call) InPlace(input, i int) dense.Tensor {
	if t, ok := c.Forward(input, i); ok {
		return t
	}
	return c.OutputLike(i, c.In[input])
}

// CopyOf returns output i holding the contents of an input, for the kernel to modify.
func (c *Call) CopyOf(input, i int) dense.Tensor {
	t, ok := c.Forward(input, i)
	if !ok {
		t = c.OutputLike(i, c.In[input])
		dense.Copy(t, 0, c.In[input], 0, t.Len())
	}
	return t
}

// Temp returns an unfilled tensor that is released when the kernel returns. It keeps dims.
func (c *Call) Temp(dtype dense.DType, dims ...int) dense.Tensor {
	if t, ok := c.Cell.New(dtype, dims); ok {
		return t
	}
	return c.Hold(c.Pool.Claim(dtype, dims))
}

// Hold takes over a reference to t, releases it when the kernel returns, and returns t.
func (c *Call) Hold(t dense.Tensor) dense.Tensor {
	c.temps = append(c.temps, t)
	return t
}

// Scratch returns n unfilled elements that last until the kernel returns.
func Scratch[T dense.Element](c *Call, n int) []T {
	if t, ok := c.Cell.New(dense.DTypeOf[T](), []int{n}); ok {
		return dense.Data[T](t)
	}
	return dense.Data[T](c.Hold(c.Pool.Flat(dense.DTypeOf[T](), n)))
}

// Convert returns t as dtype: t itself, or a temporary.
func (c *Call) Convert(t dense.Tensor, dtype dense.DType) dense.Tensor {
	if t.DType() == dtype {
		return t
	}
	converted := c.Temp(dtype, t.Shape()...)
	c.convert(converted, t)
	return converted
}

// Eval runs one op on host tensors, with no caching. It serves constant folding, tests, and kernels off the hot path
// that are composed of other ops.
func Eval(env *Env, name string, attrs Attrs, inputs ...dense.Tensor) ([]dense.Tensor, error) {
	n, err := Bind(name, attrs, xslices.Map(inputs, dense.Tensor.DType))
	if err != nil {
		return nil, status.At(err, name, "", dense.Types(inputs))
	}
	out, err := n.Eval(env, inputs)
	if err != nil {
		return nil, status.At(err, name, "", dense.Types(inputs))
	}
	return out, nil
}

// Eval runs the node once.
func (n *Node) Eval(env *Env, inputs []dense.Tensor) ([]dense.Tensor, error) {
	kernel, err := n.Kernel()
	if err != nil {
		return nil, err
	}
	c := &Call{Node: n, Env: env, In: inputs, Out: make([]dense.Tensor, len(n.OutTypes))}
	return c.Out, c.Run(kernel)
}
