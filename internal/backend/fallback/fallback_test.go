package fallback_test

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/backend/fallback"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// other returns a handler whose backend is a second runtime.
func other() *fallback.Handler {
	return fallback.New("other", fallback.Device{Runtime: (*eager.Runtime)(runnel.New()), Name: "CPU:0"})
}

func TestOpsFollowTheirVariants(t *testing.T) {
	unwrap := func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
		inner, h := (*eager.Scope)(s), (*tensor.Handle)(x)
		optional := inner.One(&eager.Op{Name: "OptionalFromValue"}, h)
		attrs := op.Attrs{"output_types": []dense.DType{dense.Float32}, "output_shapes": []op.Shape{op.Dims()}}
		return (*runnel.Tensor)(inner.One(&eager.Op{Name: "OptionalGetValue", Attrs: attrs}, optional))
	}
	for name, f := range map[string]func(*runnel.Scope, *runnel.Tensor) *runnel.Tensor{
		"eager": unwrap, "traced": runnel.Trace(unwrap).Call,
	} {
		var log bytes.Buffer
		rt := runnel.New(runnel.WithOpLog(slog.New(slog.NewTextHandler(&log, nil))),
			func(c *eager.Config) { other().Install(c, []string{"OptionalFromValue"}) })
		got, err := runnel.Data[float32](f(rt.Scope(t.Context()), runnel.Scalar[float32](3)))
		if err != nil || got[0] != 3 || strings.Count(log.String(), "handler=other") != 2 {
			t.Errorf("%s: got %v, %v, and the log\n%s", name, got, err, &log)
		}
	}
}

func TestANativeVariantStaysWhereItIs(t *testing.T) {
	rt := runnel.New(func(c *eager.Config) { other().Install(c, []string{"OptionalHasValue"}) })
	s := (*eager.Scope)(rt.Scope(t.Context()))
	_, err := s.Execute("OptionalHasValue", nil, s.One(&eager.Op{Name: "OptionalNone"}))
	if status.CodeOf(err) != status.InvalidArgument || !strings.Contains(err.Error(), "not made by other") {
		t.Errorf("got %v", err)
	}
}

// offByOne is a backend whose Square is wrong.
type offByOne struct{ fallback.Device }

func (offByOne) Run(ctx context.Context, n *op.Node, in []dense.Tensor) ([]dense.Tensor, error) {
	out, err := n.Eval(op.NewEnv(ctx), in)
	if n.Op == "Square" {
		out[0] = dense.Scalar(float32(out[0].Float(0)) + 1)
	}
	return out, err
}

func TestTheVerifierBlamesOnlyTheOpThatDiffers(t *testing.T) {
	v := &fallback.Verifier{Differ: func(native, theirs dense.Tensor) string {
		if dense.Equal(native, theirs) {
			return ""
		}
		return native.String() + " against " + theirs.String()
	}}
	s := (*eager.Scope)(runnel.New(fallback.New("wrong", offByOne{}).InstallForAll, func(c *eager.Config) {
		v.Handler, c.Fallback = c.Fallback, v
	}).Scope(t.Context()))
	x := tensor.Wrap(dense.Scalar[float32](2))
	for _, name := range []string{"Neg", "Square", "Abs"} {
		x = s.One(&eager.Op{Name: name}, x)
	}
	if compared, first := v.Result(); compared != 3 || !strings.HasPrefix(first, "Square") ||
		!strings.HasSuffix(first, "4 against 5") {
		t.Errorf("compared %d ops, and blamed %q", compared, first)
	}
}

func TestAnOpThatOnlyPassesOnOrStoresAnObjectStaysNative(t *testing.T) {
	mixed := func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
		inner := (*eager.Scope)(s)
		theirs := inner.Apply("OptionalFromValue", nil, (*tensor.Handle)(x))
		variant, scalar := op.Attrs{"element_dtype": dense.Variant}, tensor.Int32(op.Unknown)
		both, _ := inner.Execute("IdentityN", nil, theirs, inner.Apply("EmptyTensorList", variant, scalar, scalar))
		list := inner.Apply("TensorListPushBack", nil, both[1], both[0])
		popped, _ := inner.Execute("TensorListPopBack", variant, list, scalar)
		return (*runnel.Tensor)(inner.Apply("OptionalHasValue", nil, popped[1]))
	}
	for name, f := range map[string]func(*runnel.Scope, *runnel.Tensor) *runnel.Tensor{
		"eager": mixed, "traced": runnel.Trace(mixed).Call,
	} {
		rt := runnel.New(runnel.WithOptimizer(runnel.OptimizerOptions{Disable: runnel.AllPasses}),
			func(c *eager.Config) { other().Install(c, []string{"OptionalFromValue"}) })
		if got := f(rt.Scope(t.Context()), runnel.Scalar[float32](3)); got.String() != "true" {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
