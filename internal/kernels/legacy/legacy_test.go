package legacy_test

import (
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// Package session compares the values of these ops with TensorFlow's.
func TestShapes(t *testing.T) {
	f := func(shape ...int) dense.Tensor { return optest.Random(1, dense.Float32, shape...) }
	lstm := func(steps int64, batch, rows int) []dense.Tensor {
		return []dense.Tensor{
			dense.Scalar(steps), f(4, batch, 2), f(batch, 3), f(batch, 3), f(rows, 12), f(3), f(3), f(3), f(12),
		}
	}
	for _, batch := range []int{0, 2} {
		optest.Run(t, "BlockLSTM", nil, lstm(4, batch, 5)...)
		optest.Run(t, "GRUBlockCell", nil, f(batch, 2), f(batch, 3), f(5, 6), f(5, 3), f(6), f(3))
	}
	optest.Fails(t, status.InvalidArgument, "seq_len_max is 5", "BlockLSTM", nil, lstm(5, 2, 5)...)
	optest.Fails(t, status.InvalidArgument, "w must have the shape", "BlockLSTMV2", nil, lstm(4, 2, 6)...)
	optest.Fails(t, status.InvalidArgument, "b_ru must have the shape",
		"GRUBlockCell", nil, f(2, 2), f(2, 3), f(5, 6), f(5, 3), f(3), f(3))
	conv := op.Attrs{"mode": "REFLECT", "strides": []int{1, 1, 1, 1}, "padding": "VALID"}
	optest.Run(t, "FusedPadConv2D", conv, f(2, 3, 3, 1), optest.Matrix(2, 0, 0, 1, 1, 1, 1, 0, 0), f(2, 2, 1, 4))
	optest.Table(t, optest.Call("AccumulateNV2", op.Attrs{"shape": op.Shape{}}, optest.Counting(2), optest.Counting(2)).
		Gives("[2 4]"))
}
