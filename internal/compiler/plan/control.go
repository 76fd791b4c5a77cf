package plan

import (
	"context"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/op"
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
	if n.Bodies != nil {
		programs, err := xslices.TryMap(n.Bodies, func(body *graph.Graph) (*program, error) {
			return compile(body, opts)
		})
		return bodies(programs).run, err
	}
	compiled := newOnce[bodies]()
	build := func(ctx context.Context) (bodies, error) { return compileRecursive(ctx, n, opts) }
	return func(f *frame, s *step) error {
		programs, err := compiled.get(f.env.Context, build)
		if err != nil {
			return err
		}
		return programs.run(f, s)
	}, nil
}

// compileRecursive links and optimizes the bodies of a recursive call. All levels share one program for each function.
func compileRecursive(ctx context.Context, n *graph.Node, opts *Options) (programs bodies, err error) {
	if n, err = graph.LinkBodies(n, opts.Library); err != nil {
		return nil, err
	}
	for i, callee := range n.Callees() {
		key := string(op.Attrs{"f": callee}.AppendKey(nil))
		compiled, _ := opts.recursive.LoadOrStore(key, newOnce[*program]())
		p, err := compiled.(*once[*program]).get(ctx, func(ctx context.Context) (*program, error) {
			body, err := optimize.Body(n.Bodies[i], opts.settings(ctx))
			if err != nil {
				return nil, err
			}
			return compile(body, opts)
		})
		if err != nil {
			return nil, err
		}
		programs = append(programs, p)
	}
	return programs, nil
}

func (programs bodies) run(f *frame, s *step) error {
	if !limit.CallDepth.Allows(f.depth + 1) {
		return limit.CallDepth.Exceeded("the depth of calls")
	}
	f.depth++
	defer func() { f.depth-- }()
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
	predicate := f.slots[s.in[1]]
	if predicate.Rank() != 0 {
		return status.Invalidf("the predicate must be a scalar, but is %s", predicate.Type())
	}
	taken := s.out
	if graph.Truth(predicate) {
		taken++
	}
	f.slots[taken] = f.take(s, 0)
	return nil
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
