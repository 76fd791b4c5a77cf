package serving

import (
	"encoding/binary"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/format/rpc"
	pb "github.com/runnel-ml/runnel/serving/servingpb"
)

// field encodes a field that has a length.
func field(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func TestAListInManyPiecesIsRefused(t *testing.T) {
	const inputsField, valueField, floatsField = 2, 2, 5
	pieces := slices.Repeat(field(floatsField, make([]byte, 4)), 10_000)
	var a budget.Account
	defer a.Close()
	if decodeFrames(&a, field(inputsField, field(valueField, pieces)), new(pb.PredictRequest)) == nil {
		t.Error("it was decoded")
	}
}

// frames is a call with one message, which arrives in small parts.
type frames struct{ message []byte }

func (f *frames) RecvCompress() string { return "" }

func (f *frames) ReadMessageHeader(header []byte) error {
	binary.BigEndian.PutUint32(header[1:], uint32(len(f.message)))
	return nil
}

func (f *frames) Read(n int) (parts mem.BufferSlice, err error) {
	for part := range slices.Chunk(f.message[:n], 1000) {
		parts = append(parts, mem.SliceBuffer(part))
	}
	f.message = f.message[n:]
	return parts, nil
}

func decodeFrames(a *budget.Account, message []byte, request *pb.PredictRequest) error {
	m, err := rpc.Receive(&frames{message}, a, 1<<20)
	if err != nil {
		return err
	}
	return m.Decode(request)
}

// The signature returns its input, so an answer lies in the memory that the next request would like to have.
func TestLargeInputsAreNotRecycledTooSoon(t *testing.T) {
	for _, options := range []Options{{}, {TensorContent: true}, {Batching: &Batching{MaxRows: 1 << 20}}} {
		client := newFixture(t, options, "plain").client(GRPCOptions()...)
		var callers sync.WaitGroup
		for caller := range 4 {
			callers.Go(func() {
				for call := range 20 {
					want := slices.Repeat([]float32{float32(caller), float32(call), 3}, 10000)
					reply, err := client.Predict(t.Context(), predictRequest(t, "plain", "table", runnel.FromSlice(want, -1, 3)))
					if got, _ := runnel.Data[float32](DecodeTensor(reply.GetOutputs()["y"])); !slices.Equal(got, want) {
						t.Errorf("call %d of caller %d got another answer, or %v", call, caller, err)
					}
				}
			})
		}
		callers.Wait()
	}
}

func TestALargeTensorMakesTheRoundTrip(t *testing.T) {
	const size = 32 << 20
	want := slices.Repeat([]float32{1, 2, 3, 4}, size/16)
	for _, options := range [][]grpc.ServerOption{nil, GRPCOptions()} {
		client := newFixture(t, Options{}, "plain").client(options...)
		request := predictRequest(t, "plain", "any", runnel.Borrow(want))
		reply, err := client.Predict(t.Context(), request, grpc.MaxCallRecvMsgSize(2*size))
		if !slices.Equal(reply.GetOutputs()["y"].GetFloatVal(), want) {
			t.Errorf("the tensor changed, or %v", err)
		}
	}
}
