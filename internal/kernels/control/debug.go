package control

import (
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("Print", op.Def{
		Shape: op.LikeInput(0), Kernel: printKernel, Saves: op.SavesNothing,
		Grad: func(g *op.Backward) { g.Set(0, g.Upstream(0)) },
	})
	op.Define("PrintV2", op.Def{Kernel: printLineKernel, Grad: op.NoGradient, Shape: func(s *op.Infer) error {
		s.Scalars(0)
		return nil
	}})
	op.Define("Timestamp", scalarSource(func(c *op.Call) error {
		dense.Data[float64](c.Output(0))[0] = float64(time.Now().UnixMicro()) / 1e6
		return nil
	}))
	// It picks among implementations for kinds of device; one past the end stands for the default.
	op.Define("DeviceIndex", scalarSource(func(c *op.Call) error {
		kinds := c.Node.Strs("device_names")
		c.Output(0).SetInts([]int{slices.Index(append(slices.Clip(kinds), "CPU"), "CPU")})
		return nil
	}))
	// It stands for a value of the other branch of an If, and is never read.
	op.Define("FakeParam", op.Def{Grad: op.NoGradient, Kernel: op.Always(func(c *op.Call) error {
		dims := slices.Clone(c.Node.Shape("shape").Dims)
		for i := range dims {
			dims[i] = max(dims[i], 0)
		}
		_, err := dense.Admit(c.Node.OutTypes[0], dims)
		if err == nil {
			c.SetOutput(0, c.Hold(dense.New(c.Node.OutTypes[0], dims...)))
		}
		return err
	})})
}

func scalarSource(kernel op.Kernel) op.Def {
	return op.Def{Shape: op.ScalarOutputs, Grad: op.NoGradient, Kernel: op.Always(kernel)}
}

// summarize returns the first elements of t in brackets: all of them if limit is negative.
func summarize(t dense.Tensor, limit int) string {
	shown := t.Len()
	if limit >= 0 {
		shown = min(shown, limit)
	}
	parts := make([]string, shown)
	for i := range parts {
		if parts[i] = t.FormatElement(i); t.DType() == dense.String {
			parts[i] = dense.Data[string](t)[i]
		}
	}
	if shown < t.Len() {
		parts = append(parts, "...")
	}
	return "[" + strings.Join(parts, " ") + "]"
}

func printKernel(n *op.Node) (op.Kernel, error) {
	var calls atomic.Int64
	return func(c *op.Call) error {
		c.SetOutput(0, c.In[0])
		if limit := n.Int("first_n"); limit >= 0 && calls.Add(1) > int64(limit) {
			return nil
		}
		line := n.Str("message")
		for _, t := range c.In[1:] {
			line += summarize(t, n.Int("summarize"))
		}
		_, err := io.WriteString(os.Stderr, line+"\n")
		return err
	}, nil
}

func printLineKernel(n *op.Node) (op.Kernel, error) {
	stream := n.Str("output_stream")
	if !slices.Contains([]string{"stdout", "stderr", "log(info)", "log(warning)", "log(error)"}, stream) {
		return nil, status.Errorf(status.Unimplemented, "output_stream is %q, but must be stdout, stderr or a log", stream)
	}
	return func(c *op.Call) error {
		to := os.Stderr
		if stream == "stdout" {
			to = os.Stdout
		}
		_, err := io.WriteString(to, dense.Data[string](c.In[0])[0]+n.Str("end"))
		return err
	}, nil
}
