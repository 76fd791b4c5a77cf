package partition

import (
	"cmp"
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/cluster/internal/collective"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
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

// placer copies a function into one flat graph whose every node has the full name of a device.
type placer struct {
	Site
	flat   *graph.Builder
	homes  map[graph.Edge][]string // of each resource: its device, or those of a packed one's members
	driven map[*graph.Node]bool    // branches and loops that involve several devices
	latest map[string]*graph.Node  // each device's last node with an effect

	// Effects outside any resource, such as those on files and assertions, keep their place among those of all devices.
	// That is unless the devices wait for each other themselves, and so must run side by side.
	ordered bool
	barrier *graph.Node // the last such node
}

func place(g *graph.Graph, site Site) (*placer, error) {
	p := &placer{
		Site: site, flat: graph.NewBuilder(g.Name), homes: map[graph.Edge][]string{},
		driven: map[*graph.Node]bool{}, latest: map[string]*graph.Node{},
		ordered: !anywhere(g, func(n *graph.Node) bool { return n.Transfers() || n.Op == "Switch" || collective.Is(n.Op) }),
	}
	var args []graph.Edge
	for i, in := range g.Inputs {
		args = append(args, p.flat.AddInput(in.Name, in.OutTypes[0], in.Shape("shape")))
		p.homes[args[i]] = site.Homes[i]
	}
	results, _, err := p.inline(g, args, site.Device, nil)
	for _, e := range results { // each result gets a node of its own, even one that is an argument or is repeated
		p.flat.Label, p.flat.Device = "result", cmp.Or(e.Node.Device, site.Device)
		n := p.flat.Node("Identity", nil, e)
		if n.Device, err = p.follow(n); err != nil {
			break
		}
		p.flat.Outputs = append(p.flat.Outputs, n.Out(0))
	}
	return p, cmp.Or(err, p.flat.Err())
}

// inline adds the nodes of g, after those in control. It returns g's results, and the nodes that have its effects.
func (p *placer) inline(
	g *graph.Graph, args []graph.Edge, device string, control []*graph.Node,
) (results []graph.Edge, effects []*graph.Node, err error) {
	values, done := map[*graph.Node][]graph.Edge{}, map[*graph.Node][]*graph.Node{}
	for i, in := range g.Inputs {
		values[in] = args[i : i+1]
	}
	translate := func(e graph.Edge) graph.Edge { return values[e.Node][e.Index] }
	for _, n := range g.Nodes {
		if _, isArg := values[n]; isArg {
			continue
		}
		m := *n
		m.In, m.Control, m.Facts = xslices.Map(n.In, translate), nil, slices.Clone(n.Facts)
		for _, before := range n.Control {
			m.Control = append(m.Control, done[before]...)
		}
		if n.IsEffect() || n.Form() != graph.Plain {
			m.Control = append(m.Control, control...)
		}
		if values[n], done[n], err = p.add(&m, device); err != nil {
			return nil, nil, status.At(err, n.Op, n.Name, "")
		}
	}
	for _, n := range g.Targets {
		effects = append(effects, done[n]...)
	}
	p.flat.Targets = append(p.flat.Targets, effects...)
	return xslices.Map(g.Outputs, translate), effects, nil
}

// add places a node. It returns what stands for its outputs, and for its having run.
func (p *placer) add(n *graph.Node, base string) (_ []graph.Edge, _ []*graph.Node, err error) {
	requested := n.Device != ""
	if n.Device, err = p.request(n, base); err != nil {
		return nil, nil, err
	}
	switch {
	case n.Op == "Identity" && p.homes[n.In[0]] != nil:
		p.flat.Targets = append(p.flat.Targets, n.Control...)
		return n.In, n.Control, nil
	case n.Op == "Identity" && !requested && n.In[0].Node.Device != "":
		n.Device = n.In[0].Node.Device
	case n.Form() == graph.Call && n.Bodies != nil:
		return p.inline(n.Bodies[0], n.In, n.Device, n.Control)
	case n.Form() != graph.Plain:
		p.driven[n] = p.spans(n)
	default:
		if n.Device, err = p.follow(n); err != nil {
			return nil, nil, err
		}
	}
	p.order(n)
	for i, dtype := range n.OutTypes {
		if dtype == dense.Resource {
			if p.homes[n.Out(i)] = []string{n.Device}; n.Form() == graph.Loop {
				p.homes[n.Out(i)] = p.homes[n.In[i]]
			}
		}
	}
	p.flat.Nodes = append(p.flat.Nodes, n)
	return n.Outs(), []*graph.Node{n}, nil
}

// order puts a node's effect after the earlier ones, since the order of a list does not survive being cut up.
func (p *placer) order(n *graph.Node) {
	barrier := p.ordered && (outside(n) || within(n, outside))
	if !barrier && (!n.IsEffect() || len(n.In) == 0) {
		return
	}
	after := []*graph.Node{p.latest[n.Device], p.barrier}
	if barrier {
		after, p.barrier = nil, n
		for _, device := range slices.Sorted(maps.Keys(p.latest)) {
			after = append(after, p.latest[device])
		}
	}
	for _, before := range after {
		if before != nil && !slices.Contains(n.Control, before) {
			n.Control = append(n.Control, before)
		}
	}
	p.latest[n.Device] = n
}

// outside reports whether n has an effect that is neither on a resource nor a random draw.
func outside(n *graph.Node) bool {
	return n.Form() == graph.Plain && len(n.In) > 0 && !slices.Contains(n.InTypes, dense.Resource) &&
		(len(n.OutTypes) == 0 || n.Effect() == op.Reads || n.Is("CheckNumerics", "CheckNumericsV2", "RestoreV2"))
}

func anywhere(g *graph.Graph, f func(*graph.Node) bool) (found bool) {
	g.Walk(func(g *graph.Graph) { found = found || slices.ContainsFunc(g.Nodes, f) })
	return found
}

// within reports whether f holds anywhere in the bodies of n.
func within(n *graph.Node, f func(*graph.Node) bool) bool {
	return slices.ContainsFunc(n.Bodies, func(g *graph.Graph) bool { return anywhere(g, f) })
}

// request returns the device that a node asks for.
func (p *placer) request(n *graph.Node, base string) (string, error) {
	switch {
	case p.Resources != "" && len(n.In) == 0 && slices.Contains(n.OutTypes, dense.Resource):
		return p.Resources, nil
	case n.Device == "":
		return base, nil
	}
	return p.Cluster.Resolve(n.Device, base)
}

// follow returns the device of a node, which is that of its resources if it has any.
func (p *placer) follow(n *graph.Node) (string, error) {
	device := n.Device
	if i := slices.IndexFunc(n.In, func(e graph.Edge) bool { return len(p.homes[e]) == 1 }); i >= 0 {
		device = p.homes[n.In[i]][0]
	}
	for i, e := range n.In {
		if homes := p.homes[e]; homes != nil && !slices.Contains(homes, device) {
			return "", status.Invalidf("it runs on %s, but its input %d is only on %v", device, i, homes)
		}
	}
	return device, nil
}

// spans reports whether a node with bodies involves a device other than its own.
func (p *placer) spans(n *graph.Node) bool {
	away := func(e graph.Edge) bool { return p.homes[e] != nil && !slices.Equal(p.homes[e], []string{n.Device}) }
	return slices.ContainsFunc(n.In, away) || within(n, func(m *graph.Node) bool {
		device, _ := p.request(m, n.Device)
		return device != n.Device
	})
}
