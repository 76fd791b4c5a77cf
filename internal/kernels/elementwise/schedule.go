package elementwise

import (
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/scratch"
)

// A schedule divides a fused program, given which inputs lack the full shape. The ops that read only those, such as
// the scale of a batch norm or an optimizer's step size, run first and one by one, at their own small size.
type schedule struct {
	small   uint64 // bit i stands for input i
	early   []earlyStep
	main    *program // nil if every output is early; its inputs are the op's, then the results of early
	outputs []int    // the op's output for each of main's
}

type earlyStep struct {
	program *program
	args    []int // numbered as the inputs of main
	output  int   // of the op, or -1
}

// maxSchedules bounds the patterns of input shapes that a node remembers.
const maxSchedules = 8

func (f *fused) schedule(small uint64) *schedule {
	var known []*schedule
	if list := f.schedules.Load(); list != nil {
		known = *list
	}
	for _, s := range known {
		if s.small == small {
			return s
		}
	}
	s := f.divide(small)
	list := append([]*schedule{s}, known[:min(len(known), maxSchedules-1)]...)
	f.schedules.Store(&list)
	return s
}

func (f *fused) divide(small uint64) *schedule {
	s := &schedule{small: small}
	isFull, renumbered := make([]bool, f.inputs+len(f.code)), make([]int, f.inputs+len(f.code))
	for v := range f.inputs {
		isFull[v], renumbered[v] = small>>v&1 == 0, v
	}
	renumber := func(values []int) []int {
		values = slices.Clone(values)
		for i, v := range values {
			values[i] = renumbered[v]
		}
		return values
	}
	for i, in := range f.code {
		v := f.inputs + i
		if isFull[v] = slices.ContainsFunc(in.args, func(arg int) bool { return isFull[arg] }); !isFull[v] {
			renumbered[v] = f.inputs + len(s.early)
			step := earlyStep{single(in.loop, len(in.args)), renumber(in.args), slices.Index(f.outputs, v)}
			s.early = append(s.early, step)
		}
	}
	inputs := f.inputs + len(s.early)
	var code []instruction
	var outputs []int
	for i, in := range f.code {
		if v := f.inputs + i; isFull[v] {
			renumbered[v] = inputs + len(code)
			code = append(code, instruction{in.loop, renumber(in.args)})
			if o := slices.Index(f.outputs, v); o >= 0 {
				outputs, s.outputs = append(outputs, renumbered[v]), append(s.outputs, o)
			}
		}
	}
	if outputs != nil {
		s.main = compile(inputs, code, outputs)
	}
	return s
}

// maxScalarValues is the size of the largest program that runScalars takes.
const maxScalarValues = 32

// runScalars computes a program of scalars without a sweep, or reports that it cannot.
func (f *fused) runScalars(c *op.Call) bool {
	if f.inputs+len(f.code) > maxScalarValues {
		return false
	}
	var room [maxScalarValues]float32
	values := scratch.OnStack(&room)
	for i, t := range c.In {
		if t.Rank() > 0 {
			return false
		}
		values[i] = *(*float32)(t.Pointer())
	}
	at := func(v int) unsafe.Pointer { return unsafe.Pointer(&values[v]) }
	for i, in := range f.code {
		in.loop.call(at(f.inputs+i), at(in.args[0]), at(in.args[len(in.args)/2]), at(in.args[len(in.args)-1]), 1)
	}
	for i, v := range f.outputs {
		*(*float32)(c.Allocate(i, nil).Pointer()) = values[v]
	}
	return true
}

func (f *fused) run(c *op.Call) error {
	if f.runScalars(c) {
		return nil
	}
	s := newSweep()
	defer s.release()
	shape, err := s.broadcast(c.In)
	if err != nil {
		return err
	}
	var small uint64
	for i := range c.In {
		small |= uint64(bit(!slices.Equal(c.In[i].Shape(), shape))) << i
	}
	plan := f.schedule(small)
	if plan.early == nil && len(c.Out) == 1 {
		plan.main.allocate(c, c.In, 0, 0, shape)
		s.run(plan.main, c.In, c.Out)
		return nil
	}
	s.tensors = append(s.tensors, c.In...)
	for i := range plan.early {
		s.tensors = append(s.tensors, plan.early[i].run(c, s.tensors))
	}
	if plan.main != nil {
		in := s.tensors
		for o, i := range plan.outputs {
			plan.main.allocate(c, in, o, i, shape)
			s.tensors = append(s.tensors, c.Out[i])
		}
		s.run(plan.main, in, s.tensors[len(in):])
	}
	return nil
}

// run returns the step's result, as an output of c or as a temporary.
func (e *earlyStep) run(c *op.Call, values []dense.Tensor) dense.Tensor {
	s := newSweep()
	defer s.release()
	for _, v := range e.args {
		s.tensors = append(s.tensors, values[v])
	}
	in := s.tensors
	shape := op.Must(s.broadcast(in))
	if i := withShape(in, shape); i >= 0 {
		shape = in[i].Shape()
	} else {
		shape = slices.Clone(shape)
	}
	result := c.Temp(dense.Float32, shape...)
	if e.output >= 0 {
		c.SetOutput(e.output, result)
	}
	s.tensors = append(s.tensors, result)
	s.run(e.program, in, s.tensors[len(in):])
	return result
}
