package fused_test

import (
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

func f32(dims ...int) dense.Tensor { return optest.Random(uint64(len(dims)), dense.Float32, dims...) }

func TestFusedLayersEqualTheirParts(t *testing.T) {
	window := op.Attrs{"strides": []int{1, 1, 1, 1}, "padding": "SAME"}
	for _, c := range []struct {
		name, plain string
		attrs       op.Attrs
		x, w        dense.Tensor
	}{
		{"_Dense", "BatchMatMulV2", nil, f32(2, 5, 40), f32(40, 19)},
		{"_Conv", "Conv2D", window, f32(1, 12, 12, 32), f32(3, 3, 32, 32)},
		{"_DepthwiseConv", "DepthwiseConv2dNative", window, f32(2, 5, 9, 11), f32(3, 3, 11, 1)},
	} {
		want := optest.Run(t, c.plain, c.attrs, c.x, c.w)[0]
		bias, residual := f32(want.Dim(-1)), f32(want.Shape()...)
		for i, v := range dense.Data[float32](want) {
			dense.Data[float32](want)[i] = min(max(v+float32(bias.Float(i%bias.Len())+residual.Float(i)), 0), 2)
		}
		attrs := c.attrs.Only("strides", "padding")
		attrs["epilogue"] = fused.Epilogue{Bias: true, Residual: true, Activation: vec.Activation{Kind: vec.KindClamp, Beta: 2}}
		optest.Close(t, optest.Run(t, c.name, attrs, c.x, c.w, bias, residual)[0], want, 1e-4)
		optest.Close(t, optest.Run(t, c.name, attrs, c.x, c.w.Constant(), bias, residual)[0], want, 1e-4)
		optest.Fails(t, status.InvalidArgument, "the bias has 3 elements", c.name, attrs, c.x, c.w, f32(3), residual)
		optest.Fails(t, status.InvalidArgument, "the residual has shape", c.name, attrs, c.x, c.w, bias, bias)
	}
}

func TestSeparableEqualsItsLayers(t *testing.T) {
	x, residual := f32(2, 15, 9, 4), f32(2, 8, 5, 6)
	expand, filter, project := f32(1, 1, 4, 24), f32(3, 3, 24, 1), f32(1, 1, 24, 6).Constant()
	var epilogues []fused.Epilogue
	layer := func(name string, stride int, kind vec.Kind, in ...dense.Tensor) dense.Tensor {
		e := fused.Epilogue{Bias: true, Residual: len(in) > 3, Activation: vec.Activation{Kind: kind}}
		epilogues = append(epilogues, e)
		return optest.Run(t, name, op.Attrs{
			"strides": []int{1, stride, stride, 1}, "padding": "SAME", "epilogue": e,
		}, in...)[0]
	}
	want := layer("_Conv", 1, vec.KindSwish, x, expand, f32(24))
	want = layer("_DepthwiseConv", 2, vec.KindTanh, want, filter, f32(24))
	want = layer("_Conv", 1, vec.KindNone, want, project, f32(6), residual)
	attrs := op.Attrs{
		"strides": []int{1, 2, 2, 1}, "padding": "SAME", "expand": true, "epilogues": epilogues,
	}
	got := optest.Run(t, "_SeparableConv", attrs, x, expand, f32(24), filter, f32(24), project, f32(6), residual)
	optest.Close(t, got[0], want, 1e-6)
	optest.Fails(t, status.InvalidArgument, "the filter of layer 0", "_SeparableConv", attrs,
		x, project, f32(6), filter, f32(24), project, f32(6), residual)
}

func TestFusable(t *testing.T) {
	bind := func(name string, attrs op.Attrs, inputs int) *op.Node {
		return op.Must(op.Bind(name, attrs, slices.Repeat([]dense.DType{dense.Float32}, inputs)))
	}
	for n, want := range map[*op.Node]bool{
		bind("Erfc", nil, 1): true, bind("AddN", nil, 3): true, bind("BiasAdd", nil, 2): true,
		bind("BiasAdd", op.Attrs{"data_format": "NCHW"}, 2): false, bind("Less", nil, 2): true,
		bind("MatMul", nil, 2): false, op.Must(op.Bind("Exp", nil, []dense.DType{dense.Float64})): true,
		op.Must(op.Bind("FloorDiv", nil, []dense.DType{dense.Int32, dense.Int32})): false,
		op.Must(op.Bind("Add", nil, []dense.DType{dense.String, dense.String})):    false,
		bind("Cast", op.Attrs{"DstT": dense.Float16, "Truncate": true}, 1):         false,
	} {
		if fused.Fusable(n) != want {
			t.Errorf("Fusable(%s %v) is not %v", n.Op, n.Attrs, want)
		}
	}
}
