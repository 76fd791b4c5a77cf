package serving

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel"
	pb "github.com/runnel-ml/runnel/serving/servingpb"
)

// field encodes a field that has a length.
func field(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func TestCodecRefusesAListInManyPieces(t *testing.T) {
	pieces := slices.Repeat(field(floatsField, make([]byte, 4)), 10_000)
	message := mem.BufferSlice{mem.SliceBuffer(field(inputsField, field(valueField, pieces)))}
	for _, request := range []any{new(pb.PredictRequest), &pooledRequest{PredictRequest: new(pb.PredictRequest)}} {
		if (codec{encoding.GetCodecV2("proto")}).Unmarshal(message, request) == nil {
			t.Errorf("a %T was decoded", request)
		}
	}
}

func TestCodecAgreesWithProtobuf(t *testing.T) {
	large, key, dtype := slices.Repeat([]byte{1, 2, 3, 4}, pooledFrom/4), field(1, []byte("x")), []byte{1 << 3, 1}
	content, floats, spec := field(contentField, large), field(floatsField, large), field(1, field(1, []byte("m")))
	input := func(parts ...[]byte) []byte { return field(inputsField, key, field(valueField, parts...)) }
	decode := func(message []byte) (pooled int) {
		t.Helper()
		want, got := new(pb.PredictRequest), &pooledRequest{PredictRequest: new(pb.PredictRequest)}
		defer got.release()
		var frames mem.BufferSlice
		for frame := range slices.Chunk(message, 1000) {
			frames = append(frames, mem.SliceBuffer(frame))
		}
		wantErr, err := proto.Unmarshal(message, want), codec{encoding.GetCodecV2("proto")}.Unmarshal(frames, got)
		if (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(got.PredictRequest, want) {
			t.Errorf("%.60x: got %v, want %v, or else the messages differ", message, err, wantErr)
		}
		return len(got.buffers)
	}
	for name, c := range map[string]struct {
		message []byte
		pooled  int
	}{
		"content":           {slices.Concat(spec, input(dtype, content), field(3, []byte("y"))), 1},
		"floats":            {slices.Concat(input(floats, dtype), spec, field(9, large)), 1},
		"a key twice":       {slices.Concat(input(content), input(floats)), 2},
		"the key last":      {field(inputsField, field(valueField, content), key), 1},
		"no value":          {slices.Concat(field(inputsField, key), field(9, large)), 0},
		"two values":        {field(inputsField, key, field(valueField, content), field(valueField, dtype)), 0},
		"floats in two":     {input(floats, field(floatsField, large[:4])), 0},
		"an unpacked float": {input([]byte{floatsField<<3 | 5, 0, 0, 0, 0}, floats), 0},
		"content, emptied":  {input(content, field(contentField)), 0},
		"part of a float":   {input(field(floatsField, large, []byte{1})), 0},
		"cut short":         {input(content)[:pooledFrom+4], 0},
	} {
		if got := decode(c.message); got != c.pooled {
			t.Errorf("%s: %d inputs are in recycled memory, want %d", name, got, c.pooled)
		}
	}
	good, random := slices.Concat(spec, input(dtype, content)), rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		damaged := slices.Clone(good)
		damaged[random.IntN(len(good)-len(large))] = byte(random.IntN(256))
		decode(damaged)
	}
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
		client := newFixture(t, Options{}, "plain").client(append(options, grpc.MaxRecvMsgSize(2*size))...)
		request := predictRequest(t, "plain", "any", runnel.Borrow(want))
		reply, err := client.Predict(t.Context(), request, grpc.MaxCallRecvMsgSize(2*size))
		if !slices.Equal(reply.GetOutputs()["y"].GetFloatVal(), want) {
			t.Errorf("the tensor changed, or %v", err)
		}
	}
}
