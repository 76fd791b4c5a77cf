package plan

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
)

// bodies holds the programs of a node's bodies.
type bodies []*program

func compileControl(n *graph.Node, opts *Options) (func(*frame, *step) error, error) {
	switch n.Op {
	case "Switch":
		return runSwitch, nil
	case "Merge":
		return runMerge, nil
	}
	if n.Form() == graph.Plain {
		return nil, status.Errorf(status.Unimplemented, "this op cannot run in a plan")
	}
	if n.Bodies == nil {
		return runRecursive, nil
	}
	programs, err := xslices.TryMap(n.Bodies, func(body *graph.Graph) (*program, error) { return compile(body, opts) })
	return bodies(programs).run, err
}

// runRecursive runs a node that could not be linked, by calling its functions as a kernel would.
func runRecursive(f *frame, s *step) error {
	n := s.node
	release := func(list []dense.Tensor) {
		for _, t := range list {
			f.arena.Release(t)
		}
	}
	out, err := graph.Driver[dense.Tensor]{
		Call: func(i int, args []dense.Tensor) ([]dense.Tensor, error) {
			results := make([]dense.Tensor, s.outs)
			if n.Form() == graph.Loop && i == 0 {
				results = make([]dense.Tensor, 1)
			}
			return results, f.env.Call(n.Callees()[i], args, results)
		},
		Fetch:  func(t dense.Tensor) (dense.Tensor, error) { return t, nil },
		Retain: dense.Tensor.Retain, Release: release,
	}.Run(f.env.Context, n, f.gather(s))
	if err != nil {
		return err
	}
	copy(f.slots[s.out:], out)
	if got := xslices.Map(out, dense.Tensor.DType); !slices.Equal(got, n.OutTypes) {
		return status.Invalidf("the function returns %v, but %v is expected", got, n.OutTypes)
	}
	return nil
}

func (programs bodies) run(f *frame, s *step) error {
	if err := f.env.Descend(); err != nil {
		return err
	}
	defer func() { f.env.Depth-- }()
	switch s.node.Form() {
	case graph.Loop:
		return f.loop(s, programs[0], programs[1])
	case graph.Branch:
		chosen, err := s.node.Choose(f.slots[s.in[0]])
		if err != nil {
			return err
		}
		return f.callBody(s, programs[chosen], 1)
	}
	return f.callBody(s, programs[0], 0)
}

// take returns a reference to input i of a step. At a slot's last use that is the slot's own, so that a body can
// update the tensor in place.
func (f *frame) take(s *step, i int) dense.Tensor {
	slot := &f.slots[s.in[i]]
	t := *slot
	if !s.last[i] {
		return t.Retain()
	}
	*slot = dense.Tensor{}
	return t
}

func (f *frame) callBody(s *step, body *program, firstArg int) error {
	inner := body.enter(f.run)
	defer inner.leave()
	for i := range body.inputs {
		inner.give(i, f.take(s, firstArg+i))
	}
	return inner.execute(f.slots[s.out : s.out+s.outs])
}

// loop keeps the loop's state in the step's output slots.
func (f *frame) loop(s *step, condition, body *program) error {
	state := f.slots[s.out : s.out+s.outs]
	for i := range state {
		state[i] = f.take(s, i)
	}
	test, iteration := condition.enter(f.run), body.enter(f.run)
	defer test.leave()
	defer iteration.leave()
	for {
		for i := range state {
			test.slots[condition.inputs[i]] = state[i].Retain()
		}
		var verdict [1]dense.Tensor
		if err := test.execute(verdict[:]); err != nil {
			return err
		}
		again := graph.Truth(verdict[0])
		if f.arena.Release(verdict[0]); !again {
			return nil
		}
		for i := range state {
			iteration.give(i, state[i])
		}
		clear(state)
		if err := iteration.execute(state); err != nil {
			return err
		}
	}
}

func runSwitch(f *frame, s *step) error {
	taken, err := graph.SwitchOutput(f.slots[s.in[1]])
	if err == nil {
		f.slots[int(s.out)+taken] = f.take(s, 0)
	}
	return err
}

func runMerge(f *frame, s *step) error {
	for i, slot := range s.in {
		if f.slots[slot].Valid() {
			f.slots[s.out], f.slots[s.out+1] = f.take(s, i), f.arena.New(dense.Int32, nil)
			dense.Data[int32](f.slots[s.out+1])[0] = int32(i)
			break
		}
	}
	return nil
}
