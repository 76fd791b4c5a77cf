//go:build !dlopen || !(linux || darwin)

package main

import (
	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/status"
)

func (*gpuFlags) attach(*runnel.Runtime) (rows string, err error) {
	return "", status.Errorf(status.NotFound, "this build is static, so it cannot load a GPU's plugin; "+
		"on Linux or macOS, get one that can with: "+
		"go install -tags dlopen github.com/runnel-ml/runnel/cmd/runnel@latest")
}
