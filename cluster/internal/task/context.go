package task

import (
	"context"
	"runtime"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/cluster/internal/collective"
	"github.com/runnel-ml/runnel/cluster/internal/rendezvous"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

// Context runs ops and functions on any device of a cluster. It is safe for concurrent use.
type Context struct {
	task   *Task
	id     uint64
	twin   bool // of a client elsewhere
	view   atomic.Pointer[view]
	lastID atomic.Int64
	shared atomic.Int64 // the step of every call of a function, or 0 if each has its own
	attrs  *lru.Cache[*op.Node, []*pb.Attr]
}

// cachedOps is the number of bound ops whose other form is remembered, on either side of a connection.
const cachedOps = 4096

func (t *Task) newContext(id uint64) *Context {
	attrs, _ := lru.New[*op.Node, []*pb.Attr](cachedOps) // fails only for a size below one
	return &Context{task: t, id: id, attrs: attrs}
}

// workerIDs is both the first and the number of the op ids that are left to workers, which name short-lived tensors on
// each other. Each starts at a random place among them. TensorFlow's workers keep only 31 bits of an id.
const workerIDs = 1 << 30

// newID returns an op id. A client's start again when they run out, without those whose outputs are still held.
func (c *Context) newID() int64 {
	for {
		n := c.lastID.Add(1)
		if c.twin {
			return workerIDs + n%workerIDs
		}
		if id := n % workerIDs; n < workerIDs || id != 0 && !c.holds(id) {
			return id
		}
	}
}

func (c *Context) holds(id int64) bool {
	for _, l := range c.view.Load().links {
		if l.count(id, 0) > 0 {
			return true
		}
	}
	return false
}

// Devices returns the full names of this task's devices, and then of the others'.
func (c *Context) Devices() (local, remote []string) {
	v := c.view.Load()
	for _, d := range v.devices {
		if v.local(d.Name) {
			local = append(local, d.Name)
		} else {
			remote = append(remote, d.Name)
		}
	}
	return local, remote
}

// Waits reports whether an op waits for other devices, so that only a Context can run it.
func Waits(name string) bool {
	return rendezvous.IsSend(name) || rendezvous.IsRecv(name) || collective.Is(name)
}

// Define gives the task of a remote device a serialized FunctionDef, for the attributes of later ops to name.
func (c *Context) Define(ctx context.Context, device string, def []byte) error {
	to, err := c.view.Load().link(device)
	if err == nil {
		_, err = to.do(ctx, true, &pb.QueueItem{RegisterFunction: &pb.RegisterFunction{FunctionDef: def}})
	}
	return err
}

// Run runs an op without bodies on the device with the given full name. It only borrows the inputs.
func (c *Context) Run(env *op.Env, n *op.Node, device string, in []*Tensor) ([]*Tensor, error) {
	defer runtime.KeepAlive(in)
	v := c.view.Load()
	if v.local(device) {
		return c.runHere(env, n, device, in)
	}
	to, err := v.link(device)
	if err != nil {
		return nil, err
	}
	operation := &pb.Operation{Id: c.newID(), Name: n.Op, Device: device}
	var cached bool
	if operation.Attrs, cached = c.attrs.Get(n); !cached {
		if operation.Attrs, err = encodeAttrs(n.Attrs); err != nil {
			return nil, err
		}
		if n.Op != "Const" {
			c.attrs.Add(n, operation.Attrs)
		}
	}
	if operation.OpInputs, err = c.inputs(env.Context, v, in, to, device); err != nil {
		return nil, err
	}
	answer, err := to.do(env.Context, Waits(n.Op), &pb.QueueItem{Operation: operation})
	if err != nil {
		return nil, err
	}
	return outputs(answer, n.OutTypes, device, func(i int) handle { return handle{to, operation.Id, int32(i)} })
}

// outputs returns the tensors that an answer gives the shapes of.
func outputs(answer *pb.Outputs, dtypes []dense.DType, device string, name func(int) handle) ([]*Tensor, error) {
	if len(answer.GetShape()) != len(dtypes) {
		return nil, status.Errorf(status.Internal, "%s gave %d outputs, not %d",
			device, len(answer.GetShape()), len(dtypes))
	}
	out := make([]*Tensor, len(dtypes))
	for i, dtype := range dtypes {
		shape, err := wire.Shape(answer.Shape[i])
		if err != nil || !shape.Known() {
			return nil, status.Errorf(status.Internal, "%s gave output %d no proper shape", device, i)
		}
		out[i] = own(name(i), device, dtype, shape.Dims)
	}
	return out, nil
}

func (c *Context) runHere(env *op.Env, n *op.Node, device string, in []*Tensor) ([]*Tensor, error) {
	args, err := c.fetchAll(env.Context, in, device)
	if err != nil {
		return nil, err
	}
	defer release(args)
	var results []dense.Tensor
	switch steps := (exchange{c, int64(c.id)}); {
	case rendezvous.IsSend(n.Op):
		err = steps.Send(rendezvous.KeyOf(n.Attrs), args[0].Retain())
	case rendezvous.IsRecv(n.Op):
		results = make([]dense.Tensor, 1)
		results[0], err = steps.Recv(env.Context, rendezvous.KeyOf(n.Attrs))
		if err == nil && results[0].DType() != n.OutTypes[0] {
			err = status.Invalidf("received a tensor of dtype %s, want %s", results[0].DType(), n.OutTypes[0])
		}
	case collective.Is(n.Op):
		results, err = n.Eval(c.on(env.Context, env, device), args)
	default:
		results, err = n.Eval(env, args)
	}
	if err != nil {
		return nil, status.At(err, n.Op, "", dense.Types(args))
	}
	return locals(results, device), nil
}

// on returns the environment of kernels on a device of this task.
func (c *Context) on(ctx context.Context, env *op.Env, device string) *op.Env {
	own := *env
	own.Context = c.task.collectives.On(ctx, device)
	return &own
}

func locals(values []dense.Tensor, device string) []*Tensor {
	return xslices.Map(values, func(t dense.Tensor) *Tensor { return Local(t, device) })
}
