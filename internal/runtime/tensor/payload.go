package tensor

import (
	"context"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/device"
)

// Device is the place of the op that made a handle. Equal values are the same device.
type Device interface{ Name() string }

// Payload is a value that is not in host memory.
type Payload interface {
	// Fetch returns the value in host memory, with a reference for the caller.
	Fetch(ctx context.Context) (dense.Tensor, error)
}

// Buffer is a Payload in the memory of a device. Its handle fetches it at most once.
type Buffer interface {
	Payload
	Shape() []int
	// Free is called at most once, after Release. A buffer must also clean up after itself when it is collected.
	Free()
}

// Composite is a Payload that is made of other handles, which it has pinned for good.
type Composite interface {
	Payload
	Parts() []*Handle
}

// Symbol is a Payload that stands for an edge of a graph.
type Symbol interface {
	Payload
	Fact() op.Fact
}

// Located is a Payload that is not on the device of the op that made it.
type Located interface {
	Payload
	// Device returns the full name of the device that holds it.
	Device() string
}

// Payload returns h's value if that is ready and not in host memory, and else nil.
func (h *Handle) Payload() Payload {
	if x := h.ext(); x != nil && x.task.Done() {
		return x.payload
	}
	return nil
}

// Buffer returns h's payload if that is a Buffer, and else nil.
func (h *Handle) Buffer() Buffer {
	b, _ := h.Payload().(Buffer)
	return b
}

// Symbolic reports whether h's payload is a Symbol.
func (h *Handle) Symbolic() bool {
	_, ok := h.Payload().(Symbol)
	return ok
}

// Parts returns the handles that make up h: itself, unless its payload is a Composite.
func (h *Handle) Parts() []*Handle {
	if c, ok := h.Payload().(Composite); ok {
		return c.Parts()
	}
	return []*Handle{h}
}

// Device returns the device of the op that made h, which is nil for the host CPU.
func (h *Handle) Device() Device {
	if x := h.ext(); x != nil {
		return x.device
	}
	return nil
}

var hostName = device.Host.String()

// DeviceName returns the full name of h's device.
func (h *Handle) DeviceName() string {
	if p, ok := h.Payload().(Located); ok {
		return p.Device()
	}
	if d := h.Device(); d != nil {
		return d.Name()
	}
	return hostName
}
