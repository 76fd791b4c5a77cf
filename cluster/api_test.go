package cluster_test

import (
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/runnel-ml/runnel/internal/dev/project/apitest"
)

// protocol has every method of TensorFlow's two services.
var protocol = map[string]string{
	"tensorflow.eager.EagerService": `CreateContext UpdateContext Enqueue StreamingEnqueue WaitQueueDone
		RunComponentFunction KeepAlive CloseContext`,
	"tensorflow.WorkerService": `GetStatus CreateWorkerSession DeleteWorkerSession RegisterGraph DeregisterGraph RunGraph
		CleanupGraph CleanupAll RecvTensor Logging Tracing RecvBuf GetStepSequence CompleteGroup CompleteInstance`,
}

func TestWorkersMethodsAreOnRecord(t *testing.T) {
	conn := must(grpc.NewClient(start(t, 1).Jobs["worker"][0], grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	var lines []string
	for service, methods := range protocol {
		for method := range strings.FieldsSeq(methods) {
			path := "/" + service + "/" + method
			// No request that is malformed reaches a handler, where it might wait for other tasks.
			err := conn.Invoke(t.Context(), path, nil, new(emptypb.Empty), grpc.ForceCodec(garbage{}))
			if status.Code(err) != codes.Unimplemented {
				lines = append(lines, "gRPC "+path)
			}
		}
	}
	apitest.Check(t, "cluster.txt", lines)
}

// garbage is a codec that sends what no message can be.
type garbage struct{}

func (garbage) Name() string                { return "proto" }
func (garbage) Marshal(any) ([]byte, error) { return []byte{0xff}, nil }
func (garbage) Unmarshal([]byte, any) error { return nil }
