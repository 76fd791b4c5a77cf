//go:build dlopen && (linux || darwin)

package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cmd/runnel/internal/outputs"
	"github.com/runnel-ml/runnel/internal/backend/fallback"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/libtf"
)

// fallbackFlags say which ops a real TensorFlow library runs.
type fallbackFlags struct {
	path            string
	prefer, customs []string
	verify          bool

	library  *libtf.Library
	verifier *fallback.Verifier // set for the second run of --verify
}

func (f *fallbackFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.path, "fallback", "", "run the ops that have no native kernel in the libtensorflow at `PATH`")
	flags.StringSliceVar(&f.prefer, "prefer-fallback", nil, "also run these `OPS` there, or \"all\"")
	flags.StringArrayVar(&f.customs, "op-library", nil, "load custom ops from `PATH`; may be repeated")
}

func (f *fallbackFlags) registerVerify(flags *pflag.FlagSet) {
	flags.BoolVar(&f.verify, "verify", false, "run again in the --fallback, and name the first op whose results differ")
}

func (f *fallbackFlags) open() (err error) {
	if f.path == "" && (f.verify || len(f.prefer)+len(f.customs) > 0) {
		return usagef("--verify, --prefer-fallback and --op-library need --fallback")
	}
	if f.path == "" || f.library != nil {
		return nil
	}
	f.library, err = libtf.Open(f.path)
	for _, path := range f.customs {
		if err == nil {
			err = f.library.LoadOps(path)
		}
	}
	return err
}

func (f *fallbackFlags) options() []runnel.Option {
	switch {
	case f.library == nil:
		return nil
	case f.verifier != nil:
		compare := func(c *eager.Config) { f.verifier.Handler, c.Fallback = c.Fallback, f.verifier }
		return []runnel.Option{f.library.FallbackForAll(), compare}
	case len(f.prefer) == 1 && f.prefer[0] == "all":
		return []runnel.Option{f.library.FallbackForAll()}
	}
	return []runnel.Option{f.library.Fallback(f.prefer...)}
}

// verify runs the model again with TensorFlow's kernels, and compares each op, and then the outputs with got.
func (f *runFlags) verify(cmd *cobra.Command, path string, got map[string]dense.Tensor) error {
	flags := &f.model.fallback
	if !flags.verify {
		return nil
	}
	flags.verifier = &fallback.Verifier{Differ: func(native, theirs dense.Tensor) string {
		type named = map[string]dense.Tensor
		if lines, same := outputs.Compare(named{"it": native}, named{"it": theirs}, f.tolerance); !same {
			return lines[0]
		}
		return ""
	}}
	want, err := f.compute(cmd, path)
	if err != nil {
		return fmt.Errorf("with TensorFlow's kernels: %w", err)
	}
	compared, first := flags.verifier.Result()
	lines, same := outputs.Compare(got, want, f.tolerance)
	verdict := strings.Join(lines, "\n")
	switch {
	case first != "":
		err = fmt.Errorf("the first op that differs from TensorFlow is %s\n%s", first, verdict)
		return exitError{err, exitMismatch}
	case !same && len(want) > 0:
		err = fmt.Errorf("each of %d ops agrees with TensorFlow, but the outputs do not. The cause is a random op, "+
			"a fused one, or rounding that adds up:\n%s", compared, verdict)
		return exitError{err, exitMismatch}
	}
	cmd.PrintErrf("%d ops and the outputs agree with TensorFlow %s\n", compared, flags.library.Version())
	return nil
}
