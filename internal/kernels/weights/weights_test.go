package weights_test

import (
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/kernels/weights"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

func TestEveryOpHasItsValues(t *testing.T) { optest.Values(t) }

func TestBadWeightsAreRefused(t *testing.T) {
	x, variable := dense.New(dense.Float32, 2, 2), new(op.Variable).Handle()
	handle := op.Must(op.Eval(nil, weights.PackOp, nil, x))[0]
	cube := op.Must(op.Eval(nil, weights.PackOp, nil, dense.New(dense.Float32, 2, 2, 2)))[0]
	optest.Fails(t, status.InvalidArgument, "rank 2 or more", weights.PackOp, nil, dense.New(dense.Float32, 4))
	optest.Fails(t, status.InvalidArgument, "empty shape", weights.PackOp, nil, dense.New(dense.Float32, 4, 0))
	optest.Fails(t, status.InvalidArgument, "handle of weights", weights.UnpackOp, nil, variable)
	optest.Fails(t, status.InvalidArgument, "handle of weights", "_Dense", nil, x, variable)
	optest.Fails(t, status.InvalidArgument, "must be matrices", "_Dense", nil, x, cube)
	optest.Fails(t, status.InvalidArgument, "not a handle", "_Dense", op.Attrs{"transpose_b": true}, x, handle)
}

func TestOnlyAnAdoptedValueThatNobodyReadIsOverwritten(t *testing.T) {
	for _, c := range []struct{ adopted, read, overwritten bool }{{true, false, true}, {true, true, false}, {false, false, false}} {
		want := optest.Random(1, dense.Float32, 128, 128)
		v, own := &op.Variable{DType: dense.Float32}, (*dense.Pool)(nil).Clone(want)
		if err := v.Assign(nil, own); err != nil {
			t.Fatal(err)
		}
		(*dense.Pool)(nil).Release(own)
		value, adopt, err := weights.Freeze(v)
		if err != nil {
			t.Fatal(err)
		}
		handle := op.Must(op.Eval(nil, weights.PackOp, nil, value))[0]
		if c.read {
			op.Must(v.Read())
		}
		if c.adopted {
			adopt()
		}
		weights.Packed(handle)
		if overwritten := !dense.Equal(value, want); overwritten != c.overwritten {
			t.Errorf("%+v: overwritten is %t", c, overwritten)
		}
		if !dense.Equal(op.Must(v.Read()), want) || !dense.Equal(weights.Plain(handle), want) {
			t.Errorf("%+v: the weights changed", c)
		}
	}
}
