package runnel_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

func ExampleTrace() {
	rt := runnel.New()
	s := rt.Scope(context.Background())
	type summary struct{ Mean, Max *runnel.Tensor }
	summarize := runnel.Trace(func(s *runnel.Scope, x *runnel.Tensor) summary {
		fmt.Println("tracing for", x.Shape())
		return summary{ops.Mean(s, x), ops.Max(s, x)}
	}, runnel.TraceShapes(runnel.Shape{runnel.Open}))
	fmt.Println(summarize.Call(s, runnel.FromSlice([]float32{1, 3})))
	fmt.Println(summarize.Call(s, runnel.FromSlice([]float32{1, 2, 9})))
	fmt.Println(rt.Stats().Traces, rt.Stats().TraceHits)
	// Output:
	// tracing for [?]
	// {2 3}
	// {4 9}
	// 1 1
}

func ExampleRuntime_AddFunctionDef() {
	s, x := runnel.New().Scope(context.Background()), runnel.Scalar(4.0)
	double := runnel.Trace(func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor { return ops.Mul(s, x, 2) })
	f, err := double.Function(s, x)
	if err != nil {
		panic(err)
	}
	defs, err := f.Export("double")
	if err != nil {
		panic(err)
	}

	other := runnel.New()
	for _, def := range defs {
		if _, err := other.AddFunctionDef(def, nil); err != nil {
			panic(err)
		}
	}
	fmt.Println(other.Functions(), f.Inputs(), f.Outputs())
	fmt.Println(other.Scope(context.Background()).Execute("double", nil, x))
	// Output:
	// [double] [float64[]] [float64[]]
	// [8] <nil>
}

func ExampleWithOpLog() {
	brief := func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey || a.Key == "duration" || a.Key == "device" {
			return slog.Attr{}
		}
		return a
	}
	log := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{ReplaceAttr: brief}))
	ops.Sqrt(runnel.New(runnel.WithOpLog(log), runnel.WithPprofLabels()).Scope(context.Background()), 2.0)
	// Output: level=INFO msg=op op=Sqrt handler=native async=false
}

func ExampleProfile() {
	var profile runnel.Profile
	s := runnel.New().Scope(context.Background()).WithProfile(&profile)
	runnel.Trace(func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
		return ops.Mul(s, x, ops.Sqrt(s, 4.0))
	}).Call(s, runnel.Scalar(1.0))

	for _, e := range profile.Events() {
		if !e.Function {
			fmt.Println("ran", e.Op) // the square root was folded
		}
	}
	functions, err := profile.Functions()
	fmt.Print(functions[0].Before)
	fmt.Println(err, profile.WriteTimeline(io.Discard)) // write to a file, and open that in Perfetto
	// Output:
	// ran Mul
	// %0 = Placeholder() {shape=[]} -> float64[]  # input_0
	// %1 = Sqrt(4) -> float64[]  # Sqrt_2
	// %2 = Mul(%0, %1) -> float64[]  # Mul_3
	// return %2
	// <nil> <nil>
}
