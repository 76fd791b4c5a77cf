package collective

import (
	"context"
	"slices"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/protobuf/proto"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/cluster/internal/roster"
	"github.com/runnel-ml/runnel/cluster/internal/transport"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/wire"
)

// What a leader remembers: the groups, and the instances of each, that it was last asked about.
const keptGroups, keptInstances = 1 << 12, 1 << 14

func newTable[K comparable, V any](size int, dropped func(K, V)) *lru.Cache[K, V] {
	table, _ := lru.NewWithEvict(size, dropped) // fails only for a size below one
	return table
}

// Leader forms groups and checks that their members agree. Only one task's is used.
type Leader struct {
	mu     sync.Mutex
	groups *lru.Cache[int32, *forming]
}

type forming struct {
	size      int
	members   []*pb.DeviceAttributes // in the order of their ranks
	complete  chan struct{}
	instances *lru.Cache[int32, *agreement]
}

type agreement struct {
	first   *pb.CompleteInstanceRequest
	source  int32
	settled chan struct{} // closed once the source of a broadcast is known
}

// abandon releases the members that wait for the source of a broadcast that the leader forgets. They then fail.
func abandon(_ int32, a *agreement) {
	if a.source < 0 {
		close(a.settled)
	}
}

func await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return transport.Stopped(ctx)
	}
}

// CompleteGroup adds a device to a group, and answers when the group is full. A device that has restarted keeps its
// place.
func (l *Leader) CompleteGroup(ctx context.Context, r *pb.CompleteGroupRequest) (*pb.CompleteGroupResponse, error) {
	g, err := l.join(r)
	if err == nil {
		err = await(ctx, g.complete)
	}
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return &pb.CompleteGroupResponse{
		GroupKey: r.GroupKey, GroupSize: r.GroupSize, DeviceType: r.DeviceType,
		NumTasks: int32(len(byTask(g.members))), DeviceAttributes: slices.Clone(g.members),
	}, nil
}

func (l *Leader) join(r *pb.CompleteGroupRequest) (*forming, error) {
	device := r.GetDeviceAttributes()
	if r.GroupSize < 1 || device.GetName() == "" {
		return nil, status.Invalidf("group %d needs a positive size and a device, not %d and %q",
			r.GroupKey, r.GroupSize, device.GetName())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	g, ok := l.groups.Get(r.GroupKey)
	if !ok {
		g = &forming{size: int(r.GroupSize), complete: make(chan struct{}), instances: newTable(keptInstances, abandon)}
		l.groups.Add(r.GroupKey, g)
	}
	at, known := slices.BinarySearchFunc(g.members, device, func(a, b *pb.DeviceAttributes) int {
		return roster.Compare(a.Name, b.Name)
	})
	switch {
	case g.size != int(r.GroupSize):
		return nil, status.Invalidf("group %d has the size %d, but %s gives %d",
			r.GroupKey, g.size, device.Name, r.GroupSize)
	case known:
		g.members[at] = device
	case len(g.members) == g.size:
		return nil, status.Invalidf("group %d already has its %d devices, and %s is not one",
			r.GroupKey, g.size, device.Name)
	default:
		if g.members = slices.Insert(g.members, at, device); len(g.members) == g.size {
			close(g.complete)
		}
	}
	return g, nil
}

// CompleteInstance checks a member's view of one collective against the first. For a broadcast it waits for the source.
func (l *Leader) CompleteInstance(
	ctx context.Context, r *pb.CompleteInstanceRequest,
) (*pb.CompleteInstanceResponse, error) {
	a, err := l.agree(r)
	if err == nil && r.Type == kindBroadcast {
		err = await(ctx, a.settled)
	}
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return &pb.CompleteInstanceResponse{InstanceKey: r.InstanceKey, SourceRank: a.source}, nil
}

func (l *Leader) agree(r *pb.CompleteInstanceRequest) (*agreement, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	g, ok := l.groups.Get(r.GroupKey)
	if !ok || len(g.members) < g.size || rankOf(g.members, r.Device) < 0 {
		return nil, status.Invalidf("%q is not in a complete group %d", r.Device, r.GroupKey)
	}
	a, ok := g.instances.Get(r.InstanceKey)
	if !ok {
		a = &agreement{first: r, source: -1, settled: make(chan struct{})}
		g.instances.Add(r.InstanceKey, a)
	}
	if err := sameInstance(a.first, r); err != nil {
		return nil, err
	}
	switch rank := int32(rankOf(g.members, r.Device)); {
	case !r.IsSource || a.source == rank:
	case a.source >= 0:
		return nil, status.Invalidf("broadcast %d has two sources, %s and %s",
			r.InstanceKey, g.members[a.source].Name, r.Device)
	default:
		a.source = rank
		close(a.settled)
	}
	return a, nil
}

func sameInstance(first, r *pb.CompleteInstanceRequest) error {
	if first.Type == r.Type && first.DataType == r.DataType && proto.Equal(first.Shape, r.Shape) {
		return nil
	}
	was, _ := wire.Shape(first.Shape)
	is, _ := wire.Shape(r.Shape)
	return status.Invalidf("instance %d of group %d is a %s of %s%s on %s, but a %s of %s%s on %s",
		r.InstanceKey, r.GroupKey, first.Name, wire.DType(first.DataType), was, first.Device,
		r.Name, wire.DType(r.DataType), is, r.Device)
}

func rankOf(members []*pb.DeviceAttributes, device string) int {
	return slices.IndexFunc(members, func(d *pb.DeviceAttributes) bool { return d.GetName() == device })
}

// byTask returns the ranks of each task's devices, which are adjacent.
func byTask(members []*pb.DeviceAttributes) (tasks [][]int) {
	for rank, d := range members {
		if rank == 0 || roster.TaskOf(d.GetName()) != roster.TaskOf(members[rank-1].GetName()) {
			tasks = append(tasks, nil)
		}
		tasks[len(tasks)-1] = append(tasks[len(tasks)-1], rank)
	}
	return tasks
}
