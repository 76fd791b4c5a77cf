package graph

// Part is one of the graphs that a whole is cut into. Whoever cuts decides where each node goes, and how a value gets
// from one part to another; the Part keeps track of what stands for what.
type Part struct {
	*Builder
	edges map[Edge]Edge
	nodes map[*Node]*Node
}

// NewPart returns an empty part.
func NewPart(name string) *Part { return &Part{NewBuilder(name), map[Edge]Edge{}, map[*Node]*Node{}} }

// Copy appends a copy of a node of the whole, and returns it. The copy has only the control edges from within the part.
// The first time that the part needs an edge from elsewhere, fetch makes what stands for it.
func (p *Part) Copy(n *Node, fetch func(Edge) Edge) *Node {
	m := *n
	m.In, m.Control = make([]Edge, len(n.In)), nil
	for i, e := range n.In {
		if _, ok := p.edges[e]; !ok {
			p.edges[e] = fetch(e)
		}
		m.In[i] = p.edges[e]
	}
	for _, before := range n.Control {
		if local := p.nodes[before]; local != nil {
			m.Control = append(m.Control, local)
		}
	}
	for i := range n.OutTypes {
		p.edges[n.Out(i)] = m.Out(i)
	}
	p.nodes[n], p.Nodes = &m, append(p.Nodes, &m)
	return &m
}

// CopyOf returns the copy of a node of the whole, or nil.
func (p *Part) CopyOf(n *Node) *Node { return p.nodes[n] }

// Export makes an output of an edge of the whole, whose node the part has.
func (p *Part) Export(e Edge) { p.Outputs = append(p.Outputs, p.edges[e]) }

// Keep makes a target of a node of the whole, which the part has.
func (p *Part) Keep(n *Node) { p.Targets = append(p.Targets, p.nodes[n]) }
