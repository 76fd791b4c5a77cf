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
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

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

	cut     *graph.Part                 // builds Graph
	signals map[*graph.Node]*graph.Node // what runs here after each node of another part
	stage   int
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
			part.cut.Keep(n)
		}
	}
	c.numberResults()
	for _, part := range c.partOf {
		if part.cut != nil && part.cut.Err() != nil {
			return nil, part.cut.Err()
		}
	}
	return &c.Program, nil
}

// free reports whether n belongs to no part, because each that needs it is given it or has a copy.
func (c *cutter) free(n *graph.Node) bool {
	return n.Device == "" || n.Op == "Const" && len(n.Control) == 0 && n.OutTypes[0] != dense.Resource
}

// stageOf returns the earliest stage in which n can run.
func (c *cutter) stageOf(n *graph.Node) (stage int) {
	for _, before := range n.Predecessors() {
		if from := c.partOf[before]; from != nil {
			if stage = max(stage, from.stage); !c.Cluster.Reaches(n.Device, from.Device) {
				stage = max(stage, from.stage+1)
			}
		}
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
	cut := graph.NewPart(c.flat.Name)
	cut.Device = device
	p := &Part{Device: device, Graph: cut.Graph, cut: cut, signals: map[*graph.Node]*graph.Node{}, stage: stage}
	c.Stages[stage] = append(c.Stages[stage], p)
	return p
}

func (c *cutter) copy(n *graph.Node, p *Part) {
	var signals []*graph.Node
	for _, before := range n.Control {
		if from := c.partOf[before]; from != nil && from != p && from.stage == p.stage {
			signals = append(signals, c.signal(before, from, p))
		}
	}
	m := p.cut.Copy(n, func(e graph.Edge) graph.Edge { return c.fetch(e, p) })
	m.Device, m.Control, c.partOf[n] = p.Device, append(m.Control, signals...), p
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
	p := &Part{Device: n.Device, Driven: n, In: in, Out: xslices.Map(n.Outs(), c.number), stage: len(c.Stages)}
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
	p.Out = append(p.Out, number)
	p.cut.Export(e)
}

// fetch returns what stands for e in p, which does not compute it.
func (c *cutter) fetch(e graph.Edge, p *Part) graph.Edge {
	var shape op.Shape
	switch from := c.partOf[e.Node]; {
	case from == nil && e.Node.Op == "Const":
		constant := p.cut.Copy(e.Node, nil)
		constant.Device = p.Device
		return constant.Out(0)
	case from == nil:
		shape = e.Shape()
	case from.stage == p.stage:
		return c.transfer(from.cut.CopyOf(e.Node).Out(e.Index), from, p)
	}
	p.In = append(p.In, c.number(e))
	return p.cut.AddInput(e.Node.Name, e.DType(), shape)
}

// signal returns a node of the part to that runs after n.
func (c *cutter) signal(n *graph.Node, from, to *Part) *graph.Node {
	if to.signals[n] == nil {
		token := from.cut.Const(dense.New(dense.Float32, 0))
		token.Node.Control = []*graph.Node{from.cut.CopyOf(n)}
		to.signals[n] = c.transfer(token, from, to).Node
	}
	return to.signals[n]
}

func (c *cutter) transfer(e graph.Edge, from, to *Part) graph.Edge {
	c.sends++
	key := rendezvous.Key{
		From: from.Device, To: to.Device, Incarnation: c.Cluster.Incarnation(from.Device),
		Name: "edge_" + strconv.Itoa(c.sends),
	}
	// Both are targets, and so run even if nothing reads the tensor: a part that ends takes what was sent to it.
	from.cut.Node("_Send", key.Attrs(), e)
	attrs := key.Attrs()
	attrs["tensor_type"] = e.DType()
	return to.cut.OpWith("_Recv", attrs)
}
