package task

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/cluster/internal/rendezvous"
	"github.com/runnel-ml/runnel/cluster/internal/transport"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

// Tensor is a value anywhere in the cluster: in this process, behind a handle on another task, or packed.
type Tensor struct {
	DType   dense.DType
	Device  string
	Host    dense.Tensor
	Members []*Tensor

	handle  handle
	shape   []int
	owned   bool // whether the handle is ours to free
	cleanup runtime.Cleanup

	mu     sync.Mutex
	copies map[*link]*Tensor
}

// handle names a tensor that another task holds.
type handle struct {
	link *link
	id   int64
	num  int32
}

func (h handle) free() {
	h.link.discard(&pb.QueueItem{HandleToDecref: &pb.RemoteTensorHandle{OpId: h.id, OutputNum: h.num}})
}

// Local returns a Tensor that takes over a reference to t.
func Local(t dense.Tensor, device string) *Tensor {
	return &Tensor{DType: t.DType(), Device: device, Host: t, shape: t.Shape()}
}

// own returns a Tensor that frees a handle when it is freed or collected.
func own(h handle, device string, dtype dense.DType, shape []int) *Tensor {
	t := &Tensor{DType: dtype, Device: device, handle: h, shape: shape, owned: true}
	h.link.count(h.id, 1)
	t.cleanup = runtime.AddCleanup(t, handle.free, h)
	return t
}

// disown leaves t's handle for someone else to free.
func (t *Tensor) disown() {
	if t.cleanup.Stop(); t.owned {
		t.owned = false
		t.handle.link.count(t.handle.id, -1)
	}
}

// Shape returns the dimensions.
func (t *Tensor) Shape() []int { return t.shape }

// Free releases t and its copies, which must not be used again.
func (t *Tensor) Free() {
	if t == nil {
		return
	}
	if (*dense.Pool)(nil).Release(t.Host); t.owned {
		t.owned = false
		t.cleanup.Stop()
		t.handle.free()
	}
	freeAll(t.Members)
	for _, c := range t.copies {
		c.Free()
	}
}

func freeAll(list []*Tensor) {
	for _, t := range list {
		t.Free()
	}
}

// share returns t with references of its own to what is in this process. It does not keep a handle alive.
func (t *Tensor) share() *Tensor {
	s := &Tensor{DType: t.DType, Device: t.Device, Host: t.Host.Retain(), handle: t.handle, shape: t.shape}
	for _, m := range t.Members {
		s.Members = append(s.Members, m.share())
	}
	return s
}

// homes returns the devices that t is tied to, or nil if it can be copied anywhere.
func (t *Tensor) homes() (devices []string) {
	for _, m := range t.Members {
		devices = append(devices, m.Device)
	}
	if devices == nil && t.DType == dense.Resource {
		return []string{t.Device}
	}
	return devices
}

// member returns what an op on a device takes for t.
func (t *Tensor) member(device string) (*Tensor, error) {
	if t.Members == nil {
		return t, nil
	}
	if i := slices.Index(t.homes(), device); i >= 0 {
		return t.Members[i], nil
	}
	return nil, status.Invalidf("a packed input has no component on %s", device)
}

func (t *Tensor) asInput() *pb.Input {
	return &pb.Input{RemoteHandle: &pb.RemoteTensorHandle{
		OpId: t.handle.id, OutputNum: t.handle.num, Device: t.Device, OpDevice: t.Device,
		Dtype: wire.DTypeProto(t.DType),
	}}
}

// check fails if the task that held t has been replaced.
func (t *Tensor) check(v *view) error {
	if l := t.handle.link; l != nil && v.links[l.Name] != l {
		return status.Errorf(status.Aborted, "the tensor was on %s, which has since restarted or left", l.Name)
	}
	return nil
}

// inline is the id of an operation whose outputs come back in its answer.
const inline = -1

// Fetch returns a new reference to t's value in this process.
func (c *Context) Fetch(ctx context.Context, t *Tensor) (dense.Tensor, error) {
	defer runtime.KeepAlive(t)
	if t.Members != nil {
		return dense.Tensor{}, status.Invalidf("a packed tensor has one value on each device")
	}
	if t.Host.Valid() {
		return t.Host.Retain(), nil
	}
	if err := t.check(c.view.Load()); err != nil {
		return dense.Tensor{}, err
	}
	out, err := t.handle.link.operate(ctx, op.Attrs{"T": t.DType},
		&pb.Operation{Id: inline, Name: "Identity", Device: t.Device, OpInputs: []*pb.Input{t.asInput()}})
	if err != nil {
		return dense.Tensor{}, err
	}
	if len(out.Tensor) != 1 || wire.DType(out.Tensor[0].GetDtype()) != t.DType {
		return dense.Tensor{}, status.Errorf(status.Internal, "%s did not answer with one %s",
			t.handle.link.Name, t.DType)
	}
	return decode(out.Tensor[0])
}

// fetchAll returns the inputs of something that runs on a device of this task. The caller releases them.
func (c *Context) fetchAll(ctx context.Context, list []*Tensor, device string) ([]dense.Tensor, error) {
	return xslices.TryMap(list, func(t *Tensor) (dense.Tensor, error) {
		t, err := t.member(device)
		if err != nil {
			return dense.Tensor{}, err
		}
		return c.Fetch(ctx, t)
	})
}

func release(values []dense.Tensor) {
	for _, t := range values {
		(*dense.Pool)(nil).Release(t)
	}
}

// maxInline is the size in bytes up to which a local input travels with each op that uses it, instead of once.
const maxInline = 16 << 10

// inputs returns the inputs of something that runs on a device of another task, and copies there those that need it.
func (c *Context) inputs(ctx context.Context, v *view, list []*Tensor, to *link, device string) ([]*pb.Input, error) {
	return xslices.TryMap(list, func(t *Tensor) (*pb.Input, error) {
		t, err := t.member(device)
		if err == nil {
			err = t.check(v)
		}
		switch {
		case err != nil, t.handle.link == to:
		case t.Host.Valid() && t.Host.Len()*t.DType.Size() <= maxInline:
			encoded, err := encode(t.Host, t.Device)
			return &pb.Input{Tensor: encoded}, err
		default:
			t, err = c.copyTo(ctx, v, t, to, device)
		}
		if err != nil {
			return nil, err
		}
		return t.asInput(), nil
	})
}

// copyTo returns t's copy on another task, which lasts as long as t. Between two tasks it does not pass through this
// one.
func (c *Context) copyTo(ctx context.Context, v *view, t *Tensor, to *link, device string) (_ *Tensor, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.copies[to] != nil {
		return t.copies[to], nil
	}
	id := c.newID()
	if t.Host.Valid() {
		send := &pb.SendTensor{OpId: id, DeviceName: device}
		if send.Tensors, err = encodeAll([]dense.Tensor{t.Host}, t.Device); err == nil {
			_, err = to.do(ctx, false, &pb.QueueItem{SendTensor: send})
		}
	} else {
		key := rendezvous.Key{
			From: t.Device, To: device, Incarnation: v.Incarnation(t.Device), Name: strconv.FormatInt(id, 10),
		}
		send, recv := key.Attrs(), key.Attrs()
		send["T"], recv["tensor_type"] = t.DType, t.DType
		_, err = t.handle.link.operate(ctx, send,
			&pb.Operation{Id: id, Name: "_Send", Device: t.Device, OpInputs: []*pb.Input{t.asInput()}})
		if err == nil {
			_, err = to.operate(ctx, recv, &pb.Operation{Id: id, Name: "_Recv", Device: device})
		}
	}
	if err != nil {
		return nil, err
	}
	if t.copies == nil {
		t.copies = map[*link]*Tensor{}
	}
	t.copies[to] = own(handle{to, id, 0}, device, t.DType, t.shape)
	return t.copies[to], nil
}

// exchange is the rendezvous of one step, across the cluster.
type exchange struct {
	*Context
	step int64
}

// Send implements dataflow.Exchange.
func (e exchange) Send(key rendezvous.Key, t dense.Tensor) error {
	return e.task.tensors.Send(e.step, key.String(), t)
}

// Recv implements dataflow.Exchange.
func (e exchange) Recv(ctx context.Context, key rendezvous.Key) (dense.Tensor, error) {
	v := e.view.Load()
	if v.local(key.From) {
		return e.task.tensors.Recv(ctx, e.step, key.String())
	}
	l, err := v.link(key.From)
	if err != nil {
		return dense.Tensor{}, err
	}
	response, err := transport.RecvTensor.Call(ctx, l.Peer,
		&pb.RecvTensorRequest{StepId: e.step, RendezvousKey: key.String(), RequestId: rand.Int64()})
	if err != nil || response.IsDead {
		return dense.Tensor{}, err
	}
	return decode(response.Tensor)
}

// operate runs an operation with the given attributes.
func (l *link) operate(ctx context.Context, attrs op.Attrs, o *pb.Operation) (_ *pb.Outputs, err error) {
	if o.Attrs, err = encodeAttrs(attrs); err != nil {
		return nil, err
	}
	return l.do(ctx, rendezvous.IsRecv(o.Name), &pb.QueueItem{Operation: o})
}
