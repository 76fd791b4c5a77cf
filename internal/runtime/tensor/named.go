package tensor

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

// WrapNamed is Wrap for each of some named tensors. As for Cast, T has Handle as its underlying type.
func WrapNamed[T any](tensors map[string]dense.Tensor) map[string]*T {
	named := make(map[string]*T, len(tensors))
	for name, t := range tensors {
		named[name] = (*T)(unsafe.Pointer(Wrap(t)))
	}
	return named
}

// HostNamed is Handle.Host for each of some named handles. As for Cast, T has Handle as its underlying type.
func HostNamed[T any](ctx context.Context, named map[string]*T) (map[string]dense.Tensor, error) {
	tensors := make(map[string]dense.Tensor, len(named))
	for name, t := range named {
		var err error
		if tensors[name], err = (*Handle)(unsafe.Pointer(t)).Host(ctx); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
	}
	return tensors, nil
}
