// Command runnel describes, runs and times TensorFlow models. See docs/reference/command.md, or run it with --help.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/printable"
)

// The exit codes, besides 0.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitMismatch    = 3
	exitInterrupted = 130
)

// exitError is an error that chooses the exit code. Any other comes from cobra, and so is a mistake of usage.
type exitError struct {
	error
	code int
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // a second interrupt kills
	root := rootCommand()
	root.SetOut(printable.Writer(os.Stdout))
	root.SetErr(printable.Writer(os.Stderr))
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return
	}
	root.PrintErrln("runnel:", strings.ReplaceAll(err.Error(), "\n", "\n  ")) // so no name in it can start a line
	exit, ok := errors.AsType[exitError](err)
	switch {
	case ctx.Err() != nil:
		os.Exit(exitInterrupted)
	case ok && exit.code != exitUsage:
		os.Exit(exit.code)
	}
	fmt.Fprintf(os.Stderr, "See '%s --help'.\n", cmd.CommandPath())
	os.Exit(exitUsage)
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "runnel",
		Short: "Describe, run and time TensorFlow models, without TensorFlow",
		Long: `Runnel describes, runs and times TensorFlow models, without TensorFlow. Try "runnel demo" first.

Exit codes: 0 success, 1 a bad model or input, 2 wrong usage, 3 a result that differs from --expect, 130 interrupted.`,
		Version:       runnel.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().Func("limit", "set a limit, as in `NAME=2GiB`: "+limit.Names(), limit.Apply)
	root.AddCommand(demoCommand(), showCommand(), runCommand(), benchCommand(), serveCommand(), workerCommand(),
		devicesCommand())
	return root
}

// action returns f as the body of a command, whose errors are failures unless they say otherwise.
func action(f func(cmd *cobra.Command, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := f(cmd, args)
		if _, ok := errors.AsType[exitError](err); ok || err == nil {
			return err
		}
		return exitError{err, exitFailure}
	}
}

func usagef(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitUsage}
}

// oneModel checks the arguments of a command that takes a model.
func oneModel(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0 || args[0] == "":
		return usagef("%s needs a MODEL: the folder that holds saved_model.pb", cmd.Name())
	case len(args) > 1:
		return usagef("%s takes one MODEL, but %q follows it; each input file needs its own --input", cmd.Name(), args[1])
	}
	return nil
}

func printText(cmd *cobra.Command, text string) error {
	_, err := fmt.Fprint(cmd.OutOrStdout(), text)
	return err
}
