package control_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// oneOp is a caller whose functions are the ops of the same names. It records the first argument of each call.
type oneOp struct{ batches []string }

func (o *oneOp) Call(env *op.Env, f op.Func, args, results []dense.Tensor) error {
	o.batches = append(o.batches, args[0].String())
	out, err := op.Eval(env, f.Name, nil, args...)
	copy(results, out)
	return err
}

func TestBatchFunction(t *testing.T) {
	x := optest.Ints(1, 2, 3, 4, 5)
	for _, c := range []struct {
		f       string
		x       dense.Tensor
		most    int
		allowed []int
		split   bool
		batches []string
		gives   string
		fails   string
	}{
		{f: "Mul", x: x, most: 8, batches: []string{"[1 2 3 4 5]"}, gives: "[0 0 0 0 0]"},
		{f: "Sub", x: x, most: 6, allowed: []int{2, 6}, batches: []string{"[1 2 3 4 5 1]"}, gives: "[1 2 3 4 5]"},
		{f: "Sub", x: x, most: 8, allowed: []int{2, 4}, split: true, batches: []string{"[1 2 3 4]", "[5 5]"},
			gives: "[1 2 3 4 5]"},
		{f: "Sub", x: optest.Ints(), most: 2, allowed: []int{2}, batches: []string{"[]"}, gives: "[]"},
		{f: "Sub", x: x, most: 4, fails: "max_batch_size is 4"},
		{f: "Sub", x: x, most: 0, fails: "must be positive"},
		{f: "Sub", x: x, most: 8, allowed: []int{8, 8}, fails: "increasing"},
		{f: "Sub", x: x, most: 8, allowed: []int{4}, fails: "must end with max_batch_size"},
		{f: "Sub", x: optest.Int(1), most: 8, fails: "is a scalar"},
		{f: "Sum", x: x, most: 8, fails: "for a batch of 5 rows"},
		{f: "Less", x: x, most: 8, fails: "Tout says int32"},
		{f: "Div", x: x, most: 8, fails: "by zero"},
	} {
		env, calls := op.NewEnv(t.Context()), new(oneOp)
		env.Caller = calls
		one := []dense.DType{dense.Int32}
		out, err := op.Eval(env, "BatchFunction", op.Attrs{
			"f": op.Func{Name: c.f}, "Tin": one, "Tcaptured": one, "Tout": one, "num_batch_threads": 1,
			"batch_timeout_micros": 0, "max_batch_size": c.most, "allowed_batch_sizes": c.allowed,
			"enable_large_batch_splitting": c.split,
		}, c.x, optest.Int(0))
		if c.fails != "" {
			if !strings.Contains(fmt.Sprint(err), c.fails) {
				t.Errorf("%+v: got %v", c, err)
			}
		} else if err != nil || out[0].String() != c.gives || !slices.Equal(calls.batches, c.batches) {
			t.Errorf("%+v: got %v, %v from the batches %v", c, out, err, calls.batches)
		}
	}
}
