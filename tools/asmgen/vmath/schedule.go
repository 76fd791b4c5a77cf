package main

import (
	"slices"

	"github.com/mmcloughlin/avo/reg"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// A schedule is the order in which the nodes that some results need are emitted. It is emitted for a bundle of steps
// at once, node by node, so that independent instructions are neighbours and hide each other's latency.
type schedule struct {
	order   []value
	lastUse map[value]int // an index of order, or its length for a result
	splats  []value       // the constants and parameters, which are not in order: the most used come first
	spilled []value       // the nodes that wait in memory, in a bundle of one
}

func (x value) isSplat() bool { return x.kind != computed && x.kind != loaded }

// operands returns the nodes that x reads.
func (x value) operands() []value {
	return slices.DeleteFunc(slices.Clone(x.args[:]), func(v value) bool { return v == nil })
}

// newSchedule computes each node when it is first needed, taking the longest computation of each operand first.
func newSchedule(g *graph, results []value) *schedule {
	s, depth, uses := &schedule{lastUse: map[value]int{}}, map[value]int{}, map[value]int{}
	for _, v := range g.nodes {
		for _, arg := range v.operands() {
			depth[v] = max(depth[v], depth[arg]+1)
		}
	}
	var place func(v value)
	place = func(v value) {
		if uses[v]++; uses[v] > 1 {
			return
		}
		if v.isSplat() {
			s.splats = append(s.splats, v)
			return
		}
		args := v.operands()
		slices.SortStableFunc(args, func(a, b value) int { return depth[b] - depth[a] })
		for _, arg := range args {
			place(arg)
		}
		s.order = append(s.order, v)
	}
	for _, v := range results {
		place(v)
	}
	for i, v := range s.order {
		for _, arg := range v.operands() {
			s.lastUse[arg] = i
		}
	}
	for _, v := range results {
		s.lastUse[v] = len(s.order)
	}
	slices.SortStableFunc(s.splats, func(a, b value) int { return uses[b] - uses[a] })
	return s
}

// spill sends the node that lives longest to memory.
func (s *schedule) spill() {
	var longest value
	most := 0
	for i, v := range s.order {
		if last := s.lastUse[v]; last < len(s.order) && last-i > most && !s.isFetched(v) {
			longest, most = v, last-i
		}
	}
	s.spilled = append(s.spilled, longest)
}

// isFetched reports whether each use of v reads it from memory, unless a register is left to hold it.
func (s *schedule) isFetched(v value) bool { return v.isSplat() || slices.Contains(s.spilled, v) }

// A pool hands out registers of one kind, and makes as few as it can.
type pool struct {
	fresh func() reg.Register
	free  []reg.Register
	made  int
}

func (p *pool) take() reg.Register {
	if len(p.free) == 0 {
		p.made++
		return p.fresh()
	}
	r := p.free[len(p.free)-1]
	p.free = p.free[:len(p.free)-1]
	return r
}

// An emitter is where a schedule goes.
type emitter struct {
	vectors, truths *pool // which may be one
	held            map[value]reg.Register
	set             func(v value, member int, dst reg.Register, sources []reg.Register)
	fetch           func(v value, dst reg.Register)
}

// emit emits the schedule for a bundle, and returns the registers of each node for each member of the bundle.
func (s *schedule) emit(e emitter, bundle int) map[value][]reg.Register {
	homes := map[value][]reg.Register{}
	poolOf := func(v value) *pool {
		if v.isTruth() {
			return e.truths
		}
		return e.vectors
	}
	for i, v := range s.order {
		args, shared := v.operands(), map[value]reg.Register{}
		for _, arg := range args {
			if s.isFetched(arg) && e.held[arg] == nil && shared[arg] == nil {
				shared[arg] = e.vectors.take()
				e.fetch(arg, shared[arg])
			}
		}
		for member := range bundle {
			sources := make([]reg.Register, len(args))
			for j, arg := range args {
				dies := member == bundle-1
				switch {
				case e.held[arg] != nil:
					sources[j], dies = e.held[arg], false
				case s.isFetched(arg):
					sources[j] = shared[arg]
				default:
					sources[j], dies = homes[arg][member], s.lastUse[arg] == i
				}
				if dies && slices.Index(args, arg) == j {
					poolOf(arg).free = append(poolOf(arg).free, sources[j])
				}
			}
			homes[v] = append(homes[v], poolOf(v).take())
			e.set(v, member, homes[v][member], sources)
		}
		if s.isFetched(v) {
			e.vectors.free = append(e.vectors.free, homes[v]...)
		}
	}
	return homes
}

func newEmitter(m *isa.ISA, vector, truth func() reg.Register) emitter {
	e := emitter{vectors: &pool{fresh: vector}, truths: &pool{fresh: truth}}
	if m.TruthRegisters() == 0 {
		e.truths = e.vectors
	}
	return e
}

// needs returns how many vector registers a bundle takes, and whether there are enough for its truths, and for a tail.
func (s *schedule) needs(m *isa.ISA, bundle int) (vectors int, enough bool) {
	none := func() reg.Register { return reg.X0 }
	e := newEmitter(m, none, none)
	e.set = func(value, int, reg.Register, []reg.Register) {}
	e.fetch = func(value, reg.Register) {}
	s.emit(e, bundle)
	return e.vectors.made, e.truths == e.vectors || e.truths.made < m.TruthRegisters()
}
