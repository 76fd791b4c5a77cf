package runnel

import (
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Variable is a tensor that can be updated in place. The ops of package ops take one wherever they take a tensor, and
// read it when they are issued. A value that was read never changes: the next update then works on a copy.
//
// Reads and updates are side effects, so they keep program order on one executor. One that fails, or is given a
// poisoned tensor, leaves the variable as it was.
type Variable eager.Variable

func (v *Variable) internal() *eager.Variable { return (*eager.Variable)(v) }

// VariableOption configures a [Variable].
type VariableOption func(*variableConfig)

type variableConfig = eager.VariableOptions

// VariableName names a variable, for messages and checkpoints.
func VariableName(name string) VariableOption { return func(o *variableConfig) { o.Name = name } }

// VariableShared keeps a variable in a container of the runtime, until [Runtime.ClearContainer]. If one of that name is
// there already, it is returned with the value that it has.
func VariableShared(container, name string) VariableOption {
	return func(o *variableConfig) { o.Shared, o.Container, o.Name = true, container, name }
}

// VariableShape declares a shape with open sizes, so that later values may differ from the first in those.
func VariableShape(shape Shape) VariableOption {
	return func(o *variableConfig) { o.Shape = new(shape.internal()) }
}

// NewVariable returns a variable on the scope's device with the dtype, shape and value of initial, which it waits for.
// It fails under a trace. A failure poisons the variable: see [Variable.Err].
func NewVariable(s *Scope, initial *Tensor, options ...VariableOption) *Variable {
	var o eager.VariableOptions
	if err := status.Apply(&o, options); err != nil {
		initial = Poison(err)
	}
	return (*Variable)(s.internal().NewVariable(initial.handle(), o))
}

// PackVariables returns one variable that stands for a replica on each of several devices. See [Pack].
func PackVariables(replicas ...*Variable) *Variable {
	return (*Variable)(eager.PackVariables(tensor.Cast[eager.Variable](replicas)))
}

// Err returns the reason that the variable could not be created, if any.
func (v *Variable) Err() error { return v.Handle().Err() }

// Name returns the variable's name, which may be empty.
func (v *Variable) Name() string { return v.internal().Name() }

// DType returns the dtype of the value.
func (v *Variable) DType() DType { return DType(v.internal().DType()) }

// Shape returns the declared shape of the value.
func (v *Variable) Shape() Shape { return shapeOf(v.internal().Shape()) }

// Device returns the full name of the device that holds the variable.
func (v *Variable) Device() string { return v.Handle().Device() }

// Handle returns the tensor of dtype Resource that raw ops, such as ResourceApplyAdam, take for the variable. As a
// source of [Grad] it stands for the variable too.
func (v *Variable) Handle() *Tensor { return (*Tensor)(v.internal().Handle()) }

// Read returns the present value.
func (v *Variable) Read(s *Scope) *Tensor { return (*Tensor)(v.internal().Read(s.internal())) }

// Assign replaces the value. Like every op without results it returns a failure that is known already; on an
// asynchronous scope a later one comes from [Scope.Wait].
func (v *Variable) Assign(s *Scope, x *Tensor) error {
	return v.internal().Assign(s.internal(), x.handle())
}

// AssignAdd adds x, which has the variable's shape, to the value.
func (v *Variable) AssignAdd(s *Scope, x *Tensor) error {
	return v.internal().AssignAdd(s.internal(), x.handle())
}

// AssignSub subtracts x, which has the variable's shape, from the value.
func (v *Variable) AssignSub(s *Scope, x *Tensor) error {
	return v.internal().AssignSub(s.internal(), x.handle())
}

// String describes the variable without reading it.
func (v *Variable) String() string {
	return strings.TrimSpace("variable "+v.Name()) + " " + v.DType().String() + v.Shape().String()
}
