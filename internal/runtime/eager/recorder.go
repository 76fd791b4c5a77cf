package eager

import (
	"math"
	"reflect"
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Recorder sees what is issued on the scopes that have it. A scope has at most one Tracer, which comes first, and then
// its tapes from the outermost to the innermost.
type Recorder interface {
	// Op is given each op in turn, with its pinned inputs and its outputs, and returns those. A Tracer is given no
	// outputs: it makes them, in place of a device.
	Op(s *Scope, n Node, in, out []*tensor.Handle) ([]*tensor.Handle, error)
	// Call returns how to issue each node of a function that the recorder must see into, or nil to take it as one op.
	Call(s *Scope, f *Function, in []*tensor.Handle) NodeFunc
	// Branch and Loop stand in for the Scope's under a trace, where nothing can be decided. They are called on the
	// innermost recorder only.
	Branch(s *Scope, selector *tensor.Handle, indexed bool, branches []BranchFunc) ([]*tensor.Handle, error)
	Loop(s *Scope, state []*tensor.Handle, cond CondFunc, body BodyFunc) ([]*tensor.Handle, error)
}

// Node is a bound op, with the functions that its kernel calls if they are linked.
type Node struct {
	*op.Node
	Bodies []*graph.Graph
}

// Tracer is a Recorder that takes the place of devices and of the executor.
type Tracer interface {
	Recorder
	// Fail notes a side effect that could not be issued.
	Fail(err error)
	// Wait returns and forgets the first of those.
	Wait() error
}

// Tracer returns the scope's tracer, or nil.
func (s *Scope) Tracer() Tracer { return s.tracer }

// Tracing reports whether ops are added to a graph instead of being run.
func (s *Scope) Tracing() bool { return s.tracer != nil }

// WithTracer returns a scope whose only recorder is t, or which has none if that is nil.
func (s *Scope) WithTracer(t Tracer) *Scope {
	return s.derive(func(d *Scope) {
		d.tracer, d.recorders, d.profile = t, nil, nil
		if t != nil {
			d.recorders = []Recorder{t}
		}
	})
}

// WithTape returns a scope with one more recorder, whose ops pass on lineages from w on.
func (s *Scope) WithTape(r Recorder, w *tensor.Watch) *Scope {
	return s.derive(func(d *Scope) {
		d.recorders, d.since = append(slices.Clip(d.recorders), r), min(d.since, w.Serial())
	})
}

// WithoutInnermostTape undoes the last WithTape.
func (s *Scope) WithoutInnermostTape() *Scope {
	return s.derive(func(d *Scope) { d.recorders = d.recorders[:len(d.recorders)-1] })
}

// Tapes returns the recorders other than the tracer.
func (s *Scope) Tapes() []Recorder {
	if s.tracer != nil {
		return s.recorders[1:]
	}
	return s.recorders
}

// NoGrad returns a scope whose results are constants to every tape, but for those that are started on it.
func (s *Scope) NoGrad() *Scope {
	if s.since == math.MaxUint64 {
		return s
	}
	return s.derive(func(d *Scope) {
		d.recorders, d.since = d.recorders[:len(d.recorders)-len(d.Tapes())], math.MaxUint64
	})
}

// record shows an op to the scope's recorders. Under a trace it has no outputs yet.
func (s *Scope) record(b *binding, in, out []*tensor.Handle) (_ []*tensor.Handle, err error) {
	if s.tracer == nil && tensor.Watching() && HasGradient(b.node) {
		s.inherited(b, in).Mark(out)
	}
	for i := 0; i < len(s.recorders) && err == nil; i++ {
		out, err = s.recorders[i].Op(s, Node{b.node, b.bodies}, in, out)
	}
	return out, err
}

var noGradient = reflect.ValueOf(op.NoGradient).Pointer()

// HasGradient reports whether a gradient could flow back through an op.
func HasGradient(n *op.Node) bool {
	return slices.ContainsFunc(n.OutTypes, tensor.Differentiable) &&
		(n.Def == nil || reflect.ValueOf(n.Def.Grad).Pointer() != noGradient)
}

// Lineage returns that of the outputs of an op with the given inputs.
func (s *Scope) Lineage(in []*tensor.Handle) (l tensor.Lineage) {
	if !tensor.Watching() {
		return nil
	}
	return l.With(in, s.since)
}

// inherited is Lineage for an op that may be a call, which also reads the variables that its function names.
func (s *Scope) inherited(b *binding, in []*tensor.Handle) tensor.Lineage {
	if b.variables != nil && tensor.Watching() {
		return s.Lineage(in).With(b.variables(), s.since)
	}
	return s.Lineage(in)
}
