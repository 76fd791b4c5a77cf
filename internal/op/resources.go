package op

import (
	"errors"
	"io"
	"slices"
	"sync"
	"weak"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Resources is the state that belongs to one runtime, model, session or step. A resource tensor points at its resource
// directly, so this serves only to give the same name the same resource, and to end what the collector would end too
// late. The zero value is empty, and it is safe for concurrent use.
type Resources struct {
	mu    sync.Mutex
	named map[[2]string]any
	owned []func() io.Closer // each returns nil once its object is collected
}

// Own makes r.Close close an object that holds a file, a connection or device memory. It does not keep the object
// alive. Calls in progress may still use the object after that, and must be able to finish.
func Own[T any, P interface {
	*T
	io.Closer
}](r *Resources, object P) {
	pointer := weak.Make((*T)(object))
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.owned) == cap(r.owned) {
		r.owned = slices.DeleteFunc(r.owned, func(get func() io.Closer) bool { return get() == nil })
		r.owned = slices.Grow(r.owned, len(r.owned))
	}
	r.owned = append(r.owned, func() io.Closer {
		if object := pointer.Value(); object != nil {
			return P(object)
		}
		return nil
	})
}

// Close closes what r owns, last first. Named resources stay, for the calls that are in progress.
func (r *Resources) Close() error {
	r.mu.Lock()
	owned := r.owned
	r.owned = nil
	r.mu.Unlock()
	var errs []error
	for _, get := range slices.Backward(owned) {
		if object := get(); object != nil {
			errs = append(errs, object.Close())
		}
	}
	return errors.Join(errs...)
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

// ObjectIn returns the object in a resource or variant tensor of one element, and nil for any other tensor.
func ObjectIn(t dense.Tensor) any {
	if t.DType().IsOpaque() && t.Len() == 1 {
		return dense.Data[any](t)[0]
	}
	return nil
}

// Unbox is ObjectIn for an object that must be a T. What names that kind for the error.
func Unbox[T any](t dense.Tensor, what string) (T, error) {
	object, ok := ObjectIn(t).(T)
	if !ok {
		return object, status.Invalidf("expected a %s, but got %s %s", what, t.Type(), t)
	}
	return object, nil
}
