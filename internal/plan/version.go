package plan

import (
	"context"
	"hash/maphash"
	"slices"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/optimize"
)

const (
	// The first few shapes are specialised at once, so that a function with steady shapes only ever runs one program
	// for each and gives the same bits on every call.
	specialisedAtOnce = 8
	// Later shapes must recur first, since compiling may cost more than many runs of a small model.
	recurrences    = 16
	maxSpecialised = 32
)

// version is a function's programs for one state of its frozen variables.
type version struct {
	general     *graph.Graph
	frozen      []frozen
	specialised atomic.Pointer[[]*specialisation]
	generic     atomic.Pointer[program]
	sightings   [256]atomic.Uint32 // by hash of the shapes: the hash's upper bits, and a count in the low byte
}

type frozen struct {
	variable *op.Variable
	version  uint64
}

type specialisation struct {
	types   []dense.DType
	facts   []op.Fact
	program *program
	used    atomic.Bool // since the last eviction
}

func (v *version) fresh() bool {
	for _, f := range v.frozen {
		if f.variable.Version() != f.version {
			return false
		}
	}
	return true
}

func (v *version) specialisations() []*specialisation {
	if list := v.specialised.Load(); list != nil {
		return *list
	}
	return nil
}

func (v *version) find(args []dense.Tensor) *program {
	for _, s := range v.specialisations() {
		if s.matches(args) {
			if !s.used.Load() {
				s.used.Store(true)
			}
			return s.program
		}
	}
	return nil
}

func (s *specialisation) matches(args []dense.Tensor) bool {
	if len(args) != len(s.facts) {
		return false
	}
	for i := range args {
		shape, dtype := args[i].Shape(), args[i].DType()
		if dtype != s.types[i] || !slices.Equal(shape, s.facts[i].Shape.Dims) ||
			(dtype == dense.Resource && !heldShape(args[i]).Equal(s.facts[i].Held)) {
			return false
		}
	}
	return true
}

func heldShape(t dense.Tensor) op.Shape {
	if t.DType() == dense.Resource && t.Len() == 1 {
		if v, ok := dense.Data[any](t)[0].(*op.Variable); ok {
			return v.Shape
		}
	}
	return op.Shape{}
}

var sightingSeed = maphash.MakeSeed()

// deservesProgram counts a call with shapes that have no program, and reports whether to compile one.
func (v *version) deservesProgram(args []dense.Tensor) bool {
	if len(v.specialisations()) < specialisedAtOnce {
		return true
	}
	var hash uint64
	for _, arg := range args {
		for _, d := range arg.Shape() {
			hash = maphash.Comparable(sightingSeed, [2]uint64{hash, uint64(d)})
		}
	}
	slot, tag := &v.sightings[uint8(hash)], uint32(hash)&^0xff
	if slot.Load()&^0xff != tag {
		slot.Store(tag)
	}
	if slot.Add(1)&0xff < recurrences {
		return false
	}
	slot.Store(0)
	return true
}

// add publishes a specialisation. When there are too many, one that has not run since the last eviction makes way.
func (v *version) add(s *specialisation) {
	list := slices.Clone(v.specialisations())
	if len(list) == maxSpecialised {
		victim := max(0, slices.IndexFunc(list, func(s *specialisation) bool { return !s.used.Swap(false) }))
		list = slices.Delete(list, victim, victim+1)
	}
	list = append(list, s)
	v.specialised.Store(&list)
}

func (f *Function) programFor(ctx context.Context, args []dense.Tensor) (*program, error) {
	v := f.current.Load()
	if v != nil && !v.fresh() {
		v = nil
	}
	if v != nil {
		if p := v.find(args); p != nil {
			return p, nil
		}
	}
	if err := f.checkArgs(args); err != nil {
		return nil, err
	}
	specialise := v == nil || f.mustCompile || v.deservesProgram(args)
	if !specialise {
		if p := v.generic.Load(); p != nil {
			return p, nil
		}
	}
	return f.compileFor(ctx, args, specialise && !f.opts.Optimize.Off())
}

func (f *Function) compileFor(ctx context.Context, args []dense.Tensor, specialise bool) (*program, error) {
	if err := f.compiling.lock(ctx); err != nil {
		return nil, err
	}
	defer f.compiling.unlock()
	v, err := f.refresh(ctx)
	if err != nil {
		return nil, err
	}
	if !specialise {
		if v.generic.Load() == nil {
			p, err := f.compile(ctx, v, nil)
			if err != nil {
				return nil, err
			}
			v.generic.Store(p)
		}
		return v.generic.Load(), nil
	}
	if p := v.find(args); p != nil {
		return p, nil
	}
	s := &specialisation{}
	for _, arg := range args {
		s.types = append(s.types, arg.DType())
		s.facts = append(s.facts, op.Fact{Shape: op.Dims(slices.Clone(arg.Shape())...), Held: heldShape(arg)})
	}
	if s.program, err = f.compile(ctx, v, s.facts); err != nil {
		return nil, err
	}
	v.add(s)
	return s.program, nil
}

func (f *Function) compile(ctx context.Context, v *version, facts []op.Fact) (*program, error) {
	g, err := optimize.Specialize(v.general, facts, f.opts.settings(ctx))
	if err != nil {
		return nil, err
	}
	return compile(g, &f.opts)
}

// refresh returns the current version, after optimizing the source again if a frozen variable has changed.
func (f *Function) refresh(ctx context.Context) (*version, error) {
	if old := f.current.Load(); old != nil {
		if old.fresh() {
			return old, nil
		}
		for _, was := range old.frozen {
			if was.variable.Version() != was.version {
				f.thawed[was.variable] = true
			}
		}
	}
	v, settings := &version{}, f.opts.settings(ctx)
	if f.opts.Freeze {
		settings.Adopt = true
		settings.Freeze = func(variable *op.Variable) (dense.Tensor, bool) {
			if f.thawed[variable] {
				return dense.Tensor{}, false
			}
			seen := variable.Version() // before the read, so that a racing write is noticed
			value, err := variable.Lend()
			if err == nil {
				v.frozen = append(v.frozen, frozen{variable, seen})
			}
			return value, err == nil
		}
	}
	var err error
	if v.general, err = optimize.General(f.source, settings); err != nil {
		return nil, err
	}
	f.current.Store(v)
	return v, nil
}
