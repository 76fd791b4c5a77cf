package trace_test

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
	large    = runtimetest.Large
	prints   = runtimetest.Prints
	fails    = runtimetest.Fails
	ok       = runtimetest.OK
	everyWay = runtimetest.EveryWay
)

func TestMain(m *testing.M) { runtimetest.Main(m) }
