package kernels

import (
	"os"
	"path"
	"testing"

	"github.com/runnel-ml/runnel/internal/op"
)

func TestEveryOpIsInAFamilyWithValues(t *testing.T) {
	for _, name := range op.Names() {
		if name == "_ReadWeights" { // it belongs to package weights, and the optimizer's tests assert its values
			continue
		}
		if _, err := os.Stat(path.Join(path.Base(op.Lookup(name).Package()), "values_test.go")); err != nil {
			t.Errorf("the family of %s must call optest.Values: %v", name, err)
		}
	}
}
