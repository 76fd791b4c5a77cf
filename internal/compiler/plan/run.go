package plan

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

// maxIdleArena is the most that an arena keeps between runs, in bytes.
const maxIdleArena = 512 << 20

// run is the state that a run shares with the bodies that it calls. All programs draw on one pool of runs, so a process
// holds as many arenas as it has had concurrent runs lately, however many models and shapes it serves.
type run struct {
	arena       dense.Pool
	env         op.Env
	cancellable bool
	journal     op.Journal // what env has, unless the caller keeps one or the run cannot be stopped
	observe     Observer
	outermost   *frame // kept for the next run, which is likely of the same program
}

var runs = sync.Pool{New: func() any { return new(run) }}

// frame is one activation of a program.
type frame struct {
	*run
	program *program
	slots   []dense.Tensor
	dims    [][]int // the latest shape in each slot
	dead    []bool  // for each step
	in      []dense.Tensor
	call    op.Call
	cell    *dense.Cell // the caller's room for small results, in the outermost frame
}

// idleFrames is a program's frames that are not in use. A sync.Pool would keep a dropped program, and so its weights,
// through one more collection. The collector sizes the heap by what it finds alive, so a process that loads model after
// model would grow without end.
type idleFrames struct {
	mu   sync.Mutex
	list []*frame
}

const maxIdleFrames = 64

func (s *idleFrames) get() (f *frame) {
	s.mu.Lock()
	if last := len(s.list) - 1; last >= 0 {
		f, s.list[last] = s.list[last], nil
		s.list = s.list[:last]
	}
	s.mu.Unlock()
	return f
}

func (s *idleFrames) put(f *frame) {
	s.mu.Lock()
	if len(s.list) < maxIdleFrames {
		s.list = append(s.list, f)
	}
	s.mu.Unlock()
}

func (p *program) enter(r *run) *frame {
	f := p.frames.get()
	if f == nil {
		f = &frame{
			program: p, slots: make([]dense.Tensor, p.slots), dims: make([][]int, p.slots),
			dead: make([]bool, len(p.steps)), in: make([]dense.Tensor, p.width),
		}
		copy(f.slots, p.constants)
	}
	f.run, f.call.Env, f.call.Pool = r, &r.env, &r.arena
	return f
}

func (f *frame) leave() {
	clear(f.in)
	f.run, f.call.Env, f.call.Pool = nil, nil, nil
	f.program.frames.put(f)
}

// give hands a reference to input i of the program.
func (f *frame) give(i int, t dense.Tensor) { f.slots[f.program.inputs[i]] = t }

// startRun returns a run in the caller's environment, with the resources and files of own if that is not nil.
func startRun(env, own *op.Env, calls op.Caller, observe Observer) *run {
	if env.Depth == 0 { // a callee keeps no more processors busy than its caller
		team.Enter()
	}
	r := runs.Get().(*run)
	if own == nil {
		own = env
	}
	r.env.Context, r.env.Step, r.env.Resources, r.env.Files = env.Context, env.Step, own.Resources, own.Files
	r.env.Caller, r.env.Depth = calls, env.Depth
	r.observe, r.cancellable = observe, env.Context.Done() != nil
	if r.env.Journal = env.Journal; r.cancellable && env.Journal == nil {
		r.env.Journal = &r.journal
	}
	return r
}

// commit makes the rest of the run certain, unless that is part of a larger call which may yet be undone.
func (f *frame) commit() {
	if r := f.run; f == r.outermost && r.env.Journal == &r.journal {
		r.env.Context, r.env.Journal, r.cancellable = context.Background(), nil, false
	}
}

// finish ends a run that began under ctx and returned err.
func (r *run) finish(ctx context.Context, err error) {
	r.journal.End(ctx, &r.arena, err)
	r.arena.Trim(maxIdleArena)
	r.env.Context, r.env.Step, r.env.Journal, r.env.Caller, r.observe = nil, nil, nil, nil, nil
	if r.env.Depth == 0 {
		team.Leave()
	}
	runs.Put(r)
}

// call runs the outermost program.
func (r *run) call(p *program, args, results []dense.Tensor, cell *dense.Cell) error {
	if r.outermost == nil || r.outermost.program != p {
		if r.outermost != nil {
			r.outermost.leave()
		}
		r.outermost = p.enter(r)
	}
	f := r.outermost
	for i, slot := range p.inputs {
		f.slots[slot] = args[i].Retain()
	}
	f.cell = cell
	err := f.execute(results)
	f.cell, f.call.Cell = nil, nil
	for i := range f.in {
		f.in[i] = dense.Tensor{} // clear would cost a call, and a barrier for the collector
	}
	for i := 0; i < len(results) && err == nil; i++ {
		r.arena.Export(&results[i], cell)
	}
	return err
}

// execute runs the steps on the inputs that were given, and leaves the frame empty again.
func (f *frame) execute(results []dense.Tensor) error {
	p := f.program
	f.drop(p.unused)
	err := f.cancelled()
	for i := 0; i < len(p.steps) && err == nil; i++ {
		if i == p.commit {
			f.commit()
		}
		s := &p.steps[i]
		switch {
		case s.conditional && f.skip(i):
		case f.observe != nil:
			err = f.observed(s)
		default:
			err = f.step(s)
		}
		if f.drop(s.release); err == nil {
			err = f.cancelled()
		}
	}
	if err == nil {
		err = f.collect(results)
	}
	if err != nil {
		for slot := len(p.constants); slot < p.slots; slot++ {
			f.arena.Clear(&f.slots[slot])
		}
	}
	return err
}

func (f *frame) collect(results []dense.Tensor) error {
	p := f.program
	for i, slot := range p.outputs {
		if p.conditional && !f.slots[slot].Valid() {
			return status.Invalidf("%s has no value, because it is in a branch that was not taken", p.graph.Outputs[i])
		}
	}
	for i, slot := range p.outputs {
		results[i] = f.slots[slot].Retain()
	}
	f.drop(p.release)
	return nil
}

func (r *run) cancelled() error {
	if !r.cancellable {
		return nil
	}
	return team.StopWith(r.env.Context).Err()
}

func (f *frame) drop(slots []int32) {
	for _, slot := range slots {
		f.arena.Clear(&f.slots[slot])
	}
}

func (f *frame) step(s *step) error {
	if s.control != nil {
		if err := s.control(f, s); err != nil {
			return failure(err, s.node, "")
		}
		return nil
	}
	c := &f.call
	c.Node, c.In, c.Dying, c.Known = s.node.Node, f.gather(s), s.dying, s.known
	c.Out, c.Dims = f.slots[s.out:s.out+s.outs], f.dims[s.out:s.out+s.outs]
	if s.exported {
		c.Cell = f.cell
	}
	err := c.Run(s.kernel)
	if err == nil && s.check {
		err = checkOutputs(c.Out, s.node.Facts)
	}
	if err != nil {
		return failure(err, s.node, dense.Types(c.In))
	}
	return nil
}

func (f *frame) gather(s *step) []dense.Tensor {
	in := f.in[:len(s.in)]
	for i, slot := range s.in {
		in[i] = f.slots[slot]
	}
	return in
}

func checkOutputs(outputs []dense.Tensor, facts []op.Fact) error {
	for i := range outputs {
		if !facts[i].Shape.Compatible(op.Dims(outputs[i].Shape()...)) {
			return status.Invalidf("output %d is %s, but the graph says that its shape is %s",
				i, outputs[i].Type(), facts[i].Shape)
		}
	}
	return nil
}

// observed runs a step and reports it. Control steps are reported without inputs, which their bodies have consumed.
func (f *frame) observed(s *step) error {
	start := time.Now()
	err := f.step(s)
	took := time.Since(start)
	var in []dense.Tensor
	if s.control == nil {
		in = f.gather(s)
	}
	f.observe(s.node, in, start, took)
	return err
}

// skip records and reports whether a conditional step is dead.
func (f *frame) skip(i int) bool {
	s := &f.program.steps[i]
	live := 0
	for _, slot := range s.in {
		if f.slots[slot].Valid() {
			live++
		}
	}
	f.dead[i] = s.node.IsDead(live, slices.ContainsFunc(s.after, func(before int32) bool { return f.dead[before] }))
	return f.dead[i]
}
