package task

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/cluster/internal/remapped"
	"github.com/runnel-ml/runnel/cluster/internal/transport"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

func (s *session) enqueue(ctx context.Context, r *pb.EnqueueRequest) (*pb.EnqueueResponse, error) {
	response := &pb.EnqueueResponse{QueueResponse: make([]*pb.Outputs, len(r.Queue))}
	for i, item := range r.Queue {
		answer := new(pb.Outputs)
		var err error
		switch {
		case item.Operation != nil:
			answer, err = s.operate(ctx, item.Operation)
		case item.HandleToDecref != nil:
			err = s.decref(item.HandleToDecref)
		case item.SendTensor != nil:
			err = s.receive(item.SendTensor)
		case item.SendPackedHandle != nil:
			err = s.pack(item.SendPackedHandle)
		case item.RegisterFunction != nil:
			err = s.library.add(item.RegisterFunction)
		case item.RemoveFunction != nil:
			s.library.remove(item.RemoveFunction.FunctionName)
		case item.CleanupFunction != nil:
			s.track(item.CleanupFunction.StepId, false)
			s.task.tensors.Forget(item.CleanupFunction.StepId)
		case item.SyncRemoteExecutorForStream == nil:
			err = status.Invalidf("item %d of the queue is of no known kind", i)
		}
		if err != nil {
			return nil, err
		}
		response.QueueResponse[i] = answer
	}
	return response, nil
}

func (s *session) track(step int64, open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.steps[step] = true; !open {
		delete(s.steps, step)
	}
}

// device returns the full name of the device of this task that a request means.
func (s *session) device(request string) (string, error) {
	v := s.view.Load()
	device, err := v.Resolve(request, v.devices[0].Name)
	if err == nil && !v.local(device) {
		err = status.Invalidf("%s is not a device of %s", device, v.self)
	}
	return device, err
}

func (s *session) receive(r *pb.SendTensor) error {
	device, err := s.device(r.DeviceName)
	for i := 0; i < len(r.Tensors) && err == nil; i++ {
		var t dense.Tensor
		if t, err = decode(r.Tensors[i]); err == nil {
			s.store(name{r.OpId, int32(i)}, Local(t, device))
		}
	}
	return err
}

func (s *session) pack(r *pb.SendPackedHandle) error {
	packed := &Tensor{Device: r.DeviceName}
	for _, member := range r.Handles {
		local := member.GetLocalHandle()
		t, err := s.input(&pb.Input{RemoteHandle: member.GetRemoteHandle(), Tensor: local.GetTensor()},
			local.GetDevice())
		if err != nil {
			return err
		}
		packed.DType, packed.Members = t.DType, append(packed.Members, t)
	}
	if len(packed.Members) == 0 ||
		slices.ContainsFunc(packed.Members, func(t *Tensor) bool {
			return t.DType != packed.DType || t.Members != nil
		}) {
		return status.Invalidf("a packed handle needs members that are of one dtype and not packed")
	}
	s.store(name{r.OpId, 0}, packed)
	return nil
}

// input returns a tensor for the caller to free. One that comes with the request is taken to be on the given device.
func (s *session) input(in *pb.Input, device string) (*Tensor, error) {
	h := in.GetRemoteHandle()
	if h == nil {
		t, err := decode(in.GetTensor())
		return Local(t, device), err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	n, dtype := name{h.OpId, h.OutputNum}, wire.DType(h.Dtype)
	if t := s.handles[n]; t != nil {
		return t.share(), nil
	}
	l, err := s.view.Load().link(h.Device)
	if err != nil || !dtype.Valid() || s.handles == nil {
		return nil, noHandle(h)
	}
	if dtype == dense.Resource { // TensorFlow's client frees its handle here too
		s.handles[n] = nil
	}
	return &Tensor{DType: dtype, Device: h.Device, handle: handle{l, h.OpId, h.OutputNum}}, nil
}

// begin returns the device and the inputs of an operation. The caller frees those.
func (s *session) begin(o *pb.Operation) (device string, in []*Tensor, err error) {
	if device, err = s.device(o.GetDevice()); err != nil {
		return "", nil, err
	}
	in, err = xslices.TryMap(o.GetOpInputs(), func(in *pb.Input) (*Tensor, error) { return s.input(in, device) })
	return device, in, err
}

func (s *session) env(ctx context.Context) *op.Env {
	return &op.Env{Context: ctx, Resources: &s.task.resources, Files: s.task.config.Files}
}

func (s *session) operate(ctx context.Context, o *pb.Operation) (*pb.Outputs, error) {
	device, in, err := s.begin(o)
	if err != nil {
		return nil, err
	}
	defer freeAll(in)
	key := operationKey(o, in)
	var n *op.Node
	if !o.IsFunction && !s.library.has(o.Name) {
		if n, err = s.bind(o, key, in); err != nil {
			return nil, status.At(err, o.Name, "", "")
		}
	}
	if n != nil && !n.Calls() {
		out, err := s.runHere(s.env(ctx), n, device, in)
		if err != nil {
			return nil, err
		}
		return s.answer(ctx, o.Id, nil, out)
	}
	f, err := s.library.instance(o, key, n, s.task.config.Optimize)
	if err != nil {
		return nil, err
	}
	id := o.Id
	if id == inline {
		id = s.newID()
	}
	out, err := s.call(s.env(ctx), &f.Function, device, in, id)
	if err != nil {
		return nil, err
	}
	devices := make([]string, len(out))
	for i, t := range out {
		if t.Device != device {
			devices[i] = t.Device
		}
	}
	answer, err := s.answer(ctx, o.Id, nil, out)
	if err == nil {
		answer.Device = devices
	}
	return answer, err
}

// operationKey returns what is equal for two operations only if they bind alike.
func operationKey(o *pb.Operation, in []*Tensor) string {
	key := append(make([]byte, 0, 256), o.Name...)
	key = binary.AppendUvarint(append(key, 0), uint64(len(in)))
	for _, t := range in {
		key = append(key, byte(t.DType))
	}
	slices.SortFunc(o.Attrs, func(a, b *pb.Attr) int { return strings.Compare(a.GetName(), b.GetName()) })
	for _, a := range o.Attrs {
		key = append(append(key, a.GetName()...), 0)
		key = append(binary.AppendUvarint(key, uint64(len(a.GetValue()))), a.GetValue()...)
	}
	return string(key)
}

// maxCachedKey keeps ops with large constants among their attributes out of the cache.
const maxCachedKey = 4 << 10

func (s *session) bind(o *pb.Operation, key string, in []*Tensor) (*op.Node, error) {
	if n, ok := s.bound.Get(key); ok {
		return n, nil
	}
	attrs, err := decodeAttrs(o.Attrs)
	if err != nil {
		return nil, err
	}
	dtypes := xslices.Map(in, func(t *Tensor) dense.DType { return t.DType })
	n, err := op.Bind(remapped.Name(o.Name), attrs, dtypes)
	// A transfer names its tensor, so it never comes again, and would only push out ops that do.
	if err == nil && len(key) <= maxCachedKey && !graph.NodeOf("", n).Transfers() {
		s.bound.Add(key, n)
	}
	return n, err
}

// answer keeps output i under the handle (id, numbers[i]), or (id, i) without numbers, and describes the outputs.
func (s *session) answer(ctx context.Context, id int64, numbers []int32, out []*Tensor) (*pb.Outputs, error) {
	answer := new(pb.Outputs)
	if id == inline {
		defer freeAll(out)
		values, err := s.fetchAll(ctx, out, "") // left to the collector, since the answer shares their memory
		if err == nil {
			answer.Tensor, err = encodeAll(values, s.view.Load().self)
		}
		return answer, err
	}
	if ctx.Err() != nil { // the client has given up, and so would never free them
		freeAll(out)
		return nil, transport.Stopped(ctx)
	}
	for i, t := range out {
		answer.Shape = append(answer.Shape, wire.ShapeProto(op.Dims(t.shape...)))
		switch {
		case !t.Host.Valid():
			t.disown()
		case numbers != nil:
			s.store(name{id, numbers[i]}, t)
		default:
			s.store(name{id, int32(i)}, t)
		}
	}
	return answer, nil
}

func (s *session) runComponent(ctx context.Context, r *pb.RunComponentFunctionRequest) (_ *pb.Outputs, err error) {
	o := r.GetOperation()
	if o == nil {
		return nil, status.Invalidf("the request has no operation")
	}
	defer func() {
		if err != nil {
			s.track(o.FuncStepId, true)
			s.task.tensors.Abort(o.FuncStepId, err)
		}
	}()
	device, in, err := s.begin(o)
	if err != nil {
		return nil, err
	}
	defer freeAll(in)
	f, err := s.library.instance(o, operationKey(o, in), nil, s.task.config.Optimize)
	if err != nil {
		return nil, err
	}
	if len(r.OutputNum) != len(f.Graph.Outputs) {
		return nil, status.Invalidf("function %q has %d outputs, not %d",
			o.Name, len(f.Graph.Outputs), len(r.OutputNum))
	}
	program, err := f.asComponent()
	if err != nil {
		return nil, err
	}
	if program.Waits() {
		s.track(o.FuncStepId, true)
	}
	out, err := s.runLocal(ctx, s.env(ctx), program, device, o.FuncStepId, in, len(r.OutputNum))
	if err != nil {
		return nil, err
	}
	return s.answer(ctx, o.Id, r.OutputNum, out)
}
