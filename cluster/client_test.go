package cluster_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cluster"
	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/ops/raw"
	"github.com/runnel-ml/runnel/savedmodel"
)

// combination is one way to compute 2x + v0 + 10*v1, where x and v1 are on task 1 and v0 is on task 0.
type combination struct{ unary, async, function, remote, heavy, remoteOutputs, packed bool }

func TestRemoteCombinations(t *testing.T) {
	spec := twoWorkers(t)
	streamed, _ := connect(t, spec)
	unary, _ := connect(t, spec, cluster.WithUnaryEnqueue())
	for bits := range 1 << 7 {
		has := func(i int) bool { return bits>>i&1 == 1 }
		c, s := combination{has(0), has(1), has(2), has(3), has(4), has(5), has(6)}, streamed
		if c.unary {
			s = unary
		}
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) { c.run(t, s) })
	}
}

func (c combination) run(t *testing.T, s *scope) {
	if c.async {
		s = s.Async()
	}
	runner := local
	if c.remote {
		runner = w0
	}
	v0, v1 := runnel.NewVariable(s.On(w0), vector(1, 2)), runnel.NewVariable(s.On(w1), vector(3, 4))
	if c.packed {
		v0 = runnel.PackVariables(v0, v1)
		v1 = v0
	}
	f := func(s *scope, x *tensor) *tensor {
		sum := ops.Add(s, double(s, x), v0.Read(s.On(w0)))
		scaled := ops.Mul(s.On(w1), v1.Read(s.On(w1)), 10)
		if c.remoteOutputs {
			s = s.On(w1)
		}
		return ops.Add(s, sum, scaled)
	}
	if c.function {
		f = runnel.Trace(f).Call
	}
	x, added := put(s, w1, vector(5, 6)), float32(0)
	for ; c.heavy && added < 40; added++ { // the input is still queued when the call is made
		ops.Square(s.On(w1), x)
		x = ops.Add(s.On(w1), x, 1)
	}
	for range 2 {
		y := f(s.On(runner), x)
		if expect(t, y, 41+2*added, 54+2*added); c.remoteOutputs {
			expectOn(t, y, w1)
		} else {
			expectOn(t, y, runner)
		}
	}
	check(t, s.Wait())
}

func TestRemoteValues(t *testing.T) {
	s, _ := connect(t, twoWorkers(t))
	for _, x := range []*tensor{
		runnel.FromSlice([]string{"", "a\x00\xff"}), runnel.Scalar(true), runnel.Zeros(runnel.Int64, 2, 0, 3),
		runnel.FromSlice([]complex128{1 + 2i}), runnel.FromSlice(ramp(0, 2<<20)),
	} {
		if got := put(s, w1, put(s, w0, x)); fmt.Sprintf("%#v", got) != fmt.Sprintf("%#v", x) {
			t.Errorf("%#v came back as %#v", x, got)
		}
	}
	found := must(s.Async().On(w0).Execute("Where", nil, runnel.FromSlice([]bool{true, false, true})))[0]
	if !slices.Equal(found.Shape(), runnel.Shape{2, 1}) {
		t.Errorf("a shape that only the worker knows is %v", found.Shape())
	}
}

func TestRemoteErrors(t *testing.T) {
	s, _ := connect(t, twoWorkers(t))
	x := put(s, w0, vector(1, 2))
	pick := func(s *scope, i *tensor) *tensor {
		picked, _ := s.On(w0).Execute("Gather", nil, x, i)
		return double(s.On(w1), picked[0])
	}
	for _, f := range []func(*scope, *tensor) *tensor{pick, runnel.Trace(pick).Call} {
		for _, s := range []*scope{s, s.Async()} {
			expectCode(t, f(s, runnel.Scalar(int32(7))).Err(), runnel.InvalidArgument)
			expect(t, f(s, runnel.Scalar(int32(1))), 4)
		}
	}
	expectCode(t, double(s.On("/job:worker/task:2"), x).Err(), runnel.InvalidArgument)
}

func TestRemoteTraining(t *testing.T) {
	s, _ := connect(t, twoWorkers(t))
	w, b := runnel.NewVariable(s.On(w0), vector(1, 1)), runnel.NewVariable(s.On(w1), vector(0, 0))
	step := func(s *scope, x *tensor) *tensor {
		loss, grads := runnel.Grad(s, []*runnel.Variable{w, b}, func(s *scope) *tensor {
			return ops.Square(s, ops.Add(s, ops.Mul(s, x, w), b))
		})
		check(t, w.AssignSub(s, ops.Mul(s, grads[0], 0.125)))
		check(t, b.AssignSub(s, ops.Mul(s, grads[1], 0.125)))
		return loss
	}
	traced, want := runnel.Trace(step).Call, float32(1)
	for _, f := range []func(*scope, *tensor) *tensor{step, traced} {
		for _, device := range []string{local, w0, w1} {
			expect(t, f(s.On(device), vector(1, 0)), want, 0)
			want /= 4
		}
	}
}

func TestRemoteControlFlow(t *testing.T) {
	s, _ := connect(t, twoWorkers(t))
	for _, inner := range []string{w0, w1, local} {
		count := runnel.NewVariable(s.On(inner), runnel.Scalar(float32(0)))
		f := runnel.Trace(func(s *scope, x *tensor) *tensor {
			x = ops.While(s, x, func(s *scope, x *tensor) *tensor { return ops.Less(s, x, 20) },
				func(s *scope, x *tensor) *tensor {
					check(t, count.AssignAdd(s, runnel.Scalar(float32(1))))
					return double(s.On(inner), x)
				})
			return ops.Cond(s, ops.Less(s, x, 30),
				func(s *scope) *tensor { return ops.Neg(s.On(inner), x) }, func(*scope) *tensor { return x })
		})
		expect(t, f.Call(s.On(w0), runnel.Scalar(float32(3))), -24)
		expect(t, f.Call(s.On(w0), runnel.Scalar(float32(16))), 32)
		expect(t, count.Read(s), 4)
	}
}

// A function goes back and forth between the client and a worker, whether or not the client can be called.
func TestRemoteFunctionWithLocalParts(t *testing.T) {
	for _, serving := range []bool{false, true} {
		spec, here, options := twoWorkers(t), local, []cluster.Option(nil)
		if serving {
			l := listen()
			spec.Job, spec.Jobs["client"] = "client", []string{l.Addr().String()}
			options = append(options, cluster.WithListener(l))
			here = "/job:client/replica:0/task:0/device:CPU:0"
		}
		s, _ := connect(t, spec, options...)
		if s.Device() != here || !slices.Equal(s.Runtime().Devices(), []string{here, w0, w1}) {
			t.Errorf("the scope is on %s of %v", s.Device(), s.Runtime().Devices())
		}
		f := runnel.Trace(func(s *scope, x *tensor) *tensor {
			for _, device := range []string{here, w0, here, w1, w0} {
				x = double(s.On(device), x)
			}
			return x
		})
		expect(t, f.Call(s, vector(1, 2)), 32, 64)
	}
}

func TestRemoteModel(t *testing.T) {
	s, _ := connect(t, twoWorkers(t))
	model := must(savedmodel.Load(t.Context(), os.DirFS("../testdata/models/dense"),
		savedmodel.WithRuntime(s.Runtime())))
	inputs := runnel.Named{"features": runnel.FromSlice(ramp(1, 4), 1, 4)}
	for range 2 {
		want := must(model.Run(t.Context(), inputs))
		for name, got := range must(model.Signature("serving_default").Call(s.On(w1), inputs)) {
			expect(t, got, must(runnel.Data[float32](want[name]))...)
			expectOn(t, got, w1)
		}
		for _, v := range model.Variables() {
			if v.DType() == runnel.Float32 {
				check(t, v.Assign(s, ops.Mul(s, v, 0.5)))
			}
		}
	}
}

func TestAKernelCallsAFunctionWhereverItRuns(t *testing.T) {
	s, _ := connect(t, twoWorkers(t))
	x := vector(1, 2, 3)
	f := must(runnel.Trace(double).Function(s, vector(0, 0, 0, 0)))
	batched := func(s *scope, x *tensor) *tensor {
		return raw.BatchFunction(s, []*tensor{x}, nil, f, 1, 4, 0, []runnel.DType{runnel.Float32},
			runnel.Attrs{"allowed_batch_sizes": []int{4}})[0]
	}
	for _, s := range []*scope{s, s.Async(), s.On(w1)} {
		expect(t, batched(s, x), 2, 4, 6)
		expect(t, runnel.Trace(batched).Call(s, x), 2, 4, 6)
		runnel.Grad(s, []*tensor{x}, func(s *scope) *tensor {
			expect(t, batched(s, x), 2, 4, 6)
			return x
		})
	}
	expectOn(t, batched(s.On(w1), x), w1)
}

func TestSharedRendezvous(t *testing.T) {
	s, client := connect(t, cluster.Spec{}, cluster.WithSharedRendezvous())
	key := runnel.Attrs{"tensor_name": "x", "send_device": local, "recv_device": local, "send_device_incarnation": 1}
	send := runnel.Trace(func(s *scope, x *tensor) error {
		_, err := s.Execute("_Send", key, x)
		return err
	})
	check(t, send.Call(s, vector(1)))
	check(t, client.ResetRendezvous(t.Context()))
	check(t, send.Call(s, vector(2)))
	key["tensor_type"] = runnel.Float32
	expect(t, must(s.Execute("_Recv", key))[0], 2)
}

func TestSpecs(t *testing.T) {
	spec := must(cluster.ParseTFConfig(`{"cluster": {"ps": ["a:1"], "worker": {"2": "b:2"}},
		"task": {"type": "worker", "index": 2}}`))
	if spec.Address() != "b:2" || spec.Task() != "/job:worker/replica:0/task:2" || len(spec.Jobs["ps"]) != 1 {
		t.Errorf("got %+v", spec)
	}
	spec = must(cluster.ParseServerDef(
		[]byte("\x0a\x0f\x0a\x0d\x0a\x02ps\x12\x07\x08\x01\x12\x03a:1\x12\x02ps\x18\x01")))
	if spec.Address() != "a:1" || spec.Index != 1 {
		t.Errorf("got %+v", spec)
	}
	for _, bad := range []string{
		`[`, `{"cluster": {"ps": 1}}`, `{"cluster": {"ps": ["a"]}}`, `{"cluster": {"p/s": []}}`,
		`{"cluster": {"ps": {"-1": "a:1"}}}`, `{"cluster": {"ps": ["a:1"]}, "task": {"type": "ps", "index": 1}}`,
	} {
		_, err := cluster.ParseTFConfig(bad)
		expectCode(t, err, runnel.InvalidArgument)
	}
}

func TestAFailedAssertionStopsALaterWriteOnAnotherDevice(t *testing.T) {
	s, _ := connect(t, start(t, 2))
	w := runnel.NewVariable(s.On(w1), vector(1))
	step := runnel.Trace(func(s *scope, x *tensor) *tensor {
		first := s.On(w0)
		slow := ops.Fill(first, ops.Sum(first, x), 300, 300)
		total := ops.Sum(first, ops.MatMul(first, slow, ops.Abs(first, slow)))
		_, err := first.Execute("Assert", nil, ops.Greater(first, total, 0), x)
		check(t, err)
		check(t, w.Assign(s, x))
		return x
	})
	expect(t, step.Call(s, vector(2)), 2)
	expectCode(t, step.Call(s, vector(-3)).Err(), runnel.InvalidArgument)
	expect(t, w.Read(s), 2)
}

func TestAWorkerRefusesWhatPassesTheBudget(t *testing.T) {
	s, _ := connect(t, start(t, 1))
	var others budget.Account
	defer others.Close()
	check(t, others.Hold(int(runnel.CurrentLimits().MemoryBytes/8*6)-2<<20))
	large := runnel.FromSlice(ramp(0, 1<<20))
	expectCode(t, ops.Sum(s.On(w0), large).Err(), runnel.ResourceExhausted)
	expect(t, ops.Neg(s.On(w0), vector(1)), -1)
	others.Close()
	expect(t, ops.Max(s.On(w0), large), 999)
}

func TestAReadOfAFileKeepsItsPlaceAmongWrites(t *testing.T) {
	s, _ := connect(t, start(t, 2, cluster.WithFiles(runnel.ReadWrite(t.TempDir()))))
	name := runnel.Scalar("note")
	read := func(s *scope) *tensor { return raw.ReadFile(s, name) }
	for label, c := range map[string]struct {
		reader             string
		branch, collective bool
	}{
		"one device": {reader: w0}, "two devices": {reader: w1}, "in a branch": {reader: w1, branch: true},
		"beside a collective":              {reader: w0, collective: true},
		"in a branch, beside a collective": {reader: w0, branch: true, collective: true},
	} {
		step := runnel.Trace(func(s *scope, x *tensor) *tensor {
			first, other := s.On(w0), s.On(w1)
			if c.collective {
				cluster.Group{Key: 5, Size: 1}.AllReduce(other, 1, x, cluster.Sum)
			}
			slow := ops.Fill(other, ops.Sum(other, x), 300, 300)
			text := raw.AsString(other, ops.Cast(other, ops.Max(other, ops.MatMul(other, slow, slow)), runnel.Int32))
			_, err := first.Execute("WriteFile", nil, name, text)
			check(t, err)
			if s = s.On(c.reader); c.branch {
				return ops.Cond(s, ops.Greater(s, ops.Sum(s, x), 0), read, read)
			}
			return read(s)
		})
		for x := range 3 {
			got, err := runnel.Data[string](step.Call(s, vector(float32(x))))
			if want := strconv.Itoa(300 * x * x); err != nil || got[0] != want {
				t.Errorf("%s: read %q, %v after writing %q", label, got, err, want)
			}
		}
	}
}
