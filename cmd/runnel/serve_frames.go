package main

import (
	"sync"

	"google.golang.org/grpc/mem"
)

// frameSize is the largest HTTP/2 frame that gRPC accepts, and so the size of nearly all frames of a large tensor.
const frameSize = 16 << 10

// framePool is gRPC's buffer pool, except that it does not clear the buffers for full frames, which gRPC fills before
// it reads them. Clearing them is an eighth of the work of receiving a picture.
type framePool struct{ frames sync.Pool }

func (p *framePool) Get(length int) *[]byte {
	if length != frameSize {
		return mem.DefaultBufferPool().Get(length)
	}
	if frame, ok := p.frames.Get().(*[]byte); ok {
		*frame = (*frame)[:frameSize]
		return frame
	}
	return new(make([]byte, frameSize, frameSize+1)) // the capacity tells it from the other pool's buffers
}

func (p *framePool) Put(buffer *[]byte) {
	if cap(*buffer) == frameSize+1 {
		p.frames.Put(buffer)
	} else {
		mem.DefaultBufferPool().Put(buffer)
	}
}
