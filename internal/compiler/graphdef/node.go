package graphdef

import (
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
	"github.com/runnel-ml/runnel/internal/op"
)

func malformed(what string, err error) error {
	return status.Errorf(status.DataLoss, "%s is malformed: %w", what, err)
}

// ref is a parsed input: "^node", "node" or "node:1", or in a function "node:output:1".
type ref struct {
	port
	output  string
	indexed bool
	control bool
}

// port is one output of a node of the main graph.
type port struct {
	node  string
	index int
}

func parseRef(text string) ref {
	var r ref
	if r.node, r.control = strings.CutPrefix(text, "^"); r.control {
		return r
	}
	if i := strings.LastIndexByte(text, ':'); i >= 0 {
		if index, err := strconv.ParseUint(text[i+1:], 10, 31); err == nil {
			text, r.index, r.indexed = text[:i], int(index), true
		}
	}
	r.node, r.output, _ = strings.Cut(text, ":")
	return r
}

func refs(names []string, control bool) []ref {
	parsed := make([]ref, len(names))
	for i, name := range names {
		parsed[i] = parseRef(name)
		parsed[i].control = control
	}
	return parsed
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

// parse checks d's encoding and reads its inputs.
func (d *NodeDef) parse() error {
	if d.inputs != nil {
		return nil
	}
	if err := d.raw.Check(); err != nil {
		return malformed("node "+strconv.Quote(d.Name), err)
	}
	for input := range d.raw.All(fieldnum.NodeDef_Input) {
		d.inputs = append(d.inputs, parseRef(string(input)))
	}
	return nil
}

// callees calls visit with the name of each function that an attribute of d names.
func (d *NodeDef) callees(visit func(name string)) {
	for entry := range d.raw.All(fieldnum.NodeDef_Attr) {
		if key := entry.Get(fieldnum.MapEntry_Key); len(key) == 0 || key[0] == '_' {
			continue
		}
		value := entry.Get(fieldnum.MapEntry_Value)
		for f := range value.All(fieldnum.AttrValue_Func) {
			visit(string(f.Get(fieldnum.NameAttrList_Name)))
		}
		for f := range value.Get(fieldnum.AttrValue_List).All(fieldnum.AttrValue_ListValue_Func) {
			visit(string(f.Get(fieldnum.NameAttrList_Name)))
		}
	}
}
