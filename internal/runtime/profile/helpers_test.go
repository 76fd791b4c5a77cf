package profile_test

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
	newScope = runtimetest.NewScope
	vector   = runtimetest.Vector
	ok       = runtimetest.OK
)

func must[T any](v T, err error) T { return runtimetest.Must(v, err) }

func TestMain(m *testing.M) { runtimetest.Main(m) }
