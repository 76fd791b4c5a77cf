package eager

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	_ "github.com/runnel-ml/runnel/internal/kernels" // the ops
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

var addV2 = &Op{Name: "AddV2"}

// accelerator is a device with memory of its own. It leaves int32 results on the host, and has no Neg.
type accelerator struct{ asked, uploads, fetches, frees atomic.Int32 }

type deviceMemory struct {
	owner *accelerator
	value dense.Tensor
}

func (m deviceMemory) Shape() []int { return m.value.Shape() }

func (m deviceMemory) Free() { m.owner.frees.Add(1) }

func (m deviceMemory) Fetch(context.Context) (dense.Tensor, error) {
	m.owner.fetches.Add(1)
	return m.value.Retain(), nil
}

func (*accelerator) Name() string { return "accelerator" }

func (a *accelerator) Accepts(n *op.Node) bool {
	a.asked.Add(1)
	return n.Op != "Neg"
}

func (a *accelerator) Upload(_ context.Context, _ *Device, t dense.Tensor) (tensor.Buffer, error) {
	a.uploads.Add(1)
	return deviceMemory{a, t.Retain()}, nil
}

func (a *accelerator) Run(r *Request) ([]Value, error) {
	in := xslices.Map(r.Inputs, func(v Value) dense.Tensor { return v.Buffer.(deviceMemory).value })
	out, err := r.Node.Eval(r.Env, in)
	return xslices.Map(out, func(t dense.Tensor) Value {
		if t.DType() == dense.Int32 {
			return Value{Host: t}
		}
		return Value{Buffer: deviceMemory{a, t}}
	}), err
}

func text(t *testing.T, h *tensor.Handle) string {
	t.Helper()
	value, err := h.Host(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return value.String()
}

func TestHandlerDevices(t *testing.T) {
	for _, soft := range []bool{false, true} {
		rt, a := NewRuntime(Config{SoftPlacement: soft, CPUs: 2}), new(accelerator)
		if _, err := rt.AddHandler("GPU:0", a); err != nil {
			t.Fatal(err)
		}
		host := rt.Scope(t.Context())
		if soft {
			host = host.Async()
		}
		gpu, plain := host.On("GPU"), tensor.Wrap(dense.Of([]float32{1, 2}))
		other := host.CopyTo(plain, "CPU:1")
		var y *tensor.Handle
		for range 3 {
			y = gpu.One(addV2, plain, other)
			_ = y.Wait(t.Context()) // so that no two uploads race
		}
		shape, negated := gpu.Apply("Shape", nil, y), gpu.Apply("Neg", nil, y)
		if got := text(t, host.One(addV2, y, y)) + text(t, y) + text(t, shape); got != "[4 8][2 4][2]" {
			t.Errorf("got %s", got)
		}
		if !strings.HasSuffix(BackingDevice(y), "GPU:0") || shape.DeviceName() != y.DeviceName() ||
			BackingDevice(shape) != hostName {
			t.Errorf("a result is in %s, and a shape on %s in %s", BackingDevice(y), shape.DeviceName(),
				BackingDevice(shape))
		}
		if soft && (text(t, negated) != "[-2 -4]" || negated.DeviceName() != hostName) ||
			!soft && status.CodeOf(negated.Failure()) != status.NotFound {
			t.Errorf("soft placement %v: got %v on %s", soft, negated.Failure(), negated.DeviceName())
		}
		if err := host.Wait(); err != nil {
			t.Fatal(err)
		}
		y.Release()
		got := []int32{a.asked.Load(), a.uploads.Load(), a.fetches.Load(), a.frees.Load()}
		if want := []int32{3, 2, 1, 1}; !slices.Equal(got, want) {
			t.Errorf("asked, uploaded, fetched and freed %v times, want %v", got, want)
		}
	}
}
