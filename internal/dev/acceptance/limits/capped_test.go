//go:build linux && !race

package limits

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/npy"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/savedmodel"
	"github.com/runnel-ml/runnel/serving"
	"github.com/runnel-ml/runnel/serving/servingpb"
)

const (
	cappedVariable = "RUNNEL_TEST_CAPPED"
	spareAddresses = 384 << 20
	cpuSeconds     = 60
)

// capped reports whether this is a child process, which it puts under a cap on memory and time. Otherwise it runs the
// test in such a child, which must not die.
func capped(t *testing.T) bool {
	if os.Getenv(cappedVariable) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), cappedVariable+"=1", "GOMAXPROCS=2")
		output, err := child.CombinedOutput()
		if child.ProcessState == nil {
			t.Skip("no child process can be started, as under an emulator: ", err)
		}
		if t.Logf("%.20000s", output); err != nil {
			t.Error(err)
		}
		return false
	}
	var pages uint64
	op.Must(fmt.Sscan(string(op.Must(os.ReadFile("/proc/self/statm"))), &pages))
	addresses := pages*uint64(os.Getpagesize()) + spareAddresses
	for resource, n := range map[int]uint64{syscall.RLIMIT_AS: addresses, syscall.RLIMIT_CPU: cpuSeconds} {
		if err := syscall.Setrlimit(resource, &syscall.Rlimit{Cur: n, Max: n}); err != nil {
			t.Fatal(err)
		}
	}
	if runnel.CurrentLimits().MemoryBytes > spareAddresses {
		t.Skip("the cap has no effect, as under an emulator")
	}
	return true
}

func wantLimit(t *testing.T, what string, err error, name string) {
	t.Helper()
	code := runnel.ResourceExhausted
	if name == "Rank" || name == "Nesting" {
		code = runnel.InvalidArgument
	}
	if runnel.CodeOf(err) != code || !strings.Contains(err.Error(), "the limit "+name) {
		t.Errorf("%s: got %s, %.300v; want %s and the limit %s", what, runnel.CodeOf(err), err, code, name)
	}
}

func ints(values ...int32) *runnel.Tensor { return runnel.FromSlice(values) }

// hugeRequests each ask for about n MiB.
func hugeRequests(s *runnel.Scope, n int32) map[string]error {
	execute := func(name string, attrs runnel.Attrs, inputs ...*runnel.Tensor) error {
		_, err := s.Execute(name, attrs, inputs...)
		return err
	}
	const columns = 1 << 18
	shape, one, text := ints(n, columns), runnel.Zeros(runnel.Float32, 1, 1), runnel.Scalar("text")
	count := runnel.Scalar(int64(n) * columns)
	image, zero := runnel.Zeros(runnel.Float32, 1, 1, 1, 1), runnel.Scalar(int64(0))
	header := fmt.Sprintf("{'descr': '<f4', 'fortran_order': False, 'shape': (%d, %d)}\n", n, columns)
	_, npyErr := npy.Read(strings.NewReader(fmt.Sprintf("\x93NUMPY\x01\x00%c\x00%s", len(header), header)))
	long := ops.Fill(s, runnel.Scalar(strings.Repeat("a", 1<<20)), int(n))
	floats := runnel.Attrs{"element_dtype": runnel.Float32}
	list := op.Must(s.Execute("TensorListReserve", floats, ints(columns), runnel.Scalar(n))) // no memory yet
	return map[string]error{
		"Zeros":         runnel.Zeros(runnel.Float32, int(n), columns).Err(),
		"Fill":          execute("Fill", nil, shape, runnel.Scalar[float32](1)),
		"strings":       execute("Fill", nil, shape, text),
		"long strings":  execute("ReduceJoin", nil, long, ints(0)),
		"Tile":          execute("Tile", nil, one, shape),
		"BroadcastTo":   execute("BroadcastTo", nil, one, shape),
		"Pad":           execute("Pad", nil, one, runnel.FromSlice([]int32{n, 0, columns, 0}, 2, 2)),
		"Range":         execute("Range", nil, zero, count, runnel.Scalar(int64(1))),
		"RandomUniform": execute("RandomUniform", runnel.Attrs{"dtype": runnel.Float32}, shape),
		"MatMul": execute("MatMul", nil,
			runnel.Zeros(runnel.Float32, int(n), 0), runnel.Zeros(runnel.Float32, 0, columns)),
		"ResizeBilinear": execute("ResizeBilinear", nil, image, shape),
		"padded Conv2D": execute("Conv2D", runnel.Attrs{
			"strides": []int{1, 1, 1, 1}, "padding": "EXPLICIT",
			"explicit_paddings": []int32{0, 0, n, 0, columns, 0, 0, 0},
		}, image, image),
		"TensorListReserve": execute("TensorListStack", floats, list[0], ints(columns)),
		".npy":              npyErr,
		"TensorProto": serving.DecodeTensor(&servingpb.TensorProto{
			Dtype: servingpb.DataType_DT_FLOAT, FloatVal: []float32{1}, TensorShape: &servingpb.TensorShapeProto{
				Dim: []*servingpb.TensorShapeProto_Dim{{Size: int64(n)}, {Size: columns}},
			},
		}).Err(),
	}
}

func TestHugeTensors(t *testing.T) {
	if !capped(t) {
		return
	}
	s := runnel.New().Scope(t.Context())
	for what, err := range hugeRequests(s, 1<<20) {
		wantLimit(t, "a terabyte: "+what, err, "TensorBytes")
	}
	for what, err := range hugeRequests(s, 4<<10) {
		wantLimit(t, "more than the machine has: "+what, err, "MemoryBytes")
	}
	wantLimit(t, "rank", runnel.Zeros(runnel.Float32, make([]int, 255)...).Err(), "Rank")
}

func TestGrowth(t *testing.T) {
	if !capped(t) {
		return
	}
	var kept []*runnel.Tensor
	s := runnel.New().Scope(t.Context())
	for len(kept) == 0 || kept[len(kept)-1].Err() == nil {
		kept = append(kept, ops.Fill(s, float32(1), 1<<20))
	}
	wantLimit(t, "many tensors", kept[len(kept)-1].Err(), "MemoryBytes")

	const forever = 1<<31 - 1
	for what, body := range map[string]func(builder, edge) edge{
		"a tensor that doubles": func(b builder, x edge) edge {
			step := func(b builder, a edges) edges { return edges{b.Op("ConcatV2", a[1], a[1], 0)} }
			return b.Repeat(forever, step, x)[0]
		},
		"a string that doubles": func(b builder, _ edge) edge {
			step := func(b builder, a edges) edges { return edges{b.Op("Add", a[1], a[1])} }
			return b.Repeat(forever, step, b.Edge(dense.Scalar("ab")))[0]
		},
		"a list that grows": func(b builder, x edge) edge {
			list := b.Op("EmptyTensorList", -1, -1, op.Attrs{"element_dtype": dense.Float32})
			return b.Op("TensorListLength", b.Repeat(forever, func(b builder, a edges) edges {
				return edges{b.Op("TensorListPushBack", a[1], b.Op("Fill", []int{200}, b.Op("Cast", a[0], toFloat)))}
			}, list)[0])
		},
	} {
		wantLimit(t, what, loadAndRun(t, body), "MemoryBytes")
	}
	if err := ops.Fill(s, float32(1), 1<<24).Err(); err != nil {
		t.Errorf("the memory does not come back: %v", err)
	}
}

var toFloat = op.Attrs{"DstT": dense.Float32}

func loadAndRun(t *testing.T, body func(builder, edge) edge) error {
	run, err := export(t, body).load(t)
	if err != nil {
		return err
	}
	return run()
}

func nestedVariant(b builder, x edge) edge {
	wrap := func(b builder, a edges) edges { return edges{b.Op("OptionalFromValue", a[1])} }
	return b.Repeat(10_000, wrap, b.Op("OptionalFromValue", x))[0]
}

// Nothing may recurse along a graph, or a long one would overflow the stack.
func TestLongChainsNeedNoStack(t *testing.T) {
	if !capped(t) {
		return
	}
	debug.SetMaxStack(64 << 10)
	if err := loadAndRun(t, func(b builder, x edge) edge { return repeated(layer)(b, x, 700) }); err != nil {
		t.Error(err)
	}
	slope := chainSlope(2000)
	s, x := runnel.New().Scope(t.Context()), runnel.Scalar[float32](1)
	err := errors.Join(slope(s, x).Err(), slope(s.Async(), x).Err(), runnel.Trace(slope).Call(s, x).Err())
	if err != nil {
		t.Error(err)
	}
}

func TestDepthAndSize(t *testing.T) {
	if !capped(t) {
		return
	}
	for _, c := range []struct {
		what, limit string
		body        func(builder, edge) edge
	}{
		{"endless recursion", "CallDepth", func(b builder, x edge) edge { return recursive(b, x, -1, 1) }},
		{"endless branching recursion", "CallDepth", func(b builder, x edge) edge { return recursive(b, x, -1, 2) }},
		{"nested functions", "CallDepth", func(b builder, x edge) edge { return nested(b, x, 10_001, 1) }},
		{"calls that fan out", "GraphNodes", func(b builder, x edge) edge { return nested(b, x, 64, 2) }},
		{"zeros of nested variants", "Nesting", func(b builder, x edge) edge {
			return b.Op("OptionalHasValue", b.Op("ZerosLike", nestedVariant(b, x)))
		}},
		{"a sum of nested variants", "Nesting", func(b builder, x edge) edge {
			v := nestedVariant(b, x)
			return b.Op("OptionalHasValue", b.Op("AddN", v, v))
		}},
	} {
		wantLimit(t, c.what, loadAndRun(t, c.body), c.limit)
	}
	cycle := []any{nil}
	cycle[0] = cycle
	traced := runnel.Trace(func(*runnel.Scope, []any) any { return nil })
	_, err := traced.Function(runnel.New().Scope(t.Context()), cycle)
	wantLimit(t, "an argument that holds itself", err, "Nesting")
}

func TestServedRequests(t *testing.T) {
	if !capped(t) {
		return
	}
	dir, s := t.TempDir()+"/model", runnel.New().Scope(t.Context())
	fill := func(s *runnel.Scope, in runnel.Named) runnel.Named {
		out, _ := s.Execute("Fill", nil, in["shape"], runnel.Scalar[float32](1))
		return runnel.Named{"y": out[0]}
	}
	inputs := map[string]runnel.Spec{"shape": {DType: runnel.Int32, Shape: runnel.Shape{2}}}
	signatures := map[string]savedmodel.Function{savedmodel.DefaultSignature: {Inputs: inputs, Body: fill}}
	if err := savedmodel.Save(s, dir, savedmodel.Module{Signatures: signatures}); err != nil {
		t.Fatal(err)
	}
	server := serving.New(serving.Options{Logger: slog.New(slog.DiscardHandler)})
	defer func() { _ = server.Close() }()
	if err := server.SetModels(t.Context(), serving.Model{Name: "m", Path: dir}); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][2]string{
		{`{"inputs": [524288, 524288]}`, "the limit TensorBytes"},
		{`{"inputs": [32768, 32768]}`, "the limit MemoryBytes"},
		{`{"inputs": ` + strings.Repeat("[", 1<<20), "the limit Nesting"},
		{`{"inputs": [1, 2]}`, `"outputs"`},
	} {
		reply := httptest.NewRecorder()
		server.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/v1/models/m:predict", strings.NewReader(c[0])))
		if !strings.Contains(reply.Body.String(), c[1]) {
			t.Errorf("%.40s: got %d %s, want %s", c[0], reply.Code, reply.Body, c[1])
		}
	}
}

func TestLimitsCanBeChanged(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	deep := func(b builder, x edge) edge { return recursive(b, x, 9000, 1) } // a branch each, and a call unless it is inlined
	wide := func(b builder, x edge) edge { return nested(b, x, 6, 2) }
	for _, c := range []struct {
		name      string
		low, high runnel.Limits
		try       func() error
	}{
		{"TensorBytes", runnel.Limits{TensorBytes: 4095}, runnel.Limits{TensorBytes: 4096},
			func() error { return ops.Fill(s, float32(1), 1024).Err() }},
		{"MemoryBytes", runnel.Limits{MemoryBytes: 1 << 20}, runnel.Limits{},
			func() error { return ops.Fill(s, float32(1), 1<<23).Err() }},
		{"Rank", runnel.Limits{Rank: 19}, runnel.Limits{Rank: 20},
			func() error { return runnel.Zeros(runnel.Float32, make([]int, 20)...).Err() }},
		{"GraphNodes", runnel.Limits{GraphNodes: 100}, runnel.Limits{}, func() error { return loadAndRun(t, wide) }},
		{"CallDepth", runnel.Limits{}, runnel.Limits{CallDepth: 20_000}, func() error { return loadAndRun(t, deep) }},
	} {
		if err := runnel.SetLimits(c.low); err != nil {
			t.Fatal(err)
		}
		wantLimit(t, "the lower limit", c.try(), c.name)
		if err := errors.Join(runnel.SetLimits(c.high), c.try(), runnel.SetLimits(runnel.Limits{})); err != nil {
			t.Errorf("the higher limit %s: %v", c.name, err)
		}
	}
	before := runnel.CurrentLimits()
	if err := runnel.SetLimits(runnel.Limits{CallDepth: 5, Rank: 255}); err == nil || runnel.CurrentLimits() != before {
		t.Errorf("a rank of 255 gives %v and the limits %+v", err, runnel.CurrentLimits())
	}
}
