package profile

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op"
)

// call is a function that a profile saw, with the shapes of its first arguments.
type call struct {
	plan     *plan.Function
	shapes   []op.Shape
	deviceOf func(*graph.Node) string
}

// AddCall notes that a plan is called, unless it was before. DeviceOf names the device of each of its nodes.
func (p *Profile) AddCall(f *plan.Function, args []dense.Tensor, deviceOf func(*graph.Node) string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.ContainsFunc(p.calls, func(c call) bool { return c.plan == f }) {
		shapes := xslices.Map(args, func(t dense.Tensor) op.Shape { return op.Dims(slices.Clone(t.Shape())...) })
		p.calls = append(p.calls, call{f, shapes, deviceOf})
	}
}

// FunctionGraphs is one function as it was given and as it ran.
type FunctionGraphs struct {
	Before, After *graph.Graph
	Partitions    map[string]*graph.Graph // After, by device
}

// Functions returns the graphs of each function that ran as a plan, in the order of their first calls.
func (p *Profile) Functions() ([]FunctionGraphs, error) {
	p.mu.Lock()
	calls := slices.Clone(p.calls)
	p.mu.Unlock()
	return xslices.TryMap(calls, func(c call) (FunctionGraphs, error) {
		after, err := c.plan.Optimized(c.shapes, nil)
		if err != nil {
			return FunctionGraphs{}, err
		}
		return FunctionGraphs{c.plan.Source(), after, partition(after, c.deviceOf)}, nil
	})
}

// partition splits a graph by device. A value that crosses over is an output of one part and an input of the other.
func partition(g *graph.Graph, deviceOf func(*graph.Node) string) map[string]*graph.Graph {
	parts, graphs := map[string]*graph.Part{}, map[string]*graph.Graph{}
	for _, n := range g.Nodes {
		device := deviceOf(n)
		if parts[device] == nil {
			parts[device] = graph.NewPart(g.Name)
			graphs[device] = parts[device].Graph
		}
		part := parts[device]
		m := part.Copy(n, func(e graph.Edge) graph.Edge {
			parts[deviceOf(e.Node)].Export(e)
			return part.AddInput(e.Node.Name, e.DType(), e.Shape())
		})
		m.Device = device
		if slices.Contains(g.Inputs, n) {
			part.Inputs = append(part.Inputs, m)
		}
	}
	for _, e := range g.Outputs {
		parts[deviceOf(e.Node)].Export(e)
	}
	return graphs
}

// RunMetadata returns TensorFlow's message of that name, with one entry in function_graphs for each function.
func (p *Profile) RunMetadata() (data []byte, err error) {
	functions, err := p.Functions()
	export := func(g *graph.Graph) *tfpb.GraphDef {
		g = storable(g)
		def, _, failure := graphdef.Export(g, graph.BodiesOf(g))
		err = cmp.Or(err, failure)
		return def
	}
	var metadata tfpb.RunMetadata
	for _, f := range functions {
		entry := &tfpb.RunMetadata_FunctionGraphs{
			PreOptimizationGraph: export(f.Before), PostOptimizationGraph: export(f.After),
		}
		for _, device := range slices.Sorted(maps.Keys(f.Partitions)) {
			entry.PartitionGraphs = append(entry.PartitionGraphs, export(f.Partitions[device]))
		}
		metadata.FunctionGraphs = append(metadata.FunctionGraphs, entry)
	}
	if err != nil {
		return nil, err
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(&metadata)
}

// storable returns a copy of g in which an empty tensor stands for each that a file cannot hold, such as a handle
// that the optimizer has resolved, and text for the structs of fused ops.
func storable(g *graph.Graph) *graph.Graph {
	blank := func(t dense.Tensor) dense.Tensor {
		if t.DType().IsOpaque() {
			return dense.New(dense.Float32, 0)
		}
		return t
	}
	g = g.Clone()
	g.Walk(func(g *graph.Graph) {
		for _, n := range g.Nodes {
			changes := op.Attrs{}
			for name, value := range n.Attrs {
				switch v := value.(type) {
				case dense.Tensor:
					changes[name] = blank(v)
				case []dense.Tensor:
					changes[name] = xslices.Map(v, blank)
				default:
					if def := n.Sig.Attr(name); def != nil && def.Kind == "struct" {
						changes[name] = op.FormatAttr(v)
					}
				}
			}
			if len(changes) > 0 {
				n.Node = n.With(changes)
			}
		}
	})
	return g
}

// StepStats returns TensorFlow's message of that name, with the times of the steps inside functions.
func (p *Profile) StepStats() *tfpb.StepStats {
	nodes := map[string][]*tfpb.NodeExecStats{}
	for _, e := range p.Events() {
		if took := e.Duration.Microseconds(); e.Node != "" {
			nodes[e.Device] = append(nodes[e.Device], &tfpb.NodeExecStats{
				NodeName: []byte(e.Node), TimelineLabel: []byte(e.Node + " = " + e.Op + "()"),
				AllStartMicros: e.Start.UnixMicro(), OpEndRelMicros: took, AllEndRelMicros: took,
			})
		}
	}
	stats := new(tfpb.StepStats)
	for _, device := range slices.Sorted(maps.Keys(nodes)) {
		stats.DevStats = append(stats.DevStats, &tfpb.DeviceStepStats{Device: device, NodeStats: nodes[device]})
	}
	return stats
}
