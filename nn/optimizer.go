package nn

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/ops/raw"
)

// Optimizer trains a list of variables. All its state is in variables too, so a step can be traced and saved.
//
// A sparse gradient changes only its own rows, of the variable and of the optimizer's state. Other rows keep their
// momentum for later and do not decay, which differs from Keras but makes a step's cost independent of a table's size.
type Optimizer struct {
	rule    Rule
	rate    Schedule
	clips   []Clip
	weights []*runnel.Variable
	slots   [][]*runnel.Variable // for each weight, in the order of Rule.slots
	step    *runnel.Variable
	state   map[string]*runnel.Variable
}

// NewOptimizer returns an optimizer that clips gradients in the given ways, in order, and then applies a rule.
// Like a variable, it cannot be made under a trace.
func NewOptimizer(s *runnel.Scope, weights []*runnel.Variable, rule Rule, rate Schedule, clips ...Clip) *Optimizer {
	if rule == nil || rate == nil || slices.ContainsFunc(clips, func(c Clip) bool { return c == nil }) {
		rule, clips, rate = SGD{}, nil, func(*runnel.Scope, *runnel.Tensor) *runnel.Tensor {
			return invalid("the optimizer's rule, its schedule or one of its clips is nil")
		}
	}
	o := &Optimizer{
		rule: rule, rate: rate, clips: clips, weights: slices.Clone(weights), state: map[string]*runnel.Variable{},
	}
	add := func(s *runnel.Scope, name string, initial *runnel.Tensor) *runnel.Variable {
		defer initial.Release()
		o.state[name] = runnel.NewVariable(s, initial, runnel.VariableName(name))
		return o.state[name]
	}
	o.step = add(s, "optimizer/step", runnel.Zeros(runnel.Int64))
	taken := map[string]bool{}
	for i, w := range weights {
		name := cmp.Or(w.Name(), "variable")
		for taken[name] {
			name = fmt.Sprintf("%s_%d", name, i)
		}
		taken[name] = true
		var slots []*runnel.Variable
		for _, slot := range rule.slots() {
			near := s.On(w.Device())
			slots = append(slots, add(near, "optimizer/"+name+"/"+slot, raw.Fill(near,
				raw.VariableShape(near, w.Handle()), runnel.Zeros(w.DType()))))
		}
		o.slots = append(o.slots, slots)
	}
	return o
}

// Step returns the int64 scalar that counts the updates so far.
func (o *Optimizer) Step() *runnel.Variable { return o.step }

// Variables returns the optimizer's own state, as package checkpoint takes it. Each name starts with "optimizer/".
func (o *Optimizer) Variables() map[string]*runnel.Variable { return maps.Clone(o.state) }

// Minimize takes one step down the gradient of loss, and returns the loss from before it, or any failure.
// Variables that the loss does not depend on are left alone.
func (o *Optimizer) Minimize(s *runnel.Scope, loss func(*runnel.Scope) *runnel.Tensor) *runnel.Tensor {
	value, grads := runnel.Grad(s, o.weights, loss, runnel.NilIfUnconnected())
	if err := o.Apply(s, grads); err != nil && failure(value) == nil {
		return runnel.Poison(err)
	}
	return value
}

// Apply takes one step, given a gradient for each variable, or nil to skip it. If a gradient is poisoned or does
// not fit, nothing changes. A cancellation leaves all of the step's updates or none.
func (o *Optimizer) Apply(s *runnel.Scope, grads []*runnel.Tensor) error {
	if err := o.check(grads); err != nil {
		return err
	}
	s = s.NoGrad()
	var updates []update
	var values []*runnel.Tensor
	for i, grad := range grads {
		if grad != nil {
			u := update{weight: o.weights[i], slots: o.slots[i]}
			u.grad, u.rows = mergeRows(s, grad)
			updates, values = append(updates, u), append(values, u.grad)
		}
	}
	for _, clip := range o.clips {
		clip(s, values)
	}
	step := ops.Cast(s, o.step, runnel.Float32)
	rate := o.rate(s, step)
	if err := failure(append(values, rate)...); err != nil {
		return err
	}
	needs := []*tensor.Handle{(*tensor.Handle)(rate), (*tensor.Handle)(step)}
	for i := range updates {
		updates[i].grad, needs = values[i], append(needs, (*tensor.Handle)(values[i]))
	}
	return (*eager.Scope)(s).Indivisibly(needs, func(s *eager.Scope) error {
		return o.update((*runnel.Scope)(s), updates, rate, step)
	})
}

func (o *Optimizer) update(s *runnel.Scope, updates []update, rate, step *runnel.Tensor) error {
	apply := o.rule.prepare(s, rate, ops.Add(s, step, 1))
	for _, u := range updates {
		if err := apply(u); err != nil {
			return err
		}
	}
	return o.step.AssignAdd(s, runnel.Scalar[int64](1))
}

func (o *Optimizer) check(grads []*runnel.Tensor) error {
	if len(grads) != len(o.weights) {
		return status.Invalidf("got %d gradients for %d variables", len(grads), len(o.weights))
	}
	if !slices.ContainsFunc(grads, func(grad *runnel.Tensor) bool { return grad != nil }) {
		return status.Invalidf("none of the optimizer's %d variables has a gradient", len(grads))
	}
	for i, grad := range grads {
		if grad == nil {
			continue
		}
		w, g := (*eager.Variable)(o.weights[i]), (*tensor.Handle)(grad)
		if err := cmp.Or(w.Handle().Failure(), g.Failure()); err != nil {
			return err
		}
		if g.DType() != w.DType() || !w.Shape().Compatible(g.Shape()) {
			return status.Invalidf("gradient %d is %s, which does not fit %s", i, g.Type(), o.weights[i])
		}
	}
	return nil
}

// failure returns the first error that the tensors are known to hold, without waiting.
func failure(list ...*runnel.Tensor) error {
	return tensor.FirstFailure(tensor.Cast[tensor.Handle](list))
}

// mergeRows returns a dense gradient as it is, and a sparse one as its distinct rows. Rules and clips are not linear,
// so they must see each row's total.
func mergeRows(s *runnel.Scope, grad *runnel.Tensor) (values, rows *runnel.Tensor) {
	values, indices, sparse := grad.Sparse()
	if !sparse {
		return grad, nil
	}
	rows, places := raw.Unique(s, indices)
	return raw.UnsortedSegmentSum(s, values, places, dim(s, rows, 0)), rows
}

// Clip replaces gradients by smaller ones. Of a sparse gradient it is given the rows that are not zero.
type Clip func(s *runnel.Scope, grads []*runnel.Tensor)

// ClipValue keeps every element within [-limit, limit].
func ClipValue(limit float64) Clip {
	return func(s *runnel.Scope, grads []*runnel.Tensor) {
		for i, grad := range grads {
			grads[i] = ops.Clip(s, grad, -limit, positive(s, limit, grad))
		}
	}
}

// ClipNorm scales down each gradient whose Euclidean norm is above limit.
func ClipNorm(limit float64) Clip {
	return func(s *runnel.Scope, grads []*runnel.Tensor) {
		for i := range grads {
			ClipGlobalNorm(limit)(s, grads[i:i+1])
		}
	}
}

// ClipGlobalNorm scales down all gradients alike, if their Euclidean norm together is above limit.
func ClipGlobalNorm(limit float64) Clip {
	return func(s *runnel.Scope, grads []*runnel.Tensor) {
		halves := make([]*runnel.Tensor, len(grads))
		for i, grad := range grads {
			halves[i] = raw.L2Loss(s, ops.Cast(s, grad, runnel.Float32))
		}
		norm := ops.Sqrt(s, ops.Mul(s, ops.AddN(s, halves...), 2))
		scale := ops.Div(s, limit, ops.Maximum(s, norm, positive(s, limit, norm)))
		for i, grad := range grads {
			grads[i] = ops.Mul(s, grad, ops.Cast(s, scale, grad.DType()))
		}
	}
}

// positive returns a limit with the dtype of like, or poison if it would turn gradients to zero or around.
func positive(s *runnel.Scope, limit float64, like *runnel.Tensor) *runnel.Tensor {
	if limit > 0 {
		return ops.Cast(s, runnel.Scalar(limit), like.DType())
	}
	return invalid("a limit for clipping must be positive, but is %v", limit)
}
