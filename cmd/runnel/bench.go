package main

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cmd/runnel/internal/inputs"
	"github.com/runnel-ml/runnel/internal/base/printable"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

type benchFlags struct {
	model                      modelFlags
	input                      inputFlags
	duration                   time.Duration
	runs, batch, size, threads int
}

// maxRuns bounds the timings that are kept, and maxProfiled the runs whose every op is timed.
const maxRuns, maxProfiled = 1 << 22, 20

func benchCommand() *cobra.Command {
	var f benchFlags
	cmd := &cobra.Command{
		Use:   "bench MODEL",
		Short: "Print a model's latency percentiles, and its time by op",
		Long: "Call a signature repeatedly, one call at a time, and print its latency percentiles and its time by op.\n" +
			"An input that is not given is made up: random floats from 0 to 1, or else zeros.\n\n" + inputHelp,
		Example: "  runnel bench mobilenet\n  runnel bench ranker --batch 256 --threads 1 --duration 10s",
		Args:    oneModel,
		RunE:    action(f.run),
	}
	flags := cmd.Flags()
	f.model.register(flags)
	f.input.register(flags)
	flags.DurationVar(&f.duration, "duration", 2*time.Second, "how long to measure")
	flags.IntVar(&f.runs, "runs", 0, "measure `N` calls, however long they take")
	flags.IntVar(&f.batch, "batch", 1, "the batch size `N` of inputs that are made up")
	flags.IntVar(&f.size, "size", 64, "the size `N` of their other open axes")
	flags.IntVar(&f.threads, "threads", 0, "use at most `N` threads (default: one for each CPU)")
	return cmd
}

func (f *benchFlags) run(cmd *cobra.Command, args []string) error {
	if f.duration <= 0 || min(f.batch, f.size) < 1 || min(f.runs, f.threads) < 0 || f.runs > maxRuns || f.threads > 1024 {
		return usagef("--duration, --batch and --size must be above 0, --runs 0 to %d and --threads 0 to 1024", maxRuns)
	}
	if err := f.input.check(); err != nil {
		return err
	}
	runtime.GOMAXPROCS(f.threads)
	start := time.Now()
	e, err := f.model.load(cmd.Context(), args[0])
	if err != nil {
		return err
	}
	load := time.Since(start)
	given, err := inputs.Read(f.input.files, e.inputs, f.input.options)
	if err == nil {
		err = inputs.MakeUp(given, e.inputs, f.batch, f.size)
	}
	if err != nil {
		return err
	}
	var report string
	for _, name := range slices.Sorted(maps.Keys(given)) {
		report += fmt.Sprintf("input\t%s %s\n", printable.Name(name), given[name].Type())
	}
	c := caller{e, e.runtime.Scope(cmd.Context()), tensor.WrapNamed[runnel.Tensor](given)}
	first, times, err := f.measure(c)
	if err != nil {
		return err
	}
	at := func(percent int) string { return brief(times[(len(times)*percent+99)/100-1]) }
	report += fmt.Sprintf("threads\t%d\nload\t%s\nfirst call\t%s\ncalls\t%d\n", runtime.GOMAXPROCS(0), brief(load),
		brief(first), len(times))
	report += fmt.Sprintf("latency\tmin %s  p50 %s  p90 %s  p99 %s  max %s\n",
		brief(times[0]), at(50), at(90), at(99), at(100))
	byOp, err := c.profile(min(len(times)/10+1, maxProfiled))
	if err != nil {
		return err
	}
	return printText(cmd, columns(report)+"\n"+columns(byOp))
}

// caller calls a model on the same inputs again and again.
type caller struct {
	*entry
	scope *runnel.Scope
	given runnel.Named
}

func (c caller) time() (time.Duration, error) {
	start := time.Now()
	results, err := c.call(c.scope, c.given)
	for _, t := range results {
		t.Release()
	}
	return time.Since(start), err
}

// measure returns the time of the first call, which compiles, and the sorted times of the calls after a warm-up.
func (f *benchFlags) measure(c caller) (first time.Duration, times []time.Duration, err error) {
	first, err = c.time()
	for i, end := 0, time.Now().Add(f.duration/10); i < 100 && err == nil && (i == 0 || time.Now().Before(end)); i++ {
		_, err = c.time()
	}
	for end := time.Now().Add(f.duration); err == nil && len(times) < cmp.Or(f.runs, maxRuns); {
		var took time.Duration
		took, err = c.time()
		if times = append(times, took); f.runs == 0 && time.Now().After(end) {
			break
		}
	}
	slices.Sort(times)
	return first, times, err
}

// profile returns a table of the time that each op takes in a call, the slowest first.
func (c caller) profile(runs int) (string, error) {
	took, steps := map[string]time.Duration{}, map[string]int{}
	var total time.Duration
	for range runs {
		var p runnel.Profile
		if _, err := c.call(c.scope.WithProfile(&p), c.given); err != nil {
			return "", err
		}
		for _, e := range p.Events() {
			if !e.Function && !containsSteps(e.Op) {
				took[e.Op], steps[e.Op], total = took[e.Op]+e.Duration, steps[e.Op]+1, total+e.Duration
			}
		}
	}
	table := "op\tsteps\ttime\tshare\n"
	for _, name := range slices.SortedFunc(maps.Keys(took), func(a, b string) int {
		return cmp.Or(cmp.Compare(took[b], took[a]), cmp.Compare(a, b))
	}) {
		table += fmt.Sprintf("%s\t%d\t%s\t%.1f%%\n", printable.Name(name), steps[name]/runs,
			brief(took[name]/time.Duration(runs)), 100*float64(took[name])/float64(max(total, 1)))
	}
	return table, nil
}

// containsSteps reports whether an op's time is that of other steps, which are counted by themselves.
func containsSteps(name string) bool {
	return slices.Contains([]string{"PartitionedCall", "If", "Case", "While"},
		strings.TrimPrefix(strings.TrimPrefix(name, "Stateful"), "Stateless"))
}

// brief prints a duration to three digits.
func brief(d time.Duration) string {
	unit := time.Duration(1)
	for d >= 1000*unit {
		unit *= 10
	}
	return d.Round(unit).String()
}
