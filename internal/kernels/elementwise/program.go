package elementwise

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// An instruction applies a loop to earlier values. Values are numbered: first the inputs, then each instruction.
type instruction struct {
	loop *Loop
	args []int
}

// A program is instructions whose values have been given slots: first the inputs, then the outputs, then temporary
// blocks. It is immutable.
type program struct {
	inputs, outputs, temps int
	steps                  []step
	cost                   int   // of one element
	lastRead               []int // the last step that reads each input
	written                []int // the step that writes each output
}

type step struct {
	loop *Loop
	dst  int
	args [3]int // unused ones repeat the first
}

// single returns the program that applies l to its inputs.
func single(l *Loop, arity int) *program {
	return compile(arity, []instruction{{l, []int{0, 1, 2}[:arity]}}, []int{arity})
}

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
	var free []int
	for i, in := range code {
		s := step{loop: in.loop}
		for j := range s.args {
			s.args[j] = slots[in.args[j%len(in.args)]]
		}
		for _, v := range in.args {
			if lastRead[v] == i && slots[v] >= firstTemp && !slices.Contains(free, slots[v]) {
				free = append(free, slots[v])
			}
		}
		if o := slices.Index(outputs, inputs+i); o >= 0 {
			s.dst, p.written[o] = inputs+o, i
		} else if last := len(free) - 1; last >= 0 {
			s.dst, free = free[last], free[:last]
		} else {
			s.dst = firstTemp + p.temps
			p.temps++
		}
		slots[inputs+i] = s.dst
		p.steps, p.cost = append(p.steps, s), p.cost+in.loop.cost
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
	s.run(p, in, c.Out)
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
