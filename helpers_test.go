package runnel_test

import (
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/runnel-ml/runnel"
)

type (
	scope   = *runnel.Scope
	tensor  = *runnel.Tensor
	tensors = []*runnel.Tensor
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/runnel-ml/runnel/internal/base/team.(*worker).serve"))
}

func newScope(t testing.TB, options ...runnel.Option) scope {
	return runnel.New(options...).Scope(t.Context())
}

func vector(values ...float64) tensor { return runnel.FromSlice(values) }

// large returns a tensor whose buffer is recycled once it is released.
func large(value float32) tensor {
	values := make([]float32, 1<<14)
	for i := range values {
		values[i] = value
	}
	return runnel.FromSlice(values)
}

func prints(t testing.TB, got tensor, want string) {
	t.Helper()
	if got.String() != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func fails(t testing.TB, err error, code runnel.Code, parts ...string) {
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

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// way is one way to run the same code.
type way struct {
	name string
	run  func(s scope, f func(scope, tensors) tensors, args tensors) tensors
}

var ways = []way{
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

// everyWay checks what a function prints in each of the ways.
func everyWay(t *testing.T, f func(scope, tensors) tensors, args tensors, want ...string) {
	t.Helper()
	for _, w := range ways {
		for i, got := range w.run(newScope(t), f, args) {
			if got.String() != want[i] {
				t.Errorf("%s: result %d is %v, want %s", w.name, i, got, want[i])
			}
		}
	}
}
