package transport

import (
	"bytes"
	"context"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op"
)

// peerOf returns a peer whose server has one method.
func peerOf[Request, Response any](t *testing.T, m Method[Request, Response], h Handler[Request, Response]) *Peer {
	options := Options{Deadline: time.Hour}
	server, l := NewServer(options), op.Must(net.Listen("tcp", "127.0.0.1:0"))
	Handle(server, m, h)
	go server.Serve(l) //nolint:errcheck // the peer would fail
	p := NewPeer("the task", l.Addr().String(), options)
	t.Cleanup(func() {
		p.Close()
		server.Stop(0)
	})
	return p
}

func TestSendersWaitWhileTheQueueIsFull(t *testing.T) {
	const senders = 2 * maxInFlight
	arrived, finish := make(chan struct{}, senders+1), make(chan struct{})
	p := peerOf(t, Enqueue, func(context.Context, *pb.EnqueueRequest) (*pb.EnqueueResponse, error) {
		arrived <- struct{}{}
		<-finish
		return new(pb.EnqueueResponse), nil
	})
	var group sync.WaitGroup
	for range senders {
		group.Go(func() {
			if _, err := p.Queue(t.Context(), new(pb.EnqueueRequest)); err != nil {
				t.Error(err)
			}
		})
	}
	for range maxInFlight {
		<-arrived
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := p.Queue(ctx, new(pb.EnqueueRequest)); status.CodeOf(err) != status.DeadlineExceeded || len(arrived) > 0 {
		t.Errorf("a sender that waited got %v, and %d requests passed the limit", err, len(arrived))
	}
	close(finish)
	if group.Wait(); len(arrived) != senders-maxInFlight {
		t.Errorf("%d requests arrived once there was room, want %d", len(arrived), senders-maxInFlight)
	}
}

func TestARequestThatIsSlowToDecodeIsRefused(t *testing.T) {
	p := peerOf(t, RunComponent, func(context.Context, *pb.RunComponentFunctionRequest) (*pb.Outputs, error) {
		return new(pb.Outputs), nil
	})
	const outputNumField = 3
	request := new(pb.RunComponentFunctionRequest)
	request.ProtoReflect().SetUnknown(bytes.Repeat(tfpb.Raw{}.With(outputNumField, make([]byte, 100)), 100))
	if _, err := RunComponent.Call(t.Context(), p, request); err == nil || !strings.Contains(err.Error(), "pieces") {
		t.Errorf("got %v", err)
	}
}
