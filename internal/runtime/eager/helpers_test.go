package eager_test

import (
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/runtime/runtimetest"
)

type (
	scope   = *runnel.Scope
	tensor  = *runnel.Tensor
	tensors = []*runnel.Tensor
)

var (
	isOn     = runtimetest.IsOn
	newScope = runtimetest.NewScope
	vector   = runtimetest.Vector
	large    = runtimetest.Large
	prints   = runtimetest.Prints
	fails    = runtimetest.Fails
	ok       = runtimetest.OK
	ways     = runtimetest.Ways
	gated    = runtimetest.Gated
)

func must[T any](v T, err error) T { return runtimetest.Must(v, err) }

func TestMain(m *testing.M) { runtimetest.Main(m) }
