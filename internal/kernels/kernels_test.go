package kernels

import (
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

func TestEveryKernelHasItsValues(t *testing.T) {
	optest.AllValues(t, slices.DeleteFunc(op.Names(), func(name string) bool {
		// _ReadWeights belongs to package weights, and the optimizer's tests assert its values.
		return op.Lookup(name).Kernel == nil || name == "_ReadWeights"
	}))
}
