package lower

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	define(func(c *call) *value { return c.held(0, c.n.Type("dtype")) }, nil, "ReadVariableOp")
	define(func(c *call) *value {
		cell, _ := c.variable(c.in[0])
		return c.constant(dense.OfInts(c.n.OutTypes[0], c.read(cell).Dims))
	}, nil, "VariableShape")
	define(func(c *call) *value {
		if c.n.Int("batch_dims") < 0 {
			decline("a negative batch_dims is not lowered")
		}
		return gather(c, c.held(0, c.n.Type("dtype")), c.n.Int("batch_dims"))
	}, nil, "ResourceGather")
	defineEffect(assign, "AssignVariableOp")
	for name, hlo := range map[string]string{"AssignAddVariableOp": "add", "AssignSubVariableOp": "subtract"} {
		defineEffect(func(c *call) {
			x := c.held(0, c.in[1].DType)
			c.store(0, x.binary(hlo, shapedLike(c.in[1], x.Dims)))
		}, name)
	}
	for name, f := range map[string]combiner{
		"Update": second, "Add": accumulate, "Sub": applying("subtract"), "Mul": applying("multiply"),
		"Min": applying("minimum"), "Max": applying("maximum"),
	} {
		defineEffect(func(c *call) {
			x, updates := c.held(0, c.in[2].DType), c.in[2]
			dims := slices.Concat(c.in[1].Dims, x.Dims[1:])
			if updates.rank() == 0 {
				updates = updates.broadcast(dims)
			}
			c.store(0, x.scatter(f, c.inRange(c.in[1], x.Dims[0]), shapedLike(updates, dims)))
		}, "ResourceScatter"+name)
	}
	for name, update := range optimizers() {
		defineEffect(func(c *call) { optimize(c, update) }, "ResourceApply"+name, "ResourceSparseApply"+name)
	}
}

func defineEffect(lower func(*call), names ...string) {
	defineAll(rule{lower: func(c *call) []*value { lower(c); return nil }}, names...)
}

// held returns the value of the variable that is input i.
func (c *call) held(i int, dtype dense.DType) *value {
	cell, declared := c.variable(c.in[i])
	if declared.DType != dtype {
		panic(status.Invalidf("%s does not hold %s", declared, dtype))
	}
	return c.read(cell)
}

func (c *call) store(i int, v *value) {
	cell, declared := c.variable(c.in[i])
	c.write(cell, v.as(declared.DType))
}

func shapedLike(v *value, dims []int) *value {
	if !slices.Equal(v.Dims, dims) {
		panic(status.Invalidf("an operand has shape %s, but the variable needs %s", dense.FormatShape(v.Dims),
			dense.FormatShape(dims)))
	}
	return v
}

func assign(c *call) {
	cell, declared := c.variable(c.in[0])
	x := c.in[1]
	if x.DType != declared.DType || !declared.Shape.Compatible(op.Dims(x.Dims...)) {
		panic(status.Invalidf("cannot assign %s%s to %s", x.DType, dense.FormatShape(x.Dims), declared))
	}
	if c.n.Bool("validate_shape") && cell.initial.DType != dense.Invalid {
		shapedLike(x, c.read(cell).Dims)
	}
	c.write(cell, x)
}

// step is one update of an optimizer, which replaces the weights w and their slots, in the op's order.
type step struct {
	*call
	w, a, b, c, grad *value
}

// setting returns a scalar input.
func (s *step) setting(name string) *value { return s.named(name).wide() }

// toward moves an average towards x, keeping the share that a setting names.
func (s *step) toward(average, x *value, keep string) *value {
	return average.add(x.sub(average).mul(s.setting(keep).fromOne()))
}

// optimize applies an update to whole variables, or for a sparse op to the rows that it names.
func optimize(c *call, update func(*step)) {
	s := &step{call: c, grad: c.named("grad")}
	if s.grad == nil {
		s.grad = c.named("delta")
	}
	count := slices.IndexFunc(c.n.InTypes, func(d dense.DType) bool { return d != dense.Resource })
	whole := xslices.Map(span(0, count), func(i int) *value { return c.held(i, s.grad.DType) })
	var rows *value
	if strings.HasPrefix(c.n.Op, "ResourceSparse") {
		rows = c.inRange(c.named("indices"), whole[0].Dims[0])
		if n := rows.count(); n > 1 { // a repeated row is updated once for each time, which only the host does
			sorted, _ := rows.sorted(func(x, y *value) *value { return x.lt(y) })
			c.require(sorted.cut(0, 0, n-1).ne(sorted.cut(0, 1, n-1)))
		}
	}
	slots := []**value{&s.w, &s.a, &s.b, &s.c}
	for i, x := range whole {
		if shapedLike(x, whole[0].Dims); rows != nil {
			x = x.take(0, rows)
		}
		*slots[i] = x.wide()
	}
	s.grad = shapedLike(s.grad, s.w.Dims).wide()
	update(s)
	for i, x := range whole {
		if rows != nil {
			c.store(i, x.scatter(second, rows, (*slots[i]).as(x.DType)))
		} else {
			c.store(i, *slots[i])
		}
	}
}

func optimizers() map[string]func(*step) {
	return map[string]func(*step){
		"GradientDescent": func(s *step) { s.w = s.w.sub(s.grad.mul(s.setting("alpha"))) },
		"Momentum": func(s *step) {
			s.w = s.w.sub(s.coast(s.grad).mul(s.setting("lr")))
		},
		"KerasMomentum": func(s *step) { s.w = s.w.add(s.coast(s.grad.mul(s.setting("lr")).neg())) },
		"Adam":          adam, "AdamWithAmsgrad": adam, "Adagrad": adagrad, "AdagradV2": adagrad,
		"AdaMax": func(s *step) {
			s.a, s.b = s.toward(s.a, s.grad, "beta1"), s.b.mul(s.setting("beta2")).max(s.grad.abs())
			rate := s.setting("lr").div(s.setting("beta1_power").fromOne())
			s.w = s.w.sub(s.a.mul(rate).div(s.b.add(s.setting("epsilon"))))
		},
		"Adadelta": func(s *step) {
			s.a = s.toward(s.a, s.grad.square(), "rho")
			change := s.b.add(s.setting("epsilon")).sqrt().mul(s.a.add(s.setting("epsilon")).rsqrt()).mul(s.grad)
			s.w, s.b = s.w.sub(change.mul(s.setting("lr"))), s.toward(s.b, change.square(), "rho")
		},
		"RMSProp": func(s *step) {
			s.a = s.toward(s.a, s.grad.square(), "rho")
			s.b = s.descend(s.b, s.a)
		},
		"CenteredRMSProp": func(s *step) {
			s.a, s.b = s.toward(s.a, s.grad, "rho"), s.toward(s.b, s.grad.square(), "rho")
			s.c = s.descend(s.c, s.b.sub(s.a.square()))
		},
	}
}

// coast adds a push to the velocity in the first slot, and returns the direction to move in.
func (s *step) coast(push *value) *value {
	if s.a = s.a.mul(s.setting("momentum")).add(push); s.n.Bool("use_nesterov") {
		return s.a.mul(s.setting("momentum")).add(push)
	}
	return s.a
}

// descend is the move of RMSProp, and returns the new velocity.
func (s *step) descend(velocity, variance *value) *value {
	push := s.grad.mul(s.setting("lr")).div(variance.add(s.setting("epsilon")).sqrt())
	velocity = velocity.mul(s.setting("momentum")).add(push)
	s.w = s.w.sub(velocity)
	return velocity
}

func adam(s *step) {
	s.a, s.b = s.toward(s.a, s.grad, "beta1"), s.toward(s.b, s.grad.square(), "beta2")
	m, v := s.a, s.b
	if s.n.Bool("use_nesterov") {
		m = s.toward(m, s.grad, "beta1")
	}
	if s.c != nil {
		s.c = s.c.max(v)
		v = s.c
	}
	rate := s.setting("lr").mul(s.setting("beta2_power").fromOne().sqrt()).div(s.setting("beta1_power").fromOne())
	s.w = s.w.sub(m.mul(rate).div(v.sqrt().add(s.setting("epsilon"))))
}

func adagrad(s *step) {
	if s.n.Bool("update_slots") {
		s.a = s.a.add(s.grad.square())
	}
	scale := s.a.sqrt()
	if s.named("epsilon") != nil {
		scale = scale.add(s.setting("epsilon"))
	}
	s.w = s.w.sub(s.grad.mul(s.setting("lr")).div(scale))
}
