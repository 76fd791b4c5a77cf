package wire

import (
	"fmt"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op"
)

// Signature decodes the signature of an op or function, and checks that its arguments use only declared attributes.
func Signature(p *tfpb.OpDef) (*op.Signature, error) {
	sig := &op.Signature{
		Name: p.GetName(), Inputs: xslices.Map(p.GetInputArg(), arg), Outputs: xslices.Map(p.GetOutputArg(), arg),
		Stateful: p.GetIsStateful(), Commutative: p.GetIsCommutative(),
	}
	var err error
	if sig.Attrs, err = xslices.TryMap(p.GetAttr(), attrDef); err != nil {
		return nil, fmt.Errorf("signature of %s: %w", sig.Name, err)
	}
	declared := func(name, kind string) bool {
		return name == "" || sig.Attr(name) != nil && sig.Attr(name).Kind == kind
	}
	for _, a := range slices.Concat(sig.Inputs, sig.Outputs) {
		typed := a.Type.Valid() || a.TypeAttr != "" || a.TypeListAttr != ""
		if !typed || !declared(a.TypeAttr, "type") || !declared(a.NumberAttr, "int") ||
			!declared(a.TypeListAttr, "list(type)") || a.TypeListAttr != "" && a.NumberAttr+a.TypeAttr != "" {
			return nil, status.Invalidf("signature of %s: argument %s has no supported type", sig.Name, a.Name)
		}
	}
	return sig, nil
}

func arg(p *tfpb.OpDef_ArgDef) op.Arg {
	return op.Arg{
		Name: p.GetName(), Type: DType(p.GetType()), TypeAttr: p.GetTypeAttr(), NumberAttr: p.GetNumberAttr(),
		TypeListAttr: p.GetTypeListAttr(), Ref: p.GetIsRef(),
	}
}

func attrDef(p *tfpb.OpDef_AttrDef) (def op.AttrDef, err error) {
	def = op.AttrDef{Name: p.GetName(), Kind: p.GetType()}
	if p.GetHasMinimum() {
		def.Min = new(int(p.GetMinimum()))
	}
	for _, t := range p.GetAllowedValues().GetList().GetType() {
		def.Types = append(def.Types, DType(t))
	}
	for _, s := range p.GetAllowedValues().GetList().GetS() {
		def.Strings = append(def.Strings, string(s))
	}
	if p.GetDefaultValue() == nil {
		return def, nil
	}
	if def.Default, err = Attr(p.GetDefaultValue(), nil); err != nil {
		return def, err
	}
	// Binding checks the default against the kind, and gives an empty list its type.
	bound, err := op.BindSignature(&op.Signature{Attrs: []op.AttrDef{def}}, op.Attrs{def.Name: def.Default}, nil)
	if err == nil {
		def.Default = bound.Attrs[def.Name]
	}
	return def, err
}

// SignatureProto is the inverse of Signature.
func SignatureProto(sig *op.Signature) (*tfpb.OpDef, error) {
	attrs, err := xslices.TryMap(sig.Attrs, attrDefProto)
	if err != nil {
		return nil, fmt.Errorf("signature of %s: %w", sig.Name, err)
	}
	return &tfpb.OpDef{
		Name: sig.Name, Attr: attrs,
		InputArg: xslices.Map(sig.Inputs, argProto), OutputArg: xslices.Map(sig.Outputs, argProto),
		IsStateful: sig.Stateful, IsCommutative: sig.Commutative,
	}, nil
}

func argProto(a op.Arg) *tfpb.OpDef_ArgDef {
	return &tfpb.OpDef_ArgDef{
		Name: a.Name, Type: DTypeProto(a.Type), TypeAttr: a.TypeAttr, NumberAttr: a.NumberAttr,
		TypeListAttr: a.TypeListAttr, IsRef: a.Ref,
	}
}

func attrDefProto(def op.AttrDef) (p *tfpb.OpDef_AttrDef, err error) {
	p = &tfpb.OpDef_AttrDef{Name: def.Name, Type: def.Kind}
	if def.Min != nil {
		p.HasMinimum, p.Minimum = true, int64(*def.Min)
	}
	if def.Types != nil {
		p.AllowedValues, err = AttrProto(def.Types)
	} else if def.Strings != nil {
		p.AllowedValues, err = AttrProto(def.Strings)
	}
	if err == nil && def.Default != nil {
		p.DefaultValue, err = AttrProto(def.Default)
	}
	return p, err
}
