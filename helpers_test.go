package runnel_test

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
	isOn       = runtimetest.IsOn
	copyOf     = runtimetest.CopyOf
	newScope   = runtimetest.NewScope
	vector     = runtimetest.Vector
	prints     = runtimetest.Prints
	fails      = runtimetest.Fails
	ok         = runtimetest.OK
	ways       = runtimetest.Ways
	everyWay   = runtimetest.EveryWay
	defineGate = runtimetest.DefineGate
)

func must[T any](v T, err error) T { return runtimetest.Must(v, err) }

func TestMain(m *testing.M) { runtimetest.Main(m) }
