package task

import (
	"context"
	"runtime"
	"strconv"
	"sync"

	"google.golang.org/protobuf/proto"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/cluster/internal/partition"
	"github.com/runnel-ml/runnel/cluster/internal/transport"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/op"
)

// component is a part that runs on another task.
type component struct {
	*partition.Part
	link *link
	name string

	mu           sync.Mutex
	unregistered []*pb.QueueItem
	names        []string // of the functions that those define
}

func newComponent(v *view, p *partition.Part, name string) (c *component, err error) {
	c = &component{Part: p, name: name}
	if c.link, err = v.link(p.Device); err != nil {
		return nil, err
	}
	return c, c.export(p.Graph.Clone(), name)
}

// export adds the definition of g, after those of its bodies. They get names of their own, since the task has one
// library for all the functions of a client.
func (c *component) export(g *graph.Graph, name string) error {
	for i, n := range g.Nodes {
		if n.Device = ""; !n.Calls() {
			continue
		}
		if n.Bodies == nil {
			return status.Errorf(status.Unimplemented, "the recursive call %q cannot run on another task", n.Name)
		}
		var callees []op.Func
		for j, body := range n.Bodies {
			callees = append(callees, op.Func{Name: name + "_" + strconv.Itoa(i) + "_" + strconv.Itoa(j)})
			if err := c.export(body, callees[j].Name); err != nil {
				return err
			}
		}
		n.Node = n.WithCallees(callees)
	}
	def, err := graphdef.ExportFunction(name, g)
	if err != nil {
		return err
	}
	register := &pb.RegisterFunction{IsComponentFunction: name == c.name}
	if register.IsComponentFunction {
		register.Library = new(pb.FunctionLibrary)
		for _, item := range c.unregistered {
			register.Library.Function = append(register.Library.Function, item.RegisterFunction.FunctionDef)
		}
	}
	register.FunctionDef, err = proto.Marshal(def)
	c.unregistered, c.names = append(c.unregistered, &pb.QueueItem{RegisterFunction: register}), append(c.names, name)
	return err
}

func (c *component) register(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unregistered == nil {
		return nil
	}
	if _, err := c.link.do(ctx, true, c.unregistered...); err != nil {
		return err
	}
	c.unregistered = nil
	l := c.link
	runtime.AddCleanup(c, func(names []string) {
		for _, name := range names {
			l.discard(&pb.QueueItem{RemoveFunction: &pb.RemoveFunction{FunctionName: name}})
		}
	}, c.names)
	return nil
}

func (c *component) run(ctx context.Context, x *call, step int64, in []*Tensor) ([]*Tensor, error) {
	if err := c.register(ctx); err != nil {
		return nil, err
	}
	inputs, err := x.inputs(ctx, x.view, in, c.link, c.Device)
	if err != nil {
		return nil, err
	}
	request := &pb.RunComponentFunctionRequest{ContextId: c.link.context, Operation: &pb.Operation{
		Id: x.id, Name: c.name, Device: c.Device, OpInputs: inputs,
		IsFunction: true, IsComponentFunction: true, FuncStepId: step,
	}}
	for _, number := range c.Out {
		request.OutputNum = append(request.OutputNum, int32(number-x.args))
	}
	answer, err := transport.RunComponent.Call(ctx, c.link.Peer, request)
	if err != nil {
		return nil, err
	}
	return outputs(answer, graph.Types(c.Graph.Outputs), c.Device, func(i int) handle {
		return handle{c.link, x.id, request.OutputNum[i]}
	})
}

func cleanup(step int64) *pb.QueueItem {
	return &pb.QueueItem{CleanupFunction: &pb.CleanupFunction{StepId: step}}
}
