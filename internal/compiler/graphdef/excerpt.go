package graphdef

import (
	"fmt"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op"
)

// Excerpt is a part of a main graph that is to become a function, with the Cut's name, feeds, fetches and targets.
type Excerpt struct {
	Cut
	Body                    []string // if nil, every node that is not fed
	FetchNames, TargetNames []string // if nil, they follow from the nodes
}

// excerpter writes one Excerpt.
type excerpter struct {
	exporter // names the nodes
	source   *Source
	def      *tfpb.FunctionDef
	feeds    map[graph.Edge]string
	targets  map[string]bool
}

// Excerpt returns a part of the main graph as a function. Unlike Import and ExportFunction, it leaves the nodes as they
// are. Its stateful nodes run whether or not a result needs them.
func (s *Source) Excerpt(part Excerpt) (*tfpb.FunctionDef, error) {
	e := &excerpter{
		exporter: exporter{function: true, names: map[*graph.Node]string{}, uses: map[string]int{}},
		source:   s, def: newFunction(part.Name), feeds: map[graph.Edge]string{}, targets: map[string]bool{},
	}
	for _, name := range part.FetchNames {
		if e.unique(name) != name {
			return nil, status.Invalidf("two outputs are named %q", name)
		}
	}
	for _, step := range []func(*Excerpt) error{e.addInputs, e.addBody, e.addOutputs} {
		if err := step(&part); err != nil {
			return nil, inFunction(part.Name, err)
		}
	}
	return e.def, nil
}

// addInputs also lists the body, if that was left out.
func (e *excerpter) addInputs(part *Excerpt) error {
	fed := map[string]bool{}
	for _, tensor := range part.Feeds {
		edge, err := e.source.DescribeTensor(tensor)
		switch {
		case err != nil:
			return err
		case e.feeds[edge] != "":
			return status.Invalidf("%q is an input twice", tensor)
		case part.Body == nil && len(edge.Node.OutTypes) > 1:
			return status.Invalidf("input %q is one of several outputs of its node, so the nodes of the body must be listed",
				tensor)
		}
		e.feeds[edge], fed[edge.Node.Name] = e.unique(argumentName(edge.Node.Name)), true
		e.def.Signature.InputArg = append(e.def.Signature.InputArg, argDef(e.feeds[edge], edge))
	}
	if part.Body == nil {
		for _, d := range e.source.Nodes() {
			if !fed[d.Name] {
				part.Body = append(part.Body, d.Name)
			}
		}
	}
	return nil
}

func (e *excerpter) addBody(part *Excerpt) error {
	nodes, err := xslices.TryMap(part.Body, e.node)
	if err != nil {
		return err
	}
	for i, n := range nodes {
		e.names[n] = e.unique(part.Body[i])
	}
	for i, name := range part.Targets {
		target, err := e.input("^" + name)
		if err != nil {
			return err
		}
		if part.TargetNames != nil {
			name = part.TargetNames[i]
		}
		e.addTarget(name, target[1:])
	}
	for _, n := range nodes {
		if err := e.addNode(n); err != nil {
			return err
		}
	}
	return nil
}

func (e *excerpter) addOutputs(part *Excerpt) error {
	for i, fetch := range part.Fetches {
		edge, err := e.source.DescribeTensor(fetch)
		if err != nil {
			return err
		}
		var name string
		if part.FetchNames != nil {
			name = part.FetchNames[i]
		} else {
			name = e.unique(argumentName(edge.Node.Name))
		}
		e.def.Signature.OutputArg = append(e.def.Signature.OutputArg, argDef(name, edge))
		if e.def.Ret[name], err = e.input(fetch); err != nil {
			return err
		}
	}
	return nil
}

func (e *excerpter) node(name string) (*graph.Node, error) {
	if d := e.source.Node(name); d != nil {
		return e.source.Describe(d)
	}
	return nil, status.Invalidf("there is no node named %q", name)
}

// input returns how the function spells an input of a node of the graph.
func (e *excerpter) input(name string) (string, error) {
	before, control := strings.CutPrefix(name, "^")
	n, err := e.node(before)
	edge, mark := graph.Edge{Node: n}, "^"
	if err == nil && !control {
		edge, err = e.source.DescribeTensor(name)
		mark = ""
	}
	switch {
	case err != nil:
		return "", err
	case e.feeds[edge] != "":
		return mark + e.feeds[edge], nil
	case e.names[n] == "":
		return "", status.Invalidf("%q is used, but is neither an input nor in the body", name)
	case control:
		return mark + e.names[n], nil
	}
	return e.tensor(edge), nil
}

func (e *excerpter) addNode(n *graph.Node) (err error) {
	def := new(tfpb.NodeDef)
	if err := tfpb.Unmarshal(e.source.Node(n.Name).raw, def); err != nil {
		return fmt.Errorf("node %q: %w", n.Name, err)
	}
	if slices.ContainsFunc(n.Sig.Outputs, isRef) {
		return status.Invalidf("%q makes a reference, which a function cannot hold", n.Name)
	}
	def.Name, e.def.NodeDef = e.names[n], append(e.def.NodeDef, def)
	if n.Sig.Effect() != op.NoEffect {
		e.def.Signature.IsStateful = true
		e.addTarget(def.GetName(), def.GetName())
	}
	def.Input, err = xslices.TryMap(def.GetInput(), e.input)
	return err
}

func (e *excerpter) addTarget(name, node string) {
	if !e.targets[node] {
		e.targets[node] = true
		e.def.Signature.ControlOutput, e.def.ControlRet[name] = append(e.def.Signature.ControlOutput, name), node
	}
}
