package eager

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Variable is the handle of a variable, with its declaration. All of its methods accept nil.
type Variable struct {
	handle *tensor.Handle
	name   string
	dtype  dense.DType
	shape  op.Shape
}

// VariableOptions holds the optional parts of a variable's declaration.
type VariableOptions struct {
	Name      string
	Shared    bool // every variable with this container and name is the same one
	Container string
	Shape     *op.Shape // if not that of the initial value
}

// The ops on variables, by dtype.
var (
	readOps   = ByAttr[dense.DType]("ReadVariableOp", "dtype")
	assignOps = ByAttr[dense.DType]("AssignVariableOp", "dtype")
	addOps    = ByAttr[dense.DType]("AssignAddVariableOp", "dtype")
	subOps    = ByAttr[dense.DType]("AssignSubVariableOp", "dtype")
)

// NewVariable creates a variable on the scope's device, and waits until it has its initial value. A shared variable
// that has a value already keeps it.
func (s *Scope) NewVariable(initial *tensor.Handle, options VariableOptions) *Variable {
	v := &Variable{name: options.Name, dtype: initial.DType()}
	if err := v.create(s, initial, options); err != nil {
		v.handle = tensor.Failed(dense.Resource, Locate(err, "NewVariable", []*tensor.Handle{initial}))
	}
	return v
}

func (v *Variable) create(s *Scope, initial *tensor.Handle, options VariableOptions) error {
	switch {
	case s.tracer != nil:
		return status.Errorf(status.FailedPrecondition,
			"a variable cannot be created under a trace: create it first, and let the function capture it")
	case options.Shared && options.Name == "":
		return status.Invalidf("a shared variable needs a name")
	}
	if err := initial.Wait(s.env.Context); err != nil {
		return err
	}
	s = s.derive(func(d *Scope) { d.recorders, d.executor, d.copying = nil, new(executor), true })
	v.shape = initial.Shape()
	if options.Shape != nil {
		v.shape = *options.Shape
	}
	v.shape.Dims = slices.Clone(v.shape.Dims)
	attrs := op.Attrs{"dtype": v.dtype, "shape": v.shape, "container": options.Container, "debug_name": options.Name}
	if options.Shared {
		attrs["shared_name"] = options.Name
	}
	v.handle = s.Apply("VarHandleOp", attrs)
	if options.Shared {
		if exists, err := s.Truth(s.Apply("VarIsInitializedOp", nil, v.handle)); exists || err != nil {
			return err
		}
	}
	v.handle.Declare(v.shape)
	return v.Assign(s, initial)
}

// WrapVariable returns a Variable for a resource on the host.
func WrapVariable(v *op.Variable) *Variable {
	return &Variable{handle: tensor.Wrap(v.Handle()), name: v.Name, dtype: v.DType, shape: v.Shape}
}

// PackVariables returns one variable that stands for a replica on each of several devices.
func PackVariables(replicas []*Variable) *Variable {
	packed := &Variable{handle: Pack(xslices.Map(replicas, (*Variable).Handle))}
	for i, v := range replicas {
		if i == 0 {
			packed.name, packed.dtype, packed.shape = v.Name(), v.DType(), v.Shape()
		} else if packed.handle.Failure() == nil && (v.dtype != packed.dtype || !v.shape.Equal(packed.shape)) {
			packed.handle = tensor.Failed(dense.Resource, status.Invalidf("cannot pack variables of %s%s and %s%s",
				packed.dtype, packed.shape, v.dtype, v.shape))
		}
	}
	return packed
}

var noVariable = &Variable{
	handle: tensor.Failed(dense.Resource, status.Invalidf("the variable is nil, or a zero value")),
}

func (v *Variable) orNone() *Variable {
	if v == nil || v.handle == nil {
		return noVariable
	}
	return v
}

// Handle returns the resource tensor.
func (v *Variable) Handle() *tensor.Handle { return v.orNone().handle }

// Name returns the name, which may be empty.
func (v *Variable) Name() string { return v.orNone().name }

// DType returns the dtype of the value.
func (v *Variable) DType() dense.DType { return v.orNone().dtype }

// Shape returns the declared shape of the value.
func (v *Variable) Shape() op.Shape { return v.orNone().shape }

// Read returns the present value.
func (v *Variable) Read(s *Scope) *tensor.Handle { return s.One(readOps.Of(v.DType()), v.Handle()) }

// Assign replaces the value.
func (v *Variable) Assign(s *Scope, x *tensor.Handle) error { return v.update(s, assignOps, x) }

// AssignAdd adds to the value.
func (v *Variable) AssignAdd(s *Scope, x *tensor.Handle) error { return v.update(s, addOps, x) }

// AssignSub subtracts from the value.
func (v *Variable) AssignSub(s *Scope, x *tensor.Handle) error { return v.update(s, subOps, x) }

func (v *Variable) update(s *Scope, ops *Variants[dense.DType], x *tensor.Handle) error {
	_, err := s.Run(ops.Of(v.DType()), nil, v.Handle(), x)
	return err
}
