package task

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/cluster/internal/roster"
	"github.com/runnel-ml/runnel/cluster/internal/transport"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/device"
)

// view is the cluster as a context sees it between two updates. It is immutable.
type view struct {
	self    string // this task
	serves  bool
	devices []*pb.DeviceAttributes // this task's first
	named   map[string]*pb.DeviceAttributes
	links   map[string]*link // to the other tasks
}

// newView returns the view of a context with the given links. Devices of other tasks than theirs are left out.
func (c *Context) newView(self string, links map[string]*link) *view {
	v := &view{self: self, serves: c.task.config.Serves, links: links, named: map[string]*pb.DeviceAttributes{}}
	for _, l := range links {
		v.devices = append(v.devices, l.devices...)
	}
	slices.SortFunc(v.devices, func(a, b *pb.DeviceAttributes) int { return roster.Compare(a.Name, b.Name) })
	v.devices = append(renamed(c.task.devices, self), v.devices...)
	for _, d := range v.devices {
		v.named[d.Name] = d
	}
	return v
}

// renamed returns devices as those of the named task. A client may know a task by another name than its own.
func renamed(devices []*pb.DeviceAttributes, task string) (copies []*pb.DeviceAttributes) {
	for _, d := range devices {
		copies = append(copies, &pb.DeviceAttributes{
			Name:       task + strings.TrimPrefix(d.GetName(), roster.TaskOf(d.GetName())),
			DeviceType: d.GetDeviceType(), MemoryLimit: d.GetMemoryLimit(), Incarnation: d.GetIncarnation(),
		})
	}
	return copies
}

// Resolve implements partition.Cluster.
func (v *view) Resolve(request, base string) (string, error) {
	if v.named[request] != nil {
		return request, nil
	}
	want, err := device.Parse(request)
	if err != nil {
		return "", err
	}
	if want.Job == device.Host.Job && v.links[roster.Task(want.Job, 0)] == nil { // as named before the task joined
		self, _ := device.Parse(v.self)
		want.Job, want.Task = self.Job, self.Task
	}
	near, _ := device.Parse(base)
	for _, pattern := range []device.Name{want.Over(near), want.Over(device.Name{Job: near.Job, Task: near.Task}),
		want} {
		for _, d := range v.devices {
			if name, err := device.Parse(d.Name); err == nil && pattern.Matches(name) {
				return d.Name, nil
			}
		}
	}
	return "", status.Invalidf("no device of the cluster matches %s", request)
}

// Incarnation implements partition.Cluster.
func (v *view) Incarnation(device string) uint64 { return v.named[device].GetIncarnation() }

// Reaches implements partition.Cluster.
func (v *view) Reaches(to, from string) bool { return v.serves || v.local(to) || !v.local(from) }

func (v *view) local(device string) bool { return roster.TaskOf(device) == v.self }

// link returns the way to the task of another's device.
func (v *view) link(device string) (*link, error) {
	if l := v.links[roster.TaskOf(device)]; l != nil {
		return l, nil
	}
	return nil, status.Errorf(status.Unavailable, "the task of %q is not in the cluster", device)
}

// link is the way to a context's twin on one other task. A task that restarts gets a new one.
type link struct {
	*transport.Peer
	context uint64
	devices []*pb.DeviceAttributes

	mu      sync.Mutex
	garbage []*pb.QueueItem
	handles map[int64]int // by op id
}

// serves reports whether l leads to the very process that has the given devices.
func (l *link) serves(address string, devices []*pb.DeviceAttributes) bool {
	return l != nil && l.Address == address &&
		slices.EqualFunc(l.devices, devices, func(a, b *pb.DeviceAttributes) bool {
			return a.Incarnation == b.Incarnation
		})
}

// do runs items, and returns the answer to the last. Those that may wait for other tasks go by a call of their own,
// since TensorFlow serves all streams from one thread.
func (l *link) do(ctx context.Context, waits bool, items ...*pb.QueueItem) (_ *pb.Outputs, err error) {
	request := &pb.EnqueueRequest{ContextId: l.context, Queue: items}
	var response *pb.EnqueueResponse
	if waits {
		response, err = transport.Enqueue.Call(ctx, l.Peer, request)
	} else {
		response, err = l.Queue(ctx, request)
	}
	if err != nil {
		return nil, err
	}
	if len(response.QueueResponse) != len(items) {
		return nil, status.Errorf(status.Internal, "%s gave %d answers to %d items",
			l.Name, len(response.QueueResponse), len(items))
	}
	return response.QueueResponse[len(items)-1], nil
}

// garbageDelay is how long items that only free something are gathered for one request.
const garbageDelay = 5 * time.Millisecond

// discard sends an item that frees something, soon.
func (l *link) discard(item *pb.QueueItem) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.garbage = append(l.garbage, item); len(l.garbage) > 1 {
		return
	}
	time.AfterFunc(garbageDelay, func() {
		l.mu.Lock()
		items := l.garbage
		l.garbage = nil
		l.mu.Unlock()
		_, _ = l.do(context.Background(), true, items...) // what is not freed now goes with the context
		for _, item := range items {
			if h := item.HandleToDecref; h != nil {
				l.count(h.OpId, -1)
			}
		}
	})
}

// count changes the number of handles that the task holds for an op, and returns it.
func (l *link) count(id int64, change int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.handles == nil {
		l.handles = map[int64]int{}
	}
	n := l.handles[id] + change
	if l.handles[id] = n; n == 0 {
		delete(l.handles, id)
	}
	return n
}
