package offload_test

import (
	"context"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/backend/offload"
	"github.com/runnel-ml/runnel/internal/backend/xla"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/savedmodel"
)

// ledger is a device that computes only zeros, and counts what it is asked for.
type ledger struct {
	buffers, compilations int
	full, faulty          bool
}

func (*ledger) Handler() string     { return "ledger" }
func (*ledger) Description() string { return "a test's device" }

func (l *ledger) Compile(_ string, results []xla.Type) (xla.Executable, error) {
	if l.compilations++; l.full {
		return nil, status.Errorf(status.ResourceExhausted, "out of memory")
	}
	return zeros{l, results}, nil
}

func (l *ledger) Upload(t dense.Tensor) (xla.Buffer, error) {
	l.buffers++
	return buffer{l, t}, nil
}

type zeros struct {
	*ledger
	results []xla.Type
}

func (z zeros) Execute(context.Context, []xla.Buffer) (buffers []xla.Buffer, err error) {
	if z.faulty {
		return nil, status.Errorf(status.Internal, "the kernel faulted")
	}
	for _, r := range z.results {
		b, _ := z.Upload(dense.New(r.DType, r.Dims...))
		buffers = append(buffers, b)
	}
	return buffers, nil
}

type buffer struct {
	*ledger
	value dense.Tensor
}

func (b buffer) Download(context.Context) (dense.Tensor, error) { return b.value, nil }
func (b buffer) Free()                                          { b.buffers-- }

func attach(t *testing.T, device xla.Device) *runnel.Scope {
	rt := runnel.New()
	inner := (*eager.Runtime)(rt)
	if _, err := inner.AddHandler("GPU:0", offload.New(inner, device, false)); err != nil {
		t.Fatal(err)
	}
	return rt.Scope(t.Context()).On("GPU:0")
}

func TestReleaseFreesTheUploadOfAHostTensor(t *testing.T) {
	device, x := new(ledger), runnel.FromSlice(make([]float32, 1000))
	s := attach(t, device)
	square := runnel.Trace(func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor { return ops.Square(s, x) })
	for _, y := range []*runnel.Tensor{ops.Square(s, x), square.Call(s, x)} {
		if err := y.Err(); err != nil {
			t.Fatal(err)
		}
		y.Release()
	}
	uploads := device.buffers
	if x.Release(); uploads != 1 || device.buffers != 0 {
		t.Errorf("there were %d buffers before the input's release and %d after it, want 1 and 0", uploads, device.buffers)
	}
}

func TestACompilationThatRanOutOfMemoryIsTriedAgain(t *testing.T) {
	device, x := &ledger{full: true}, runnel.FromSlice(make([]float32, 1000))
	s := attach(t, device)
	if err := ops.Square(s, x).Err(); runnel.CodeOf(err) != runnel.ResourceExhausted {
		t.Errorf("on a full device: %v", err)
	}
	device.full = false
	for range 2 {
		if err := ops.Square(s, x).Err(); err != nil {
			t.Error(err)
		}
	}
	if device.compilations != 2 {
		t.Errorf("it compiled %d times, want 2", device.compilations)
	}
}

func TestAnUpdateFreesTheOldBufferOnlyOnceItHasSucceeded(t *testing.T) {
	device, x := new(ledger), runnel.FromSlice([]float32{1, 2})
	s := attach(t, device)
	v := runnel.NewVariable(s, runnel.FromSlice([]float32{3, 4}))
	var held []int
	for _, device.faulty = range []bool{false, false, true, false} {
		if err := v.AssignAdd(s, x); (err != nil) != device.faulty {
			t.Errorf("with faulty = %t the update gave %v", device.faulty, err)
		}
		held = append(held, device.buffers)
	}
	if slices.Min(held) != slices.Max(held) {
		t.Errorf("after each update the device held %v buffers", held)
	}
}

func TestClosingARuntimeMovesItsVariablesToTheHost(t *testing.T) {
	device, x := new(ledger), runnel.FromSlice([]float32{1, 2})
	s := attach(t, device)
	v := runnel.NewVariable(s, runnel.FromSlice([]float32{3, 4}))
	if err := v.AssignAdd(s, x); err != nil {
		t.Fatal(err)
	}
	held := device.buffers
	if err := s.Runtime().Close(); err != nil || device.buffers != held-1 {
		t.Errorf("the device held %d buffers before Close and %d after it, which gave %v", held, device.buffers, err)
	}
	if err := v.Read(s).Err(); err != nil {
		t.Errorf("the variable lost its value: %v", err)
	}
	runtime.KeepAlive(x)
}

func TestClosingAModelFreesItsWeights(t *testing.T) {
	device, x := new(ledger), runnel.FromSlice(make([]float32, 4), 1, 4)
	s := attach(t, device)
	m, err := savedmodel.Load(t.Context(), os.DirFS("../../../testdata/models/dense"), savedmodel.WithRuntime(s.Runtime()))
	if err != nil {
		t.Fatal(err)
	}
	outputs, err := m.Signature("serving_default").Call(s, runnel.Named{"features": x})
	if err != nil {
		t.Fatal(err)
	}
	for _, y := range outputs {
		y.Release()
	}
	const weights = 4
	held := device.buffers
	if err := m.Close(); err != nil || device.buffers != held-weights {
		t.Errorf("the device held %d buffers before Close and %d after it, which gave %v", held, device.buffers, err)
	}
}
