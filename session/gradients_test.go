package session_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/model/modeltest"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/ops/raw"
	"github.com/runnel-ml/runnel/session"
)

func TestGradientsTrainAVariable(t *testing.T) {
	g := graphOf(graphDef("saver"))
	rows := add(g, "", "Gather", nil, "v/read", constant(g, []int32{1, 1, 0}))
	y, other := add(g, "", "Square", nil, rows), constant(g, float32(1))
	weights := constant(g, []float32{1, 2, 5})
	grads := must(g.Gradients(names{y}, names{"v", other, rows}, session.Cotangents(weights), session.GradientPrefix("d")))
	if grads[1] != "" || !strings.HasPrefix(grads[0], "d/") {
		t.Errorf("the gradients are %q", grads)
	}
	add(g, "train", "ApplyGradientDescent", nil, "v", other, grads[0])
	s := session.New(g)
	must(s.Run(t.Context(), nil, nil, "init"))
	expect(t, s, "[10 12] [4 8 10]", nil, grads[0], grads[2])
	expect(t, s, "[-9 -10]", nil, "train")

	before := len(g.Nodes())
	for mention, option := range map[string]session.GradientOption{
		`prefix "d"`:   session.GradientPrefix("d"),
		"2 cotangents": session.Cotangents(y, y),
		"float32[2]":   session.Cotangents("v"),
	} {
		checkError(t, failure(g.Gradients(names{y}, names{"v"}, option)), runnel.InvalidArgument, mention)
	}
	checkError(t, failure(g.Gradients(names{y}, names{"w"})), runnel.NotFound)
	if len(g.Nodes()) != before {
		t.Error("a failure added nodes")
	}
	loop := graphOf(graphDef("conds_in_loops"))
	checkError(t, failure(loop.Gradients(names{"Sum"}, names{"Variable"})), runnel.Unimplemented, "loop")
}

func TestSavedModelsRunAndDifferentiate(t *testing.T) {
	for model, x := range map[string]*runnel.Tensor{
		"dense": runnel.FromSlice([]float32{1, 2, 3, 4}, 1, 4), "session": runnel.FromSlice([]float32{5, 6, 7, 8}, 1, 4),
	} {
		s, encoded, err := session.LoadSavedModel(t.Context(), modeltest.Files(t, model), nil)
		var meta tfpb.MetaGraphDef
		must(0, err)
		must(0, proto.Unmarshal(encoded, &meta))
		var in, out string
		for _, info := range meta.GetSignatureDef()["serving_default"].GetInputs() {
			in = info.GetName()
		}
		for _, info := range meta.GetSignatureDef()["serving_default"].GetOutputs() {
			out = info.GetName()
		}
		g := s.Graph()
		loss := add(g, "", "L2Loss", nil, out)
		xs := names{in}
		for _, n := range g.Nodes() {
			if n.Op() == "VarHandleOp" {
				xs = append(xs, n.Name())
			}
		}
		grads := slices.DeleteFunc(must(g.Gradients(names{loss}, xs)), func(name string) bool { return name == "" })
		at := func(x *runnel.Tensor, fetches ...string) []float32 {
			return must(runnel.Data[float32](must(s.Run(t.Context(), runnel.Named{in: x}, fetches))[0]))
		}
		const step = 0.01
		moved := must(runnel.Data[float32](x))
		moved[1] += step
		want := (at(runnel.FromSlice(moved, 1, 4), loss)[0] - at(x, loss)[0]) / step
		if got := at(x, grads...)[1]; len(grads) < 3 || math.Abs(float64(got/want-1)) > 0.05 {
			t.Errorf("%s: the gradient is %v, want %v; of %d", model, got, want, len(grads))
		}
	}
}

// graphWithFunction returns a graph with no nodes, and a function named "f".
func graphWithFunction(t *testing.T, f func(*runnel.Scope, *runnel.Tensor) *runnel.Tensor, like *runnel.Tensor,
) *session.Graph {
	library := new(tfpb.FunctionDefLibrary)
	for _, encoded := range must(must(runnel.Trace(f).Function(runnel.New().Scope(t.Context()), like)).Export("f")) {
		library.Function = append(library.Function, new(tfpb.FunctionDef))
		must(0, proto.Unmarshal(encoded, library.Function[len(library.Function)-1]))
	}
	return graphOf(must(proto.Marshal(&tfpb.GraphDef{Library: library})))
}

func TestGradientsPassAKernelThatCallsAFunction(t *testing.T) {
	like := runnel.FromSlice([]float32{1, 2})
	square := func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor { return ops.Square(s, x) }
	inner := must(runnel.Trace(square).Function(runnel.New().Scope(t.Context()), like))
	g := graphWithFunction(t, func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
		in := []*runnel.Tensor{ops.StopGradient(s, x)}
		return ops.Mul(s, x, raw.BatchFunction(s, in, nil, inner, 1, 2, 0, []runnel.DType{runnel.Float32})[0])
	}, like)
	x := constant(g, []float32{3, 4})
	y := add(g, "y", "f", nil, x)
	dx := must(g.Gradients(names{y}, names{x}))[0]
	for _, g := range []*session.Graph{g, graphOf(g.GraphDef())} {
		expect(t, session.New(g), "[27 64] [9 16]", nil, y, dx)
	}
}

func TestGradientsRunNothingTwice(t *testing.T) {
	type scope = *runnel.Scope
	type tensor = *runnel.Tensor
	// noisy returns x*x times a random number, and counts that it ran.
	noisy := func(s scope, x tensor) tensor {
		counter := raw.VarHandleOp(s, runnel.Float32, runnel.Shape{}, runnel.Attrs{"shared_name": "count"})
		_ = raw.AssignAddVariableOp(s, counter, number(1))
		factor := ops.Add(s, raw.RandomUniform(s, runnel.FromSlice([]int32{}), runnel.Float32), 1)
		return ops.Mul(s, ops.Square(s, x), factor)
	}
	for name, f := range map[string]func(scope, tensor) tensor{
		"call": noisy,
		"branch": func(s scope, x tensor) tensor {
			return ops.Cond(s, ops.Greater(s, x, 0), func(s scope) tensor { return noisy(s, x) }, func(scope) tensor { return x })
		},
		"loop": func(s scope, x tensor) tensor {
			return ops.While(s, x, func(s scope, y tensor) tensor { return ops.Less(s, y, 3) }, noisy)
		},
	} {
		g := graphWithFunction(t, f, number(0))
		scalar := runnel.Attrs{"dtype": runnel.Float32, "shape": runnel.Shape{}}
		x := add(g, "x", "Placeholder", scalar)
		y, counter := add(g, "y", "f", nil, x), add(g, "count", "VarHandleOp", scalar)
		must(g.Add(session.Def{Name: "init", Op: "AssignVariableOp", Inputs: names{counter, constant(g, float32(0))}}))
		count := add(g, "", "ReadVariableOp", runnel.Attrs{"dtype": runnel.Float32}, counter)
		z := add(g, "z", "Identity", nil, y)
		first := must(g.Gradients(names{z}, names{x}))[0]
		again, second := must(g.Gradients(names{z}, names{x}))[0], must(g.Gradients(names{first}, names{x}))[0]

		for _, s := range []*session.Session{session.New(g), session.New(graphOf(g.GraphDef()))} {
			must(s.Run(t.Context(), nil, nil, "init"))
			var got []float32
			for _, v := range must(s.Run(t.Context(), runnel.Named{x: number(2)}, names{z, first, again, second})) {
				got = append(got, must(runnel.Item[float32](v)))
			}
			if want := []float32{got[0], got[0], got[0], got[0] / 2}; !slices.Equal(got, want) { // 4r, and its derivatives
				t.Errorf("%s: got %v, want %v", name, got, want)
			}
			expect(t, s, "1", nil, count)
		}
	}
}

func TestTheGradientOfAFunctionIsUsed(t *testing.T) {
	define := func(name string, args int, f func(*runnel.Scope, []*runnel.Tensor) *runnel.Tensor) *tfpb.FunctionDef {
		like := slices.Repeat([]*runnel.Tensor{number(0)}, args)
		traced := must(runnel.Trace(f).Function(runnel.New().Scope(t.Context()), like))
		def := new(tfpb.FunctionDef)
		must(0, proto.Unmarshal(must(traced.Export(name))[0], def))
		return def
	}
	library := &tfpb.FunctionDefLibrary{
		Function: []*tfpb.FunctionDef{
			define("f", 1, func(s *runnel.Scope, x []*runnel.Tensor) *runnel.Tensor { return ops.Neg(s, x[0]) }),
			define("df", 2, func(s *runnel.Scope, x []*runnel.Tensor) *runnel.Tensor { return ops.Sub(s, x[0], x[1]) }),
		},
		Gradient: []*tfpb.GradientDef{{FunctionName: "f", GradientFunc: "df"}},
	}
	g := graphOf(graphOf(must(proto.Marshal(&tfpb.GraphDef{Library: library}))).GraphDef())
	x := constant(g, float32(5))
	expect(t, session.New(g), "4", nil, must(g.Gradients(names{add(g, "", "f", nil, x)}, names{x}))...)
}
