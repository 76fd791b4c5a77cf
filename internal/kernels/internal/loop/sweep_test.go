package loop_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// randomShape has sizes on both sides of a sweep's thresholds.
func randomShape(r *rand.Rand) []int {
	for {
		shape := make([]int, r.IntN(6))
		for i := range shape {
			shape[i] = []int{1, 2, 3, 5, 8, 31, 100, 257, 1030, 9000}[r.IntN(10)]
		}
		if dense.Count(shape) <= 50000 {
			return shape
		}
	}
}

// shrink returns a shape that broadcasts to shape.
func shrink(r *rand.Rand, shape []int) []int {
	if r.IntN(3) == 0 {
		return shape
	}
	shape = slices.Clone(shape[r.IntN(len(shape)+1)*r.IntN(2):])
	for i := range shape {
		if r.IntN(2) == 0 {
			shape[i] = 1
		}
	}
	return shape
}

// source returns the index in t of the element that is broadcast to index i of shape.
func source(t dense.Tensor, shape []int, i int) int {
	index, stride := 0, 1
	for back := 1; back <= t.Rank(); back++ {
		d := shape[len(shape)-back]
		index += i % d % t.Dim(-back) * stride
		i, stride = i/d, stride*t.Dim(-back)
	}
	return index
}

var numbers = []dense.DType{dense.Float32, dense.Float64, dense.Float16, dense.BFloat16, dense.Int8, dense.Int64}

func TestBroadcasting(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for round := range uint64(1200) {
		shape, dtype := randomShape(r), numbers[round%uint64(len(numbers))]
		x, y := optest.Random(round, dtype, shrink(r, shape)...), optest.Random(^round, dtype, shrink(r, shape)...)
		got := optest.Run(t, "Sub", nil, x, y)[0]
		optest.Close(t, optest.Run(t, "AddV2", nil, x, optest.Run(t, "Neg", nil, y)[0])[0], got, 0)
		xs, ys := dense.Data[float64](x.As(dense.Float64)), dense.Data[float64](y.As(dense.Float64))
		want := dense.New(dense.Float64, op.Must(op.Broadcast(nil, x.Shape(), y.Shape()))...)
		for i := range want.Len() {
			dense.Data[float64](want)[i] = xs[source(x, want.Shape(), i)] - ys[source(y, want.Shape(), i)]
		}
		if !dense.Equal(got, want.As(dtype)) {
			t.Fatalf("wrong difference of %s and %s", x.Type(), y.Type())
		}
	}
}

// Blocks of narrow elements are longer, and so join rows that would be blocks of their own in float32.
func TestBroadcastingRowsOfEveryLength(t *testing.T) {
	for _, dtype := range []dense.DType{dense.Int8, dense.Int16, dense.Int32} {
		for width := 100; width < 5000; width += 150 {
			x, y := optest.Random(1, dtype, 3, 1, 5), optest.Random(2, dtype, width/5, 5)
			got := optest.Run(t, "Sub", nil, x, y)[0]
			for i := range 3 {
				if !dense.Equal(got.Row(i), optest.Run(t, "Sub", nil, x.Row(i), y)[0]) {
					t.Errorf("wrong row %d of the difference of %s and %s", i, x.Type(), y.Type())
				}
			}
		}
	}
}

func TestEveryPairOfSmallShapes(t *testing.T) {
	shapes := [][]int{{}}
	for i := 0; len(shapes[i]) < 3; i++ {
		for _, d := range []int{0, 1, 2} {
			shapes = append(shapes, append(slices.Clone(shapes[i]), d))
		}
	}
	for _, a := range shapes {
		for _, b := range shapes {
			x, y := optest.Random(1, dense.Float32, a...), optest.Random(2, dense.Float32, b...)
			shape, err := op.Broadcast(nil, a, b)
			if err != nil {
				optest.Fails(t, status.InvalidArgument, "do not broadcast", "Mul", nil, x, y)
				continue
			}
			want := dense.New(dense.Float32, shape...)
			for i := range want.Len() {
				dense.Data[float32](want)[i] = float32(x.Float(source(x, shape, i)) * y.Float(source(y, shape, i)))
			}
			optest.Close(t, optest.Run(t, "Mul", nil, x, y)[0], want, 0)
		}
	}
}

func TestBroadcastingStrings(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	words := func(shape []int) dense.Tensor {
		w := dense.New(dense.String, shape...)
		for i := range w.Len() {
			dense.Data[string](w)[i] = fmt.Sprint(r.IntN(1000))
		}
		return w
	}
	for round := range uint64(60) {
		shape := randomShape(r)
		numbers := optest.Random(round, dense.Float32, shrink(r, shape)...)
		mask := optest.Run(t, "Less", nil, numbers, dense.Scalar[float32](0))[0]
		x, y := words(shrink(r, shape)), words(shrink(r, shape))
		got := optest.Run(t, "SelectV2", nil, mask, x, y)[0]
		for i, word := range dense.Data[string](got) {
			from := y
			if dense.Data[bool](mask)[source(mask, got.Shape(), i)] {
				from = x
			}
			if word != dense.Data[string](from)[source(from, got.Shape(), i)] {
				t.Fatalf("element %d selected by %s from %s and %s is wrong", i, mask.Type(), x.Type(), y.Type())
			}
		}
	}
}

func bind(t testing.TB, name string, attrs op.Attrs, inputs int) *op.Node {
	t.Helper()
	n, err := op.Bind(name, attrs, slices.Repeat([]dense.DType{dense.Float32}, inputs))
	if err != nil {
		t.Fatal(err)
	}
	return n
}

// runner returns a call as an executor would keep it, and the function that runs it and releases its outputs.
func runner(t testing.TB, n *op.Node, in ...dense.Tensor) (*op.Call, func()) {
	outputs, kernel := len(n.OutTypes), op.Must(n.Kernel())
	c := &op.Call{Node: n, In: in, Pool: new(dense.Pool)}
	c.Out, c.Dims = make([]dense.Tensor, outputs), make([][]int, outputs)
	return c, func() {
		for i := range c.Out {
			c.Pool.Release(c.Out[i])
			c.Out[i] = dense.Tensor{}
		}
		if err := c.Run(kernel); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFusedEqualsSeparate(t *testing.T) {
	nodes := []*op.Node{
		bind(t, "AddV2", nil, 2), bind(t, "Sub", nil, 2), bind(t, "Mul", nil, 2), bind(t, "Maximum", nil, 2),
		bind(t, "Xdivy", nil, 2), bind(t, "Tanh", nil, 1), bind(t, "Neg", nil, 1), bind(t, "Relu6", nil, 1),
		bind(t, "LeakyRelu", op.Attrs{"alpha": 0.3}, 1),
		bind(t, "_Activation", op.Attrs{"activation": vec.Activation{Kind: vec.KindClamp, Alpha: -0.5, Beta: 0.25}}, 1),
	}
	r := rand.New(rand.NewPCG(3, 3))
	for round := range uint64(500) {
		shape, f := randomShape(r), fused.Program{Inputs: 1 + r.IntN(4)}
		var values, copies []dense.Tensor
		for i := range f.Inputs {
			values = append(values, optest.Random(round*8+uint64(i), dense.Float32, shrink(r, shape)...))
			copies = append(copies, new(dense.Pool).Clone(values[i]))
		}
		if f.Inputs > 1 && r.IntN(4) == 0 { // one buffer as two inputs
			values[1], copies[1] = values[0], copies[0]
		}
		var outputs []int
		for left := 1 + r.IntN(8); left > 0; left-- {
			n := nodes[r.IntN(len(nodes))]
			args := []int{r.IntN(len(values)), len(values) - 1 - r.IntN(min(2, len(values)))}[:len(n.InTypes)]
			if v := f.Add(n, args...); left == 1 || r.IntN(4) == 0 {
				outputs = slices.Insert(outputs, r.IntN(len(outputs)+1), v)
			}
			in := []dense.Tensor{values[args[0]], values[args[len(args)-1]]}[:len(args)]
			values = append(values, op.Must(n.Eval(nil, in))[0])
		}
		attrs := f.Attrs(outputs...)
		c, run := runner(t, bind(t, "_Elementwise", attrs, f.Inputs), copies...)
		c.Dying = r.Uint64()
		run()
		for i, v := range outputs {
			optest.Close(t, c.Out[i], values[v], 0)
		}
		for i := range copies {
			if c.Dying>>i&1 == 0 && copies[0].Pointer() != copies[min(1, f.Inputs-1)].Pointer() {
				optest.Close(t, copies[i], values[i], 0)
			}
		}
		if err := optest.CheckShapes(c.Node, values[:f.Inputs], c.Out); err != nil || t.Failed() {
			t.Fatalf("%v on %s: %v", attrs, dense.Types(copies), err)
		}
	}
}

func TestFusedEqualsSeparateInAnyDTypes(t *testing.T) {
	dtypes := append([]dense.DType{dense.Bool, dense.Uint8, dense.Int32, dense.Complex64, dense.Complex128}, numbers...)
	arities := map[string]int{
		"Cast": 1, "Neg": 1, "Abs": 1, "Relu": 1, "Tanh": 1, "IsFinite": 1, "LogicalNot": 1, "AddV2": 2, "Sub": 2, "Mul": 2,
		"Minimum": 2, "Greater": 2, "NotEqual": 2, "LogicalOr": 2, "BitwiseXor": 2, "SelectV2": 3, "AddN": 3,
	}
	names, r := slices.Sorted(maps.Keys(arities)), rand.New(rand.NewPCG(4, 4))
	for round := range uint64(1000) {
		shape, f := randomShape(r), fused.Program{Inputs: 1 + r.IntN(4)}
		var values, copies []dense.Tensor
		for i := range f.Inputs {
			x := optest.Random(round*8+uint64(i), dense.Float32, shrink(r, shape)...)
			x = optest.Run(t, "Mul", nil, x, dense.Scalar[float32](5))[0].As(dtypes[(round+r.Uint64N(2))%uint64(len(dtypes))])
			values, copies = append(values, x), append(copies, new(dense.Pool).Clone(x))
		}
		var outputs []int
		for left := 1 + r.IntN(10); left > 0; {
			name, attrs := names[r.IntN(len(names))], op.Attrs{}
			if name == "Cast" {
				attrs["DstT"] = dtypes[r.IntN(len(dtypes))]
			}
			args := []int{len(values) - 1 - r.IntN(min(2, len(values))), r.IntN(len(values)), r.IntN(len(values))}
			args = args[:arities[name]]
			in := xslices.Map(args, func(v int) dense.Tensor { return values[v] })
			out, err := op.Eval(nil, name, attrs, in...)
			if err != nil {
				continue
			}
			v := f.Add(op.Must(op.Bind(name, attrs, xslices.Map(in, dense.Tensor.DType))), args...)
			for len(values) <= v { // nothing but AddN reads the steps inside it
				values = append(values, out[0])
			}
			if name == "AddN" {
				left = 1
			}
			if left--; left == 0 || r.IntN(4) == 0 {
				outputs = append(outputs, v)
			}
		}
		attrs := f.Attrs(outputs...)
		c, run := runner(t, op.Must(op.Bind("_Elementwise", attrs, xslices.Map(copies, dense.Tensor.DType))), copies...)
		c.Dying = r.Uint64()
		run()
		for i, v := range outputs {
			optest.Close(t, c.Out[i], values[v], 0)
		}
		if t.Failed() {
			t.Fatalf("%v on %s", attrs, dense.Types(copies))
		}
	}
}

func TestMasksInAProgramThatReduces(t *testing.T) {
	for _, width := range []int{3, 40, 3000} {
		x, axis := optest.Random(1, dense.Float32, 70, width), dense.Of([]int32{1})
		f, values := fused.Program{Inputs: 1, Axes: fused.Axes{From: 1, To: 2}}, []dense.Tensor{x}
		add := func(name string, attrs op.Attrs, args ...int) int {
			in := xslices.Map(args, func(v int) dense.Tensor { return values[v] })
			if name == "Max" {
				in = append(in, axis)
			}
			values = append(values, optest.Run(t, name, attrs, in...)[0])
			return f.Add(op.Must(op.Bind(name, attrs, xslices.Map(in, dense.Tensor.DType))), args...)
		}
		peak, double := add("Max", op.Attrs{"keep_dims": true}, 0), op.Attrs{"DstT": dense.Float64}
		widePeak, wide := add("Cast", double, peak), add("Cast", double, 0)
		outputs := []int{widePeak, add("SelectV2", nil, add("Equal", nil, 0, peak), add("Neg", nil, widePeak), wide)}
		for i, got := range optest.Run(t, "_Elementwise", f.Attrs(outputs...), x) {
			optest.Close(t, got, values[outputs[i]], 0)
		}
	}
}

func TestProgramsRefuseADivisorOfZero(t *testing.T) {
	divide := func(by int) op.Attrs {
		return fused.Program{Inputs: 1, Steps: []loop.Step{
			{Op: "Neg", Args: []int{0}, Type: dense.Int32}, {Op: "FloorDiv", Args: []int{1, by}, Type: dense.Int32},
		}}.Attrs(2)
	}
	optest.Fails(t, status.InvalidArgument, "division by zero", "_Elementwise", divide(0), dense.Scalar[int32](0))
	optest.Fails(t, status.InvalidArgument, "cannot be fused", "_Elementwise", divide(1), dense.Scalar[int32](0))
}

func TestBadPrograms(t *testing.T) {
	for _, p := range []struct {
		op            string
		args, outputs []int
		cause         string
	}{
		{"Less", []int{0, 0}, []int{1}, "cannot be fused"}, // its result is no float32
		{"LogicalNot", []int{0}, []int{1}, "cannot be fused"},
		{"MatMul", []int{0, 0}, []int{1}, "cannot be fused"},
		{"Mul", []int{0}, []int{1}, "needs 2 earlier values"},
		{"Neg", []int{1}, []int{1}, "needs 1 earlier values"},
		{"Neg", []int{-1}, []int{1}, "needs 1 earlier values"},
		{"Neg", []int{0, 0}, []int{1}, "needs 1 earlier values"},
		{"Neg", []int{0}, []int{0}, "distinct results of ops"},
		{"Neg", []int{0}, []int{2}, "distinct results of ops"},
		{"Neg", []int{0}, []int{1, 1}, "distinct results of ops"},
	} {
		attrs := fused.Program{Inputs: 1, Steps: []loop.Step{{Op: p.op, Args: p.args}}}.Attrs(p.outputs...)
		optest.Fails(t, status.InvalidArgument, p.cause, "_Elementwise", attrs, dense.Scalar[float32](1))
	}
}

func TestBadReductions(t *testing.T) {
	for _, p := range []struct {
		ops   []string
		axes  loop.Axes
		shape []int
		cause string
	}{
		{[]string{"Neg", "Sum"}, loop.Axes{}, []int{2}, "consecutive axes"},
		{[]string{"Neg", "Sum"}, loop.Axes{From: 2, To: 1}, []int{2, 2, 2}, "consecutive axes"},
		{[]string{"Neg", "Sum"}, loop.Axes{From: -1}, []int{2}, "consecutive axes"},
		{[]string{"Neg", "Max"}, loop.Axes{To: 2}, []int{2}, "cannot reduce axes [0 1] of shape [2]"},
		{[]string{"Neg", "Min"}, loop.Axes{To: 1}, []int{0}, "cannot reduce axes [0] of shape [0]"},
		{[]string{"Sum", "Neg"}, loop.Axes{To: 1}, []int{2, 2}, "cannot reduce axes [0] of shape [2,2]"},
		{[]string{"Sum", "Neg"}, loop.Axes{To: 1}, []int{20000}, "cannot reduce axes [0] of shape [20000]"},
	} {
		steps := []loop.Step{{Op: p.ops[0], Args: []int{0}}, {Op: p.ops[1], Args: []int{1}}}
		attrs := fused.Program{Inputs: 1, Steps: steps, Axes: p.axes}.Attrs(2)
		optest.Fails(t, status.InvalidArgument, p.cause, "_Elementwise", attrs, dense.New(dense.Float32, p.shape...))
	}
}

// A graph may hold any program, whether or not the optimizer would write it. Its shape function must tell the truth.
func TestArbitraryReducingPrograms(t *testing.T) {
	nodes := []*op.Node{
		bind(t, "Sub", nil, 2), bind(t, "Mul", nil, 2), bind(t, "AddV2", nil, 2), bind(t, "Neg", nil, 1),
	}
	for _, keep := range []bool{false, true} {
		dtypes := []dense.DType{dense.Float32, dense.Int32}
		nodes = append(nodes, op.Must(op.Bind("Max", op.Attrs{"keep_dims": keep}, dtypes)))
	}
	r, ran := rand.New(rand.NewPCG(5, 5)), 0
	for round := range uint64(500) {
		shape, from := randomShape(r), r.IntN(3)
		f := fused.Program{Inputs: 2, Axes: fused.Axes{From: from, To: max(from+1, len(shape)-r.IntN(3)/2)}}
		last := 1
		for range 1 + r.IntN(6) {
			n := nodes[r.IntN(len(nodes))]
			args := []int{max(last-r.IntN(2), 0), r.IntN(last + 1)}
			if n.Op == "Neg" || n.Op == "Max" {
				args = args[:1]
			}
			last = f.Add(n, args...)
		}
		n := bind(t, "_Elementwise", f.Attrs(slices.Compact([]int{2 + r.IntN(last-1), last})...), 2)
		in := []dense.Tensor{
			optest.Random(round, dense.Float32, shrink(r, shape)...), dense.New(dense.Float32, shrink(r, shape)...),
		}
		out, err := n.Eval(nil, in)
		if err == nil {
			ran, err = ran+1, optest.CheckShapes(n, in, out)
		} else if status.CodeOf(err) == status.InvalidArgument {
			continue
		}
		if err != nil {
			t.Fatalf("%v on %s: %v", n.Attrs, dense.Types(in), err)
		}
	}
	if ran < 250 {
		t.Errorf("only %d programs ran", ran)
	}
}

func TestDyingInputIsReused(t *testing.T) {
	for _, shape := range [][]int{{3, 4}, {300, 400}} {
		x := new(dense.Pool).Clone(optest.Random(1, dense.Float32, shape...))
		c, run := runner(t, bind(t, "Mul", nil, 2), optest.Random(2, dense.Float32, shape[1]), x)
		if run(); c.Out[0].Pointer() == x.Pointer() {
			t.Error("a live input was overwritten")
		}
		c.Dying = 0b11
		if run(); c.Out[0].Pointer() != x.Pointer() {
			t.Error("a dying input was not reused")
		}
	}
}

// affine returns the attributes of a*x+b.
func affine(t testing.TB) op.Attrs {
	f := fused.Program{Inputs: 3}
	return f.Attrs(f.Add(bind(t, "AddV2", nil, 2), f.Add(bind(t, "Mul", nil, 2), 0, 1), 2))
}

// gated returns the attributes of a+sigmoid(g)*(tanh(b)-a).
func gated(t testing.TB) op.Attrs {
	f := fused.Program{Inputs: 3}
	change := f.Add(bind(t, "Sub", nil, 2), f.Add(bind(t, "Tanh", nil, 1), 1), 0)
	gate := f.Add(bind(t, "Sigmoid", nil, 1), 2)
	return f.Attrs(f.Add(bind(t, "AddV2", nil, 2), 0, f.Add(bind(t, "Mul", nil, 2), gate, change)))
}

func BenchmarkKernels(b *testing.B) {
	for _, k := range []struct {
		op     string
		attrs  op.Attrs
		shapes [][]int
	}{
		{"AddV2", nil, [][]int{{}, {}}},
		{"AddV2", nil, [][]int{{4}, {4}}},
		{"Mul", nil, [][]int{{16}, {}}},
		{"AddN", nil, slices.Repeat([][]int{{768, 1000}}, 4)},
		{"Mul", nil, [][]int{{768, 1}, {1, 1000}}},
		{"Sub", nil, [][]int{{300, 1, 3}, {1, 300, 3}}},
		{"Sub", nil, [][]int{{9000, 4, 3}, {9000, 1, 3}}},
		{"Sub", nil, [][]int{{9000, 4, 3}, {4, 1}}},
		{"BiasAdd", nil, [][]int{{1, 64}, {64}}},
		{"AddV2", nil, [][]int{{1024, 1024}, {1024}}},
		{"Mul", nil, [][]int{{1, 56, 56, 96}, {1, 1, 1, 96}}},
		{"Sub", nil, [][]int{{4096, 10}, {4096, 1}}},
		{"Tanh", nil, [][]int{{1024, 1024}}},
		{"Exp", nil, [][]int{{1024, 1024}}},
		{"_Elementwise", affine(b), [][]int{{}, {}, {}}},
		{"_Elementwise", affine(b), [][]int{{1, 32}, {32}, {32}}},
		{"_Elementwise", affine(b), [][]int{{128, 384}, {128, 1}, {384}}},
		{"_Elementwise", affine(b), [][]int{{1024, 1024}, {1024}, {}}},
		{"_Elementwise", gated(b), [][]int{{64, 512}, {64, 512}, {64, 512}}},
		{"_Elementwise", gated(b), [][]int{{1024, 1024}, {1024, 1024}, {1024, 1024}}},
	} {
		var in []dense.Tensor
		for _, shape := range k.shapes {
			in = append(in, new(dense.Pool).Clone(optest.Random(1, dense.Float32, shape...)))
		}
		_, run := runner(b, bind(b, k.op, k.attrs, len(in)), in...)
		b.Run(fmt.Sprint(k.op, k.shapes), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
		})
	}
}
