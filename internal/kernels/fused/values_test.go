package fused_test

import (
	"testing"

	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

func TestEveryOpHasItsValues(t *testing.T) { optest.Values(t) }
