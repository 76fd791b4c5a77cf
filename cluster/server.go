package cluster

import (
	"cmp"
	"context"
	"net"
	"time"

	"github.com/runnel-ml/runnel/cluster/internal/task"
	"github.com/runnel-ml/runnel/cluster/internal/transport"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// Server is a worker or parameter server. It runs whatever it is sent, by anyone who can reach it: keep its address
// private, or use WithMutualTLS.
type Server struct {
	task     *task.Task
	rpc      *transport.Server
	listener net.Listener
}

// grace is how long a server that stops lets calls finish.
const grace = 5 * time.Second

// NewServer listens for the task that spec names, on its address and no other. Calls are answered once Serve runs.
func NewServer(spec Spec, list ...Option) (*Server, error) {
	if err := spec.check(); err != nil {
		return nil, err
	}
	if spec.Job == "" {
		return nil, status.Invalidf("a server must be a task of the cluster, but no job is given")
	}
	o, err := optionsOf(list)
	var config eager.Config
	if err := cmp.Or(err, status.Apply(&config, o.runtime)); err != nil || config.Err != nil {
		return nil, cmp.Or(err, config.Err)
	}
	described := describe(spec, o, config)
	if len(spec.clusterDef().Job) == 1 && len(spec.clusterDef().Job[0].Tasks) == 1 {
		described.Cluster = nil // it knows only itself, so its clients say who the others are
	}
	return listen(task.New(described), spec, o)
}

func describe(spec Spec, o options, config eager.Config) task.Config {
	return task.Config{
		Name: spec.Task(), Serves: spec.Job != "", Cluster: spec.clusterDef(), Transport: o.transport,
		CPUs: config.CPUs, Files: o.files, Optimize: config.Optimize,
	}
}

func listen(t *task.Task, spec Spec, o options) (*Server, error) {
	s := &Server{task: t, listener: o.listener}
	if s.listener == nil {
		var err error
		if s.listener, err = net.Listen("tcp", spec.Address()); err != nil {
			return nil, status.Errorf(status.Unavailable, "%s cannot listen: %w", spec.Task(), err)
		}
	}
	s.rpc = t.Server(!o.client.Detached)
	return s, nil
}

// Address returns the address that the server listens on, with the port that the system chose if that was 0.
func (s *Server) Address() string { return s.listener.Addr().String() }

// Serve answers calls until ctx ends. It then gives those in progress five seconds, drops every client's tensors, and
// returns nil. It may be called once.
func (s *Server) Serve(ctx context.Context) error {
	if ctx == nil {
		return status.Nil("context")
	}
	defer s.task.Close()
	defer s.rpc.Stop(grace)
	defer context.AfterFunc(ctx, func() { s.rpc.Stop(grace) })()
	return s.rpc.Serve(s.listener)
}

// start serves in the background, and returns the function that stops that.
func (s *Server) start() (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- s.Serve(ctx) }()
	return func() error {
		cancel()
		return <-ended
	}
}
