package task

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/cluster/internal/roster"
	"github.com/runnel-ml/runnel/cluster/internal/transport"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op"
)

// session is a worker's twin of a client's Context, with the handles and functions that the client has left there.
type session struct {
	*Context
	library library
	bound   *lru.Cache[string, *op.Node]
	life    time.Duration // how long it lasts unused; 0 for ever

	mu      sync.Mutex
	viewID  uint64
	handles map[name]*Tensor // nil once closed; a nil Tensor marks another task's resource that was used here
	steps   map[int64]bool   // those of component functions, until they are cleaned up
	calls   int
	used    time.Time
	expiry  *time.Timer
}

// name is a handle within a session.
type name struct {
	id  int64
	num int32
}

func (t *Task) createContext(_ context.Context, r *pb.CreateContextRequest) (*pb.CreateContextResponse, error) {
	if r.GetServerDef().GetJobName() == "" {
		return nil, status.Invalidf("a context needs a server_def with a job_name")
	}
	if r.ClearExistingContexts {
		t.dropSessions()
	}
	const century = 100 * 365 * 24 * 3600
	bound, _ := lru.New[string, *op.Node](cachedOps) // fails only for a size below one
	s := &session{
		Context: t.newContext(r.ContextId), bound: bound,
		life:   time.Duration(min(max(r.KeepAliveSecs, 0), century)) * time.Second,
		viewID: r.ContextViewId, handles: map[name]*Tensor{}, steps: map[int64]bool{}, used: time.Now(),
	}
	s.twin = true
	s.lastID.Store(rand.Int64N(workerIDs))
	s.see(r.ServerDef, r.ClusterDeviceAttributes)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.sessions[r.ContextId] != nil {
		return nil, status.Invalidf("there is already a context %x", r.ContextId)
	}
	t.collectives.Rejoin() // a TensorFlow leader starts each context with no groups, and would wait for this task
	if t.sessions[r.ContextId] = s; s.life > 0 {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.expiry = time.AfterFunc(s.life, s.expire)
	}
	return &pb.CreateContextResponse{DeviceAttributes: s.view.Load().devices[:len(t.devices)]}, nil
}

// see takes a client's word for what the cluster is.
func (s *session) see(def *tfpb.ServerDef, devices []*pb.DeviceAttributes) {
	self, links := roster.Task(def.JobName, int(def.TaskIndex)), map[string]*link{}
	byTask := map[string][]*pb.DeviceAttributes{}
	for _, d := range devices {
		byTask[roster.TaskOf(d.GetName())] = append(byTask[roster.TaskOf(d.GetName())], d)
	}
	options := s.task.config.Transport
	options.Unary = true // TensorFlow's one thread for streams may be running the function that waits for us
	for _, m := range roster.Members(def.Cluster) {
		if l := s.linkTo(m.Name); l.serves(m.Address, byTask[m.Name]) {
			links[m.Name] = l
		} else if m.Name != self {
			links[m.Name] = &link{Peer: transport.NewPeer(m.Name, m.Address, options), context: s.id,
				devices: byTask[m.Name]}
		}
	}
	if s.adopt(self, links); s.task.config.Cluster == nil {
		s.task.meet(def.Cluster)
	}
}

func (c *Context) linkTo(task string) *link {
	if v := c.view.Load(); v != nil {
		return v.links[task]
	}
	return nil
}

// adopt changes the view, and closes the links that it drops.
func (c *Context) adopt(self string, links map[string]*link) {
	if old := c.view.Swap(c.newView(self, links)); old != nil {
		for task, l := range old.links {
			if links[task] != l {
				l.Close()
			}
		}
	}
}

func (t *Task) session(id uint64) *session {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sessions[id]
}

// inSession returns the handler of a method that belongs to a context.
func inSession[Request, Response any, P interface {
	*Request
	GetContextId() uint64
}](t *Task, method func(*session, context.Context, P) (*Response, error)) transport.Handler[Request, Response] {
	return func(ctx context.Context, r *Request) (*Response, error) {
		s := t.session(P(r).GetContextId())
		if s == nil {
			return nil, status.Errorf(status.Aborted,
				"%s has no context %x: it has restarted, or the context has expired",
				t.config.Name, P(r).GetContextId())
		}
		s.count(1)
		defer s.count(-1)
		return method(s, ctx, r)
	}
}

func (s *session) count(calls int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls, s.used = s.calls+calls, time.Now()
}

func (s *session) expire() {
	s.mu.Lock()
	left := s.life
	if s.calls == 0 {
		left -= time.Since(s.used)
	}
	if left > 0 && s.handles != nil {
		s.expiry.Reset(left)
	}
	if s.mu.Unlock(); left <= 0 {
		s.close()
	}
}

func (s *session) close() {
	t := s.task
	t.mu.Lock()
	if t.sessions[s.id] == s {
		delete(t.sessions, s.id)
	}
	t.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.expiry != nil {
		s.expiry.Stop()
	}
	s.handles = nil
	s.adopt(s.view.Load().self, nil)
	t.tensors.Forget(int64(s.id))
	for step := range s.steps {
		t.tensors.Forget(step)
	}
}

func (t *Task) closeContext(_ context.Context, r *pb.CloseContextRequest) (*pb.Empty, error) {
	if s := t.session(r.ContextId); s != nil && r.ContextViewId >= s.currentView() {
		s.close()
	}
	return new(pb.Empty), nil
}

func (s *session) currentView() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.viewID
}

func (s *session) keepAlive(context.Context, *pb.ContextRequest) (*pb.KeepAliveResponse, error) {
	return &pb.KeepAliveResponse{ContextViewId: s.currentView()}, nil
}

// waitQueueDone has nothing to wait for: an item is answered only once it has run.
func (s *session) waitQueueDone(context.Context, *pb.ContextRequest) (*pb.Empty, error) {
	return new(pb.Empty), nil
}

func (s *session) update(_ context.Context, r *pb.UpdateContextRequest) (*pb.Devices, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.ContextViewId != s.viewID+1 {
		return nil, status.Invalidf("the context is at view %d, and cannot move to %d", s.viewID, r.ContextViewId)
	}
	if s.viewID++; r.GetServerDef().GetJobName() != "" && len(r.ClusterDeviceAttributes) > 0 {
		s.see(r.ServerDef, r.ClusterDeviceAttributes)
	}
	return &pb.Devices{DeviceAttributes: s.view.Load().devices[:len(s.task.devices)]}, nil
}

// store keeps a tensor for the client.
func (s *session) store(n name, t *Tensor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.handles != nil {
		s.handles[n].Free()
		s.handles[n] = t
	}
}

func (s *session) decref(h *pb.RemoteTensorHandle) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := name{h.OpId, h.OutputNum}
	t, ok := s.handles[n]
	if !ok {
		return noHandle(h)
	}
	t.Free()
	delete(s.handles, n)
	return nil
}

func noHandle(h *pb.RemoteTensorHandle) error {
	return status.Invalidf("there is no output %d of op %d", h.GetOutputNum(), h.GetOpId())
}
