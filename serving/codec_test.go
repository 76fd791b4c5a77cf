package serving

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/format/rpc"
	pb "github.com/runnel-ml/runnel/serving/servingpb"
)

// field encodes a field that has a length.
func field(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func TestCodecRefusesAListInManyPieces(t *testing.T) {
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
	return decodePooled(a, m, request)
}

func TestCodecAgreesWithProtobuf(t *testing.T) {
	large, key, dtype := slices.Repeat([]byte{1, 2, 3, 4}, pooledFrom/4), field(1, []byte("x")), []byte{1 << 3, 1}
	content, floats, spec := field(contentField, large), field(floatsField, large), field(1, field(1, []byte("m")))
	input := func(parts ...[]byte) []byte { return field(inputsField, key, field(valueField, parts...)) }
	decode := func(message []byte) (pooled int) {
		t.Helper()
		want, got := new(pb.PredictRequest), new(pb.PredictRequest)
		var a budget.Account
		defer a.Close()
		wantErr, err := proto.Unmarshal(message, want), decodeFrames(&a, message, got)
		if (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(got, want) {
			t.Errorf("%.60x: got %v, want %v, or else the messages differ", message, err, wantErr)
		}
		for _, p := range got.GetInputs() {
			for _, x := range []dense.Tensor{dense.Of(p.GetTensorContent()), dense.Of(p.GetFloatVal())} {
				if a.Counted(x).Unique() {
					pooled++
				}
			}
		}
		return pooled
	}
	for name, c := range map[string]struct {
		message []byte
		pooled  int
	}{
		"content":           {slices.Concat(spec, input(dtype, content), field(3, []byte("y"))), 1},
		"floats":            {slices.Concat(input(floats, dtype), spec, field(9, large)), 1},
		"a key twice":       {slices.Concat(input(content), input(floats)), 1},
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
		client := newFixture(t, Options{}, "plain").client(options...)
		request := predictRequest(t, "plain", "any", runnel.Borrow(want))
		reply, err := client.Predict(t.Context(), request, grpc.MaxCallRecvMsgSize(2*size))
		if !slices.Equal(reply.GetOutputs()["y"].GetFloatVal(), want) {
			t.Errorf("the tensor changed, or %v", err)
		}
	}
}
