package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/savedmodel"
)

type (
	scope  = *runnel.Scope
	tensor = *runnel.Tensor
)

func filled(value float32, shape ...int) tensor {
	if shape == nil {
		return runnel.Scalar(value)
	}
	return runnel.FromSlice(slices.Repeat([]float32{value}, runnel.Shape(shape).Size()), shape...)
}

// expect checks the first element of a result.
func expect(got tensor, want float32) {
	if values := must(runnel.Data[float32](got)); values[0] != want {
		check(fmt.Errorf("got %v, want %v", values[0], want))
	}
}

// signature maps inputs of one shape to the output y.
func signature(shape runnel.Shape, body func(scope, runnel.Named) tensor, inputs ...string) savedmodel.Function {
	f := savedmodel.Function{
		Inputs: map[string]runnel.Spec{},
		Body:   func(s scope, in runnel.Named) runnel.Named { return runnel.Named{"y": body(s, in)} },
	}
	for _, name := range inputs {
		f.Inputs[name] = runnel.Spec{DType: runnel.Float32, Shape: shape}
	}
	return f
}

// endless returns only if x is not positive.
func endless(s scope, x tensor) tensor {
	return ops.While(s, x, func(s scope, x tensor) tensor { return ops.Greater(s, x, 0) },
		func(s scope, x tensor) tensor { return ops.Add(s, x, 1) })
}

// saveDense saves a model of 16*width bytes, which sums each row of x, a matrix of four columns. Its signature "spin"
// does not return.
func saveDense(ctx context.Context, dir string, width int) {
	s := runnel.New().Scope(ctx)
	weights := runnel.NewVariable(s, filled(1, 4, width))
	sum := func(s scope, in runnel.Named) tensor {
		return ops.Max(s, ops.MatMul(s, in["x"], weights), ops.Along(1))
	}
	spin := func(s scope, in runnel.Named) tensor { return endless(s, in["x"]) }
	check(savedmodel.Save(s, dir, savedmodel.Module{Signatures: map[string]savedmodel.Function{
		savedmodel.DefaultSignature: signature(runnel.Shape{runnel.Open, 4}, sum, "x"),
		"spin":                      signature(runnel.Shape{}, spin, "x"),
	}}))
}

func load(ctx context.Context, dir string) *savedmodel.Model {
	return must(savedmodel.Load(ctx, os.DirFS(dir)))
}

func saveAndLoad(s scope, dir string, f savedmodel.Function) *savedmodel.Model {
	check(savedmodel.Save(s, dir, savedmodel.Module{
		Signatures: map[string]savedmodel.Function{savedmodel.DefaultSignature: f},
	}))
	return load(s.Context(), dir)
}

// pictures gives a small model a new picture each time, and releases nothing.
func pictures(ctx context.Context, dir string) func(int) {
	s, shape := runnel.New().Scope(ctx), runnel.Shape{1, 224, 224, 3}
	filter := runnel.NewVariable(s, filled(1, 1, 1, 3, 8))
	model := saveAndLoad(s, dir, signature(shape, func(s scope, in runnel.Named) tensor {
		return ops.Max(s, ops.Conv2D(s, in["x"], filter, ops.Stride(8, 8)))
	}, "x"))
	pixels := make([]float32, shape.Size())
	return func(i int) {
		pixels[0] = float32(i % 256)
		expect(must(model.Predict(ctx, runnel.FromSlice(pixels, shape...))), pixels[0])
	}
}

// feeds builds a new map of six inputs each time, in another order.
func feeds(ctx context.Context, dir string) func(int) {
	digits := map[string]float32{"a": 1, "b": 2, "c": 3, "d": 4, "e": 5, "f": 6}
	names := slices.Sorted(maps.Keys(digits))
	model := saveAndLoad(runnel.New().Scope(ctx), dir, signature(runnel.Shape{1}, func(s scope, in runnel.Named) tensor {
		number := filled(0, 1)
		for _, name := range names {
			number = ops.Add(s, ops.Mul(s, number, 10), in[name])
		}
		return number
	}, names...))
	return func(int) {
		inputs := runnel.Named{}
		for name, digit := range digits {
			inputs[name] = filled(digit, 1)
		}
		expect(must(model.Run(ctx, inputs))["y"], 123456)
	}
}

// sizes calls one model with batches of 1 to 2000 rows, again and again.
func sizes(ctx context.Context, dir string) func(int) {
	saveDense(ctx, dir, 16)
	model := load(ctx, dir)
	return func(i int) { expect(must(model.Predict(ctx, filled(1, 1+i%2000, 4))), 4) }
}

// loads loads and runs a model of 50 MB, and then closes it or only drops it.
func loads(closing bool) func(context.Context, string) func(int) {
	return func(ctx context.Context, dir string) func(int) {
		saveDense(ctx, dir, 50e6/16)
		return func(int) {
			model := load(ctx, dir)
			if expect(must(model.Predict(ctx, filled(1, 1, 4))), 4); closing {
				check(model.Close())
			}
		}
	}
}
