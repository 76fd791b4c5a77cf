package graphdef

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

// Attrs returns the attributes that the file gives a node of the main graph, or nil if one is malformed.
func (s *Source) Attrs(d *NodeDef) op.Attrs {
	s.mu.Lock()
	defer s.mu.Unlock()
	attrs, _ := s.decodeAttrs(d.raw, fieldnum.NodeDef_Attr, nil) // Import reports the error
	return attrs
}

// maxSharedAttr is the length of the longest encoded attribute that is worth remembering.
const maxSharedAttr = 64

// isHint reports whether an attribute is one of the bulky hints to TensorFlow's own optimizer and placer.
func isHint(name []byte) bool {
	switch string(name) {
	case "_output_shapes", "_input_shapes", "_class", "_read_only_resource_inputs":
		return true
	}
	return false
}

func decodeAttr(entry tfpb.Raw, bound op.Attrs) (any, error) {
	var p tfpb.AttrValue
	if err := tfpb.Unmarshal(entry.Get(fieldnum.MapEntry_Value), &p); err != nil {
		return nil, malformed("its value", err)
	}
	return wire.Attr(&p, bound)
}

// decodeAttrs decodes the map of attributes in one field of a message. bound is as for wire.Attr.
func (s *Source) decodeAttrs(message tfpb.Raw, field int, bound op.Attrs) (op.Attrs, error) {
	attrs := op.Attrs{}
	for entry := range message.All(field) {
		share := len(entry) <= maxSharedAttr && len(bound) == 0
		if share {
			if a, ok := s.attrs[string(entry)]; ok {
				attrs[a.name] = a.value
				continue
			}
		}
		key := entry.Get(fieldnum.MapEntry_Key)
		if isHint(key) {
			continue
		}
		value, err := decodeAttr(entry, bound)
		if err != nil && len(key) > 0 && key[0] == '_' {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("attribute %s: %w", key, err)
		}
		if attrs[string(key)] = value; share {
			s.attrs[string(entry)] = attr{string(key), value}
		}
	}
	return attrs, nil
}

// Signature returns the signature of an op, or of a function of the source.
func (s *Source) Signature(name string) (*op.Signature, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.signature(name)
}

// signature returns the signature of a function of the file, or of an op.
func (s *Source) signature(name string) (*op.Signature, error) {
	if f := s.functions[name]; f != nil {
		return f.signature()
	}
	sig, err := op.SignatureOf(name)
	if def := s.declared[name]; err != nil && def != nil {
		return decodeSignature(def)
	}
	return sig, err
}

// nodeAttrs returns the attributes of a node as today's signature takes them.
func (s *Source) nodeAttrs(d *NodeDef, sig *op.Signature, bound op.Attrs) (op.Attrs, error) {
	attrs, err := s.decodeAttrs(d.raw, fieldnum.NodeDef_Attr, bound)
	if err != nil {
		return nil, err
	}
	for name, value := range attrs {
		if sig.Attr(name) == nil && s.isWritersDefault(d.Op, name, value) {
			delete(attrs, name) // added by a later TensorFlow, whose default keeps the old behaviour
		}
	}
	if d.emptyIsUnknown && attrs.Shape("shape").Rank() == 0 {
		delete(attrs, "shape")
	}
	// A table without a name belongs to its node, and so must be the same one in every run.
	ownsResource := d.Op == "VarHandleOp" ||
		(strings.Contains(d.Op, "HashTable") && !strings.HasPrefix(d.Op, "Anonymous"))
	if attrs.Str("shared_name") == "" && (attrs.Bool("use_node_name_sharing") || ownsResource) {
		attrs["shared_name"] = d.Name
	}
	return attrs, nil
}

func (s *Source) isWritersDefault(opName, name string, value any) bool {
	if s.declared[opName] == nil || name == "" || name[0] == '_' {
		return false
	}
	sig, err := decodeSignature(s.declared[opName])
	if err != nil || sig.Attr(name) == nil || sig.Attr(name).Default == nil {
		return false
	}
	return slices.Equal(op.Attrs{name: value}.AppendKey(nil), op.Attrs{name: sig.Attr(name).Default}.AppendKey(nil))
}

// bind binds d to the dtypes of its inputs. outer holds the attributes of the function that it is in, if any.
func (s *Source) bind(d *NodeDef, inputs []dense.DType, outer op.Attrs) (*op.Node, error) {
	sig, err := s.signature(d.Op)
	if err != nil {
		return nil, err
	}
	var room [256]byte
	key, common := d.appendBinding(room[:0], inputs)
	if !common || len(outer) > 0 || sig.Attr("shared_name") != nil { // that defaults to the node's name
		return s.bindAnew(d, sig, inputs, outer)
	}
	if like := s.bindings[string(key)]; like != nil {
		return like.Twin(), nil
	}
	bound, err := s.bindAnew(d, sig, inputs, outer)
	if err == nil {
		s.bindings[string(key)] = bound.Twin()
	}
	return bound, err
}

func (s *Source) bindAnew(d *NodeDef, sig *op.Signature, inputs []dense.DType, outer op.Attrs) (*op.Node, error) {
	attrs, err := s.nodeAttrs(d, sig, outer)
	if err != nil {
		return nil, err
	}
	if value := attrs.Tensor("value"); d.Op == "Const" && value.Valid() {
		if value.DType() != attrs.Type("dtype") {
			return nil, status.Invalidf("its value is %s, but its dtype is %s", value.Type(), attrs.Type("dtype"))
		}
		attrs["value"] = value.Constant()
	}
	return op.BindSignature(sig, attrs, inputs)
}

// bindAlone binds d without its inputs: a file states every attribute that has no default.
func (s *Source) bindAlone(d *NodeDef) (*op.Node, error) {
	sig, err := s.signature(d.Op)
	if err != nil {
		return nil, err
	}
	attrs, err := s.nodeAttrs(d, sig, nil)
	if err != nil {
		return nil, err
	}
	return op.BindSignature(&op.Signature{Outputs: sig.Outputs, Attrs: sig.Attrs}, attrs, nil)
}

// appendBinding appends all that d's binding to inputs depends on, and reports whether that is short enough for other
// nodes to have the same.
func (d *NodeDef) appendBinding(key []byte, inputs []dense.DType) (_ []byte, common bool) {
	if d.emptyIsUnknown || len(inputs) > maxSharedAttr {
		return key, false
	}
	key = append(append(binary.AppendUvarint(key, uint64(len(d.Op))), d.Op...), byte(len(inputs)))
	for _, dtype := range inputs {
		key = append(key, byte(dtype))
	}
	for entry := range d.raw.All(fieldnum.NodeDef_Attr) {
		if isHint(entry.Get(fieldnum.MapEntry_Key)) {
			continue
		} else if len(entry) > maxSharedAttr {
			return key, false
		}
		key = append(append(key, byte(len(entry))), entry...)
	}
	return key, true
}

// callOf returns the call that stands for a node whose op is the name of a function, as TensorFlow 1 wrote calls.
func callOf(f *op.Node) (*op.Node, error) {
	name := "PartitionedCall"
	if f.Sig.Stateful {
		name = "StatefulPartitionedCall"
	}
	return op.Bind(name, op.Attrs{"f": op.Func{Name: f.Op, Attrs: f.Attrs}, "Tout": f.OutTypes}, f.InTypes)
}
