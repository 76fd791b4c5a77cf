package main

import (
	"errors"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cmd/runnel/internal/inputs"
	"github.com/runnel-ml/runnel/cmd/runnel/internal/outputs"
	"github.com/runnel-ml/runnel/internal/base/atomicfile"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/format/npyfile"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

type runFlags struct {
	model          modelFlags
	input          inputFlags
	gpus           gpuFlags
	device         string
	output, expect string
	json           bool
	batch          int
	tolerance      outputs.Tolerance
}

func runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run MODEL",
		Short: "Run a model once, on inputs from files",
		Long:  "Run a signature of a model once, and print a summary of its outputs.\n\n" + inputHelp,
		Example: `  runnel run mobilenet --input cat.jpg --resize --pixels=-1,1
  runnel run ranker --input user=user.npy --input item=items.csv --output scores.npz
  runnel run ranker --input inputs.npz --expect from_python.npz
  runnel run frozen.pb --input image=cat.jpg --fetch scores,classes`,
		Args: oneModel,
		RunE: action(f.run),
	}
	flags := cmd.Flags()
	f.model.register(flags)
	f.input.register(flags)
	f.model.fallback.registerVerify(flags)
	f.gpus.register(flags)
	flags.StringVar(&f.device, "device", "", "run on the device with this `NAME`, such as GPU:0 (default: the CPU)")
	flags.IntVar(&f.batch, "batch", 0, "run `N` examples at a time, and join the outputs (default: all at once)")
	flags.StringVarP(&f.output, "output", "o", "", "also write the outputs to `OUT.npz`")
	flags.BoolVar(&f.json, "json", false, "print every value as JSON, instead of a summary")
	flags.StringVar(&f.expect, "expect", "", "compare the outputs with the arrays in `WANT.npz`, or in a .npy file")
	flags.Float64Var(&f.tolerance.Relative, "rtol", 1e-4, "the relative tolerance of --expect")
	flags.Float64Var(&f.tolerance.Absolute, "atol", 1e-5, "the absolute tolerance of --expect")
	return cmd
}

func (f *runFlags) run(cmd *cobra.Command, args []string) (err error) {
	if f.output != "" && !strings.EqualFold(filepath.Ext(f.output), ".npz") {
		return usagef("--output is %q, but must end in .npz; for JSON, use --json", f.output)
	}
	if !(f.tolerance.Relative >= 0 && f.tolerance.Absolute >= 0) {
		return usagef("--rtol and --atol are %v and %v, but must be 0 or more", f.tolerance.Relative, f.tolerance.Absolute)
	}
	if f.batch < 0 {
		return usagef("--batch is %d, but must be 0 or more", f.batch)
	}
	if err := f.input.check(); err != nil {
		return err
	}
	var want map[string]dense.Tensor
	if f.expect != "" {
		if want, err = inputs.ReadArrays(f.expect); err != nil {
			return err
		}
	}
	got, err := f.compute(cmd, args[0])
	if err == nil && f.output != "" {
		err = atomicfile.Write(f.output, func(w io.Writer) error { return npyfile.WriteArchive(w, got) })
	}
	if err == nil {
		err = f.print(cmd, got)
	}
	if err == nil {
		err = f.verify(cmd, args[0], got)
	}
	if err != nil || f.expect == "" {
		return err
	}
	lines, same := outputs.Compare(got, want, f.tolerance)
	verdict := strings.Join(lines, "\n")
	if !same {
		return exitError{errors.New("the outputs differ from " + f.expect + ":\n" + verdict), exitMismatch}
	}
	if f.json { // the standard output is to hold only JSON
		cmd.PrintErrln(verdict)
		return nil
	}
	return printText(cmd, verdict+"\n")
}

func (f *runFlags) compute(cmd *cobra.Command, path string) (map[string]dense.Tensor, error) {
	if f.device != "" {
		f.model.options = []runnel.Option{runnel.WithSoftPlacement()}
	}
	e, err := f.model.load(cmd.Context(), path)
	if err != nil {
		return nil, err
	}
	s, err := f.gpus.scope(cmd.Context(), e.runtime, f.device)
	if err != nil {
		return nil, err
	}
	given, err := inputs.Read(f.input.files, e.inputs, f.input.options)
	if err != nil {
		return nil, err
	}
	call := func(given named) (named, error) {
		results, err := e.call(s, tensor.WrapNamed[runnel.Tensor](given))
		if err != nil {
			return nil, err
		}
		return tensor.HostNamed(cmd.Context(), results)
	}
	if f.batch > 0 {
		return inBatches(given, f.batch, call)
	}
	return call(given)
}

func (f *runFlags) print(cmd *cobra.Command, got map[string]dense.Tensor) error {
	if !f.json {
		return printText(cmd, outputs.Summary(got))
	}
	text, err := outputs.JSON(got)
	if err != nil {
		return err
	}
	_, err = cmd.OutOrStdout().Write(append(text, '\n'))
	return err
}
