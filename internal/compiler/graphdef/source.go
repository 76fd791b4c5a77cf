package graphdef

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

// Source is an encoded GraphDef from which graphs are imported. Most of a model's file serves only Python, training or
// saving, so a node or function is decoded only when something needs it. A Source is the Library of its functions, and
// is safe for concurrent use.
type Source struct {
	mu        sync.Mutex
	nodes     nodeSet
	functions map[string]*functionDef
	gradients gradientNames
	refined   map[port]op.Shape   // see Refine
	declared  map[string]tfpb.Raw // OpDefs, as the program that wrote the file knew them
	attrs     map[string]attr     // by encoding: most nodes repeat a few short attributes
	bindings  map[string]*op.Node // by appendBinding: most nodes also repeat the whole of another's
	resizable map[*NodeDef]bool   // see isResizable
}

// NewSource indexes an encoded GraphDef, which must not change afterwards. Several may be concatenated. opList is an
// encoded OpList with the signatures that the writer used; it may be nil.
func NewSource(graphDef, opList tfpb.Raw) (*Source, error) {
	s := &Source{declared: map[string]tfpb.Raw{}, attrs: map[string]attr{}, bindings: map[string]*op.Node{}}
	for def := range opList.All(fieldnum.OpList_Op) {
		s.declared[string(def.Get(fieldnum.OpDef_Name))] = def
	}
	nodes, functions, err := indexGraph(graphDef)
	if err != nil {
		return nil, err
	}
	s.nodes, s.functions = nodes, functions
	s.gradients.add(graphDef)
	return s, nil
}

func indexGraph(graphDef tfpb.Raw) (nodeSet, map[string]*functionDef, error) {
	producer := graphDef.Get(fieldnum.GraphDef_Versions).Int(fieldnum.VersionDef_Producer)
	nodes, err := indexNodes(graphDef, fieldnum.GraphDef_Node)
	if err != nil {
		return nil, nil, err
	}
	const lastWithoutUnknownRank = 21
	for _, d := range nodes {
		d.emptyIsUnknown = d.Op == "Placeholder" && producer <= lastWithoutUnknownRank
	}
	functions := map[string]*functionDef{}
	for library := range graphDef.All(fieldnum.GraphDef_Library) {
		if err := library.Check(); err != nil {
			return nil, nil, malformed("the function library", err)
		}
		for f := range library.All(fieldnum.FunctionDefLibrary_Function) {
			name := string(f.Get(fieldnum.FunctionDef_Signature).Get(fieldnum.OpDef_Name))
			functions[name] = &functionDef{name: name, raw: f}
		}
	}
	return nodes, functions, nil
}

func malformed(what string, err error) error {
	return status.Errorf(status.DataLoss, "%s is malformed: %w", what, err)
}

// NodeDef is a node of a Source, not yet decoded.
type NodeDef struct {
	Name string
	Op   string

	raw       tfpb.Raw
	position  int
	inputs    []ref
	bound     *op.Node    // kept, so that the graphs that import this node share its constant or its kernel's state
	described *graph.Node // see Describe

	emptyIsUnknown bool // the file is older than unknown ranks, and wrote this placeholder's as a scalar
}

// Device returns the device that the node asks for, if any.
func (d *NodeDef) Device() string { return string(d.raw.Get(fieldnum.NodeDef_Device)) }

// Encoded returns the NodeDef message, which must not be changed.
func (d *NodeDef) Encoded() tfpb.Raw { return d.raw }

// Inputs returns the node's inputs as the file spells them.
func (d *NodeDef) Inputs() []string {
	var inputs []string
	for input := range d.raw.All(fieldnum.NodeDef_Input) {
		inputs = append(inputs, string(input))
	}
	return inputs
}

// Attrs returns the attributes that the file gives a node of the main graph, or nil if one is malformed.
func (s *Source) Attrs(d *NodeDef) op.Attrs {
	s.mu.Lock()
	defer s.mu.Unlock()
	attrs, _ := s.decodeAttrs(d.raw, fieldnum.NodeDef_Attr, nil) // Import reports the error
	return attrs
}

// Node returns the node of the main graph with the given name, or that makes the named tensor, or else nil.
func (s *Source) Node(name string) *NodeDef {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nodes[parseRef(name).node]
}

// Nodes returns the nodes of the main graph, in the file's order.
func (s *Source) Nodes() []*NodeDef {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nodes.inOrder()
}

// attr is a decoded entry of a node's attributes.
type attr struct {
	name  string
	value any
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

func decodeSignature(def tfpb.Raw) (*op.Signature, error) {
	var p tfpb.OpDef
	if err := tfpb.Unmarshal(def, &p); err != nil {
		return nil, malformed("a signature", err)
	}
	return wire.Signature(&p)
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
