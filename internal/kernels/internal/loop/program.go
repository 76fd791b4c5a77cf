package loop

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// An instruction applies a loop or a reduction to earlier values. Values are numbered: first the inputs, then each
// instruction.
type instruction struct {
	op        string // in a chain
	loop      *Loop
	reduction *reduction
	args      []int
	dtype     dense.DType    // of its result; a program of one step needs none
	operands  [3]dense.DType // only in a chain
	narrow    bool           // its result has one number for each that the reductions give
}

// A program is instructions whose values have been given slots: first the inputs, then the outputs, then temporary
// blocks. It is immutable.
type program struct {
	inputs, outputs, temps int
	steps                  []step
	cost                   int   // of one element
	widest                 int   // the size of the largest element
	lastRead               []int // the last step that reads each input
	written                []int // the step that writes each output
}

type step struct {
	loop  *Loop
	dst   int
	args  [3]int // unused ones repeat the first
	arity int

	folds     bool // the fields below say anything
	reduction *reduction
	narrow    bool
	types     [4]dense.DType // of the operands, and last of the result
	spread    vec.Scalars    // which operands are narrow, but needed at full width
}

// single returns the program that applies l to its inputs.
func single(l *Loop, arity int) *program {
	return compile(arity, []instruction{{loop: l, args: []int{0, 1, 2}[:arity]}}, []int{arity})
}

// density returns how many of the program's elements take the room of a float32, or 1.
func (p *program) density() int { return max(1, 4/p.widest) }

// compile assigns slots to values, reusing a temporary after its last read. Outputs name distinct instructions.
func compile(inputs int, code []instruction, outputs []int) *program {
	lastRead, slots := make([]int, inputs+len(code)), make([]int, inputs+len(code))
	for i, in := range code {
		for _, v := range in.args {
			lastRead[v] = i
		}
	}
	for v := range inputs {
		slots[v] = v
	}
	p := &program{inputs: inputs, outputs: len(outputs), lastRead: lastRead[:inputs]}
	p.written = make([]int, len(outputs))
	firstTemp := inputs + len(outputs)
	// A step cannot change the size or the number of the elements in place, so temporaries are kept apart by those.
	type kind struct {
		size   int
		narrow bool
	}
	free := map[kind][]int{}
	kindOf := func(v int) kind { return kind{code[v-inputs].dtype.Size(), code[v-inputs].narrow} }
	isNarrow := func(v int) bool { return v >= inputs && code[v-inputs].narrow }
	for i, in := range code {
		s := step{loop: in.loop, arity: len(in.args), folds: in.narrow, reduction: in.reduction, narrow: in.narrow}
		s.types = [...]dense.DType{in.operands[0], in.operands[1], in.operands[2], in.dtype}
		for j := range s.args {
			s.args[j] = slots[in.args[j%len(in.args)]]
		}
		for j, v := range in.args {
			if isNarrow(v) && (!in.narrow || in.reduction != nil) {
				s.folds, s.spread = true, s.spread|1<<j
			}
			if lastRead[v] == i && slots[v] >= firstTemp && !slices.Contains(free[kindOf(v)], slots[v]) {
				free[kindOf(v)] = append(free[kindOf(v)], slots[v])
			}
		}
		if o, k := slices.Index(outputs, inputs+i), kindOf(inputs+i); o >= 0 {
			s.dst, p.written[o] = inputs+o, i
		} else if last := len(free[k]) - 1; last >= 0 {
			s.dst, free[k] = free[k][last], free[k][:last]
		} else {
			s.dst = firstTemp + p.temps
			p.temps++
		}
		slots[inputs+i], p.widest = s.dst, max(p.widest, in.dtype.Size(), 1)
		if in.loop != nil {
			p.widest = max(p.widest, in.loop.widest())
		}
		if p.steps = append(p.steps, s); in.narrow {
			p.cost++
		} else {
			p.cost += in.loop.cost
		}
	}
	return p
}

// run computes c's only output from in, which is c.In or views of it.
func (p *program) run(c *op.Call, in []dense.Tensor) error {
	s := newSweep()
	defer s.release()
	shape, err := s.broadcast(in)
	if err != nil {
		return err
	}
	p.allocate(c, in, 0, 0, shape)
	if check := p.steps[0].loop.check; check != nil && c.Out[0].Len() > 0 {
		if err := check(in[1]); err != nil {
			return err
		}
	}
	s.run(c, p, shape, in, c.Out)
	return nil
}

// allocate makes c's output i for the program's output o, in the memory of an input if possible.
func (p *program) allocate(c *op.Call, in []dense.Tensor, o, i int, shape []int) {
	if c.Dying != 0 && p.forward(c, in, o, i, shape) {
		return
	}
	if k := withShape(in, shape); k >= 0 {
		c.Allocate(i, in[k].Shape())
	} else {
		c.NewOutput(i, shape...)
	}
}

// withShape returns the index of a tensor that has the shape, or -1.
func withShape(tensors []dense.Tensor, shape []int) int {
	for i := range tensors {
		if slices.Equal(tensors[i].Shape(), shape) {
			return i
		}
	}
	return -1
}

// forward gives output i the memory of a dying input that no step reads after the output is written.
func (p *program) forward(c *op.Call, in []dense.Tensor, o, i int, shape []int) bool {
	for k := range c.In {
		if c.Dying>>k&1 == 0 || !slices.Equal(c.In[k].Shape(), shape) || p.readsAfter(in, k, p.written[o]) {
			continue
		}
		if _, ok := c.Forward(k, i); ok {
			return true
		}
	}
	return false
}

// readsAfter reports whether a step after the given one reads input i, whose memory may be that of others too.
func (p *program) readsAfter(in []dense.Tensor, i, step int) bool {
	for k, last := range p.lastRead {
		if last > step && in[k].Pointer() == in[i].Pointer() {
			return true
		}
	}
	return false
}
