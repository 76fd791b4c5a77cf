// Package partition places the nodes of a function on devices, and cuts it into a part for each.
//
// The parts of a stage run at the same time, and pass tensors through _Send and _Recv. Most functions are one stage.
// Another begins where a tensor leaves a device that others cannot pull from, and around each branch or loop that
// involves several devices: the caller drives those, and calls their bodies as functions in their own right.
package partition

import (
	"slices"
	"strconv"

	"github.com/runnel-ml/runnel/cluster/internal/rendezvous"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// Cluster describes the devices.
type Cluster interface {
	// Resolve returns the full name of the device that a request means, nearest to the device base.
	Resolve(request, base string) (string, error)
	Incarnation(device string) uint64
	// Reaches reports whether a _Recv on one device can pull from another.
	Reaches(to, from string) bool
}

// Site is where a function is called.
type Site struct {
	Cluster   Cluster
	Device    string     // of the nodes that ask for none
	Homes     [][]string // for each argument that is a resource or packed, the devices that it is on
	Resources string     // if set, the device of every resource that the function makes or names
}

// Program is a function in parts. They are joined by numbered values: the arguments, the results, and then the rest.
type Program struct {
	Stages [][]*Part
	Values int
}

// Part is what one device does in one stage. It has either a Graph or a node to drive.
type Part struct {
	Device  string
	Graph   *graph.Graph
	Driven  *graph.Node
	In, Out []int

	edges map[graph.Edge]graph.Edge   // what stands for edges of the whole in this part
	nodes map[*graph.Node]*graph.Node // likewise for control edges
	stage int
}

type cutter struct {
	*placer
	Program
	partOf  map[*graph.Node]*Part
	numbers map[graph.Edge]int
	sends   int
}

// Split cuts up a linked graph.
func Split(g *graph.Graph, site Site) (*Program, error) {
	p, err := place(g, site)
	if err != nil {
		return nil, err
	}
	p.flat.Prune()
	c := &cutter{placer: p, partOf: map[*graph.Node]*Part{}, numbers: map[graph.Edge]int{}}
	for _, in := range p.flat.Inputs {
		c.number(in.Out(0))
	}
	floor := 0
	for _, n := range p.flat.Nodes {
		switch {
		case c.free(n):
		case p.driven[n]:
			c.drive(n)
			floor = len(c.Stages)
		default:
			c.copy(n, c.part(max(floor, c.stageOf(n)), n.Device))
		}
	}
	for _, n := range p.flat.Targets {
		if part := c.partOf[n]; part != nil && part.Graph != nil {
			part.Graph.Targets = append(part.Graph.Targets, part.nodes[n])
		}
	}
	c.numberResults()
	return &c.Program, nil
}

// free reports whether n belongs to no part, because each that needs it is given it or has a copy.
func (c *cutter) free(n *graph.Node) bool {
	return n.Device == "" || n.Op == "Const" && len(n.Control) == 0 && n.OutTypes[0] != dense.Resource
}

// stageOf returns the earliest stage in which n can run.
func (c *cutter) stageOf(n *graph.Node) (stage int) {
	after := func(m *graph.Node) {
		if from := c.partOf[m]; from != nil {
			if stage = max(stage, from.stage); !c.Cluster.Reaches(n.Device, from.Device) {
				stage = max(stage, from.stage+1)
			}
		}
	}
	for _, e := range n.In {
		after(e.Node)
	}
	for _, m := range n.Control {
		after(m)
	}
	return stage
}

func (c *cutter) part(stage int, device string) *Part {
	if stage == len(c.Stages) {
		c.Stages = append(c.Stages, nil)
	}
	if i := slices.IndexFunc(c.Stages[stage], func(p *Part) bool { return p.Device == device }); i >= 0 {
		return c.Stages[stage][i]
	}
	p := &Part{
		Device: device, Graph: &graph.Graph{Name: c.flat.Name}, stage: stage,
		edges: map[graph.Edge]graph.Edge{}, nodes: map[*graph.Node]*graph.Node{},
	}
	c.Stages[stage] = append(c.Stages[stage], p)
	return p
}

func (c *cutter) copy(n *graph.Node, p *Part) {
	m := *n
	m.In, m.Control = nil, nil
	for _, e := range n.In {
		m.In = append(m.In, c.edge(e, p))
	}
	for _, before := range n.Control {
		if from := c.partOf[before]; from != nil && from.stage == p.stage {
			if ran := c.signal(before, from, p); !slices.Contains(m.Control, ran) {
				m.Control = append(m.Control, ran)
			}
		}
	}
	p.nodes[n], c.partOf[n] = p.append(&m), p
	for i := range n.OutTypes {
		p.edges[n.Out(i)] = m.Out(i)
	}
}

func (p *Part) append(n *graph.Node) *graph.Node {
	n.Device, p.Graph.Nodes = p.Device, append(p.Graph.Nodes, n)
	return n
}

// drive gives a node a stage of its own, after all others so far.
func (c *cutter) drive(n *graph.Node) {
	var in []int
	for _, e := range n.In {
		if e.Node.Op == "Const" && c.partOf[e.Node] == nil {
			last := len(c.Stages) - 1
			if last < 0 || c.Stages[last][0].Driven != nil {
				last++
			}
			constant := *e.Node
			c.copy(&constant, c.part(last, n.Device))
			e = constant.Out(0)
		}
		in = append(in, c.number(e))
	}
	p := &Part{Device: n.Device, Driven: n, In: in, stage: len(c.Stages)}
	for _, e := range n.Outs() {
		p.Out = append(p.Out, c.number(e))
	}
	c.Stages, c.partOf[n] = append(c.Stages, []*Part{p}), p
}

// number returns the value that holds e between stages.
func (c *cutter) number(e graph.Edge) int {
	if i, ok := c.numbers[e]; ok {
		return i
	}
	if c.Values == len(c.flat.Inputs) {
		c.Values += len(c.flat.Outputs)
	}
	c.numbers[e] = c.Values
	c.Values++
	if p := c.partOf[e.Node]; p != nil {
		p.output(e, c.numbers[e])
	}
	return c.numbers[e]
}

func (c *cutter) numberResults() {
	first := len(c.flat.Inputs)
	for i, e := range c.flat.Outputs {
		c.partOf[e.Node].output(e, first+i)
	}
	c.Values = max(c.Values, first+len(c.flat.Outputs))
}

func (p *Part) output(e graph.Edge, number int) {
	p.Out, p.Graph.Outputs = append(p.Out, number), append(p.Graph.Outputs, p.edges[e])
}

// edge returns what stands for e in p.
func (c *cutter) edge(e graph.Edge, p *Part) graph.Edge {
	local, ok := p.edges[e]
	switch from := c.partOf[e.Node]; {
	case ok:
	case from == nil && e.Node.Op == "Const":
		local = p.append(new(*e.Node)).Out(0)
	case from != nil && from.stage == p.stage:
		local = c.transfer(from.edges[e], from, p)
	default:
		var shape op.Shape
		if from == nil {
			shape = e.Shape()
		}
		local, p.In = p.Graph.AddInput(e.Node.Name, e.DType(), shape), append(p.In, c.number(e))
	}
	p.edges[e] = local
	return local
}

// signal returns a node of the part to that runs after n.
func (c *cutter) signal(n *graph.Node, from, to *Part) *graph.Node {
	if to.nodes[n] == nil {
		token := from.append(graph.NewConst("signal", dense.New(dense.Float32, 0)))
		token.Control = []*graph.Node{from.nodes[n]}
		to.nodes[n] = c.transfer(token.Out(0), from, to).Node
	}
	return to.nodes[n]
}

func (c *cutter) transfer(e graph.Edge, from, to *Part) graph.Edge {
	c.sends++
	key := rendezvous.Key{
		From: from.Device, To: to.Device, Incarnation: c.Cluster.Incarnation(from.Device),
		Name: "edge_" + strconv.Itoa(c.sends),
	}
	send := from.append(op.Must(graph.NewNode("send", "_Send", key.Attrs(), e)))
	attrs := key.Attrs()
	attrs["tensor_type"] = e.DType()
	recv := to.append(op.Must(graph.NewNode("recv", "_Recv", attrs)))
	// Both must run even if nothing reads the tensor: a part that ends takes what was sent to it.
	from.Graph.Targets, to.Graph.Targets = append(from.Graph.Targets, send), append(to.Graph.Targets, recv)
	return recv.Out(0)
}
