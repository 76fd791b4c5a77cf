package session_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/session"
)

// The graphs and their recorded runs come from testdata/make_graphs.py.
const graphs = "../testdata/graphs/"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func failure(_ any, err error) error { return err }

func checkError(t *testing.T, err error, code runnel.Code, mentions ...string) {
	t.Helper()
	lacks := func(mention string) bool { return !strings.Contains(err.Error(), mention) }
	if runnel.CodeOf(err) != code || slices.ContainsFunc(mentions, lacks) {
		t.Errorf("got %s: %v\nwant %s and a mention of each of %q", runnel.CodeOf(err), err, code, mentions)
	}
}

func graphDef(name string) []byte {
	return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(graphs + name + ".pb.gz")))))))
}

func graphOf(def []byte) *session.Graph {
	g := session.NewGraph()
	must(g.Import(def))
	return g
}

type recorded struct {
	DType  string
	Shape  []int
	Values []float64
}

type run struct {
	Feeds            map[string]recorded
	Fetches, Targets []string
	Want             []recorded
	Code             runnel.Code
}

func runsOf(name string) (runs []run) {
	must(0, json.Unmarshal(must(os.ReadFile(graphs+name+".json")), &runs))
	return runs
}

func (r run) feeds(s *runnel.Scope) runnel.Named {
	feeds := runnel.Named{}
	for name, value := range r.Feeds {
		dtype, _ := runnel.ParseDType(value.DType)
		t := runnel.Scalar(value.Values[0])
		if len(value.Shape) > 0 {
			t = runnel.FromSlice(value.Values, value.Shape...)
		}
		feeds[name] = ops.Cast(s, t, dtype)
	}
	return feeds
}

func replay(t *testing.T, g *session.Graph, runs []run, options ...runnel.Option) {
	t.Helper()
	rt := runnel.New(options...)
	s, scope := session.New(g, session.WithRuntime(rt)), rt.Scope(t.Context())
	for i, r := range runs {
		results, err := s.Run(t.Context(), r.feeds(scope), r.Fetches, r.Targets...)
		if runnel.CodeOf(err) != r.Code {
			t.Fatalf("run %d: got %v, want %s", i, err, r.Code)
		}
		for j, want := range r.Want {
			got := results[j]
			near := func(a, b float64) bool { return math.Abs(a-b) <= 1e-4*(1+math.Abs(b)) }
			if got.DType().String() != want.DType || !slices.Equal(got.Shape(), want.Shape) ||
				!slices.EqualFunc(must(runnel.Data[float64](ops.Cast(scope, got, runnel.Float64))), want.Values, near) {
				t.Errorf("run %d: %s is %#v, want %v", i, r.Fetches[j], got, want)
			}
		}
	}
}

func TestGraphsMatchTensorFlow(t *testing.T) {
	files := must(filepath.Glob(graphs + "*.json"))
	if len(files) == 0 {
		t.Fatal("there are no graphs")
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".json")
		t.Run(name, func(t *testing.T) {
			g := graphOf(graphDef(name))
			replay(t, g, runsOf(name))
			replay(t, graphOf(g.GraphDef()), runsOf(name),
				runnel.WithOptimizer(runnel.OptimizerOptions{Disable: runnel.AllPasses}))
		})
	}
}

func TestControlFlowBecomesFunctions(t *testing.T) {
	for _, name := range []string{"conds_in_loops", "loop_in_conds"} {
		r, s := runsOf(name)[1], session.New(graphOf(graphDef(name)))
		var feeds []string
		for feed := range r.Feeds {
			feeds = append(feeds, feed)
		}
		f := must(s.Function(feeds, r.Fetches))
		defs := string(bytes.Join(must(f.Export("step")), nil))
		for op, want := range map[string]bool{"If": true, "While": true, "Switch": false, "Merge": false, "Enter": false} {
			if has := strings.Contains(defs, "\x12"+string(rune(len(op)))+op); has != want { // the op field of a NodeDef
				t.Errorf("%s: it is %t that there is a %s", name, has, op)
			}
		}
	}
}

// rewire gives one node an input of a nearby one.
func rewire(random *rand.Rand, encoded []byte) (changed []byte, change string) {
	var def tfpb.GraphDef
	must(0, proto.Unmarshal(encoded, &def))
	nodes := slices.DeleteFunc(slices.Clone(def.GetNode()), func(n *tfpb.NodeDef) bool { return len(n.GetInput()) == 0 })
	at := random.IntN(len(nodes))
	n, other := nodes[at], nodes[(at+len(nodes)-5+random.IntN(11))%len(nodes)]
	i := random.IntN(len(n.GetInput()))
	n.Input[i] = other.GetInput()[random.IntN(len(other.GetInput()))]
	return must(proto.Marshal(&def)), n.GetName() + " takes " + n.Input[i]
}

func TestRewiredGraphsFailCleanly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range []string{"conds_in_loops", "references", "lowered"} {
		good, runs := graphDef(name), runsOf(name)
		for range 30 {
			g := session.NewGraph()
			changed, change := rewire(random, good)
			if _, err := g.Import(changed); err != nil {
				t.Fatal(err)
			}
			s := session.New(g)
			for _, r := range runs[:min(len(runs), 5)] {
				ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond) // a loop may have lost its end
				_, err := s.Run(ctx, r.feeds(runnel.New().Scope(t.Context())), r.Fetches, r.Targets...)
				if cancel(); runnel.CodeOf(err) == runnel.Internal {
					t.Errorf("%s, when %s: %v", name, change, err)
				}
			}
		}
	}
}
