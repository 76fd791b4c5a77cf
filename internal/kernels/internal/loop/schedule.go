package loop

import (
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// A schedule divides a chain, given the extents of its inputs. The ops whose results lack the full shape, such
// as the scale of a batch norm or an optimizer's step size, run first and one by one, at their own small size.
type schedule struct {
	extents []extent
	early   []earlyStep
	main    *program // nil if every output is early; its inputs are the op's, then the results of early
	outputs []mainOutput
}

type earlyStep struct {
	program *program
	args    []int // numbered as the inputs of main
	output  int   // of the op, or -1
	dtype   dense.DType
}

type mainOutput struct {
	index     int        // among the op's
	reduction *reduction // whose shape it has, if it is narrow
}

// An extent says how much of the full shape a value has. That of a result is the union of its operands'. A scalar's
// is 0. Any other value's lacks bit i if it is broadcast along axis i from the end, with bit 62 for all the rest.
type extent uint64

const whole = ^extent(0)

func extentOf(shape, full []int) extent {
	if slices.Equal(shape, full) {
		return whole
	}
	if len(shape) == 0 {
		return 0
	}
	e := whole
	for i := range full {
		if i >= len(shape) || shape[len(shape)-1-i] != full[len(full)-1-i] {
			e &^= 1 << min(i, 62)
		}
	}
	return e
}

// maxSchedules bounds the patterns of input shapes that a node remembers.
const maxSchedules = 8

func (ch *Chain) schedule(extents []extent) *schedule {
	var known []*schedule
	if list := ch.schedules.Load(); list != nil {
		known = *list
	}
	for _, s := range known {
		if slices.Equal(s.extents, extents) {
			return s
		}
	}
	s := ch.divide(slices.Clone(extents))
	list := append([]*schedule{s}, known[:min(len(known), maxSchedules-1)]...)
	ch.schedules.Store(&list)
	return s
}

func (ch *Chain) divide(extents []extent) *schedule {
	s := &schedule{extents: extents}
	narrowBy := ch.narrowness(func(input int) bool { return extents[input] == 0 })
	extents, renumbered := slices.Clip(extents), make([]int, ch.inputs+len(ch.code))
	for v := range ch.inputs {
		renumbered[v] = v
	}
	renumber := func(values []int) []int { return xslices.Map(values, func(v int) int { return renumbered[v] }) }
	for i, in := range ch.code {
		var e extent
		for _, arg := range in.args {
			e |= extents[arg]
		}
		if in.reduction != nil {
			e = whole
		}
		if extents = append(extents, e); e != whole {
			renumbered[ch.inputs+i] = ch.inputs + len(s.early)
			output := slices.Index(ch.outputs, ch.inputs+i)
			s.early = append(s.early, earlyStep{single(in.loop, len(in.args)), renumber(in.args), output, in.dtype})
		}
	}
	inputs := ch.inputs + len(s.early)
	var code []instruction
	var outputs []int
	for i, in := range ch.pairSums(extents, narrowBy) {
		if v := ch.inputs + i; extents[v] == whole && in.args != nil {
			renumbered[v] = inputs + len(code)
			in.args, in.narrow = renumber(in.args), narrowBy[v] != nil
			code = append(code, in)
			if o := slices.Index(ch.outputs, v); o >= 0 {
				outputs, s.outputs = append(outputs, renumbered[v]), append(s.outputs, mainOutput{o, narrowBy[v]})
			}
		}
	}
	if outputs != nil {
		s.main = compile(inputs, code, outputs)
	}
	return s
}

var mulAdd, addThree = Loops{Vector(vec.OpMulAdd)}, Loops{Vector(vec.OpAddThree)}

// pairSums returns the code with each full-sized product or sum that only one sum reads moved into that, which saves a
// pass over the block and rounds alike. What has moved is left without args.
func (ch *Chain) pairSums(extents []extent, narrowBy []*reduction) []instruction {
	code, reads := slices.Clone(ch.code), make([]int, len(extents))
	for _, v := range ch.outputs {
		reads[v]++
	}
	for _, in := range code {
		for _, v := range in.args {
			reads[v]++
		}
	}
	isSum := func(in instruction) bool { return in.op == "Add" || in.op == "AddV2" || in.op == "BiasAdd" }
	for i, sum := range code {
		if !isSum(sum) {
			continue
		}
		for j, v := range sum.args {
			if v < ch.inputs || reads[v] != 1 || extents[v] != whole || narrowBy[v] != nil {
				continue
			}
			var both *Loop
			term := &code[v-ch.inputs]
			if term.op == "Mul" {
				both = mulAdd.Find(sum.dtype)
			} else if isSum(*term) {
				both = addThree.Find(sum.dtype)
			}
			if both != nil {
				code[i].op, code[i].loop, code[i].args = "", both, []int{term.args[0], term.args[1], sum.args[1-j]}
				code[i].operands[2], term.args = sum.dtype, nil
				break
			}
		}
	}
	return code
}

// maxScalarSteps is the size of the largest program that runScalars takes.
const maxScalarSteps = 24

// runScalars computes a program of scalars without a sweep, or reports that it cannot.
func (ch *Chain) runScalars(c *op.Call) bool {
	if len(ch.code) > maxScalarSteps || ch.reduces() {
		return false
	}
	if slices.ContainsFunc(c.In, func(t dense.Tensor) bool { return t.Rank() > 0 }) {
		return false
	}
	var room [maxScalarSteps][2]uint64
	values := scratch.OnStack(&room)
	at := func(v int) unsafe.Pointer {
		if v < ch.inputs {
			return c.In[v].Pointer()
		}
		return unsafe.Pointer(&values[v-ch.inputs])
	}
	for i := range ch.code {
		in := &ch.code[i]
		in.loop.call(at(ch.inputs+i), at(in.args[0]), at(in.args[len(in.args)/2]), at(in.args[len(in.args)-1]), 1, 0)
	}
	for i, v := range ch.outputs {
		copy(c.Allocate(i, nil).Bytes(), slice[byte](at(v), int(unsafe.Sizeof(room[0]))))
	}
	return true
}

// Run is the kernel of an op that runs the chain.
func (ch *Chain) Run(c *op.Call) error {
	for _, in := range ch.checked {
		if err := in.loop.check(c.In[in.args[1]]); err != nil {
			return err
		}
	}
	if ch.runScalars(c) {
		return nil
	}
	s := newSweep()
	defer s.release()
	shape, err := s.broadcast(c.In)
	if err != nil {
		return err
	}
	if ch.reduces() {
		if err := ch.checkReduced(shape); err != nil {
			return err
		}
		s.fold = newFolding(ch.axes, shape)
	}
	plan := ch.scheduleFor(s, c.In, shape)
	if plan.early == nil && len(c.Out) == 1 {
		plan.allocate(c, c.In, 0, ch.axes, shape)
		s.run(c, plan.main, shape, c.In, c.Out)
		return nil
	}
	s.tensors = append(s.tensors, c.In...)
	if in := plan.runEarly(c, s); plan.main != nil {
		for o, output := range plan.outputs {
			plan.allocate(c, in, o, ch.axes, shape)
			s.tensors = append(s.tensors, c.Out[output.index])
		}
		s.run(c, plan.main, shape, in, s.tensors[len(in):])
	}
	return nil
}

// Overwrite runs a chain whose inputs are values and then others, and whose outputs replace the values in place. Those
// must have the shape that all broadcast to. Once it has begun to write, it finishes even if c is cancelled.
func (ch *Chain) Overwrite(c *op.Call, values, others []dense.Tensor) error {
	s := newSweep()
	defer s.release()
	s.tensors = append(append(s.tensors, values...), others...)
	shape, err := s.broadcast(s.tensors)
	if err != nil {
		return err
	}
	plan := ch.scheduleFor(s, s.tensors, shape)
	misfits := func(t dense.Tensor) bool { return !slices.Equal(t.Shape(), shape) }
	if ch.reduces() || ch.checked != nil || len(plan.outputs) != len(values) || slices.ContainsFunc(values, misfits) {
		return status.Invalidf("the program cannot compute results of shape %s in place", dense.FormatShape(shape))
	}
	in := plan.runEarly(c, s)
	for _, output := range plan.outputs {
		s.tensors = append(s.tensors, values[output.index])
	}
	s.run(&uncancellable, plan.main, shape, in, s.tensors[len(in):])
	return nil
}

// uncancellable serves a sweep that does not reduce, which asks its call for nothing but its Stop.
var uncancellable op.Call

func (ch *Chain) scheduleFor(s *sweep, in []dense.Tensor, shape []int) *schedule {
	s.extents = s.extents[:0]
	for _, t := range in {
		s.extents = append(s.extents, extentOf(t.Shape(), shape))
	}
	return ch.schedule(s.extents)
}

// runEarly extends the sweep's tensors from the inputs of the chain to those of the main program, and returns them.
func (s *schedule) runEarly(c *op.Call, sw *sweep) []dense.Tensor {
	for i := range s.early {
		sw.tensors = append(sw.tensors, s.early[i].run(c, sw.tensors))
	}
	return sw.tensors
}

// allocate makes output o of the main program.
func (s *schedule) allocate(c *op.Call, in []dense.Tensor, o int, axes Axes, shape []int) {
	if output := s.outputs[o]; output.reduction == nil {
		s.main.allocate(c, in, o, output.index, shape)
	} else {
		var room [8]int
		c.NewOutput(output.index, axes.appendReduced(room[:0], shape, output.reduction.keep)...)
	}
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
	result := c.Temp(e.dtype, shape...)
	if e.output >= 0 {
		c.SetOutput(e.output, result)
	}
	s.tensors = append(s.tensors, result)
	s.run(c, e.program, shape, in, s.tensors[len(in):])
	return result
}
