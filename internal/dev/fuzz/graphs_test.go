package fuzz

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/dev/fuzz/fuzztest"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/session"
)

// recordedRun is a run of one of the graphs in testdata.
type recordedRun struct {
	Feeds map[string]struct {
		DType  string
		Shape  []int
		Values []float64
	}
	Fetches, Targets []string
	Code             int
}

func (r recordedRun) on(ctx context.Context, s *session.Session) error {
	feeds := runnel.Named{}
	for name, value := range r.Feeds {
		t := dense.Of(slices.Clone(value.Values)).Reshape(value.Shape).As(dense.ParseDType(value.DType))
		feeds[name] = (*runnel.Tensor)(tensor.Wrap(t))
	}
	_, err := s.Run(ctx, feeds, r.Fetches, r.Targets...)
	for _, name := range r.Fetches {
		_, failure := s.Graph().Spec(name)
		err = errors.Join(err, failure)
	}
	return err
}

// addRun adds a reader that runs a graph's initializer and then r. Its example is the part of the graph that they need.
func addRun(t *fuzztest.Target, name string, def *tfpb.GraphDef, r recordedRun, asPbtxt bool) {
	nodes, needed := map[string]*tfpb.NodeDef{}, map[string]bool{}
	for _, n := range def.GetNode() {
		nodes[n.GetName()] = n
	}
	pending := slices.Concat([]string{"init"}, r.Fetches, r.Targets, slices.Collect(maps.Keys(r.Feeds)))
	for ; len(pending) > 0; pending = pending[1:] {
		if name, _, _ := strings.Cut(strings.TrimPrefix(pending[0], "^"), ":"); !needed[name] {
			needed[name], pending = true, append(pending, nodes[name].GetInput()...)
		}
	}
	def = proto.CloneOf(def)
	def.Node = slices.DeleteFunc(def.Node, func(n *tfpb.NodeDef) bool { return !needed[n.GetName()] })
	data := marshal(def)
	if asPbtxt {
		data = asText(def, data)
	}
	t.Add(name, func(ctx context.Context, data []byte) error {
		g, err := session.Load(fstest.MapFS{"graph": {Data: data}}, "graph")
		if err != nil {
			return err
		}
		g.Initializers()
		s := session.New(g)
		return errors.Join(recordedRun{Targets: []string{"init"}}.on(ctx, s), r.on(ctx, s), s.Close())
	}, data)
}

// compare returns a reader that runs a cut of a graph with and without the optimizer. If neither fails, their results
// must have the same dtypes and shapes.
func compare(cut graphdef.Cut) fuzztest.Reader {
	return func(ctx context.Context, data []byte) error {
		source, err := graphdef.NewSource(data, nil)
		if err != nil {
			return err
		}
		g, err := source.Import(cut)
		if err != nil {
			return err
		}
		port := g.Inputs[0].Out(0)
		x := (*tensor.Handle)(zeros(runnel.DType(port.DType()), optimize.Declared(g.Inputs[0]).Dims))
		input, err := x.Host(ctx)
		if err != nil {
			return err
		}
		run := func(disable optimize.Pass) (string, error) {
			f, err := plan.New(g, plan.Options{Library: source, Optimize: optimize.Options{Disable: disable}})
			if err != nil {
				return "", err
			}
			results := make([]dense.Tensor, len(g.Outputs))
			if err := f.Run(op.NewEnv(ctx), []dense.Tensor{input}, results); err != nil {
				return "", err
			}
			return dense.Types(results), fuzztest.Sound(results...)
		}
		got, err := run(0)
		want, failure := run(optimize.All)
		if err == nil && failure == nil && got != want {
			return fuzztest.Wrong("the results are %s, but %s without the optimizer", got, want)
		}
		return errors.Join(err, failure)
	}
}

// withEvenWeights stores the weights of a graph as one value each, so that they stay valid when their shapes change.
func withEvenWeights(def *tfpb.GraphDef) *tfpb.GraphDef {
	nodes := slices.Clone(def.GetNode())
	for _, f := range def.GetLibrary().GetFunction() {
		nodes = append(nodes, f.GetNodeDef()...)
	}
	for _, n := range nodes {
		if t := n.GetAttr()["value"].GetTensor(); t.GetDtype() == tfpb.DataType_DT_FLOAT && len(t.TensorContent) > 4 {
			t.TensorContent, t.FloatVal = nil, []float32{0.25}
		}
	}
	return def
}

func FuzzGraphDef(f *testing.F) {
	var t fuzztest.Target
	for _, path := range glob("testdata/graphs/*.pb.gz") {
		name, def, seen := strings.TrimSuffix(filepath.Base(path), ".pb.gz"), new(tfpb.GraphDef), map[string]bool{}
		var runs []recordedRun
		op.Must(0, proto.Unmarshal(contents(path), def))
		op.Must(0, json.Unmarshal(files("testdata/graphs/" + name + ".json")[0], &runs))
		for _, r := range runs[1:] {
			if key := fmt.Sprint(r.Fetches); r.Code == 0 && !seen[key] && len(seen) < 12 && !strings.Contains(key, "/read") {
				seen[key] = true
				if addRun(&t, name, def, r, false); len(r.Targets) > 0 {
					r.Targets = nil // the forward pass alone is far smaller
					addRun(&t, name, def, r, false)
				}
			}
		}
		if name == "saver" {
			addRun(&t, name+" as text", def, runs[1], true)
		}
	}
	for _, p := range graphtest.Patterns {
		b := graphtest.New(f)
		b.Outputs = []graph.Edge{p.Build(b, b.Input(dense.Float32, p.Input...))}
		def, cut, err := graphdef.Export(b.Graph, b.Library)
		if data := marshal(op.Must(def, err)); len(data) < 8<<10 {
			t.Add(p.Name, compare(cut), data)
		}
		if dense.Count(p.Input) < 10_000 {
			t.Add(p.Name+", with even weights", compare(cut), marshal(withEvenWeights(def)))
		}
	}
	t.Fuzz(f, 80)
}
