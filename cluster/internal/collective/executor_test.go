package collective

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/cluster/internal/transport"
)

// alone is a task that has every device.
type alone struct{}

func (alone) Device(name string) *pb.DeviceAttributes { return &pb.DeviceAttributes{Name: name} }
func (alone) Peer(string) (*transport.Peer, error)    { return nil, nil }
func (alone) Leader() string                          { return "" }

var devices = []string{"/job:a/replica:0/task:0/device:CPU:0", "/job:a/replica:0/task:0/device:CPU:1"}

func TestKeysAreNotKeptForLife(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	e := NewExecutor(alone{})
	broadcast := func(key int32) {
		var members sync.WaitGroup
		for rank, device := range devices {
			members.Go(func() {
				r := &pb.CompleteInstanceRequest{Type: kindBroadcast, GroupSize: 2, InstanceKey: key, IsSource: rank == 1}
				source := -1
				if err := (place{e, device}).execute(ctx, r, func(x *run) error { source = x.source; return nil }); source != 1 {
					t.Errorf("key %d has the source %d, and %v", key, source, err)
				}
			})
		}
		members.Wait()
	}
	for key := int32(2); key < keptInstances+100 && !t.Failed(); key++ {
		if broadcast(key); key%1000 == 2 {
			broadcast(1)
		}
	}
	group, _ := e.Leader.groups.Get(0)
	receiver, _ := e.groups.Get(seat{device: devices[0]})
	if group.instances.Len() > keptInstances || receiver.instances.Len() > memberInstances {
		t.Errorf("the leader has %d keys, and a member %d", group.instances.Len(), receiver.instances.Len())
	}
	receiver.instances.Purge()
	broadcast(1) // which the source has used all along
	broadcast(2) // which all have forgotten

	for key := range int32(keptInstances + 100) {
		r := &pb.CompleteInstanceRequest{GroupSize: 1, GroupKey: key + 1}
		_ = place{e, devices[0]}.execute(ctx, r, func(*run) error { return errors.ErrUnsupported })
	}
	if e.Leader.groups.Len() > keptGroups || e.failed.Len() > keptInstances {
		t.Errorf("%d groups and %d failures are kept", e.Leader.groups.Len(), e.failed.Len())
	}
}
