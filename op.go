package runnel

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// Op builds a call of any op or library function step by step. Running it again, with the same attributes and dtypes,
// skips all checks and look-ups. Mistakes are reported by [Op.Check] and [Op.Run]. It is not safe for concurrent use.
type Op struct {
	name     string
	device   string
	attrs    Attrs
	inputs   []*Tensor
	groups   []int           // how many inputs each call of AddInput or AddInputList gave
	function *eager.Function // set in the op that a custom device gets for a call
	err      error
	prepared *eager.Op
}

// NewOp returns a builder for the named op or function.
func NewOp(name string) *Op { return &Op{name: name} }

// Reset makes o as new, for another op, and keeps its memory.
func (o *Op) Reset(name string) *Op {
	clear(o.attrs)
	clear(o.inputs)
	*o = Op{name: name, attrs: o.attrs, inputs: o.inputs[:0], groups: o.groups[:0]}
	return o
}

// Name returns the name of the op or function.
func (o *Op) Name() string { return o.name }

// SetDevice places the op as [Scope.On] would.
func (o *Op) SetDevice(name string) *Op {
	o.device = name
	return o
}

// Device returns what [Op.SetDevice] was given.
func (o *Op) Device() string { return o.device }

// AddInput appends one input.
func (o *Op) AddInput(t *Tensor) *Op { return o.AddInputList(t) }

// AddInputList appends the tensors of an argument that is a list, which sets the attribute that holds its length.
func (o *Op) AddInputList(list ...*Tensor) *Op {
	o.inputs, o.groups, o.prepared = append(o.inputs, list...), append(o.groups, len(list)), nil
	return o
}

// SetInput replaces the input at an index of [Op.Inputs].
func (o *Op) SetInput(i int, t *Tensor) *Op {
	if i < 0 || i >= len(o.inputs) {
		o.err, o.prepared = status.Invalidf("cannot replace input %d of %d", i, len(o.inputs)), nil
		return o
	}
	if o.inputs[i].DType() != t.DType() {
		o.prepared = nil
	}
	o.inputs[i] = t
	return o
}

// Inputs returns a copy of the inputs, with lists flattened.
func (o *Op) Inputs() []*Tensor { return slices.Clone(o.inputs) }

// SetAttr sets an attribute to a value of one of the kinds that [Attrs] lists.
func (o *Op) SetAttr(name string, value any) *Op {
	if o.attrs == nil {
		o.attrs = Attrs{}
	}
	o.attrs[name], o.prepared = value, nil
	return o
}

// SetAttrs sets several attributes, such as another op's [Op.Attrs].
func (o *Op) SetAttrs(attrs Attrs) *Op {
	for name, value := range attrs {
		o.SetAttr(name, value)
	}
	return o
}

// Attrs returns the attributes that were set, and those that follow from the inputs so far. Once the op is complete it
// also has the defaults.
func (o *Op) Attrs() Attrs {
	if node, err := o.bind(); err == nil {
		return attrsOf(node.Attrs)
	}
	return o.withInferred()
}

// withInferred returns the attributes that were set, and the counts and dtypes of arguments that were added whole.
func (o *Op) withInferred() Attrs {
	attrs := Attrs{}
	if sig, err := op.SignatureOf(o.name); err == nil && len(o.groups) <= len(sig.Inputs) {
		inputs := o.inputs
		for i, n := range o.groups {
			arg, dtypes := sig.Inputs[i], xslices.Map(inputs[:n], (*Tensor).DType)
			for name, value := range map[string]any{arg.NumberAttr: n, arg.TypeListAttr: dtypes} {
				if attrs[name] == nil {
					attrs[name] = value
				}
			}
			if inputs = inputs[n:]; n > 0 && attrs[arg.TypeAttr] == nil {
				attrs[arg.TypeAttr] = dtypes[0]
			}
		}
		delete(attrs, "")
	}
	maps.Copy(attrs, o.attrs)
	return attrs
}

// prepare converts the attributes. Those that follow from the inputs are added only where several lists need them.
func (o *Op) prepare(ctx context.Context) (*eager.Op, error) {
	attrs := o.attrs
	if sig, err := op.SignatureOf(o.name); err == nil && len(o.groups) == len(sig.Inputs) {
		first := slices.IndexFunc(sig.Inputs, op.Arg.IsList)
		if slices.ContainsFunc(sig.Inputs[first+1:], op.Arg.IsList) {
			attrs = o.withInferred()
		}
	}
	converted, err := attrs.internal(ctx)
	return &eager.Op{Name: o.name, Attrs: converted}, cmp.Or(o.err, err)
}

func (o *Op) bind() (*op.Node, error) {
	prepared, err := o.prepare(context.Background())
	if err != nil {
		return nil, err
	}
	dtypes := xslices.Map(o.inputs, func(t *Tensor) dense.DType { return t.handle().DType() })
	node, err := op.Bind(o.name, prepared.Attrs, dtypes)
	if err != nil {
		return nil, status.At(err, o.name, "", "")
	}
	return node, nil
}

// Check reports whether the number and dtypes of the inputs, and the attributes, are those that the op takes. It does
// not know the functions of a library.
func (o *Op) Check() error {
	_, err := o.bind()
	return err
}

// InputLength returns the number of tensors in the named argument of a complete op.
func (o *Op) InputLength(name string) (int, error) {
	return o.length("input", name, (*op.Node).InputRange)
}

// OutputLength returns the number of tensors in the named result of a complete op.
func (o *Op) OutputLength(name string) (int, error) {
	return o.length("output", name, (*op.Node).OutputRange)
}

func (o *Op) length(kind, name string, find func(*op.Node, string) (start, end int)) (int, error) {
	node, err := o.bind()
	if err != nil {
		return 0, err
	}
	start, end := find(node, name)
	if start < 0 {
		return 0, status.Invalidf("%s has no %s named %q", o.name, kind, name)
	}
	return end - start, nil
}

// Run issues the op as [Scope.Execute] does, and appends its outputs to dst, which may be nil.
func (o *Op) Run(s *Scope, dst []*Tensor) ([]*Tensor, error) {
	scope := s.internal()
	if o.device != "" {
		scope = scope.On(o.device)
	}
	if o.function != nil {
		out, err := scope.CallWith(o.function, handles(o.Inputs()))
		return append(dst, tensors(out)...), err
	}
	prepared := o.prepared
	if prepared == nil {
		var err error
		if prepared, err = o.prepare(s.Context()); err != nil {
			scope = scope.Failing(err)
		} else {
			o.prepared = prepared
		}
	}
	out, err := scope.Run(prepared, handles(dst), handles(o.inputs)...)
	return tensors(out), err
}

// opOf describes a bound op or call.
func opOf(n *op.Node, f *eager.Function, inputs []*Tensor) *Op {
	return &Op{name: n.Op, attrs: attrsOf(n.Attrs), inputs: inputs, function: f}
}
