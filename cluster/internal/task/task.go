// Package task is one process's share of a cluster.
//
// A Task has devices, and what outlives its clients: named resources, the rendezvous and the collectives. A Context is
// one client's view of the whole cluster, through which ops and functions run anywhere in it. A client makes one with
// Task.Open, and each worker that it reaches makes its own twin, so a function is cut up in the same way whether it is
// called on a client or on a worker.
package task

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/cluster/internal/collective"
	"github.com/runnel-ml/runnel/cluster/internal/rendezvous"
	"github.com/runnel-ml/runnel/cluster/internal/roster"
	"github.com/runnel-ml/runnel/cluster/internal/transport"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op"
)

// Config describes a task.
type Config struct {
	Name      string // such as /job:worker/replica:0/task:0
	CPUs      int
	Serves    bool             // whether other tasks can call it
	Cluster   *tfpb.ClusterDef // for collectives; if nil, that of the latest client
	Transport transport.Options
	Files     op.Files
	Optimize  optimize.Options
}

// Task is one process's share of a cluster.
type Task struct {
	config      Config
	devices     []*pb.DeviceAttributes
	resources   op.Resources
	tensors     rendezvous.Table[dense.Tensor]
	requests    *lru.Cache[int64, struct{}] // recent ids of RecvTensor calls
	collectives *collective.Executor

	mu       sync.Mutex
	leader   string
	peers    map[string]*transport.Peer // for collectives
	sessions map[uint64]*session
}

// nominalMemory is what TensorFlow reports for a CPU device, which has no limit of its own.
const nominalMemory = 256 << 20

// New returns a task that has no clients.
func New(config Config) *Task {
	t := &Task{config: config, leader: config.Name, sessions: map[uint64]*session{}}
	for i := range max(config.CPUs, 1) {
		t.devices = append(t.devices, &pb.DeviceAttributes{
			Name: config.Name + "/device:CPU:" + strconv.Itoa(i), DeviceType: "CPU", MemoryLimit: nominalMemory,
			Incarnation: rand.Uint64() | 1,
		})
	}
	t.requests, _ = lru.New[int64, struct{}](1 << 12) // fails only for a size below one
	t.collectives = collective.NewExecutor(t)
	t.meet(config.Cluster)
	return t
}

// meet sets the tasks that collectives can reach.
func (t *Task) meet(cluster *tfpb.ClusterDef) {
	members := roster.Members(cluster)
	if len(members) == 0 || !t.config.Serves {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	old := t.peers
	t.leader, t.peers = roster.Leader(members), map[string]*transport.Peer{}
	for _, m := range members {
		if p := old[m.Name]; p != nil && p.Address == m.Address {
			t.peers[m.Name] = p
			delete(old, m.Name)
		} else {
			t.peers[m.Name] = transport.NewPeer(m.Name, m.Address, t.config.Transport)
		}
	}
	for _, p := range old {
		p.Close()
	}
}

// Device implements collective.Network.
func (t *Task) Device(name string) *pb.DeviceAttributes {
	if i := slices.IndexFunc(t.devices, func(d *pb.DeviceAttributes) bool { return d.Name == name }); i >= 0 {
		return t.devices[i]
	}
	return nil
}

// Leader implements collective.Network.
func (t *Task) Leader() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.leader
}

// Peer implements collective.Network.
func (t *Task) Peer(name string) (*transport.Peer, error) {
	if name == t.config.Name {
		return nil, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.peers[name] == nil {
		return nil, status.Invalidf("%s is not in the cluster of %s", name, t.config.Name)
	}
	return t.peers[name], nil
}

// Close drops every client's context and every connection.
func (t *Task) Close() {
	t.dropSessions()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.peers {
		p.Close()
	}
}

func (t *Task) dropSessions() {
	t.mu.Lock()
	sessions := slices.Collect(maps.Values(t.sessions))
	t.mu.Unlock()
	for _, s := range sessions {
		s.close()
	}
}

// Server returns a server with the methods that other tasks call. Unless worker is set, it runs nothing for them: it
// only hands out what was sent, and takes part in collectives.
func (t *Task) Server(worker bool) *transport.Server {
	s := transport.NewServer(t.config.Transport)
	transport.Handle(s, transport.GetStatus, func(context.Context, *pb.Empty) (*pb.Devices, error) {
		return &pb.Devices{DeviceAttributes: t.devices}, nil
	})
	transport.Handle(s, transport.RecvTensor, t.recvTensor)
	transport.Handle(s, transport.CompleteGroup, t.collectives.CompleteGroup)
	transport.Handle(s, transport.CompleteInstance, t.collectives.CompleteInstance)
	transport.Handle(s, transport.RecvBuf, t.collectives.RecvBuf)
	if worker {
		transport.Handle(s, transport.CreateContext, t.createContext)
		transport.Handle(s, transport.UpdateContext, inSession(t, (*session).update))
		transport.Handle(s, transport.Enqueue, inSession(t, (*session).enqueue))
		transport.Handle(s, transport.RunComponent, inSession(t, (*session).runComponent))
		transport.Handle(s, transport.KeepAlive, inSession(t, (*session).keepAlive))
		transport.Handle(s, transport.WaitQueueDone, inSession(t, (*session).waitQueueDone))
		transport.Handle(s, transport.CloseContext, t.closeContext)
	}
	return s
}

func (t *Task) recvTensor(ctx context.Context, r *pb.RecvTensorRequest) (*pb.RecvTensorResponse, error) {
	device, incarnation, err := rendezvous.Sender(r.RendezvousKey)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(t.devices, func(d *pb.DeviceAttributes) bool { return d.Incarnation == incarnation }) {
		return nil, status.Errorf(status.Aborted, "%s does not have the incarnation %x: its task has restarted",
			device, incarnation)
	}
	if repeated, _ := t.requests.ContainsOrAdd(r.RequestId, struct{}{}); repeated && r.RequestId != 0 {
		return nil, status.Errorf(status.Aborted, "request %d has come twice", r.RequestId)
	}
	value, err := t.tensors.Recv(ctx, r.StepId, r.RendezvousKey)
	if err != nil {
		return nil, err
	}
	response := &pb.RecvTensorResponse{IsDead: !value.Valid()}
	if response.IsDead {
		value = dense.New(dense.Float32, 0)
	}
	response.Tensor, err = encode(value, device)
	return response, err
}
