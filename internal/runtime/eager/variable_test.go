package eager_test

import (
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

func TestVariables(t *testing.T) {
	s, initial := newScope(t), large(1)
	v := runnel.NewVariable(s, initial)
	before := v.Read(s)
	ok(t, v.AssignAdd(s, before))
	fails(t, v.Assign(s, vector(1)), runnel.InvalidArgument, "float64")
	fails(t, v.Assign(s, runnel.Scalar[float32](1)), runnel.InvalidArgument)
	fails(t, v.AssignSub(s, nil), runnel.InvalidArgument, "nil")
	prints(t, ops.Stack(s, 0, ops.Max(s, initial), ops.Max(s, before), ops.Max(s, v)), "[1 1 2]")

	growing := runnel.NewVariable(s, vector(1), runnel.VariableShape(runnel.Shape{runnel.Open}),
		runnel.VariableName("growing"))
	ok(t, growing.Assign(s, vector(1, 2)))
	if growing.String() != "variable growing float64[?]" {
		t.Errorf("got %s", growing)
	}
	for _, bad := range []*runnel.Variable{nil, {}, runnel.NewVariable(s, nil)} {
		fails(t, bad.Err(), runnel.InvalidArgument, "nil")
		fails(t, ops.Neg(s, bad).Err(), runnel.InvalidArgument, "nil")
	}
}
