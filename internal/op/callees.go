package op

import "maps"

// NamesFunctions reports whether the attribute is a function or a list of them.
func (a *AttrDef) NamesFunctions() bool { return a.Kind == "func" || a.Kind == "list(func)" }

// Callees returns the functions that the node's attributes name, in the order of its signature: then and else for an
// If, cond and body for a While.
func (n *Node) Callees() (callees []Func) {
	for i := range n.Sig.Attrs {
		if def := &n.Sig.Attrs[i]; def.NamesFunctions() {
			callees = append(callees, n.calleesIn(def)...)
		}
	}
	return callees
}

// Calls reports whether the node runs functions here: as a call, a branch or a loop, or from its kernel.
func (n *Node) Calls() bool { return n.Def != nil && !n.Def.NamesOnly && n.Callees() != nil }

func (n *Node) calleesIn(def *AttrDef) []Func {
	if f, ok := n.Attrs[def.Name].(Func); ok && (f.Name != "" || def.Default == nil) { // an optional one may be unset
		return []Func{f}
	}
	return n.Funcs(def.Name)
}

// WithCallees returns a node like n that names other functions, one for each of its [Node.Callees].
func (n *Node) WithCallees(callees []Func) *Node {
	m := n.Twin()
	m.Attrs = maps.Clone(n.Attrs)
	for i := range n.Sig.Attrs {
		def := &n.Sig.Attrs[i]
		count := len(n.calleesIn(def))
		if def.Kind == "list(func)" {
			m.Attrs[def.Name] = callees[:count:count]
		} else if count > 0 {
			m.Attrs[def.Name] = callees[0]
		}
		callees = callees[count:]
	}
	return m
}
