//go:build !dlopen || !(linux || darwin)

package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/dense"
)

// fallbackFlags has no flags in the static command, which cannot load a library.
type fallbackFlags struct{}

func (*fallbackFlags) register(*pflag.FlagSet)       {}
func (*fallbackFlags) registerVerify(*pflag.FlagSet) {}
func (*fallbackFlags) open() error                   { return nil }
func (*fallbackFlags) options() []runnel.Option      { return nil }

func (*runFlags) verify(*cobra.Command, string, map[string]dense.Tensor) error { return nil }
