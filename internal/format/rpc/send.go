package rpc

import (
	"context"
	"runtime"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/budget"
)

// reply is a large message, and the account that holds its encoding. To other codecs than [Codec] it is the message.
type reply struct {
	proto.Message
	size    int
	account *budget.Account
	claim   func() bool // reports whether the account is the caller's to close
}

// Reply returns what the handler of a call with the context ctx should send for m. It closes the account: at once, or
// if m is large, when that has been sent.
func Reply(ctx context.Context, a *budget.Account, m proto.Message) (any, error) {
	size := proto.Size(m)
	if size < budget.Overhead {
		a.Close()
		return m, nil
	}
	if s := StreamOf(ctx); s != nil && s.RecvCompress() != "" {
		// gRPC would answer in kind, and keep the zipped copy where nobody counts it.
		_ = grpc.SetSendCompressor(ctx, encoding.Identity) // it is too late once headers have been sent
	}
	if err := a.Take(size); err != nil {
		a.Close()
		return nil, err
	}
	return &reply{m, size, a, context.AfterFunc(ctx, a.Close)}, nil
}

// Codec is gRPC's protobuf codec, except that a [Reply] counts until the client has read it, which may be long after
// the end of its call.
type Codec struct{ encoding.CodecV2 }

// NewCodec returns a Codec.
func NewCodec() Codec { return Codec{encoding.GetCodecV2(grpcproto.Name)} }

// Marshal implements [encoding.CodecV2].
func (c Codec) Marshal(v any) (mem.BufferSlice, error) {
	r, ok := v.(*reply)
	if !ok {
		return c.CodecV2.Marshal(v)
	}
	if !r.claim() {
		return nil, context.Canceled
	}
	pool := mem.DefaultBufferPool()
	data, account := pool.Get(r.size), r.account
	done := sync.OnceFunc(account.Close)
	if _, err := (proto.MarshalOptions{UseCachedSize: true}).MarshalAppend((*data)[:0], r.Message); err != nil {
		done()
		return nil, err
	}
	account.Shrink(r.size)
	account.WaitUntil(context.Background()) // the call's context leads to lent, which would then never be collected
	lent := new(*data)
	dropped := runtime.AddCleanup(lent, func(done func()) { done() }, done) // a connection that breaks frees nothing
	return mem.BufferSlice{mem.NewBuffer(lent, Lender(func() { dropped.Stop(); done(); pool.Put(data) }))}, nil
}

// Lender is a buffer pool that only wants to hear that its one buffer has come back.
type Lender func()

// Get implements [mem.BufferPool].
func (Lender) Get(n int) *[]byte { return new(make([]byte, n)) }

// Put implements [mem.BufferPool].
func (l Lender) Put(*[]byte) { l() }
