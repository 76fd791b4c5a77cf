package plan

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// program is a graph as steps over numbered slots. Every lifetime is planned here: a step lists the slots that die
// with it, so a run returns each buffer to its arena at the earliest moment, and kernels know what they may overwrite.
type program struct {
	graph     *graph.Graph
	steps     []step
	slots     int
	constants []dense.Tensor // the first slots, which are never released
	inputs    []int32
	unused    []int32 // inputs that nothing reads
	outputs   []int32
	release   []int32 // the slots that are still held at the end
	width     int     // the most inputs of any step

	conditional bool // some steps may be dead
	commit      int  // see commitPoint

	frames idleFrames
}

type step struct {
	node   *graph.Node
	kernel op.Kernel
	// claimed says that the kernel is another handler's.
	claimed bool
	// control is set instead of kernel for the steps that the plan executes itself.
	control func(*frame, *step) error

	in      []int32
	out     int32 // the first of consecutive slots
	outs    int32
	release []int32
	last    []bool // for each input, whether this is the only and last use of its slot
	dying   uint64 // last, as op.Call wants it

	known []op.Shape // the output shapes, if the shape function need not run
	check bool       // later steps rely on facts about the outputs that only the run can confirm

	// exported says that the step is the last and makes the only result, which can then be made in the caller's cell.
	exported bool

	conditional bool    // inputs may be dead
	after       []int32 // the conditional steps that are control inputs
}

type compiler struct {
	*program
	opts        *Options
	first       map[*graph.Node]int32 // the first slot of each node
	index       map[*graph.Node]int32 // the step of each conditional node
	conditional map[*graph.Node]bool
}

func compile(g *graph.Graph, opts *Options) (*program, error) {
	c := compiler{
		program: &program{graph: g}, opts: opts, conditional: g.Conditional(),
		first: make(map[*graph.Node]int32, len(g.Nodes)), index: map[*graph.Node]int32{},
	}
	for _, n := range g.Nodes {
		if n.Op == "Const" && !c.conditional[n] {
			c.place(n)
			c.constants = append(c.constants, n.Tensor("value").Constant())
		}
	}
	for _, n := range g.Inputs {
		c.inputs = append(c.inputs, c.place(n))
	}
	for _, n := range g.Nodes {
		if _, placed := c.first[n]; !placed {
			if err := c.addStep(n); err != nil {
				return nil, failure(err, n, "")
			}
		}
	}
	c.outputs, c.program.conditional = c.slotsOf(g.Outputs), c.conditional != nil
	c.planLifetimes()
	c.commit = commitPoint(c.program, opts)
	if len(c.steps) > 0 && len(c.outputs) == 1 {
		last := &c.steps[len(c.steps)-1]
		last.exported = last.out == c.outputs[0] && !last.claimed && last.outs == 1 && last.node.IsTransient()
	}
	return c.program, nil
}

func (c *compiler) place(n *graph.Node) int32 {
	c.first[n] = int32(c.slots)
	c.slots += len(n.OutTypes)
	return c.first[n]
}

func (c *compiler) slotsOf(edges []graph.Edge) []int32 {
	return xslices.Map(edges, func(e graph.Edge) int32 { return c.first[e.Node] + int32(e.Index) })
}

func (c *compiler) addStep(n *graph.Node) (err error) {
	s := step{node: n, in: c.slotsOf(n.In), out: c.place(n), outs: int32(len(n.OutTypes))}
	if s.conditional = c.conditional[n]; s.conditional {
		c.index[n] = int32(len(c.steps))
		for _, before := range n.Control {
			if c.conditional[before] {
				s.after = append(s.after, c.index[before])
			}
		}
	}
	switch s.kernel = c.opts.claim(n); {
	case s.kernel != nil:
		s.claimed = true
	case n.Def != nil && n.Def.Kernel == nil:
		s.control, err = compileControl(n, c.opts)
	default:
		s.kernel, err = n.Kernel()
	}
	if s.kernel != nil && !s.claimed && c.opts.Foreign != nil && MayTakeForeign(n.Node) {
		s.kernel = unlessForeign(s.kernel)
	}
	if s.kernel != nil && !c.opts.Optimize.Off() {
		s.useFacts()
	}
	c.steps, c.width = append(c.steps, s), max(c.width, len(s.in))
	return err
}

// useFacts decides whether the step's shapes are settled already, or must be checked against what was inferred.
func (s *step) useFacts() {
	n := s.node
	shapes, final, err := n.InferShapes(n.InFacts())
	if final && err == nil {
		s.known = shapes
	}
	opaque := slices.ContainsFunc(n.InTypes, dense.DType.IsOpaque)
	s.check = (s.known == nil || opaque) && slices.ContainsFunc(n.Facts, func(f op.Fact) bool { return f.Shape.Ranked })
}

func (c *compiler) planLifetimes() {
	later := make([]bool, c.slots) // whether a slot is still needed after the step being planned
	for slot := range c.constants {
		later[slot] = true
	}
	dies := func(list []int32, slot int32) []int32 {
		if later[slot] {
			return list
		}
		later[slot] = true
		return append(list, slot)
	}
	for _, slot := range c.outputs {
		c.release = dies(c.release, slot)
	}
	uses := make([]int32, c.slots) // by the step being planned
	for i := len(c.steps) - 1; i >= 0; i-- {
		s := &c.steps[i]
		for _, slot := range s.in {
			uses[slot]++
		}
		s.last = make([]bool, len(s.in))
		for j, slot := range s.in {
			if s.last[j] = !later[slot] && uses[slot] == 1; s.last[j] {
				s.dying |= 1 << j
			}
			s.release = dies(s.release, slot)
		}
		for _, slot := range s.in {
			uses[slot] = 0
		}
		for slot := s.out; slot < s.out+s.outs; slot++ {
			s.release = dies(s.release, slot)
		}
	}
	for _, slot := range c.inputs {
		c.unused = dies(c.unused, slot)
	}
}

// failure says where in the graph err happened, unless it already names a place inside a body.
func failure(err error, n *graph.Node, inputs string) error {
	e := status.At(err, n.Op, n.Name, inputs)
	if e.Site == "" && n.Site != "" {
		placed := *e
		placed.Site = n.Site
		return &placed
	}
	return e
}
