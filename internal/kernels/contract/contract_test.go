package contract_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

func f32(dims ...int) dense.Tensor { return optest.Random(uint64(len(dims)), dense.Float32, dims...) }

func f64(dims ...int) dense.Tensor {
	return optest.Random(uint64(dense.Count(dims)), dense.Float64, dims...)
}

func sizes(dims ...int) dense.Tensor { return dense.OfInts(dense.Int32, dims) }

func TestKnownProducts(t *testing.T) {
	a, b := dense.Of([]float32{1, 2, 3, 4, 5, 6}, 2, 3), dense.Of([]float32{1, 0, 2, 0, 1, 3}, 2, 3)
	want := dense.Of([]float32{7, 11, 16, 23}, 2, 2)
	for _, dtype := range []dense.DType{dense.Float16, dense.Float32, dense.Float64, dense.Int32, dense.Complex64} {
		a, b, want := a.As(dtype), b.As(dtype), want.As(dtype)
		optest.Close(t, optest.Run(t, "MatMul", op.Attrs{"transpose_b": true}, a, b)[0], want, 0)
		optest.Close(t, optest.Run(t, "BatchMatMulV2", op.Attrs{"adj_y": true}, a, b)[0], want, 0)
	}
	toInt32 := op.Attrs{"adj_y": true, "Tout": dense.Int32}
	mixed := optest.Run(t, "BatchMatMulV3", toInt32, a.As(dense.Int8), b.As(dense.Uint8))
	optest.Close(t, mixed[0], want.As(dense.Int32), 0)
	z := dense.Of([]complex128{3 + 4i}, 1, 1)
	optest.Close(t, optest.Run(t, "BatchMatMul", op.Attrs{"adj_x": true}, z, z)[0], dense.Of([]complex128{25}, 1, 1), 0)
	optest.Close(t, optest.Run(t, "MatMul", nil, f32(2, 0), f32(0, 3))[0], dense.New(dense.Float32, 2, 3), 0)
}

func TestHalvesAreSummedInFloat32(t *testing.T) {
	whole := func(dims ...int) dense.Tensor {
		return optest.Run(t, "Round", nil, optest.Run(t, "Mul", nil, f32(dims...), dense.Scalar(float32(9)))...)[0]
	}
	for _, dtype := range []dense.DType{dense.Float16, dense.BFloat16} {
		for equation, in := range map[string][2]dense.Tensor{
			"bij,bjk->bik": {whole(3, 40, 33), whole(3, 33, 50)}, "bji,bkj->bki": {whole(3, 33, 40), whole(3, 50, 33)},
			"aecd,abcd->acbe": {whole(2, 40, 3, 32), whole(2, 35, 3, 32)}, "ijb,jkb->bik": {whole(40, 33, 2), whole(33, 50, 2)},
		} {
			attrs := op.Attrs{"equation": equation}
			got := optest.Run(t, "Einsum", attrs, in[0].As(dtype), in[1].As(dtype))[0]
			optest.Close(t, got, optest.Run(t, "Einsum", attrs, in[:]...)[0].As(dtype), 0)
		}
	}
}

func TestSparseOperandsHaveNoZeros(t *testing.T) {
	inf := float32(math.Inf(1))
	sparse, other := dense.Of([]float32{0, 2, 1, 0}, 2, 2), dense.Of([]float32{inf, 3, 4, 5}, 2, 2)
	got := optest.Run(t, "SparseMatMul", op.Attrs{"a_is_sparse": true}, sparse, other)[0]
	optest.Close(t, got, dense.Of([]float32{8, 10, inf, 3}, 2, 2), 0)
	got = optest.Run(t, "SparseMatMul", op.Attrs{"b_is_sparse": true, "transpose_b": true}, other, sparse)[0]
	optest.Close(t, got, dense.Of([]float32{6, inf, 10, 4}, 2, 2), 0)
}

func TestEinsumMovesNegativeZeros(t *testing.T) {
	x := dense.Of([]float64{1, math.Copysign(0, -1), 2, 3}, 2, 2)
	if y := dense.Data[float64](optest.Run(t, "Einsum", op.Attrs{"equation": "ij->ji"}, x)[0]); !math.Signbit(y[2]) {
		t.Errorf("the transpose is %v, want [1 2 -0 3]", y)
	}
}

// The second operand is packed once it has been seen a few times.
func TestRepeatedCallsGiveTheSameBits(t *testing.T) {
	same := op.Attrs{"strides": []int{1, 1, 1, 1}, "padding": "SAME"}
	for _, c := range []struct {
		op    string
		attrs op.Attrs
		x, w  dense.Tensor
	}{
		{"MatMul", nil, f32(1, 300), f32(300, 400)},
		{"MatMul", nil, f32(20, 700), f32(700, 90)},
		{"MatMul", op.Attrs{"transpose_b": true}, f32(1, 300), f32(40, 300)},
		{"MatMul", op.Attrs{"transpose_b": true}, f32(40, 300), f32(3, 300)},
		{"Einsum", op.Attrs{"equation": "bk,nk->bn"}, f32(1, 300), f32(40, 300)},
		{"BatchMatMulV2", nil, f32(2, 10, 700), f32(700, 90)},
		{"Conv2D", same, f32(1, 12, 12, 64), f32(3, 3, 64, 64)},
		{"Conv2D", same, f32(1, 6, 6, 64), f32(5, 5, 64, 70)},
		{"Conv2D", same, f32(1, 6, 6, 64), f32(1, 1, 64, 1)},
	} {
		first := dense.Data[float32](optest.Run(t, c.op, c.attrs, c.x, c.w)[0])
		for call := 2; call < 8; call++ {
			if !slices.Equal(dense.Data[float32](optest.Run(t, c.op, c.attrs, c.x, c.w)[0]), first) {
				t.Errorf("%s of %v and %v changed on call %d", c.op, c.x.Shape(), c.w.Shape(), call)
				break
			}
		}
	}
}

// TestRandomEquations compares Einsum with a sum over every value of every label.
func TestRandomEquations(t *testing.T) {
	const labels = "abcde"
	r := rand.New(rand.NewPCG(1, 2))
	pick := func(from string) (s string) {
		for range r.IntN(5) * min(1, len(from)) {
			s += string(from[r.IntN(len(from))])
		}
		return s
	}
	for range 1500 {
		x, y := pick(labels), pick(labels)
		subscripts, size := []string{x, y, pick(x + y)}, map[rune]int{}
		for _, label := range labels {
			if size[label] = 1; strings.ContainsRune(x+y, label) {
				size[label] += r.IntN(4)
			}
		}
		var tensors [3]dense.Tensor
		for i, s := range subscripts {
			var dims []int
			for _, label := range s {
				dims = append(dims, size[label])
			}
			tensors[i] = optest.Random(r.Uint64(), dense.Float32, dims...)
		}
		tensors[2].Zero()
		at := map[rune]int{}
		element := func(i int) *float32 {
			index := 0
			for _, label := range subscripts[i] {
				index = index*size[label] + at[label]
			}
			return &dense.Data[float32](tensors[i])[index]
		}
		for point := range size['a'] * size['b'] * size['c'] * size['d'] * size['e'] {
			for _, label := range labels {
				at[label], point = point%size[label], point/size[label]
			}
			*element(2) += *element(0) * *element(1)
		}
		equation := x + "," + y + "->" + subscripts[2]
		got, err := op.Eval(op.NewEnv(t.Context()), "Einsum", op.Attrs{"equation": equation}, tensors[:2]...)
		if err != nil {
			t.Fatal(equation, err)
		}
		if optest.Close(t, got[0], tensors[2], 1e-5); t.Failed() {
			t.Fatal(equation, size)
		}
	}
}

func TestGradients(t *testing.T) {
	same := op.Attrs{"strides": []int{1, 2, 2, 1}, "padding": "SAME"}
	first := op.Attrs{
		"strides": []int{1, 1, 1, 2}, "dilations": []int{1, 1, 2, 1}, "data_format": "NCHW",
		"padding": "EXPLICIT", "explicit_paddings": []int{0, 0, 0, 0, 1, 0, 2, 1},
	}
	solid := op.Attrs{"strides": []int{1, 1, 2, 1, 1}, "padding": "VALID"}
	einsum := func(equation string) op.Attrs { return op.Attrs{"equation": equation} }
	type in = []dense.Tensor
	for _, c := range []struct {
		op    string
		attrs op.Attrs
		in    in
	}{
		{"MatMul", nil, in{f64(2, 3), f64(3, 4)}},
		{"MatMul", op.Attrs{"transpose_a": true, "transpose_b": true}, in{f64(3, 2), f64(4, 3)}},
		{"BatchMatMulV2", op.Attrs{"adj_x": true}, in{f64(2, 1, 3, 2), f64(3, 3, 4)}},
		{"BatchMatMulV2", op.Attrs{"adj_y": true}, in{f64(2, 2, 3), f64(4, 3)}},
		{"Einsum", einsum("aecd,abcd->acbe"), in{f64(2, 3, 2, 2), f64(2, 4, 2, 2)}},
		{"Einsum", einsum("i...j,...jk->k..."), in{f64(2, 1, 3), f64(2, 4, 3, 2)}},
		{"Einsum", einsum("...b,bc->...c"), in{f64(2, 2, 3), f64(3, 2)}},
		{"Einsum", einsum("iij->i"), in{f64(3, 3, 2)}},
		{"Conv2D", same, in{f64(2, 5, 4, 4), f64(3, 2, 2, 4)}},
		{"Conv2D", first, in{f64(1, 2, 4, 5), f64(2, 3, 2, 3)}},
		{"Conv2DBackpropInput", same, in{sizes(1, 4, 3, 2), f64(2, 2, 2, 3), f64(1, 2, 2, 3)}},
		{"Conv2DBackpropFilter", same, in{f64(1, 4, 3, 2), sizes(2, 2, 2, 3), f64(1, 2, 2, 3)}},
		{"DepthwiseConv2dNative", same, in{f64(2, 5, 4, 3), f64(3, 3, 3, 2)}},
		{"Conv3D", solid, in{f64(1, 3, 4, 3, 2), f64(2, 2, 2, 2, 2)}},
	} {
		t.Run(c.op, func(t *testing.T) { optest.CheckGradient(t, c.op, c.attrs, c.in...) })
	}
}

func TestBadInput(t *testing.T) {
	valid := op.Attrs{"strides": []int{1, 1, 1, 1}, "padding": "VALID"}
	for equation, cause := range map[string]string{
		"ij,jk":        "exactly one ->",
		"ij->i":        "2 were given",
		"ij,ik->z":     "in its output but in no input",
		"ijk,ij->i":    "gives it 3 labels",
		"ij,jk->ik":    "has the sizes 3 and 2",
		"...i,...i->i": "needs an ellipsis",
		"......,ij->":  "more than one ellipsis",
	} {
		optest.Fails(t, status.InvalidArgument, cause, "Einsum", op.Attrs{"equation": equation}, f32(2, 3), f32(2, 3))
	}
	optest.Fails(t, status.InvalidArgument, "inner dimensions differ", "MatMul", nil, f32(2, 3), f32(2, 3))
	optest.Fails(t, status.InvalidArgument, "batch dimensions differ", "BatchMatMul", nil, f32(1, 2, 2), f32(3, 2, 2))
	optest.Fails(t, status.InvalidArgument, "no multiple of the filter's",
		"Conv2D", valid, f32(1, 4, 4, 3), f32(2, 2, 2, 2))
	optest.Fails(t, status.InvalidArgument, "does not fit a padded input",
		"Conv2D", valid, f32(1, 2, 2, 1), f32(5, 5, 1, 1))
	optest.Fails(t, status.InvalidArgument, "out_backprop has shape", "Conv2DBackpropInput", valid,
		sizes(1, 4, 4, 1), f32(2, 2, 1, 1), f32(1, 2, 3, 1))
	wide := op.Attrs{"strides": []int{1, 1, 1, 1}, "dilations": []int{1, 1 << 30, 1 << 30, 1}, "padding": "SAME"}
	optest.Fails(t, status.ResourceExhausted, "the padded image is too large",
		"Conv2D", wide, f32(1, 4, 4, 1), f32(3, 3, 1, 1))
}
