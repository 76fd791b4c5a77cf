package transport

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Peer calls one task. It connects when first used, and again after a failure.
//
// A call may wait for as long as the task's work takes, so there is no limit on calls. Instead the task is probed while
// any is in progress, and all of them fail with UNAVAILABLE once it has been silent for Options.Deadline. HTTP/2's own
// pings would do the same, but TensorFlow's server drops a client that sends them.
type Peer struct {
	Name    string // such as /job:worker/replica:0/task:1
	Address string
	options Options
	slots   chan struct{} // one for each queued request in flight

	mu     sync.Mutex
	line   *line
	closed bool
}

// maxInFlight is the number of queued requests past which senders wait.
const maxInFlight = 64

// line is one connection. Its counters and streams are guarded by the peer's lock.
type line struct {
	conn    *grpc.ClientConn
	alive   context.Context
	cut     context.CancelCauseFunc
	calls   int
	watched bool
	idle    []*stream
}

type stream struct {
	grpc.ClientStream
	cancel func()
}

// NewPeer returns a peer that is not connected yet.
func NewPeer(name, address string, o Options) *Peer {
	return &Peer{Name: name, Address: address, options: o, slots: make(chan struct{}, maxInFlight)}
}

func (p *Peer) unavailable(why string) error {
	return status.Errorf(status.Unavailable, "%s at %s %s", p.Name, p.Address, why)
}

func (l *line) close(why error) {
	l.cut(why)
	_ = l.conn.Close() // fails only if it is closed already
}

// Close fails the calls in progress, and all later ones.
func (p *Peer) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed = true; p.line != nil {
		p.line.close(p.unavailable("was disconnected"))
	}
}

func (p *Peer) enter() (*line, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, p.unavailable("was disconnected")
	}
	// A new connection is tried at once, where gRPC would keep failing until its back-off ends.
	if p.line == nil || p.line.alive.Err() != nil || p.line.conn.GetState() == connectivity.TransientFailure {
		conn, err := grpc.NewClient("passthrough:///"+p.Address, grpc.WithNoProxy(),
			grpc.WithContextDialer(p.options.Dial),
			grpc.WithTransportCredentials(p.options.credentials()),
			grpc.WithDefaultCallOptions(grpc.ForceCodecV2(newCodec()), grpc.MaxCallRecvMsgSize(maxMessage)),
			grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window),
			grpc.WithReadBufferSize(ioBuffer), grpc.WithWriteBufferSize(ioBuffer))
		if err != nil {
			return nil, status.Invalidf("%s has the bad address %q: %w", p.Name, p.Address, err)
		}
		if p.line != nil {
			p.line.close(p.unavailable("cannot be reached"))
		}
		p.line = &line{conn: conn}
		p.line.alive, p.line.cut = context.WithCancelCause(context.Background())
	}
	l := p.line
	if len(l.idle) > 0 && l.conn.GetState() != connectivity.Ready { // they went with their connection
		for _, s := range l.idle {
			s.cancel()
		}
		l.idle = nil
	}
	if l.calls++; !l.watched {
		l.watched = true
		time.AfterFunc(p.options.Deadline/4, func() { p.probe(l) })
	}
	return l, nil
}

// leave ends a call, and translates its error.
func (p *Peer) leave(ctx context.Context, l *line, err error) error {
	p.mu.Lock()
	l.calls--
	p.mu.Unlock()
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return Stopped(ctx)
	case l.alive.Err() != nil:
		return Stopped(l.alive)
	}
	code, text := fromWire(err)
	return status.Errorf(code, "%s: %s", p.Name, text)
}

func (p *Peer) probe(l *line) {
	p.mu.Lock()
	needed := l.calls > 0
	l.watched = needed
	p.mu.Unlock()
	if !needed {
		return
	}
	ctx, cancel := context.WithTimeout(l.alive, p.options.Deadline*3/4)
	defer cancel()
	if err := l.conn.Invoke(ctx, string(GetStatus), new(pb.Empty), new(pb.Devices)); err != nil {
		l.close(p.unavailable("does not answer"))
		return
	}
	time.AfterFunc(p.options.Deadline/4, func() { p.probe(l) })
}

// Call calls the method on a peer.
func (m Method[Request, Response]) Call(ctx context.Context, p *Peer, request *Request) (*Response, error) {
	response := new(Response)
	return response, m.Into(ctx, p, request, response)
}

// Into is Call with a response that the caller supplies.
func (m Method[Request, Response]) Into(ctx context.Context, p *Peer, request *Request, response *Response) error {
	l, err := p.enter()
	if err != nil {
		return err
	}
	return p.leave(ctx, l, l.conn.Invoke(ctx, string(m), request, response))
}

// Await waits for something that the peer is expected to cause, and fails as a call would if the peer is lost.
func (p *Peer) Await(ctx context.Context, event <-chan struct{}) error {
	l, err := p.enter()
	if err != nil {
		return err
	}
	select {
	case <-event:
	case <-ctx.Done():
		err = ctx.Err()
	case <-l.alive.Done():
		err = l.alive.Err()
	}
	return p.leave(ctx, l, err)
}

// Queue sends items that do not wait for other tasks. Each request has a stream to itself, which is kept for the next:
// a failure ends a stream, and must not take other callers' requests with it.
func (p *Peer) Queue(ctx context.Context, request *pb.EnqueueRequest) (*pb.EnqueueResponse, error) {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		return nil, Stopped(ctx)
	}
	if p.options.Unary {
		return Enqueue.Call(ctx, p, request)
	}
	l, err := p.enter()
	if err != nil {
		return nil, err
	}
	response := new(pb.EnqueueResponse)
	return response, p.leave(ctx, l, p.exchange(ctx, l, request, response))
}

func (p *Peer) exchange(ctx context.Context, l *line, request, response any) (err error) {
	s := p.idleStream(l)
	var life context.Context
	if s == nil {
		s = new(stream)
		life, s.cancel = context.WithCancel(l.alive)
	}
	stop := context.AfterFunc(ctx, s.cancel)
	if life != nil {
		s.ClientStream, err = l.conn.NewStream(life, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true},
			streamingEnqueue)
	}
	if err == nil {
		if err = s.SendMsg(request); err == nil || errors.Is(err, io.EOF) { // the stream's status says more
			err = s.RecvMsg(response)
		}
	}
	if !stop() || err != nil {
		s.cancel()
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	l.idle = append(l.idle, s)
	return nil
}

func (p *Peer) idleStream(l *line) (s *stream) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := len(l.idle); n > 0 {
		s, l.idle = l.idle[n-1], l.idle[:n-1]
	}
	return s
}
