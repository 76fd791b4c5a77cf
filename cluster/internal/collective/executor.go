// Package collective runs all-reduce, broadcast and gather among devices, with TensorFlow's algorithms and keys so that
// its tasks can take part. It defines the Collective ops.
package collective

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/cluster/internal/rendezvous"
	"github.com/runnel-ml/runnel/cluster/internal/roster"
	"github.com/runnel-ml/runnel/cluster/internal/transport"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// The kinds of collective, numbered as on the wire.
const (
	kindReduce = iota
	kindBroadcast
	kindGather
)

// formingLimit is how long a member waits for the others to join its group. Until they have, nobody knows which tasks
// to probe.
const formingLimit = 5 * time.Minute

// watchAfter is how long a member waits for the leader before it connects to all the others, to see that they live.
const watchAfter = time.Second

// Network is what an Executor needs of its task.
type Network interface {
	// Device returns the attributes of a device of this task, or nil.
	Device(name string) *pb.DeviceAttributes
	// Peer returns the way to a task, which is nil for this one.
	Peer(task string) (*transport.Peer, error)
	// Leader returns the task that forms groups.
	Leader() string
}

// Executor is one task's share of all collectives.
type Executor struct {
	Leader
	network Network
	offers  rendezvous.Table[*offer]
	groups  *lru.Cache[seat, *membership] // by a seat without its instance
	failed  *lru.Cache[int64, struct{}]   // the steps of the instances that were aborted
}

// membership is what a device has heard from the leader about a group.
type membership struct {
	members   []*pb.DeviceAttributes
	instances *lru.Cache[int32, *heard]
	asked     atomic.Int64 // how often it has asked about an instance
}

type heard struct {
	first  *pb.CompleteInstanceRequest
	source int
	when   int64 // as membership.asked counts
}

// A member remembers a quarter of what a leader does. The source of a broadcast also tells the leader again after that
// many other questions, so whenever it does not, the leader still knows and can answer a member that has forgotten.
const memberGroups, memberInstances = keptGroups / 4, keptInstances / 4

// seat is a device's place in a collective.
type seat struct {
	device          string
	group, instance int32
}

// step returns the id under which an instance's chunks are kept, so that they can be aborted together.
func (s seat) step() int64 { return int64(s.group)<<32 | int64(uint32(s.instance)) }

// offer is a chunk that waits to be pulled. It holds a reference to the tensor.
type offer struct {
	chunk dense.Tensor
	taken chan struct{}
}

// NewExecutor returns an executor that is in no group yet.
func NewExecutor(n Network) *Executor {
	e := &Executor{network: n, groups: newTable[seat, *membership](memberGroups, nil)}
	e.Leader.groups = newTable[int32, *forming](keptGroups, nil)
	e.failed = newTable(keptInstances, func(step int64, _ struct{}) { e.offers.Forget(step) })
	return e
}

// Rejoin makes the task's devices ask the leader again before their next collectives. That is harmless if the leader
// still knows the answers. Instances that failed may then be run again.
func (e *Executor) Rejoin() {
	e.groups.Purge()
	e.failed.Purge()
}

type placeKey struct{}

type place struct {
	executor *Executor
	device   string
}

// On returns a context under which collective kernels act for a device of the task.
func (e *Executor) On(ctx context.Context, device string) context.Context {
	return context.WithValue(ctx, placeKey{}, place{e, device})
}

// RecvBuf answers a pull.
func (e *Executor) RecvBuf(ctx context.Context, r *pb.RecvBufRequest) (*transport.Chunk, error) {
	if d := e.network.Device(r.SrcDevice); d == nil || d.Incarnation != r.SrcIncarnation {
		return nil, status.Errorf(status.Aborted, "%q is not the device that joined the group: its task has restarted",
			r.SrcDevice)
	}
	var keys [2]int32
	rest := r.BufRendezvousKey
	for i := range keys {
		var field string
		field, rest, _ = strings.Cut(rest, ":")
		n, err := strconv.ParseInt(field, 10, 32)
		if keys[i] = int32(n); err != nil {
			return nil, status.Invalidf("%q is not the key of a collective's chunk", r.BufRendezvousKey)
		}
	}
	o, err := e.offers.Recv(ctx, seat{group: keys[0], instance: keys[1]}.step(), r.BufRendezvousKey)
	if err != nil {
		return nil, err
	}
	close(o.taken)
	if size := len(o.chunk.Bytes()); int64(size) != r.NumBytes {
		return nil, status.Invalidf("chunk %s has %d bytes, not %d", r.BufRendezvousKey, size, r.NumBytes)
	}
	return &transport.Chunk{Data: o.chunk.Bytes(), Sent: func() { (*dense.Pool)(nil).Release(o.chunk) }}, nil
}

// run is one device's part in one execution of a collective.
type run struct {
	*Executor
	seat
	ctx     context.Context
	members []*pb.DeviceAttributes
	rank    int
	source  int // of a broadcast
}

// execute resolves the instance that r describes and calls body. A failure aborts the instance on this task until
// Rejoin, which is what releases the members that wait for it.
func (p place) execute(ctx context.Context, r *pb.CompleteInstanceRequest, body func(*run) error) error {
	e := p.executor
	r.Device, r.DeviceType = p.device, "CPU"
	x := &run{Executor: e, seat: seat{p.device, r.GroupKey, r.InstanceKey}, ctx: ctx}
	err := x.resolve(r)
	if err == nil {
		err = body(x)
	}
	if err != nil {
		e.offers.Abort(x.step(), fmt.Errorf("the collective failed on %s: %w", p.device, err))
		e.failed.Add(x.step(), struct{}{})
		e.groups.Remove(seat{device: p.device, group: r.GroupKey}) // a member may come back with a new incarnation
	}
	return err
}

// ask calls a method of the leader, which may be this task.
func ask[Request, Response any](
	ctx context.Context, x *run, m transport.Method[Request, Response], local transport.Handler[Request, Response],
	r *Request,
) (*Response, error) {
	leader, err := x.network.Peer(x.network.Leader())
	switch {
	case err != nil:
		return nil, err
	case leader == nil:
		return local(ctx, r)
	}
	return m.Call(ctx, leader, r)
}

// whileMembersLive returns a context that ends if the task of any member is lost. The receiver of a new broadcast waits
// for a source that it does not know yet, so it cannot watch only that one.
func (x *run) whileMembersLive() (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(x.ctx)
	watch := time.AfterFunc(watchAfter, func() {
		for _, ranks := range byTask(x.members) {
			if peer, err := x.peer(ranks[0]); err == nil && peer != nil {
				go func() { cancel(peer.Await(ctx, nil)) }()
			}
		}
	})
	return ctx, func() { watch.Stop(); cancel(nil) }
}

func (x *run) resolve(r *pb.CompleteInstanceRequest) error {
	inGroup := seat{device: x.device, group: x.group}
	group, known := x.groups.Get(inGroup)
	if !known {
		ctx, cancel := context.WithTimeoutCause(x.ctx, formingLimit, status.Errorf(status.Unavailable,
			"the other members of group %d did not come within %s", x.group, formingLimit))
		defer cancel()
		answer, err := ask(ctx, x, transport.CompleteGroup, x.CompleteGroup, &pb.CompleteGroupRequest{
			GroupKey: r.GroupKey, GroupSize: r.GroupSize, DeviceType: r.DeviceType, CollectiveType: r.Type,
			DeviceAttributes: x.network.Device(x.device),
		})
		if err != nil {
			return err
		}
		group = &membership{members: answer.DeviceAttributes, instances: newTable[int32, *heard](memberInstances, nil)}
		x.groups.Add(inGroup, group)
	}
	x.members = group.members
	if x.rank = rankOf(x.members, x.device); x.rank < 0 || len(x.members) != int(r.GroupSize) {
		return status.Invalidf("group %d has %d devices, not %d with %s",
			x.group, len(x.members), r.GroupSize, x.device)
	}
	a, known := group.instances.Get(x.instance)
	if !known || r.IsSource && group.asked.Load()-a.when > memberInstances {
		ctx, stop := x.whileMembersLive()
		answer, err := ask(ctx, x, transport.CompleteInstance, x.CompleteInstance, r)
		stop()
		if err != nil {
			return err
		}
		a = &heard{r, int(answer.SourceRank), group.asked.Add(1)}
		group.instances.Add(x.instance, a)
	}
	x.source = a.source
	if r.Type == kindBroadcast && (x.source < 0 || x.source >= len(x.members) || r.IsSource != (x.source == x.rank)) {
		return status.Invalidf("the source of broadcast %d is rank %d, and cannot change", x.instance, x.source)
	}
	return sameInstance(a.first, r)
}

// key names a transfer. The two zeros are the frame and iteration.
func (x *run) key(a, b, c int) string {
	return fmt.Sprintf("%d:%d:0:0:%d:%d:%d", x.group, x.instance, a, b, c)
}

func (x *run) peer(rank int) (*transport.Peer, error) {
	return x.network.Peer(roster.TaskOf(x.members[rank].GetName()))
}

// give offers a chunk to a member, and waits until that has asked for it.
func (x *run) give(to int, key string, chunk dense.Tensor) error {
	o := &offer{chunk.Retain(), make(chan struct{})}
	peer, err := x.peer(to)
	if err == nil {
		err = x.offers.Send(x.step(), key, o)
	}
	switch {
	case err != nil:
		return err
	case peer == nil:
		return await(x.ctx, o.taken)
	}
	return peer.Await(x.ctx, o.taken)
}

// pull fills a chunk from a member.
func (x *run) pull(from int, key string, chunk dense.Tensor) error {
	request := &pb.RecvBufRequest{
		BufRendezvousKey: key, NumBytes: int64(len(chunk.Bytes())), RequestId: rand.Int64(),
		SrcDevice: x.members[from].GetName(), SrcIncarnation: x.members[from].GetIncarnation(), DstDevice: x.device,
	}
	peer, err := x.peer(from)
	if err != nil {
		return err
	}
	if peer != nil {
		return transport.RecvBuf.Into(x.ctx, peer, request, &transport.Chunk{Data: chunk.Bytes()})
	}
	answer, err := x.RecvBuf(x.ctx, request)
	if err == nil {
		copy(chunk.Bytes(), answer.Data)
		answer.Sent()
	}
	return err
}
