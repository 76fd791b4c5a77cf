package op

import (
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

func TestInferencesFollowShapesAndTheValuesAskedFor(t *testing.T) {
	inferred := 0
	n := &Node{OutTypes: []dense.DType{dense.Int32}, Def: &Def{Shape: func(s *Infer) error {
		inferred++
		s.Set(0, s.Dims(0)[0], s.ShapeValue(1)[0])
		return nil
	}}}
	run := func(rows int, columns int32) error {
		x := dense.Of(slices.Repeat([]int32{int32(inferred)}, rows))
		c := &Call{Node: n, In: []dense.Tensor{x, dense.Scalar(columns)}, Out: make([]dense.Tensor, 1)}
		err := c.Run(func(c *Call) error { c.Output(0); return nil })
		if want := []int{rows, int(columns)}; err == nil && !slices.Equal(c.Out[0].Shape(), want) {
			t.Fatalf("got the shape %v, want %v", c.Out[0].Shape(), want)
		}
		return err
	}
	for range 100 {
		if err := run(2, 3); err != nil {
			t.Fatal(err)
		}
	}
	if inferred != noteEvery {
		t.Errorf("the shape function ran %d times, want %d", inferred, noteEvery)
	}
	for i := range 500 {
		if columns := int32(i%5 - 1); (run(1+i%3, columns) != nil) != (columns < 0) {
			t.Fatalf("call %d, with %d columns, was misjudged", i, columns)
		}
	}
}
