package tensor_test

import (
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

func TestEveryCopyIsCaught(t *testing.T) {
	s := newScope(t)
	for _, x := range []tensor{vector(1), large(1), ops.Neg(s.Async(), large(1))} {
		ok(t, x.Err())
		copies := make([]runnel.Tensor, 1<<17) // at addresses with every pattern of low bits
		for i := range copies {
			reflect.ValueOf(&copies[i]).Elem().Set(reflect.ValueOf(x).Elem())
			if copies[i].Err() == nil {
				t.Fatalf("copy %d passes for a tensor", i)
			}
		}
		copies[0].Release()
		large(2)
		prints(t, ops.Max(s, ops.Abs(s, x)), "1")
	}
}

func TestOwnership(t *testing.T) {
	s, values := newScope(t), []float64{1, 2}
	copied, borrowed := runnel.FromSlice(values), runnel.Borrow(values)
	values[0] = 7
	must(runnel.Data[float64](copied))[1] = 8
	prints(t, copied, "[1 2]")
	prints(t, borrowed, "[7 2]")

	x := large(1)
	view, reshaped := must(runnel.View[float32](x)), ops.Reshape(s, x, 2, -1)
	x.Release()
	x.Release()
	for range 4 {
		large(2).Release()
	}
	fails(t, ops.Neg(s, x).Err(), runnel.FailedPrecondition, "released")
	prints(t, ops.Max(s, reshaped), "1")
	if slices.Max(view) != 1 {
		t.Error("the memory of a view was recycled")
	}
	scalar := runnel.Scalar(1.0)
	scalar.Release()
	fails(t, ops.Neg(s, scalar).Err(), runnel.FailedPrecondition, "released")
}

func TestReleaseRacesWithUse(t *testing.T) {
	s := newScope(t)
	for range 200 {
		x := large(1)
		var group sync.WaitGroup
		group.Go(func() { x.Release(); large(2).Release() })
		if got, err := runnel.Item[float32](ops.Max(s, x)); err == nil && got != 1 {
			t.Fatalf("read %v from a released tensor", got)
		}
		group.Wait()
	}
}
