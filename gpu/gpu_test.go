//go:build linux || darwin

package gpu_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ebitengine/purego"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/gpu"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/ops"
)

func ExampleAttach() {
	rt := runnel.New(runnel.WithSoftPlacement())
	if _, err := gpu.Attach(rt); err != nil {
		log.Fatal(err) // says what to install
	}
	s := rt.Scope(context.Background()).On("GPU:0")
	fmt.Println(ops.Sum(s, runnel.FromSlice([]float32{1, 2, 3})))
}

func TestFindPlugin(t *testing.T) {
	venv := t.TempDir()
	want := filepath.Join(venv, "lib/python3.12/site-packages/jax_plugins/xla_cuda12/xla_cuda_plugin.so")
	must(t, os.MkdirAll(filepath.Dir(want), 0o755))
	must(t, os.WriteFile(want, []byte("not a library"), 0o644))
	t.Setenv("VIRTUAL_ENV", venv)
	t.Setenv("RUNNEL_PJRT_PLUGIN", "")
	if got, err := gpu.FindPlugin(); got != want {
		t.Errorf("found %q, %v, want %q", got, err, want)
	}
	if _, err := gpu.Attach(runnel.New()); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("a damaged plugin gave %v", err)
	}
	if _, err := gpu.Attach(runnel.New(),
		gpu.WithMemoryFraction(math.NaN())); runnel.CodeOf(err) != runnel.InvalidArgument {
		t.Errorf("a fraction of NaN gave %v", err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// emulated returns a scope on the emulator.
func emulated(t *testing.T, options ...runnel.Option) *runnel.Scope {
	library := os.Getenv("RUNNEL_LIBTENSORFLOW")
	if library == "" {
		t.Skip("RUNNEL_LIBTENSORFLOW names no library")
	}
	rt := runnel.New(options...)
	_, err := gpu.Attach(rt, gpu.WithEmulator(library))
	must(t, err)
	return rt.Scope(t.Context()).On("GPU:0")
}

func expect(t *testing.T, got *runnel.Tensor, want ...float32) {
	t.Helper()
	values, err := runnel.Data[float32](got)
	if !slices.EqualFunc(values, want, func(x, y float32) bool { return math.Abs(float64(x-y)) <= 1e-5 }) {
		t.Errorf("got %v, %v, want %v", values, err, want)
	}
}

func floats(t *testing.T, x *runnel.Tensor) []float32 {
	t.Helper()
	values, err := runnel.Data[float32](x)
	must(t, err)
	return values
}

func TestMaximaKeepNaN(t *testing.T) {
	s, x := emulated(t), runnel.FromSlice([]float32{1, float32(math.NaN()), 2})
	for i, y := range []*runnel.Tensor{ops.Maximum(s, x, 0), ops.Minimum(s, 0, x), ops.Max(s, x)} {
		if values := floats(t, y); !math.IsNaN(float64(values[len(values)/2])) {
			t.Errorf("result %d is %v", i, values)
		}
	}
}

func TestFallbackNeedsSoftPlacementAndIsLogged(t *testing.T) {
	distinct := runnel.Trace(func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
		unique, _ := s.Execute("Unique", nil, ops.Abs(s, x))
		return ops.Square(s, unique[0])
	})
	x := runnel.FromSlice([]float32{1, -1, 3})
	if err := distinct.Call(emulated(t), x).Err(); runnel.CodeOf(err) != runnel.NotFound {
		t.Errorf("without soft placement: %v", err)
	}
	var profile runnel.Profile
	s := emulated(t, runnel.WithSoftPlacement())
	expect(t, distinct.Call(s.WithProfile(&profile), x), 1, 9)
	expect(t, distinct.Call(s, runnel.FromSlice([]float32{1, 2, 3})), 1, 4, 9)
	var steps []string
	for _, e := range profile.Events()[:3] {
		steps = append(steps, e.Op+" "+e.Device[len(e.Device)-5:])
	}
	if want := []string{"Abs GPU:0", "Unique CPU:0", "Square GPU:0"}; !slices.Equal(steps, want) {
		t.Errorf("the steps were %q, want %q", steps, want)
	}
}

func TestFailedCheckGivesTheHostsErrorAndUpdatesOnce(t *testing.T) {
	s := emulated(t)
	v := runnel.NewVariable(s, runnel.FromSlice([]float32{10, 20}))
	f := runnel.Trace(func(s *runnel.Scope, i *runnel.Tensor) *runnel.Tensor {
		must(t, v.AssignAdd(s, runnel.FromSlice([]float32{1, 1})))
		return ops.Gather(s, v.Read(s), i, 0)
	})
	expect(t, f.Call(s, runnel.Scalar[int32](1)), 21)
	if err := f.Call(s, runnel.Scalar[int32](2)).Err(); runnel.CodeOf(err) != runnel.InvalidArgument {
		t.Errorf("an index out of range gave %v", err)
	}
	expect(t, v.Read(s), 12, 22)
}

// The pretending plugin returns its arguments, so an assignment is the one update that it gets right.
func TestALaunchThatFailsLateIsReportedAndLosesNoVariable(t *testing.T) {
	header := os.Getenv("RUNNEL_PJRT_HEADER")
	if _, err := exec.LookPath("cc"); err != nil || header == "" {
		t.Skip("this needs a C compiler, and RUNNEL_PJRT_HEADER set to the path of pjrt_c_api.h")
	}
	plugin := filepath.Join(t.TempDir(), "plugin.so")
	must(t, exec.Command("cc", "-shared", "-fPIC", "-I", filepath.Dir(header), "-o", plugin,
		"../internal/backend/xla/pjrt/testdata/plugin.c").Run())
	rt := runnel.New()
	_, err := gpu.Attach(rt, gpu.WithPlugin(plugin))
	must(t, err)
	library, err := purego.Dlopen(plugin, purego.RTLD_LAZY)
	must(t, err)
	var failLaunches func(int32)
	purego.RegisterLibFunc(&failLaunches, library, "FailLaunches")

	s := rt.Scope(t.Context()).On("GPU:0")
	v := runnel.NewVariable(s, runnel.FromSlice([]float32{1, 2}))
	must(t, v.Assign(s, runnel.FromSlice([]float32{3, 4})))
	negate := runnel.Trace(func(s *runnel.Scope, _ struct{}) error { return v.Assign(s, ops.Neg(s, v)) })
	failLaunches(1)
	for name, err := range map[string]error{
		"an op": ops.Neg(s, runnel.Scalar[float32](1)).Err(), "an update": negate.Call(s, struct{}{}),
	} {
		if runnel.CodeOf(err) != runnel.Internal {
			t.Errorf("%s gave %v", name, err)
		}
	}
	failLaunches(0)
	expect(t, v.Read(s), 3, 4)
}

func TestACancelledCallLeavesNoUpdates(t *testing.T) {
	s := emulated(t, runnel.WithSoftPlacement())
	a, b := runnel.NewVariable(s, runnel.Scalar[float32](0)), runnel.NewVariable(s, runnel.Scalar[float32](0))
	step := runnel.Trace(func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
		must(t, a.AssignAdd(s, runnel.Scalar[float32](1)))
		unique, _ := s.Execute("Unique", nil, x) // on the host, between two parts
		must(t, b.AssignAdd(s, ops.Sum(s, unique[0])))
		return unique[0]
	})
	x := runnel.FromSlice([]float32{2, 2})
	must(t, step.Call(s, x).Err())
	ctx := cancelOnWrite{s.Context(), a.Handle(), 0}
	ctx.version = ctx.now()
	if err := step.Call(s.WithContext(ctx), x).Err(); runnel.CodeOf(err) != runnel.Cancelled {
		t.Errorf("the call gave %v", err)
	}
	expect(t, ops.Stack(s, 0, a.Read(s), b.Read(s)), 1, 2)
	must(t, step.Call(s, x).Err())
	expect(t, ops.Stack(s, 0, a.Read(s), b.Read(s)), 2, 4)
}

// cancelOnWrite is a context whose Err reports a cancellation once a variable has been written.
type cancelOnWrite struct {
	context.Context
	handle  *runnel.Tensor
	version uint64
}

func (c cancelOnWrite) now() uint64 {
	return op.Must(op.VariableOf(op.Must((*tensor.Handle)(c.handle).Host(c.Context)))).Version()
}

func (c cancelOnWrite) Err() error {
	if c.now() != c.version {
		return context.Canceled
	}
	return nil
}

func TestHostAndDeviceShareAVariable(t *testing.T) {
	s := emulated(t)
	host := s.On("CPU:0")
	a, b := runnel.NewVariable(host, runnel.Scalar[float32](0)), runnel.NewVariable(host, runnel.Scalar[float32](0))
	bump := runnel.Trace(func(s *runnel.Scope, handles [2]*runnel.Tensor) *runnel.Tensor {
		_, err := s.Execute("AssignAddVariableOp", nil, handles[0], runnel.Scalar[float32](1))
		must(t, err)
		read, _ := s.Execute("ReadVariableOp", runnel.Attrs{"dtype": runnel.Float32}, handles[1])
		return read[0]
	})
	expect(t, bump.Call(s, [2]*runnel.Tensor{a.Handle(), b.Handle()}), 0)
	must(t, a.AssignAdd(host, runnel.Scalar[float32](10)))
	expect(t, bump.Call(s, [2]*runnel.Tensor{a.Handle(), a.Handle()}), 12)
	expect(t, bump.Call(s, [2]*runnel.Tensor{b.Handle(), a.Handle()}), 12)

	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for range 25 {
				bump.Call(s, [2]*runnel.Tensor{b.Handle(), a.Handle()})
				b.Read(host)
			}
		})
	}
	callers.Wait()
	expect(t, b.Read(host), 101)
}

func TestLoopWhoseShapeGrows(t *testing.T) {
	type state struct{ Step, X *runnel.Tensor }
	double := runnel.Trace(func(s *runnel.Scope, first state) state {
		return ops.While(s, first, func(s *runnel.Scope, at state) *runnel.Tensor { return ops.Less(s, at.Step, 2) },
			func(s *runnel.Scope, at state) state {
				return state{ops.Add(s, at.Step, 1), ops.Concat(s, 0, at.X, ops.Neg(s, at.X))}
			})
	})
	expect(t, double.Call(emulated(t), state{runnel.Scalar[int32](0), runnel.FromSlice([]float32{1})}).X, 1, -1, -1, 1)
}

func TestSeededStreamsMatchTheHost(t *testing.T) {
	s, host := emulated(t), runnel.New().Scope(t.Context())
	for _, name := range []string{"RandomUniform", "TruncatedNormal"} {
		draw := func(s *runnel.Scope) *runnel.Tensor {
			out, err := s.Execute(name, runnel.Attrs{"dtype": runnel.Float32, "seed": 1, "seed2": 2},
				runnel.FromSlice([]int32{7}))
			must(t, err)
			return out[0]
		}
		expect(t, draw(s), floats(t, draw(host))...)
		expect(t, draw(s), floats(t, draw(host))...)
	}
}

func TestOptimizersMatchTheHost(t *testing.T) {
	s := emulated(t)
	for _, name := range strings.Fields("ApplyGradientDescent ApplyMomentum ApplyKerasMomentum ApplyAdam " +
		"ApplyAdamWithAmsgrad ApplyAdaMax ApplyAdadelta ApplyAdagradV2 ApplyRMSProp ApplyCenteredRMSProp " +
		"SparseApplyAdagrad SparseApplyKerasMomentum ScatterMul") {
		sig, err := op.SignatureOf("Resource" + name)
		must(t, err)
		update := func(s *runnel.Scope) *runnel.Tensor {
			r := rand.New(rand.NewPCG(1, 2))
			var in, reads []*runnel.Tensor
			var variables []*runnel.Variable
			for _, arg := range sig.Inputs {
				x := runnel.FromSlice([]float32{0.5 + r.Float32()/9, 0.5 + r.Float32()/9})
				switch {
				case arg.Type == dense.Resource:
					variables = append(variables, runnel.NewVariable(s, x))
					x = variables[len(variables)-1].Handle()
				case arg.Name == "indices":
					x = runnel.FromSlice([]int32{1, 0})
				case !slices.Contains([]string{"grad", "delta", "updates"}, arg.Name):
					x = runnel.Scalar(0.1 + r.Float32()/2)
				}
				in = append(in, x)
			}
			attrs := runnel.Attrs{}
			if sig.Attr("use_nesterov") != nil {
				attrs["use_nesterov"] = !strings.HasPrefix(name, "Sparse")
			}
			_, err := s.Execute(sig.Name, attrs, in...)
			must(t, err)
			for _, v := range variables {
				reads = append(reads, v.Read(s))
			}
			return ops.Concat(s.On("CPU:0"), 0, reads...)
		}
		t.Run(name, func(t *testing.T) { expect(t, update(s), floats(t, update(s.On("CPU:0")))...) })
	}
}
