// Package rpc receives and sends a gRPC server's messages within the memory budget.
package rpc

import (
	"context"
	"encoding/binary"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
)

// Stream is the bytes of a call, as grpc-go's transport gives them. Its own way to receive collects and unzips a whole
// message before a handler hears of it, which is too late to refuse.
type Stream interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
	RecvCompress() string
}

// StreamOf returns the stream of a handler's context, or nil if the call did not come through grpc-go's transport.
func StreamOf(ctx context.Context) Stream {
	s, _ := grpc.ServerTransportStreamFromContext(ctx).(Stream)
	return s
}

const (
	headerBytes = 5
	pieceBytes  = 16 << 10 // of one read: a full frame, and all that a stalled call holds uncounted
	frameBytes  = 128      // what a frame takes besides its buffer
)

// Message is an encoded message, and what its account holds for it.
type Message struct {
	Data mem.BufferSlice

	account  *budget.Account
	frames   int
	unzipped []byte
}

// Free gives the message's memory back.
func (m *Message) Free() {
	m.Data.Free()
	m.account.Give(m.frames)
	budget.Free(m.account, m.unzipped)
	*m = Message{account: m.account}
}

// Receive reads the next message, of at most the given size, and fails with [io.EOF] if there is none. The account must
// not wait: meanwhile the transport would fill the call's window with bytes that nobody counts.
func Receive(s Stream, a *budget.Account, most int64) (m *Message, err error) {
	var header [headerBytes]byte
	if err := s.ReadMessageHeader(header[:]); err != nil {
		return nil, broken(err)
	}
	size := int64(binary.BigEndian.Uint32(header[1:]))
	if size > most {
		return nil, budget.TooLarge(most)
	}
	m = &Message{account: a}
	if err = m.read(s, size); err == nil && header[0] != 0 {
		err = m.unzip(header[0], s.RecvCompress(), most)
	}
	if err != nil {
		m.Free()
		return nil, err
	}
	return m, nil
}

// ReceiveOnly is [Receive] for a unary call, which has exactly one message.
func ReceiveOnly(s Stream, a *budget.Account, most int64) (*Message, error) {
	m, err := Receive(s, a, most)
	if errors.Is(err, io.EOF) {
		return nil, status.Invalidf("the call has no request")
	} else if err != nil {
		return nil, err
	}
	switch err = s.ReadMessageHeader(make([]byte, 1)); {
	case errors.Is(err, io.EOF):
		return m, nil
	case err == nil:
		err = status.Invalidf("the call has more than one request")
	}
	m.Free()
	return nil, broken(err)
}

// broken gives a failure of the transport one of our codes.
func broken(err error) error {
	if s, ok := grpcstatus.FromError(err); ok {
		return status.Errorf(status.Code(s.Code()), "%s", s.Message())
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errCutShort
	}
	return err
}

var errCutShort = status.Invalidf("the request is cut short")

func (m *Message) read(s Stream, size int64) error {
	for ; size > 0; size -= pieceBytes {
		piece, err := s.Read(int(min(size, pieceBytes)))
		if errors.Is(err, io.EOF) {
			return errCutShort
		} else if err != nil {
			return broken(err)
		}
		m.Data = append(m.Data, piece...)
		held := piece.Len() + frameBytes*len(piece)
		if err := m.account.Take(held); err != nil {
			return err
		}
		m.frames += held
	}
	return nil
}

func (m *Message) unzip(flag byte, name string, most int64) error {
	compressor := encoding.GetCompressor(name)
	if flag != 1 || compressor == nil {
		return status.Invalidf("the request has the compression flag %d and the encoding %.100q", flag, name)
	}
	zipped := m.Data.Reader()
	defer zipped.Close() //nolint:errcheck // it cannot fail
	var plain []byte
	r, err := compressor.Decompress(zipped)
	if err == nil {
		plain, err = m.account.ReadAll(nil, r, most)
		if closer, ok := r.(io.Closer); ok {
			_ = closer.Close() // it has only read
		}
	}
	m.Free()
	m.Data, m.unzipped = mem.BufferSlice{mem.SliceBuffer(plain)}, plain
	if err != nil && status.CodeOf(err) != status.ResourceExhausted {
		return status.Invalidf("unzipping the request: %w", err)
	}
	return err
}

// Decode decodes the message, and frees it. The account holds what it decodes to.
func (m *Message) Decode(into proto.Message) (err error) {
	defer m.Free()
	if len(m.Data) == 1 {
		return m.unmarshal(m.Data[0].ReadOnlyData(), into)
	}
	whole, err := budget.Grow(m.account, []byte(nil), m.Data.Len())
	if err != nil {
		return err
	}
	defer budget.Free(m.account, whole)
	whole = whole[:m.Data.CopyTo(whole[:cap(whole)])]
	m.Free()
	return m.unmarshal(whole, into)
}

// unmarshal decodes data, if the account can hold what that makes.
func (m *Message) unmarshal(data []byte, into proto.Message) error {
	size, err := tfpb.Measure(data, into)
	if err == nil {
		if err := m.account.Take(size); err != nil {
			return err
		}
		err = proto.Unmarshal(data, into)
	}
	if err != nil {
		return status.Invalidf("the request is malformed: %w", err)
	}
	return nil
}
