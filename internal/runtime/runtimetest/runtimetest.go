// Package runtimetest helps to test the runtime through its public face.
package runtimetest

import (
	"context"
	"reflect"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/runnel-ml/runnel"
)

type (
	scope   = *runnel.Scope
	tensor  = *runnel.Tensor
	tensors = []*runnel.Tensor
)

// Main runs the tests, and fails if they leave a goroutine behind.
func Main(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/runnel-ml/runnel/internal/base/team.(*worker).serve"))
}

// NewScope returns a scope of a new runtime.
func NewScope(t testing.TB, options ...runnel.Option) scope {
	return runnel.New(options...).Scope(t.Context())
}

// Vector returns a tensor of the values.
func Vector(values ...float64) tensor { return runnel.FromSlice(values) }

// Large returns a tensor whose buffer is recycled once it is released.
func Large(value float32) tensor {
	values := make([]float32, 1<<14)
	for i := range values {
		values[i] = value
	}
	return runnel.FromSlice(values)
}

// Prints checks the text of a tensor.
func Prints(t testing.TB, got tensor, want string) {
	t.Helper()
	if got.String() != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

// Fails checks the code of an error, and that it mentions each part.
func Fails(t testing.TB, err error, code runnel.Code, parts ...string) {
	t.Helper()
	if runnel.CodeOf(err) != code {
		t.Errorf("got %s (%v), want %s", runnel.CodeOf(err), err, code)
		return
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error %q does not mention %q", err, part)
		}
	}
}

// OK ends the test if there is an error.
func OK(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must returns v, and panics if there is an error.
func Must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Way is one way to run the same code.
type Way struct {
	Name string
	Run  func(s scope, f func(scope, tensors) tensors, args tensors) tensors
}

// Ways lists them all.
var Ways = []Way{
	{"sync", func(s scope, f func(scope, tensors) tensors, args tensors) tensors { return f(s, args) }},
	{"async", func(s scope, f func(scope, tensors) tensors, args tensors) tensors {
		s = s.Async()
		results := f(s, args)
		_ = s.Wait() // callers look at the results
		return results
	}},
	{"traced", func(s scope, f func(scope, tensors) tensors, args tensors) tensors {
		return runnel.Trace(f).Call(s, args)
	}},
}

// EveryWay checks what a function prints in each of the ways.
func EveryWay(t *testing.T, f func(scope, tensors) tensors, args tensors, want ...string) {
	t.Helper()
	for _, w := range Ways {
		for i, got := range w.Run(NewScope(t), f, args) {
			if got.String() != want[i] {
				t.Errorf("%s: result %d is %v, want %s", w.Name, i, got, want[i])
			}
		}
	}
}

// Gates holds, by name, the channel that a TestGate op waits for before it returns its input.
var Gates sync.Map

// DefineGate defines the op TestGate.
var DefineGate = sync.OnceValue(func() error {
	return runnel.DefineOp(runnel.OpDef{
		Name: "TestGate", Inputs: []string{"x: T"}, Outputs: []string{"y: T"},
		Attrs: []string{"T: type", "gate: string"},
		Shape: func(_ runnel.Attrs, in []runnel.Shape) ([]runnel.Shape, error) { return in, nil },
		Kernel: func(ctx context.Context, attrs runnel.Attrs, in tensors) (tensors, error) {
			gate, _ := Gates.Load(attrs["gate"])
			select {
			case <-gate.(chan struct{}):
				return in, nil
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		},
	})
})

// Gated returns x as a tensor that is not ready until open is called.
func Gated(t *testing.T, s scope, x tensor) (y tensor, open func()) {
	OK(t, DefineGate())
	gate := make(chan struct{})
	Gates.Store(t.Name(), gate)
	return Must(s.Execute("TestGate", runnel.Attrs{"gate": t.Name()}, x))[0], func() { close(gate) }
}

// IsOn checks that a tensor has a value, on a device whose name ends as given.
func IsOn(t *testing.T, x tensor, device string) {
	t.Helper()
	if x.Err() != nil || !strings.HasSuffix(x.Device(), device) {
		t.Errorf("%v is on %s, want %s", x, x.Device(), device)
	}
}

// CopyOf does what go vet refuses to let an assignment do.
func CopyOf(t tensor) tensor {
	c := new(runnel.Tensor)
	reflect.ValueOf(c).Elem().Set(reflect.ValueOf(t).Elem())
	return c
}
