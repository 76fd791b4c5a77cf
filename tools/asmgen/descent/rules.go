package main

import "github.com/runnel-ml/runnel/tools/asmgen/isa"

type vector = isa.Vec

// rules follow their twins in internal/compute/descent/rules.go. Each is given the gradient.
var rules = []struct {
	name string
	emit func(s step, g vector)
}{
	{"Plain", func(s step, g vector) { s.descend(s.mul("Rate", g)) }},
	{"Momentum", func(s step, g vector) { s.descend(s.mul(s.set("A", s.mulAdd("A", "Momentum", g)), "Rate")) }},
	{"Nesterov", func(s step, g vector) {
		s.descend(s.mul(s.mulAdd(s.set("A", s.mulAdd("A", "Momentum", g)), "Momentum", g), "Rate"))
	}},
	{"KerasMomentum", func(s step, g vector) { s.set("W", s.add(s.set("A", s.velocity("A", g)), "W")) }},
	{"KerasNesterov", func(s step, g vector) { s.set("W", s.add(s.velocity(s.set("A", s.velocity("A", g)), g), "W")) }},
	{"Adam", func(s step, g vector) { s.adapt(s.moments(g)) }},
	{"Nadam", func(s step, g vector) {
		m, root := s.moments(g)
		s.adapt(s.mulAdd(g, "Decay1", s.mul("Keep1", m)), root)
	}},
	{"Adadelta", func(s step, g vector) {
		average := func(field string, x vector) vector {
			return s.set(field, s.mulAdd(field, "Keep2", s.mul(s.mul(x, x), "Decay2")))
		}
		root := s.sqrt(s.add(average("A", g), "Epsilon"))
		change := s.mul(s.div(s.sqrt(s.add("B", "Epsilon")), root), g)
		s.descend(s.mul(change, "Rate"))
		average("B", change)
	}},
	{"Adagrad", func(s step, g vector) { s.adapt(g, s.sqrt(s.set("A", s.mulAdd(g, g, "A")))) }},
	{"FrozenAdagrad", func(s step, g vector) { s.adapt(g, s.sqrt("A")) }},
	{"RMSProp", func(s step, g vector) { s.propagate("B", g, s.set("A", s.approach("A", s.mul(g, g), "Decay2"))) }},
	{"CenteredRMSProp", func(s step, g vector) {
		mean := s.set("A", s.approach("A", g, "Decay2"))
		s.propagate("C", g, s.sub(s.set("B", s.approach("B", s.mul(g, g), "Decay2")), s.mul(mean, mean)))
	}},
	{"Amsgrad", func(s step, g vector) {
		m, v := s.set("A", s.approach("A", g, "Decay1")), s.set("B", s.approach("B", s.mul(g, g), "Decay2"))
		s.adapt(m, s.sqrt(s.set("C", s.max(s.get("C"), v))))
	}},
	{"AdaMax", func(s step, g vector) {
		s.adapt(s.set("A", s.approach("A", g, "Decay1")), s.set("B", s.max(s.mul("Keep2", "B"), s.abs(g))))
	}},
	{"AdagradDA", func(s step, g vector) {
		sum, squares := s.set("A", s.add("A", g)), s.set("B", s.mulAdd(g, g, "B"))
		s.set("W", s.div(s.mul(s.neg("Rate"), s.shrink(sum, s.get("L1"))), s.mulAdd("L2", "Rate", s.sqrt(squares))))
	}},
	{"RootFtrl", func(s step, g vector) {
		before, w := s.sqrt("A"), s.get("W")
		after := s.sqrt(s.set("A", s.mulAdd(g, g, "A")))
		pull := s.mul(s.mulAdd(s.mul(2, "Shrinkage"), w, g), "Scale")
		linear := s.set("B", s.add(s.sub(pull, s.mul(s.div(s.sub(after, before), "Rate"), w)), "B"))
		w = s.div(s.neg(s.shrink(linear, s.get("L1"))), s.mulAdd(2, "L2", s.div(after, "Rate")))
		s.set("W", s.op(isa.And, w, s.op(isa.IsGreater, s.abs(linear), "L1")))
	}},
	{"Proximal", func(s step, g vector) { s.proximal(s.get("Rate"), g) }},
	{"ProximalAdagrad", func(s step, g vector) { s.proximal(s.div("Rate", s.sqrt(s.set("A", s.mulAdd(g, g, "A")))), g) }},
	{"BySign", func(s step, g vector) {
		agreement := s.mul(s.sign(g), s.sign(s.set("A", s.mulAdd("A", "Keep1", s.mul(g, "Decay1")))))
		gain := agreement
		for i, field := range []string{"Against", "Neutral", "Along"} {
			gain = s.Choose(s.op(isa.IsEqual, agreement, i-1), s.get(field), gain)
		}
		s.descend(s.mul(s.mul("Rate", gain), g))
	}},
}

func (s step) descend(by vector) { s.set("W", s.sub("W", by)) }

func (s step) velocity(old term, g vector) vector {
	return s.sub(s.mul(old, "Momentum"), s.mul(g, "Rate"))
}

// approach returns a moving average after one more sample.
func (s step) approach(field string, sample vector, decay string) vector {
	old := s.get(field)
	return s.mulAdd(s.sub(sample, old), decay, old)
}

// moments updates Adam's, and returns the first and the root of the second.
func (s step) moments(g vector) (m, root vector) {
	m = s.set("A", s.flush(s.approach("A", g, "Decay1")))
	return m, s.sqrt(s.set("B", s.flush(s.approach("B", s.mul(g, g), "Decay2"))))
}

func (s step) adapt(direction, size vector) {
	s.descend(s.div(s.mul(direction, "Rate"), s.add(size, "Epsilon")))
}

// propagate ends a step of RMSProp, whose momentum is in the given field.
func (s step) propagate(field string, g, variance vector) {
	s.descend(s.set(field, s.mulAdd(field, "Momentum", s.div(s.mul(g, "Rate"), s.sqrt(s.add(variance, "Epsilon"))))))
}

func (s step) proximal(rate, g vector) {
	s.set("W", s.div(s.shrink(s.sub("W", s.mul(rate, g)), s.mul(rate, "L1")), s.mulAdd("L2", rate, 1)))
}
