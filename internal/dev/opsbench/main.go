// Command opsbench times each function of package ops, and a gradient, beside its twin in PyTorch, on one thread.
//
//	go run ./internal/dev/opsbench -python PYTHON
//
// The two take turns in short rounds. A ratio is PyTorch's median time over Runnel's.
package main

import (
	"bufio"
	"context"
	_ "embed"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/runnel-ml/runnel"
)

const round = 10 * time.Millisecond

//go:embed twins.py
var twins string

func main() {
	python := flag.String("python", "python3", "a Python that has PyTorch")
	only := flag.String("only", "", "a regular expression that is searched for in the names")
	side := flag.Int("side", 8, "of the square matrices")
	rounds := flag.Int("rounds", 5, "for each function")
	flag.Parse()
	runtime.GOMAXPROCS(1)
	if err := compare(*python, *only, *side, *rounds); err != nil {
		log.Fatal(err)
	}
}

func compare(python, only string, side, rounds int) error {
	wanted, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	torch, err := start(python)
	if err != nil {
		return err
	}
	defer torch.stop()
	var logs, count float64
	for _, c := range cases(runnel.New().Scope(context.Background()), side) {
		if !wanted.MatchString(c.name) {
			continue
		}
		if err := c.run().Err(); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		var ours, theirs []float64
		for range 1 + rounds { // the first finds how many calls fill a round
			ours = append(ours, timed(c.run, calls(ours)))
			nanos, err := torch.timed(c.twin, side, calls(theirs))
			if err != nil {
				return fmt.Errorf("%s: %w", c.twin, err)
			}
			theirs = append(theirs, nanos)
		}
		a, b := median(ours[1:]), median(theirs[1:])
		fmt.Printf("%-18s%10.0f ns%4.0f allocations   torch%10.0f ns%7.1fx\n",
			c.name, a, testing.AllocsPerRun(10, func() { c.run() }), b, b/a)
		logs, count = logs+math.Log(b/a), count+1
	}
	fmt.Printf("geometric mean: %.1fx\n", math.Exp(logs/count))
	return nil
}

// calls returns how many calls fill a round, by the times so far.
func calls(nanos []float64) int {
	if len(nanos) == 0 {
		return 100
	}
	return 1 + int(float64(round)/slices.Min(nanos))
}

func timed(run func() *runnel.Tensor, calls int) float64 {
	begin := time.Now()
	for range calls {
		run()
	}
	return float64(time.Since(begin)) / float64(calls)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// peer is a running twins.py.
type peer struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func start(python string) (*peer, error) {
	cmd := exec.Command(python, "-c", twins)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &peer{cmd, in, bufio.NewReader(out)}, cmd.Start()
}

func (p *peer) timed(expression string, side, calls int) (nanos float64, err error) {
	if _, err := fmt.Fprintln(p.in, calls, side, expression); err != nil {
		return 0, err
	}
	_, err = fmt.Fscanln(p.out, &nanos)
	return nanos, err
}

func (p *peer) stop() {
	_ = p.in.Close()
	_ = p.cmd.Wait()
}
