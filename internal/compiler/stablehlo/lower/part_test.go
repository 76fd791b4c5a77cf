package lower

import (
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
)

// These tests are about where parts end and what they assume. Package gpu checks their numbers.

// sketch is a graph with values for its inputs.
type sketch struct {
	graph.Graph
	values map[graph.Edge]dense.Tensor
}

func (s *sketch) Value(e graph.Edge) (dense.Tensor, error) { return s.values[e], nil }

func (s *sketch) Type(slot Slot) (Type, error) {
	if slot.Variable {
		return TypeOf(op.Must(op.Must(op.VariableOf(s.values[slot.Edge])).Read())), nil
	}
	return TypeOf(s.values[slot.Edge]), nil
}

func (s *sketch) input(t dense.Tensor) graph.Edge {
	e := s.AddInput("x", t.DType(), op.Shape{})
	s.values[e] = t
	return e
}

func (s *sketch) matrix(rows, columns int) graph.Edge {
	return s.input(dense.New(dense.Float32, rows, columns))
}

func (s *sketch) op(name string, in ...graph.Edge) graph.Edge {
	b := graph.Builder{Graph: &s.Graph}
	n := b.Node(name, nil, in...)
	n = op.Must(n, b.Err())
	s.Outputs = n.Outs()
	return graph.Edge{Node: n}
}

func TestParts(t *testing.T) {
	type summary struct {
		stopsAt        string
		code           status.Code
		params, pinned int
		checked        bool
		flops          int64
	}
	for name, c := range map[string]struct {
		build func(*sketch)
		want  summary
		text  string
	}{
		"a chain is one part": {func(s *sketch) {
			s.op("Tanh", s.op("MatMul", s.matrix(2, 3), s.matrix(3, 4)))
		}, summary{params: 2, flops: 48}, "precision HIGHEST"},
		"what steers is pinned, not passed": {func(s *sketch) {
			s.op("Reshape", s.matrix(2, 3), s.input(dense.Of([]int32{6})))
		}, summary{params: 1, pinned: 1}, "-> (tensor<6xf32>)"},
		"shape arithmetic needs no module": {func(s *sketch) {
			s.op("Square", s.op("Shape", s.matrix(2, 3)))
		}, summary{}, ""},
		"a shape from much data ends the part": {func(s *sketch) {
			size := s.op("Sum", s.input(dense.New(dense.Int32, 1, 1000)), s.AddConst("axis", dense.Scalar[int32](1)))
			s.op("Fill", size, s.input(dense.Scalar(1.0)))
		}, summary{stopsAt: "Fill", code: status.Unimplemented, params: 1}, "stablehlo.reduce"},
		"an op without a rule ends the part": {func(s *sketch) {
			s.op("Where", s.op("IsNan", s.matrix(2, 3)))
		}, summary{stopsAt: "Where", code: status.Unimplemented, params: 1}, "stablehlo.compare"},
		"an invalid op keeps its error": {func(s *sketch) {
			s.op("MatMul", s.matrix(2, 3), s.matrix(2, 3))
		}, summary{stopsAt: "MatMul", code: status.InvalidArgument}, ""},
		"indices are checked": {func(s *sketch) {
			s.op("Gather", s.matrix(2, 3), s.input(dense.Scalar[int32](5)))
		}, summary{params: 2, checked: true}, "tensor<i1>"},
		"a variable is a parameter and a result": {func(s *sketch) {
			v := &op.Variable{DType: dense.Float32}
			op.Must(0, v.Assign(nil, dense.New(dense.Float32, 2, 3)))
			s.op("AssignAddVariableOp", s.input(v.Handle()), s.matrix(2, 3))
		}, summary{params: 2}, "stablehlo.add"},
	} {
		s := &sketch{values: map[graph.Edge]dense.Tensor{}}
		c.build(s)
		p := new(Lowerer).Part(&s.Graph, 0, s)
		got := summary{code: status.CodeOf(p.Stop), params: len(p.Params), checked: p.Checked}
		if p.End < len(s.Nodes) {
			got.stopsAt = s.Nodes[p.End].Op
		}
		for _, guard := range p.Guards {
			if guard.Value.Valid() {
				got.pinned++
			}
		}
		for _, step := range p.Steps {
			got.flops += step.FLOPs
		}
		if got != c.want || !strings.Contains(p.Text, c.text) || (p.Text == "") != (c.text == "") {
			t.Errorf("%s: got %+v (%v), want %+v and %q in\n%s", name, got, p.Stop, c.want, c.text, p.Text)
		}
	}
}
