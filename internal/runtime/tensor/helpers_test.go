package tensor_test

import (
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/runtime/runtimetest"
)

type (
	tensor = *runnel.Tensor
)

var (
	newScope = runtimetest.NewScope
	vector   = runtimetest.Vector
	large    = runtimetest.Large
	prints   = runtimetest.Prints
	fails    = runtimetest.Fails
	ok       = runtimetest.OK
)

func must[T any](v T, err error) T { return runtimetest.Must(v, err) }

func TestMain(m *testing.M) { runtimetest.Main(m) }
