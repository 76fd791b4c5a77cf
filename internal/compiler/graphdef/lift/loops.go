package lift

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// frame is one TensorFlow 1 loop. Values come in through Enter. Each variable of the loop goes round through a Merge, a
// Switch on the LoopCond and a NextIteration, and leaves through an Exit.
type frame struct {
	name                 string
	parent               *frame
	enters, nodes, exits []*graph.Node
}

// liftLoops replaces each frame of g by a While. The nodes of g are in order, but for the edges from NextIteration.
func liftLoops(g *graph.Graph) error {
	frames, root, err := findFrames(g)
	if err != nil {
		return err
	}
	position := make(map[*graph.Node]int, len(g.Nodes))
	for i, n := range g.Nodes {
		position[n] = i
	}
	for _, f := range slices.Backward(frames) { // inner ones first
		loop, err := f.lift(position)
		if err != nil {
			return fmt.Errorf("loop %q: %w", f.name, err)
		}
		f.parent.nodes = append(append(f.parent.nodes, loop), f.exits...)
		position[loop] = position[f.exits[0]]
	}
	g.Nodes, err = sortNodes(root.nodes, position)
	return err
}

// findFrames gives each node to the frame that its inputs are in. Every frame comes after its parent.
func findFrames(g *graph.Graph) (frames []*frame, root *frame, err error) {
	type key struct {
		parent *frame
		name   string
	}
	root = new(frame)
	known, outputsIn := map[key]*frame{}, make(map[*graph.Node]*frame, len(g.Nodes))
	for _, n := range g.Nodes {
		var f *frame
		for _, before := range n.Predecessors() {
			if from := outputsIn[before]; from != nil && f != nil && from != f {
				return nil, nil, status.Invalidf("node %q has inputs from different loops, or from inside and outside of "+
					"one; a tensor inside a loop cannot be fed", n.Name)
			}
			f = cmp.Or(f, outputsIn[before])
		}
		switch f = cmp.Or(f, root); {
		case n.Op == "Enter":
			k := key{f, n.Str("frame_name")}
			if known[k] == nil {
				known[k] = &frame{name: k.name, parent: f}
				frames = append(frames, known[k])
			}
			f = known[k]
			f.enters = append(f.enters, n)
		case f == root && n.Is("Exit", "NextIteration"):
			return nil, nil, status.Invalidf("node %q (%s) is not in a loop", n.Name, n.Op)
		case n.Op == "Exit":
			f.exits, f = append(f.exits, n), f.parent
		default:
			f.nodes = append(f.nodes, n)
		}
		outputsIn[n] = f
	}
	for _, n := range (&graph.Node{In: g.Outputs, Control: g.Targets}).Predecessors() {
		if f := outputsIn[n]; f != root {
			return nil, nil, status.Invalidf("node %q is inside the loop %q, so it cannot be fetched or run", n.Name, f.name)
		}
	}
	return frames, root, nil
}

// sortNodes orders nodes by position, but with each after those among them that it depends on.
func sortNodes(nodes []*graph.Node, position map[*graph.Node]int) ([]*graph.Node, error) {
	inOrder := func(nodes []*graph.Node) []*graph.Node {
		slices.SortStableFunc(nodes, func(a, b *graph.Node) int { return cmp.Compare(position[a], position[b]) })
		return nodes
	}
	sorted, cycle := graph.Postorder(inOrder(nodes), func(n *graph.Node) []*graph.Node { return inOrder(n.Predecessors()) })
	if cycle != nil {
		return nil, status.Invalidf("node %q (%s) depends on itself", cycle.Name, cycle.Op)
	}
	return sorted, nil
}

// lifting is a frame on its way to being a While.
type lifting struct {
	*frame
	inner    *graph.Graph              // condition and body together
	args     []graph.Edge              // of the While
	next     []graph.Edge              // the state after an iteration
	stands   map[graph.Edge]graph.Edge // what takes the place of the outputs of Enter, Merge and Switch
	dropped  map[*graph.Node]bool
	loopCond *graph.Node
}

func (f *frame) lift(position map[*graph.Node]int) (*graph.Node, error) {
	l := lifting{frame: f, inner: new(graph.Graph), stands: map[graph.Edge]graph.Edge{}, dropped: map[*graph.Node]bool{}}
	if err := l.findState(); err != nil {
		return nil, err
	}
	members, before, err := l.rewire()
	if err == nil {
		members, err = sortNodes(members, position)
	}
	if err != nil {
		return nil, err
	}
	l.inner.Nodes = append(l.inner.Nodes, members...)
	condition, body, err := l.split(before)
	if err != nil {
		return nil, err
	}
	loop, err := graph.NewNode(f.name, "While", op.Attrs{"cond": graph.Embed(condition), "body": graph.Embed(body)}, l.args...)
	if err != nil {
		return nil, err
	}
	for _, enter := range f.enters {
		loop.Control = append(loop.Control, enter.Control...)
	}
	loop.Device = l.loopCond.Device
	for _, exit := range f.exits {
		i := slices.Index(l.inner.Inputs, origin(l.resolve(exit.In[0])).Node)
		if i < 0 {
			return nil, status.Errorf(status.Unimplemented, "node %q (Exit) does not take a variable of the loop", exit.Name)
		}
		exit.Become(loop.Out(i))
		exit.Control = nil
	}
	return loop, nil
}

// addState adds a variable to the loop, and returns its value at the start of an iteration.
func (l *lifting) addState(n *graph.Node, initial graph.Edge) graph.Edge {
	state := l.inner.AddInput(n.Name, initial.DType(), op.Shape{})
	l.args, l.stands[n.Out(0)], l.dropped[n] = append(l.args, initial), state, true
	return state
}

// findState makes an input for each variable of the loop, and then for each value that stays the same.
func (l *lifting) findState() error {
	for _, n := range l.nodes {
		back := slices.IndexFunc(n.In, func(e graph.Edge) bool { return e.Node.Op == "NextIteration" })
		switch {
		case n.Op == "LoopCond" && l.loopCond != nil:
			return status.Errorf(status.Unimplemented, "it has two conditions, %q and %q", l.loopCond.Name, n.Name)
		case n.Op == "LoopCond":
			l.loopCond = n
		case back < 0:
		case n.Op != "Merge" || len(n.In) != 2 || !slices.Contains(l.enters, n.In[1-back].Node) ||
			!slices.Contains(l.nodes, n.In[back].Node):
			return status.Errorf(status.Unimplemented, "node %q takes a NextIteration, but does not merge it with an Enter",
				n.Name)
		default:
			l.addState(n, n.In[1-back].Node.In[0])
			l.next = append(l.next, n.In[back])
		}
	}
	if l.loopCond == nil || len(l.exits) == 0 {
		return status.Errorf(status.Unimplemented, "it has no LoopCond or no Exit")
	}
	for _, enter := range l.enters {
		if l.dropped[enter] = true; enter.Bool("is_constant") {
			l.next = append(l.next, l.addState(enter, enter.In[0]))
		}
	}
	return nil
}

func (l *lifting) resolve(e graph.Edge) graph.Edge {
	for l.stands[e].Node != nil {
		e = l.stands[e]
	}
	return e
}

// rewire takes the loop's own ops out of the frame. It returns the nodes that stay, and those that must run before
// each test of the condition.
func (l *lifting) rewire() (members, before []*graph.Node, err error) {
	for _, n := range l.nodes {
		if n.Op == "Switch" && origin(n.In[1]).Node == l.loopCond {
			l.stands[n.Out(0)], l.stands[n.Out(1)], l.dropped[n] = n.In[0], n.In[0], true
		}
	}
	for _, n := range slices.Concat(l.nodes, l.exits) {
		n.Control = slices.DeleteFunc(n.Control, func(c *graph.Node) bool { return l.dropped[c] })
		if l.dropped[n] || n.Op == "Exit" {
			before = append(before, n.Control...)
			continue
		}
		for i, e := range n.In {
			if n.In[i] = l.resolve(e); l.dropped[n.In[i].Node] {
				return nil, nil, status.Errorf(status.Unimplemented, "node %q uses %s, which differs in the first iteration",
					n.Name, e)
			}
		}
		if members = append(members, n); n.Is("LoopCond", "NextIteration") {
			n.Become(n.In[0])
		}
	}
	return members, before, nil
}

// split divides the frame's nodes between the condition and the body. Both get those that both need.
func (l *lifting) split(before []*graph.Node) (condition, body *graph.Graph, err error) {
	part := func(suffix string, outputs []graph.Edge, targets []*graph.Node) *graph.Graph {
		g := graph.Graph{Name: l.name + suffix, Nodes: l.inner.Nodes, Inputs: l.inner.Inputs, Outputs: outputs, Targets: targets}
		return g.Pruned()
	}
	tested := part("_cond", l.loopCond.Outs(), before)
	condition = tested.Clone()
	inCondition := make(map[*graph.Node]bool, len(tested.Nodes))
	for _, n := range tested.Nodes {
		inCondition[n] = true
	}
	conditional := l.inner.Conditional()
	for _, n := range l.inner.Nodes { // the condition has run by the time that the body does
		n.Control = slices.DeleteFunc(n.Control, func(c *graph.Node) bool { return inCondition[c] && !conditional[c] })
	}
	body = part("_body", l.next, nil)
	for _, n := range body.Nodes {
		if inCondition[n] && n.Form() == graph.Plain && n.Effect() == op.Writes {
			return nil, nil, status.Errorf(status.Unimplemented, "its condition and its body share node %q (%s), "+
				"which has state", n.Name, n.Op)
		}
	}
	if condition, err = liftBranches(condition); err == nil {
		body, err = liftBranches(body.Clone())
	}
	return condition, body, err
}
