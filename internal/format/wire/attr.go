package wire

import (
	"fmt"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op"
)

// Attrs decodes a map of attributes. See Attr for bound.
func Attrs(protos map[string]*tfpb.AttrValue, bound op.Attrs) (op.Attrs, error) {
	if len(protos) == 0 {
		return nil, nil
	}
	attrs := make(op.Attrs, len(protos))
	for name, p := range protos {
		var err error
		if attrs[name], err = Attr(p, bound); err != nil {
			return nil, fmt.Errorf("attribute %s: %w", name, err)
		}
	}
	return attrs, nil
}

// Attr decodes one value. In the body of a generic function, a placeholder takes the value of that name in bound.
// An empty list does not say of what; it gives an empty []int, which op.Bind takes for any list.
func Attr(p *tfpb.AttrValue, bound op.Attrs) (any, error) {
	switch v := p.GetValue().(type) {
	case *tfpb.AttrValue_S:
		return string(v.S), nil
	case *tfpb.AttrValue_I:
		return int(v.I), nil
	case *tfpb.AttrValue_F:
		return v.F, nil
	case *tfpb.AttrValue_B:
		return v.B, nil
	case *tfpb.AttrValue_Type:
		return DType(v.Type), nil
	case *tfpb.AttrValue_Shape:
		return Shape(v.Shape)
	case *tfpb.AttrValue_Tensor:
		return Tensor(v.Tensor)
	case *tfpb.AttrValue_Func:
		return function(v.Func, bound)
	case *tfpb.AttrValue_Placeholder:
		if value, ok := bound[v.Placeholder]; ok {
			return value, nil
		}
		return nil, status.Invalidf("it stands for the function's attribute %s, which has no value", v.Placeholder)
	}
	switch l := p.GetList(); {
	case len(l.GetS()) > 0:
		return xslices.Map(l.GetS(), func(b []byte) string { return string(b) }), nil
	case len(l.GetF()) > 0:
		return xslices.Map(l.GetF(), same), nil
	case len(l.GetB()) > 0:
		return xslices.Map(l.GetB(), same), nil
	case len(l.GetType()) > 0:
		return xslices.Map(l.GetType(), DType), nil
	case len(l.GetShape()) > 0:
		return xslices.TryMap(l.GetShape(), Shape)
	case len(l.GetTensor()) > 0:
		return xslices.TryMap(l.GetTensor(), Tensor)
	case len(l.GetFunc()) > 0:
		return xslices.TryMap(l.GetFunc(), func(f *tfpb.NameAttrList) (op.Func, error) { return function(f, bound) })
	default:
		return xslices.Map(l.GetI(), func(i int64) int { return int(i) }), nil
	}
}

func same[T any](v T) T { return v }

func function(p *tfpb.NameAttrList, bound op.Attrs) (op.Func, error) {
	attrs, err := Attrs(p.GetAttr(), bound)
	return op.Func{Name: p.GetName(), Attrs: attrs}, err
}

func functionProto(f op.Func) (*tfpb.NameAttrList, error) {
	attrs, err := AttrsProto(f.Attrs)
	return &tfpb.NameAttrList{Name: f.Name, Attr: attrs}, err
}

// AttrsProto is the inverse of Attrs.
func AttrsProto(attrs op.Attrs) (map[string]*tfpb.AttrValue, error) {
	protos := make(map[string]*tfpb.AttrValue, len(attrs))
	for name, value := range attrs {
		var err error
		if protos[name], err = AttrProto(value); err != nil {
			return nil, fmt.Errorf("attribute %s: %w", name, err)
		}
	}
	return protos, nil
}

// AttrProto encodes a value of one of the types that a bound op.Node holds.
func AttrProto(value any) (*tfpb.AttrValue, error) {
	p := new(tfpb.AttrValue)
	switch v := value.(type) {
	case string:
		p.Value = &tfpb.AttrValue_S{S: []byte(v)}
	case int:
		p.Value = &tfpb.AttrValue_I{I: int64(v)}
	case float32:
		p.Value = &tfpb.AttrValue_F{F: v}
	case bool:
		p.Value = &tfpb.AttrValue_B{B: v}
	case dense.DType:
		p.Value = &tfpb.AttrValue_Type{Type: DTypeProto(v)}
	case op.Shape:
		p.Value = &tfpb.AttrValue_Shape{Shape: ShapeProto(v)}
	case dense.Tensor:
		t, err := TensorProto(v)
		return &tfpb.AttrValue{Value: &tfpb.AttrValue_Tensor{Tensor: t}}, err
	case op.Func:
		f, err := functionProto(v)
		return &tfpb.AttrValue{Value: &tfpb.AttrValue_Func{Func: f}}, err
	default:
		l, err := listProto(value)
		return &tfpb.AttrValue{Value: &tfpb.AttrValue_List{List: l}}, err
	}
	return p, nil
}

func listProto(value any) (l *tfpb.AttrValue_ListValue, err error) {
	l = new(tfpb.AttrValue_ListValue)
	switch v := value.(type) {
	case []string:
		l.S = xslices.Map(v, func(s string) []byte { return []byte(s) })
	case []int:
		l.I = xslices.Map(v, func(i int) int64 { return int64(i) })
	case []float32:
		l.F = xslices.Map(v, same)
	case []bool:
		l.B = xslices.Map(v, same)
	case []dense.DType:
		l.Type = xslices.Map(v, DTypeProto)
	case []op.Shape:
		l.Shape = xslices.Map(v, ShapeProto)
	case []dense.Tensor:
		l.Tensor, err = xslices.TryMap(v, TensorProto)
	case []op.Func:
		l.Func, err = xslices.TryMap(v, functionProto)
	default:
		err = status.Invalidf("a value of type %T cannot be stored", value)
	}
	return l, err
}
