// Package gpucheck tries out a device: it compares its results with the CPU's, and times it beside JAX and PyTorch. It
// needs no files.
package gpucheck

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

// Tolerance is the largest difference from the CPU that passes, as a share of the largest number in a result.
const Tolerance = 1e-3

// Compare runs each program on the CPU and on the scope's device, and writes a line for each. It reports whether all
// agreed.
func Compare(w io.Writer, s *runnel.Scope) (bool, error) {
	agreed := true
	for _, p := range programs {
		worst, err := p.difference(s)
		verdict := fmt.Sprintf("ok      differs by %.1e", worst)
		if within := worst <= Tolerance; err != nil {
			verdict, agreed = "FAILED  "+err.Error(), false
		} else if !within {
			verdict, agreed = fmt.Sprintf("FAILED  differs by %.1e", worst), false
		}
		if _, err := fmt.Fprintf(w, "%-24s%s\n", p.name, verdict); err != nil {
			return false, err
		}
	}
	return agreed, s.Context().Err()
}

func (p program) difference(s *runnel.Scope) (worst float64, err error) {
	wants, gots := p.run(s.On("CPU:0"), newRandom()), p.run(s, newRandom())
	if err := s.Wait(); err != nil {
		return 0, err
	}
	for i := range wants {
		want, err := runnel.Data[float32](wants[i])
		if err != nil {
			return 0, err
		}
		got, err := runnel.Data[float32](gots[i])
		if err != nil {
			return 0, err
		} else if len(got) != len(want) {
			return 0, fmt.Errorf("result %d has %d elements, not %d", i, len(got), len(want))
		}
		scale, off := math.SmallestNonzeroFloat32, 0.0
		for j, x := range want {
			scale, off = max(scale, math.Abs(float64(x))), max(off, math.Abs(float64(got[j]-x)))
		}
		worst = max(worst, off/scale)
	}
	return worst, nil
}

// random makes the same tensors each time.
type random struct{ *rand.Rand }

func newRandom() random { return random{rand.New(rand.NewPCG(1, 2))} }

func (r random) normal(deviation float64, shape ...int) *runnel.Tensor {
	values := make([]float32, runnel.Shape(shape).Size())
	for i := range values {
		values[i] = float32(deviation * r.NormFloat64())
	}
	return runnel.Borrow(values, shape...)
}

func (r random) labels(n, classes int) *runnel.Tensor {
	values := make([]int32, n)
	for i := range values {
		values[i] = r.Int32N(int32(classes))
	}
	return runnel.Borrow(values, n)
}

// Workload is what is timed: ResNet-50 on a batch of square pictures.
type Workload struct{ Batch, Size, Runs int }

// Times are the median times of a Workload, each up to the arrival of one number on the host.
type Times struct{ Inference, Training time.Duration }

// Time runs the workload on the scope's device.
func (w Workload) Time(s *runnel.Scope) (t Times, err error) {
	r := newRandom()
	net := newResNet(s, r, resNet50, 64)
	b := batch{s.CopyTo(r.normal(1, w.Batch, w.Size, w.Size, 3), s.Device()),
		s.CopyTo(r.labels(w.Batch, classes), s.Device())}
	infer := func(s *runnel.Scope, b batch) *runnel.Tensor { return ops.Mean(s, net.logits(s, b.Pictures)) }
	if t.Inference, err = w.median(s, runnel.Trace(infer), b); err == nil {
		t.Training, err = w.median(s, runnel.Trace(net.train), b)
	}
	return t, err
}

func (w Workload) median(s *runnel.Scope, f *runnel.Func[batch, *runnel.Tensor], b batch) (time.Duration, error) {
	times := make([]time.Duration, 1+w.Runs) // the first compiles
	for i := range times {
		start := time.Now()
		if _, err := runnel.Item[float32](f.Call(s, b)); err != nil {
			return 0, err
		}
		times[i] = time.Since(start)
	}
	return slices.Sorted(slices.Values(times[1:]))[w.Runs/2], nil
}

//go:embed peers.py
var peers string

// TimePeer runs the workload in "jax" or "torch" with the given Python, and also returns the device that it used.
func (w Workload) TimePeer(ctx context.Context, python, peer string) (t Times, device string, err error) {
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, python, "-", peer, strconv.Itoa(w.Batch), strconv.Itoa(w.Size),
		strconv.Itoa(w.Runs))
	cmd.Stdin, cmd.Stderr = strings.NewReader(peers), &complaints
	output, err := cmd.Output()
	if text := strings.TrimSpace(complaints.String()); err != nil && text != "" {
		return t, "", fmt.Errorf("%s", text[strings.LastIndex(text, "\n")+1:])
	} else if err != nil {
		return t, "", err
	}
	_, err = fmt.Sscan(string(output), &t.Inference, &t.Training, &device)
	return t, device, err
}
