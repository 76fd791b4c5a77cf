package transport

import (
	"encoding/binary"
	"errors"
	"io"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/rpc"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
)

// Chunk is the answer to RecvBuf. It is written to the network straight from Data, and read straight into it.
type Chunk struct {
	Data []byte // the receiver sets it to a buffer of the size that it expects
	Sent func() // called once Data is no longer needed, or never if the call fails
}

// The bytes of a Chunk lie three messages deep: RecvBufResponse, Any, RecvBufRespExtra.
var chunkPath = []protowire.Number{
	fieldnum.RecvBufResponse_TransportOptions, fieldnum.Any_Value, fieldnum.RecvBufRespExtra_TensorContent,
}

const chunkType = tfpb.TypeURLPrefix + "RecvBufRespExtra"

// codec is that of package rpc, except for a Chunk, and that it refuses a message that is made to be slow to decode.
type codec struct{ encoding.CodecV2 }

func newCodec() codec { return codec{rpc.NewCodec()} }

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	chunk, ok := v.(*Chunk)
	if !ok {
		return c.CodecV2.Marshal(v)
	}
	open := func(prefix []byte, field protowire.Number, inner []byte) []byte {
		prefix = protowire.AppendTag(prefix, field, protowire.BytesType)
		return append(protowire.AppendVarint(prefix, uint64(len(inner)+len(chunk.Data))), inner...)
	}
	label := tfpb.Raw{}.With(fieldnum.Any_TypeUrl, []byte(chunkType))
	header := open(nil, chunkPath[0], open(label, chunkPath[1], open(nil, chunkPath[2], nil)))
	if mem.IsBelowBufferPoolingThreshold(len(chunk.Data)) { // gRPC would not tell when it is done with these
		defer chunk.Sent()
		return mem.BufferSlice{mem.SliceBuffer(append(header, chunk.Data...))}, nil
	}
	return mem.BufferSlice{mem.SliceBuffer(header), mem.NewBuffer(&chunk.Data, rpc.Lender(chunk.Sent))}, nil
}

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	chunk, ok := v.(*Chunk)
	if !ok {
		if err := limit.Reserve(data.Len()); err != nil {
			return err
		}
		whole := data.MaterializeToBuffer(mem.DefaultBufferPool())
		defer whole.Free()
		return tfpb.Unmarshal(whole.ReadOnlyData(), v.(proto.Message))
	}
	r := data.Reader()
	defer r.Close() //nolint:errcheck // it cannot fail
	rest, err := readChunk(r, 0, chunkPath, chunk.Data)
	if err != nil || len(rest) > 0 {
		return status.Errorf(status.Internal, "the answer does not hold the %d bytes that were asked for",
			len(chunk.Data))
	}
	return nil
}

var errMalformed = errors.New("malformed message")

// readChunk reads fields until end bytes remain. It copies those at path into dst, and returns the rest of dst.
func readChunk(r *mem.Reader, end int, path []protowire.Number, dst []byte) ([]byte, error) {
	for r.Remaining() > end {
		tag, err := binary.ReadUvarint(r)
		if err != nil {
			return nil, err
		}
		n, err := binary.ReadUvarint(r)
		switch field, kind := protowire.DecodeTag(tag); {
		case err != nil, kind == protowire.VarintType:
		case kind != protowire.BytesType || n > uint64(max(r.Remaining()-end, 0)):
			err = errMalformed
		case field != path[0]:
			_, err = r.Discard(int(n))
		case len(path) > 1:
			dst, err = readChunk(r, r.Remaining()-int(n), path[1:], dst)
		case n > uint64(len(dst)):
			err = errMalformed
		default:
			_, err = io.ReadFull(r, dst[:n])
			dst = dst[n:]
		}
		if err != nil {
			return nil, err
		}
	}
	return dst, nil
}
