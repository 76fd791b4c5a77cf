package task

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/cluster/internal/roster"
	"github.com/runnel-ml/runnel/cluster/internal/together"
	"github.com/runnel-ml/runnel/cluster/internal/transport"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
)

// Client is a Context that has its twins made on the other tasks, and keeps them alive.
type Client struct {
	*Context
	ClientOptions

	mu     sync.Mutex // held throughout an update
	viewID uint64
	beat   *time.Timer // nil once closed
}

// ClientOptions configures a Client.
type ClientOptions struct {
	Life     time.Duration // how long a worker keeps a context that it does not hear of
	Patience time.Duration // how long an update waits for a task to come up
	Detached bool          // wait for the other tasks, but do not use their devices
}

// Open returns a client that has only the task's own devices until its first Update.
func (t *Task) Open(o ClientOptions) *Client {
	c := &Client{Context: t.newContext(rand.Uint64()>>1 | 1), ClientOptions: o}
	c.adopt(t.config.Name, nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.beat = time.AfterFunc(o.Life/4, c.heartbeat)
	return c
}

func (c *Client) heartbeat() {
	_ = c.everywhere(func(l *link) error { // the next op on a task that is lost reports it
		_, err := transport.KeepAlive.Call(context.Background(), l.Peer, &pb.ContextRequest{ContextId: c.id})
		return err
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.beat != nil {
		c.beat.Reset(c.Life / 4)
	}
}

// everywhere calls f for every other task at once, and returns all failures.
func (c *Client) everywhere(f func(*link) error) error {
	links := c.view.Load().links
	failures := make(chan error, len(links))
	for _, l := range links {
		go func() { failures <- f(l) }()
	}
	var all error
	for range links {
		all = errors.Join(all, <-failures)
	}
	return all
}

// Check returns an error unless the task of a device answers, and still has the client's context.
func (c *Client) Check(ctx context.Context, task string) error {
	v := c.view.Load()
	device, err := v.Resolve(task, "")
	if err != nil || v.local(device) {
		return err
	}
	_, err = transport.KeepAlive.Call(ctx, v.links[roster.TaskOf(device)].Peer, &pb.ContextRequest{ContextId: c.id})
	return err
}

// joiner is a task during an update.
type joiner struct {
	roster.Member
	link *link
	view uint64 // of its context, if it has one
	has  bool
}

// Update makes cluster the client's cluster. Tasks that were in it, and have not restarted, keep what they hold.
func (c *Client) Update(ctx context.Context, cluster *tfpb.ClusterDef) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.beat == nil {
		return status.Errorf(status.FailedPrecondition, "the client is closed")
	}
	self, joiners := c.task.config.Name, []*joiner{}
	for _, m := range roster.Members(cluster) {
		if m.Name != self {
			joiners = append(joiners, &joiner{Member: m})
		}
	}
	err := together.Run(ctx, len(joiners), func(ctx context.Context, i int) error { return c.find(ctx, joiners[i]) })
	links := map[string]*link{}
	if err == nil && !c.Detached {
		for _, j := range joiners {
			links[j.Name] = j.link
		}
		devices := c.newView(self, links).devices
		c.viewID++
		err = together.Run(ctx, len(joiners), func(ctx context.Context, i int) error {
			return c.tell(ctx, joiners[i], cluster, devices)
		})
	}
	for _, j := range joiners {
		if j.link != nil && j.link != c.linkTo(j.Name) && (err != nil || c.Detached) {
			j.link.Close()
		}
	}
	if err != nil {
		return err
	}
	c.task.meet(cluster)
	c.leave(links)
	return nil
}

// find waits for a task, and learns whether it still has the context.
func (c *Client) find(ctx context.Context, j *joiner) error {
	peer := transport.NewPeer(j.Name, j.Address, c.task.config.Transport)
	j.link = &link{Peer: peer, context: c.id}
	giveUp := time.Now().Add(c.Patience)
	answer, err := transport.GetStatus.Call(ctx, peer, new(pb.Empty))
	for pause := 10 * time.Millisecond; status.CodeOf(err) == status.Unavailable && time.Now().Before(giveUp); {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return errors.Join(err, transport.Stopped(ctx))
		}
		pause = min(2*pause, time.Second/2)
		answer, err = transport.GetStatus.Call(ctx, peer, new(pb.Empty))
	}
	if err != nil || c.Detached {
		return err
	}
	j.link.devices = renamed(answer.DeviceAttributes, j.Name)
	if c.viewID == 0 {
		return nil
	}
	alive, err := transport.KeepAlive.Call(ctx, peer, &pb.ContextRequest{ContextId: c.id})
	j.view, j.has = alive.GetContextViewId(), err == nil
	if old := c.linkTo(j.Name); j.has && old.serves(j.Address, j.link.devices) {
		peer.Close()
		j.link = old
	}
	if status.CodeOf(err) == status.Aborted {
		return nil
	}
	return err
}

func (c *Client) tell(
	ctx context.Context, j *joiner, cluster *tfpb.ClusterDef, devices []*pb.DeviceAttributes,
) (err error) {
	def := serverDef(cluster, j.Member)
	if j.has {
		_, err = transport.UpdateContext.Call(ctx, j.link.Peer, &pb.UpdateContextRequest{
			ServerDef: def, ClusterDeviceAttributes: devices, ContextId: c.id, ContextViewId: j.view + 1,
		})
		return err
	}
	_, err = transport.CreateContext.Call(ctx, j.link.Peer, &pb.CreateContextRequest{
		ServerDef: def, ClusterDeviceAttributes: devices, ContextId: c.id, ContextViewId: c.viewID - 1,
		KeepAliveSecs: int64((c.Life + time.Second - 1) / time.Second),
	})
	return err
}

// serverDef describes a cluster to one of its members. It must name the leader: a TensorFlow worker sets up its
// collectives anew for each context, and without a name it leads a group that no other task joins.
func serverDef(cluster *tfpb.ClusterDef, to roster.Member) *tfpb.ServerDef {
	return &tfpb.ServerDef{
		Cluster: cluster, JobName: to.Job, TaskIndex: to.Index, Protocol: "grpc",
		DefaultSessionConfig: &tfpb.ConfigProto{Experimental: &tfpb.ConfigProto_Experimental{
			CollectiveGroupLeader: roster.Leader(roster.Members(cluster)),
		}},
	}
}

// farewell is how long a task that leaves is given to close its context, which otherwise expires.
const farewell = time.Second

// leave changes to the given links, and closes the contexts of the tasks that they do not lead to.
func (c *Client) leave(links map[string]*link) {
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	_ = c.everywhere(func(l *link) (err error) {
		if next := links[l.Name]; next == nil || next.Address != l.Address {
			_, err = transport.CloseContext.Call(ctx, l.Peer,
				&pb.CloseContextRequest{ContextId: c.id, ContextViewId: c.viewID})
		}
		return err
	})
	c.adopt(c.task.config.Name, links)
}

// Close frees all that the client has left on the other tasks.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.beat != nil {
		c.beat.Stop()
		c.beat = nil
		c.leave(nil)
	}
}

// ShareRendezvous makes later calls of functions use the rendezvous of single ops, so that what one sends another can
// receive.
func (c *Client) ShareRendezvous() { c.shared.Store(int64(c.id)) }

// ResetRendezvous drops what was sent there and not received, and the failure of any function that shared it.
func (c *Client) ResetRendezvous(ctx context.Context) error {
	c.task.tensors.Forget(int64(c.id))
	return c.everywhere(func(l *link) error {
		_, err := l.do(ctx, true, cleanup(int64(c.id)))
		return err
	})
}
