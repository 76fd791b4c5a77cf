// Package transport carries TensorFlow's eager and worker services over gRPC. It is the only package that knows gRPC:
// errors on both sides of it are those of package status.
package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	grpcstatus "google.golang.org/grpc/status"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Options is what both ends of a connection are told.
type Options struct {
	TLS      *tls.Config   // nil for plain HTTP/2, which is all that TensorFlow speaks
	Deadline time.Duration // how long a silent peer is waited for
	Unary    bool          // never use StreamingEnqueue

	Dial func(ctx context.Context, address string) (net.Conn, error) // nil for the network
}

func (o Options) credentials() credentials.TransportCredentials {
	if o.TLS == nil {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(o.TLS)
}

const (
	maxMessage = math.MaxInt32 // a tensor always travels in one message
	window     = 64 << 20      // flow control must not make a large tensor wait for acknowledgements
	ioBuffer   = 256 << 10
)

// Method is the path of a unary call, with the types of its messages.
type Method[Request, Response any] string

const (
	eagerPath  = "/tensorflow.eager.EagerService/"
	workerPath = "/tensorflow.WorkerService/"

	streamingEnqueue = eagerPath + "StreamingEnqueue"
)

// The methods.
const (
	CreateContext Method[pb.CreateContextRequest, pb.CreateContextResponse] = eagerPath + "CreateContext"
	UpdateContext Method[pb.UpdateContextRequest, pb.Devices]               = eagerPath + "UpdateContext"
	Enqueue       Method[pb.EnqueueRequest, pb.EnqueueResponse]             = eagerPath + "Enqueue"
	RunComponent  Method[pb.RunComponentFunctionRequest, pb.Outputs]        = eagerPath + "RunComponentFunction"
	WaitQueueDone Method[pb.ContextRequest, pb.Empty]                       = eagerPath + "WaitQueueDone"
	KeepAlive     Method[pb.ContextRequest, pb.KeepAliveResponse]           = eagerPath + "KeepAlive"
	CloseContext  Method[pb.CloseContextRequest, pb.Empty]                  = eagerPath + "CloseContext"

	GetStatus        Method[pb.Empty, pb.Devices]                                    = workerPath + "GetStatus"
	RecvTensor       Method[pb.RecvTensorRequest, pb.RecvTensorResponse]             = workerPath + "RecvTensor"
	CompleteGroup    Method[pb.CompleteGroupRequest, pb.CompleteGroupResponse]       = workerPath + "CompleteGroup"
	CompleteInstance Method[pb.CompleteInstanceRequest, pb.CompleteInstanceResponse] = workerPath + "CompleteInstance"
	RecvBuf          Method[pb.RecvBufRequest, Chunk]                                = workerPath + "RecvBuf"
)

// Stopped returns why ctx has ended, with a code.
func Stopped(ctx context.Context) error {
	cause := context.Cause(ctx)
	if _, coded := errors.AsType[*status.Error](cause); coded {
		return cause
	}
	return &status.Error{Code: status.CodeOf(ctx.Err()), Cause: cause}
}

// maxErrorText keeps a message within the limit that gRPC's C library sets on trailers.
const maxErrorText = 2000

func toWire(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	return grpcstatus.Error(codes.Code(status.CodeOf(err)),
		strings.ToValidUTF8(text[:min(len(text), maxErrorText)], "?"))
}

func fromWire(err error) (status.Code, string) {
	s := grpcstatus.Convert(err)
	if s.Code() != codes.Internal {
		return status.Code(s.Code()), s.Message()
	}
	// TensorFlow fills the trailer for details with a message of its own. gRPC takes that for a status which
	// contradicts the real one, and quotes the real one in an INTERNAL error.
	quoted := regexp.MustCompile(`mismatch: grpc-status=(\w+), grpc-message=("(?:[^"\\]|\\.)*")`)
	if m := quoted.FindStringSubmatch(s.Message()); m != nil {
		for code := range codes.Unauthenticated + 1 {
			if text, err := strconv.Unquote(m[2]); err == nil && code.String() == m[1] {
				return status.Code(code), text
			}
		}
	}
	return status.Internal, s.Message()
}
