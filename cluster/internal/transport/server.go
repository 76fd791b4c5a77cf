package transport

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/rpc"
)

// Server answers the methods that have been given to Handle.
type Server struct {
	grpc     *grpc.Server
	services map[string]*grpc.ServiceDesc
	stopping chan struct{}
	stop     sync.Once
}

// NewServer returns a server with no methods.
func NewServer(o Options) *Server {
	return &Server{
		grpc: grpc.NewServer(grpc.Creds(o.credentials()), grpc.ForceServerCodecV2(newCodec()),
			grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window),
			grpc.ReadBufferSize(ioBuffer), grpc.WriteBufferSize(ioBuffer)),
		services: map[string]*grpc.ServiceDesc{}, stopping: make(chan struct{}),
	}
}

func (s *Server) service(path string) (service *grpc.ServiceDesc, method string) {
	name, method, _ := strings.Cut(path[1:], "/")
	if s.services[name] == nil {
		s.services[name] = &grpc.ServiceDesc{ServiceName: name}
	}
	return s.services[name], method
}

// Handler answers one request.
type Handler[Request, Response any] func(context.Context, *Request) (*Response, error)

// receive reads a request within the memory budget. It never waits for room, since the calls that hold memory may be
// waiting for this one.
func receive(
	ctx context.Context, a *budget.Account, request any,
	read func(rpc.Stream, *budget.Account, int64) (*rpc.Message, error),
) (err error) {
	defer status.Catch(&err)
	stream := rpc.StreamOf(ctx)
	if stream == nil {
		return status.Errorf(status.Internal, "gRPC %s does not give a handler its stream", grpc.Version)
	}
	m, err := read(stream, a, maxMessage)
	if err != nil {
		return err
	}
	return m.Decode(request.(proto.Message))
}

// answer returns what to send, in memory that is counted until ctx ends or it has been sent.
func (h Handler[Request, Response]) answer(ctx context.Context, r *Request) (_ any, err error) {
	defer func() { err = toWire(err) }()
	defer status.Catch(&err)
	response, err := h(ctx, r)
	if m, ok := any(response).(proto.Message); ok && err == nil {
		return rpc.Reply(ctx, new(budget.Account), m)
	}
	return response, err
}

// Handle adds a method, before Serve. The handler of Enqueue also answers each request of StreamingEnqueue.
func Handle[Request, Response any](s *Server, m Method[Request, Response], h Handler[Request, Response]) {
	service, name := s.service(string(m))
	service.Methods = append(service.Methods, grpc.MethodDesc{
		MethodName: name,
		Handler: func(_ any, ctx context.Context, _ func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			request := new(Request)
			var a budget.Account
			defer a.Close()
			if err := receive(ctx, &a, request, rpc.ReceiveOnly); err != nil {
				return nil, toWire(err)
			}
			return h.answer(ctx, request)
		},
	})
	if enqueue, ok := any(h).(Handler[pb.EnqueueRequest, pb.EnqueueResponse]); ok {
		_, name := s.service(streamingEnqueue)
		service.Streams = append(service.Streams, grpc.StreamDesc{
			StreamName: name, ServerStreams: true, ClientStreams: true,
			Handler: func(_ any, stream grpc.ServerStream) error { return s.serveStream(stream, enqueue) },
		})
	}
}

// serveStream answers requests in order until one fails. A server that stops ends the stream between two of them.
func (s *Server) serveStream(stream grpc.ServerStream, h Handler[pb.EnqueueRequest, pb.EnqueueResponse]) error {
	turn, ended := make(chan struct{}, 1), make(chan error, 1)
	next := func() error {
		var request pb.EnqueueRequest
		var a budget.Account
		defer a.Close()
		if err := receive(stream.Context(), &a, &request, rpc.Receive); errors.Is(err, io.EOF) {
			return err
		} else if err != nil {
			return toWire(err)
		}
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
		default:
			return errStopping
		}
		response, err := h.answer(stream.Context(), &request)
		if err != nil {
			return err
		}
		return stream.SendMsg(response)
	}
	go func() {
		var err error
		for err == nil {
			err = next()
		}
		ended <- err
	}()
	select {
	case err := <-ended:
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	case <-s.stopping:
		turn <- struct{}{}
		return errStopping
	}
}

var errStopping = toWire(status.Errorf(status.Unavailable, "the task is stopping"))

// Serve answers connections until Stop, and then returns nil.
func (s *Server) Serve(l net.Listener) error {
	for _, service := range s.services {
		s.grpc.RegisterService(service, nil)
	}
	if err := s.grpc.Serve(budget.Listener(l)); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// Stop refuses new calls, gives those in progress some time to finish, and cancels the rest. It waits only a moment for
// those to notice.
func (s *Server) Stop(grace time.Duration) {
	const moment = time.Second
	s.stop.Do(func() {
		close(s.stopping)
		stopped := make(chan struct{})
		go func() { defer close(stopped); s.grpc.GracefulStop() }()
		defer time.AfterFunc(grace, s.grpc.Stop).Stop()
		select {
		case <-stopped:
		case <-time.After(grace + moment):
		}
	})
}
