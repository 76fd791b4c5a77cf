package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cmd/runnel/internal/gpucheck"
)

// gpuFlags say what drives the GPUs.
type gpuFlags struct {
	plugin, emulator string
	fraction         float64
	tensorFloat32    bool
}

func (f *gpuFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.plugin, "plugin", "", "use the PJRT plugin at `PATH` (default: $RUNNEL_PJRT_PLUGIN, or JAX's)")
	flags.StringVar(&f.emulator, "emulator", "",
		"stand in for a GPU with XLA on the CPU, from the libtensorflow at `PATH`")
	flags.Float64Var(&f.fraction, "gpu-memory", 0.75, "take at most this `FRACTION` of a GPU's memory")
}

// scope returns a scope of rt on the named device, after attaching the GPUs if it is one of them.
func (f *gpuFlags) scope(ctx context.Context, rt *runnel.Runtime, device string) (*runnel.Scope, error) {
	if strings.Contains(strings.ToUpper(device), "GPU") {
		if _, err := f.attach(rt); err != nil {
			return nil, err
		}
	}
	s := rt.Scope(ctx).On(device)
	// Soft placement is for ops that the device lacks, and must not hide that there is no such device.
	if !strings.Contains(strings.ToUpper(s.Device()), strings.ToUpper(device)) {
		return nil, fmt.Errorf("there is no device %s, only %s", device, strings.Join(rt.Devices(), ", "))
	}
	return s, nil
}

func devicesCommand() *cobra.Command {
	var f gpuFlags
	cmd := &cobra.Command{
		Use:   "devices",
		Short: "List the devices that models can run on",
		Args:  cobra.NoArgs,
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			gpus, err := f.attach(runnel.New())
			text := columns("CPU:0\tRunnel's own kernels\n" + gpus)
			if err != nil && f.plugin == "" && f.emulator == "" && runnel.CodeOf(err) == runnel.NotFound {
				text, err = text+"\nNo GPU: "+err.Error()+"\n", nil
			}
			return errors.Join(printText(cmd, text), err)
		}),
	}
	f.register(cmd.PersistentFlags())
	cmd.AddCommand(checkCommand(&f))
	return cmd
}

type checkFlags struct {
	*gpuFlags
	device, python string
	workload       gpucheck.Workload
}

func checkCommand(gpus *gpuFlags) *cobra.Command {
	f := checkFlags{gpuFlags: gpus}
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Compare a GPU's results with the CPU's, and time it beside JAX and PyTorch",
		Long: "Compare a GPU's results with the CPU's. Then time inference and a training step of ResNet-50,\n" +
			"in Runnel and in JAX and PyTorch if Python has them. All three may use TensorFloat-32. It needs no files.",
		Args: cobra.NoArgs,
		RunE: action(f.run),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.device, "device", "GPU:0", "check the device with this `NAME`")
	flags.StringVar(&f.python, "python", "python3", "the `PROGRAM` that runs JAX and PyTorch")
	flags.IntVar(&f.workload.Batch, "batch", 32, "time batches of `N` pictures")
	flags.IntVar(&f.workload.Size, "size", 224, "time pictures of `N` by N pixels")
	flags.IntVar(&f.workload.Runs, "runs", 20, "take the median of `N` calls; 0 times nothing")
	return cmd
}

func (f *checkFlags) run(cmd *cobra.Command, _ []string) error {
	w := f.workload
	if min(w.Batch, w.Size) < 1 || max(w.Batch, w.Size) > 1024 || w.Runs < 0 || w.Runs > maxRuns {
		return usagef("--batch and --size must be 1 to 1024, and --runs 0 to %d", maxRuns)
	}
	s, err := f.scope(cmd.Context(), runnel.New(), f.device)
	if err != nil {
		return err
	}
	if agreed, err := gpucheck.Compare(cmd.OutOrStdout(), s); err != nil || w.Runs == 0 && agreed {
		return err
	} else if !agreed {
		return exitError{fmt.Errorf("%s does not agree with the CPU", f.device), exitMismatch}
	}
	f.tensorFloat32 = true
	if s, err = f.scope(cmd.Context(), runnel.New(), f.device); err != nil {
		return err
	}
	ours, err := w.Time(s)
	if err != nil {
		return err
	}
	report := fmt.Sprintf("ResNet-50, batch %d\tinference\ttraining step\nrunnel on %s\t%s\t%s\n",
		w.Batch, f.device, brief(ours.Inference), brief(ours.Training))
	var absent string
	for _, peer := range []string{"jax", "torch"} {
		if t, device, err := w.TimePeer(cmd.Context(), f.python, peer); err != nil {
			absent += fmt.Sprintf("%s was not timed: %v\n", peer, err)
		} else {
			report += fmt.Sprintf("%s on %s\t%s (%.2f of ours)\t%s (%.2f of ours)\n", peer, device, brief(t.Inference),
				t.Inference.Seconds()/ours.Inference.Seconds(), brief(t.Training),
				t.Training.Seconds()/ours.Training.Seconds())
		}
	}
	return printText(cmd, "\n"+columns(report)+absent)
}
