package session

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/model/saved"
)

// ImportOption changes how [Graph.Import] joins two graphs.
type ImportOption func(*importer)

// ImportPrefix puts prefix and a slash before the name of each imported node.
func ImportPrefix(prefix string) ImportOption {
	return func(im *importer) { im.prefix = strings.TrimSuffix(prefix, "/") }
}

// MapInput makes the imported nodes use a tensor that the graph already has in place of one of theirs. With a "^"
// before both names, it replaces a control input instead.
func MapInput(imported, existing string) ImportOption {
	return func(im *importer) { im.inputs[canonical(imported)] = existing }
}

// ImportAfter makes all the imported nodes run after the named ones of the graph.
func ImportAfter(nodes ...string) ImportOption {
	return func(im *importer) { im.after = append(im.after, nodes...) }
}

// DefaultDevice gives a device to the imported nodes that ask for none.
func DefaultDevice(device string) ImportOption { return func(im *importer) { im.device = device } }

// UniqueNames adds a number to each name that is taken, where otherwise the import would fail.
func UniqueNames() ImportOption { return func(im *importer) { im.unique = true } }

type importer struct {
	*Graph
	prefix, device string
	inputs         map[string]string
	after          []string
	unique         bool

	earlier int               // the nodes that the graph had
	names   map[string]string // of each imported node in the graph
}

func canonical(input string) string {
	if strings.HasPrefix(input, "^") {
		return input
	}
	return withIndex(input)
}

// Import adds the nodes and functions of a binary or text GraphDef, and returns the nodes in their order. An input that
// names none of them refers to the graph. If it fails, it adds nothing.
//
// Ops are not checked until a run needs them, so a graph may have parts that cannot run here, such as input queues.
func (g *Graph) Import(graphDef []byte, options ...ImportOption) ([]*Node, error) {
	def, err := saved.GraphDef("the data", slices.Clone(graphDef))
	if err != nil {
		return nil, err
	}
	defer g.source().Reserve()()
	if len(options) > 0 {
		im := importer{Graph: g, inputs: map[string]string{}, names: map[string]string{}, earlier: g.source().Len()}
		if err := status.Apply(&im, options); err != nil {
			return nil, err
		}
		if def, err = im.rewrite(def); err != nil {
			return nil, err
		}
	}
	added, err := g.source().Extend(def)
	return g.wrap(added), err
}

func (im *importer) rewrite(encoded tfpb.Raw) (tfpb.Raw, error) {
	var def tfpb.GraphDef
	if err := tfpb.Unmarshal(encoded, &def); err != nil {
		return nil, status.Errorf(status.DataLoss, "the GraphDef is malformed: %w", err)
	}
	taken := map[string]bool{}
	for _, n := range def.GetNode() {
		im.names[n.GetName()], taken[im.prefixed(n.GetName())] = im.prefixed(n.GetName()), true
	}
	for _, n := range def.GetNode() {
		if name := im.names[n.GetName()]; im.unique && im.source().Node(name) != nil {
			im.names[n.GetName()] = im.freeName(name, taken)
		}
	}
	if err := im.checkInputs(encoded); err != nil {
		return nil, err
	}
	for _, n := range def.GetNode() {
		im.rewriteNode(n)
	}
	return proto.Marshal(&def)
}

func (im *importer) prefixed(name string) string {
	if im.prefix == "" {
		return name
	}
	return im.prefix + "/" + name
}

// freeName returns base, with a number if the graph has that name or it is taken, and marks the result as taken.
func (g *Graph) freeName(base string, taken map[string]bool) string {
	name := base
	for i := 1; taken[name] || g.source().Node(name) != nil; i++ {
		name = base + "_" + strconv.Itoa(i)
	}
	taken[name] = true
	return name
}

func (im *importer) checkInputs(encoded tfpb.Raw) error {
	if len(im.inputs) == 0 {
		return nil
	}
	imported, err := graphdef.NewSource(encoded, nil)
	if err != nil {
		return err
	}
	for _, from := range slices.Sorted(maps.Keys(im.inputs)) {
		to := im.inputs[from]
		if strings.HasPrefix(from, "^") != strings.HasPrefix(to, "^") {
			return status.Invalidf("cannot map %q to %q: only one is a control input", from, to)
		}
		if im.source().Node(to) == nil || imported.Node(from) == nil {
			return status.Invalidf("cannot map %q to %q: the first must be imported, and the second in the graph", from, to)
		}
		if from[0] == '^' {
			continue
		}
		given, _, err := im.source().TypeOf(to)
		if err != nil {
			return err
		}
		if wanted, _, err := imported.TypeOf(from); err == nil && wanted != given { // its op may be unknown
			return status.Invalidf("cannot map %q, a %s, to %q, a %s", from, wanted, to, given)
		}
	}
	return nil
}

func (im *importer) rewriteNode(n *tfpb.NodeDef) {
	n.Name = im.names[n.GetName()]
	inherits := false // the control inputs, through another imported node
	for i, in := range n.GetInput() {
		if to, mapped := im.inputs[canonical(in)]; mapped {
			n.Input[i] = to
			continue
		}
		name, _, _ := strings.Cut(strings.TrimPrefix(in, "^"), ":")
		if renamed, own := im.names[name]; own {
			n.Input[i], inherits = strings.Replace(in, name, renamed, 1), true
		}
	}
	for _, before := range im.after {
		if !inherits {
			n.Input = append(n.Input, "^"+before)
		}
	}
	if n.GetDevice() == "" {
		n.Device = im.device
	}
	if frame := n.GetAttr()["frame_name"]; frame != nil { // two copies of a loop are two loops
		frame.Value = &tfpb.AttrValue_S{S: []byte(im.frame(string(frame.GetS())))}
	}
	colocated := n.GetAttr()["_class"].GetList().GetS()
	for i, group := range colocated {
		if renamed, own := im.names[strings.TrimPrefix(string(group), "loc:@")]; own {
			colocated[i] = []byte("loc:@" + renamed)
		}
	}
}

func (im *importer) frame(name string) string {
	if im.unique {
		name += "_" + strconv.Itoa(im.earlier)
	}
	return im.prefixed(name)
}
