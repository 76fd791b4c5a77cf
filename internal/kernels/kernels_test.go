package kernels

import (
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

func TestEveryKernelHasItsValues(t *testing.T) {
	optest.AllValues(t, slices.DeleteFunc(op.Names(), func(name string) bool {
		return op.Lookup(name).Kernel == nil
	}))
}
