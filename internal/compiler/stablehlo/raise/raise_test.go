package raise_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/compiler/stablehlo/raise"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
)

// export is a function that JAX exported and ran; see testdata/make.py.
type export struct {
	Name               string
	Module             []byte
	Platforms, DimArgs []string
	Inputs, Outputs    []array
}

type array struct {
	DType string
	Shape []int
	Data  []byte
}

func tensors(arrays []array) (list []dense.Tensor) {
	for _, a := range arrays {
		t := dense.New(dense.ParseDType(a.DType), a.Shape...)
		copy(t.Bytes(), a.Data)
		list = append(list, t)
	}
	return list
}

func readExports(path string) (list []export) {
	text := op.Must(gzip.NewReader(bytes.NewReader(op.Must(os.ReadFile(path)))))
	if err := json.NewDecoder(text).Decode(&list); err != nil {
		panic(err)
	}
	return list
}

var exports = readExports("testdata/cases.json.gz")

func named(name string) export {
	return exports[slices.IndexFunc(exports, func(e export) bool { return e.Name == name })]
}

func (e export) node(more op.Attrs) *op.Node {
	dtypes := func(arrays []array) (list []dense.DType) {
		for _, a := range arrays {
			list = append(list, dense.ParseDType(a.DType))
		}
		return list
	}
	attrs := op.Attrs{
		"version": 9, "module": string(e.Module), "platforms": e.Platforms, "dim_args_spec": e.DimArgs,
		"Tout": dtypes(e.Outputs), "Sout": make([]op.Shape, len(e.Outputs)),
	}
	maps.Copy(attrs, more)
	return op.Must(op.Bind("XlaCallModule", attrs, dtypes(e.Inputs)))
}

func near(got, want dense.Tensor) bool {
	if got.DType() != want.DType() || !slices.Equal(got.Shape(), want.Shape()) {
		return false
	}
	tolerance := 1e-4
	switch dtype := want.DType(); {
	case dtype.IsComplex():
		parts := []int{2 * want.Len()}
		got = got.As(dense.Complex128).Bitcast(dense.Float64, parts)
		want = want.As(dense.Complex128).Bitcast(dense.Float64, parts)
	case dtype.IsHalf():
		tolerance = 2e-2
	case !dtype.IsFloat():
		return dense.Equal(got, want)
	}
	for i := range want.Len() {
		g, w := got.Float(i), want.Float(i)
		within := !math.IsInf(w, 0) && math.Abs(g-w) <= tolerance*(1+math.Abs(w))
		if !within && g != w && (!math.IsNaN(g) || !math.IsNaN(w)) {
			return false
		}
	}
	return true
}

func (e export) check(t *testing.T) {
	g, err := raise.Graph(e.node(nil))
	if err != nil {
		t.Fatal(err)
	}
	for _, disabled := range []optimize.Pass{optimize.All, 0} {
		f, got := op.Must(plan.New(g, plan.Options{Optimize: optimize.Options{Disable: disabled}})), tensors(e.Outputs)
		clear(got)
		if err := f.Run(op.NewEnv(t.Context()), tensors(e.Inputs), got); err != nil {
			t.Fatal(err)
		}
		for i, want := range tensors(e.Outputs) {
			if !near(got[i], want) {
				t.Errorf("optimized %t: result %d is %s %v, want %s %v",
					disabled == 0, i, got[i].Type(), got[i], want.Type(), want)
			}
		}
	}
}

func TestResultsAreThoseOfJAX(t *testing.T) {
	for _, e := range exports {
		if e.Name != "unsupported" {
			t.Run(e.Name, e.check)
		}
	}
}

func optimized(e export) *graph.Graph {
	var shapes []op.Shape
	for _, in := range e.Inputs {
		shapes = append(shapes, op.Dims(in.Shape...))
	}
	return op.Must(op.Must(plan.New(op.Must(raise.Graph(e.node(nil))), plan.Options{})).Optimized(shapes, nil))
}

func TestLayersReachFusedKernels(t *testing.T) {
	for name, want := range map[string][]string{
		"vision": {"_Conv", "_DepthwiseConv", "MaxPool", "AvgPool", "_Dense", "Softmax"},
		"text":   {"GatherV2", "_Dense", "ArgMax"},
	} {
		g := optimized(named(name))
		for _, kernel := range want {
			if !slices.ContainsFunc(g.Nodes, func(n *graph.Node) bool { return n.Op == kernel }) {
				t.Errorf("%s has no %s:\n%s", name, kernel, g)
			}
		}
	}
}

func TestAllThatIsUnsupportedIsListed(t *testing.T) {
	var missing graph.Unsupported
	_, err := raise.Graph(named("unsupported").node(nil))
	if !errors.As(err, &missing) || len(missing) != 2 ||
		!strings.Contains(missing[0], "stablehlo.convert on floats of 8") ||
		!strings.Contains(missing[1], "stablehlo.custom_call @lapack") {
		t.Errorf("got %v", err)
	}
}

func TestChecks(t *testing.T) {
	vectors := func(a, b int) []dense.Tensor {
		return []dense.Tensor{dense.New(dense.Float32, a), dense.New(dense.Float32, b)}
	}
	for _, c := range []struct {
		attrs   op.Attrs
		in      []dense.Tensor
		code    status.Code
		message string
	}{
		{nil, vectors(6, 6), status.OK, ""},
		{nil, vectors(3, 3), status.InvalidArgument, "remainder 1"},
		{nil, vectors(2, 4), status.InvalidArgument, "(= 4)"},
		{nil, []dense.Tensor{dense.New(dense.Float32, 2, 2), vectors(2, 2)[1]}, status.InvalidArgument, "[2,2]"},
		{op.Attrs{"disabled_checks": []string{"shape_assertions"}}, vectors(3, 3), status.OK, ""},
		{op.Attrs{"platforms": []string{"TPU"}}, vectors(2, 2), status.NotFound, "[TPU] only"},
		{op.Attrs{"platforms": []string{"TPU"}, "disabled_checks": []string{"platform"}}, vectors(2, 2), status.OK, ""},
		{op.Attrs{"Tout": []dense.DType{dense.Int32}}, vectors(2, 2), status.InvalidArgument, "Tout"},
		{op.Attrs{"module": "module {}"}, vectors(2, 2), status.InvalidArgument, "JAX export"},
	} {
		_, err := named("same sizes").node(c.attrs).Eval(op.NewEnv(t.Context()), c.in)
		if status.CodeOf(err) != c.code || (err != nil && !strings.Contains(err.Error(), c.message)) {
			t.Errorf("%v on %s: got %v, want %s with %q", c.attrs, dense.Types(c.in), err, c.code, c.message)
		}
	}
}
