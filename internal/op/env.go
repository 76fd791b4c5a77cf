package op

import (
	"context"
	"io/fs"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Env is the world outside a kernel's inputs.
type Env struct {
	Context   context.Context // never nil; kernels heed it through Call.Stop
	Resources *Resources      // named resources of the runtime, model or session
	Step      *Resources      // resources that end with the current step; nil outside one
	Files     Files           // nil allows no file access
	Journal   *Journal        // where writes to variables are recorded; nil if they will not be undone

	nesting int
}

// Inner returns the environment for working on what a variant holds, which may be variants again. A loop can nest them
// to any depth, and share them so that there are exponentially many. Past the limits, it ends the running kernel.
func (e *Env) Inner() *Env {
	inner := *e
	if inner.nesting++; !limit.Nesting.Allows(inner.nesting) {
		fail(limit.Nesting.Exceeded("the depth of variants within variants"))
	}
	const variantBytes = 256
	limit.Block(1, variantBytes)
	return Must(&inner, e.Context.Err())
}

// NewEnv returns an environment with no resources yet and no files.
func NewEnv(ctx context.Context) *Env { return &Env{Context: ctx, Resources: new(Resources)} }

// Files is the part of a file system that ops may reach. Names are as the graph spells them.
type Files interface {
	Open(name string) (fs.File, error)
	// WriteFile replaces a file atomically.
	WriteFile(name string, data []byte) error
}

// Remover is a Files that also lets ops remove the temporary files of a checkpoint, and folders that are empty.
type Remover interface{ Remove(name string) error }

// Resources holds resources by container and name. A resource tensor points at its resource directly, so this serves
// only to give the same name the same resource. The zero value is empty, and it is safe for concurrent use.
type Resources struct {
	mu    sync.Mutex
	named map[[2]string]any
}

// anonymousName is the shared_name by which TensorFlow asks for a resource that no one else can look up.
const anonymousName = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

// IsAnonymous reports whether a shared_name asks for a new resource each time.
func IsAnonymous(name string) bool { return name == "" || name == anonymousName }

// Shared returns the resource of the given name, after creating it if there was none or the name is anonymous.
func Shared[T any](r *Resources, container, name string, create func() T) (T, error) {
	if IsAnonymous(name) {
		return create(), nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	key := [2]string{container, name}
	if r.named[key] == nil {
		if r.named == nil {
			r.named = map[[2]string]any{}
		}
		r.named[key] = create()
	}
	resource, ok := r.named[key].(T)
	if !ok {
		return resource, status.Invalidf("resource %q is a %T, not a %T", name, r.named[key], resource)
	}
	return resource, nil
}

// Destroyer is a resource that must be told when its container is cleared, since handles to it may remain.
type Destroyer interface{ Destroy() }

// Clear destroys the resources in one container.
func (r *Resources) Clear(container string) { r.clear(func(c string) bool { return c == container }) }

// ClearAll destroys every resource.
func (r *Resources) ClearAll() { r.clear(func(string) bool { return true }) }

func (r *Resources) clear(match func(container string) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, resource := range r.named {
		if match(key[0]) {
			if d, ok := resource.(Destroyer); ok {
				d.Destroy()
			}
			delete(r.named, key)
		}
	}
}

// Unbox returns the object in a resource or variant tensor of one element. What names the expected kind for the error.
func Unbox[T any](t dense.Tensor, what string) (T, error) {
	if (t.DType() == dense.Resource || t.DType() == dense.Variant) && t.Len() == 1 {
		if object, ok := dense.Data[any](t)[0].(T); ok {
			return object, nil
		}
	}
	var zero T
	return zero, status.Invalidf("expected a %s, but got %s %s", what, t.Type(), t)
}
