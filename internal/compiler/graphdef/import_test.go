package graphdef

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op"
)

func encodeText(t *testing.T, text string, m proto.Message) tfpb.Raw {
	t.Helper()
	if err := tfpb.UnmarshalText([]byte(text), m); err != nil {
		t.Fatal(err)
	}
	return op.Must(proto.Marshal(m))
}

func sourceOf(t *testing.T, text string) *Source {
	t.Helper()
	const newerNeg = `op { name: "Neg" attr { name: "fast" type: "bool" default_value { b: false } } }`
	return op.Must(NewSource(encodeText(t, text, new(tfpb.GraphDef)), encodeText(t, newerNeg, new(tfpb.OpList))))
}

// outline lists each node with its inputs, and then the outputs and targets.
func outline(g *graph.Graph) string {
	var b strings.Builder
	for _, n := range g.Nodes {
		fmt.Fprintf(&b, "%s=%s%v", n.Name, n.Op, n.In)
		for _, c := range n.Control {
			b.WriteString("^" + c.Name)
		}
		b.WriteString(" ")
	}
	fmt.Fprint(&b, "-> ", g.Outputs)
	for _, n := range g.Targets {
		b.WriteString("^" + n.Name)
	}
	return b.String()
}

const (
	float    = ` attr { key: "T" value { type: DT_FLOAT } } `
	inputX   = `node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }`
	unsorted = `
		node { name: "y" op: "Neg" input: ["parts:1", "^x"] attr { key: "fast" value { b: false } } }
		node { name: "parts" op: "Unpack" input: "x" attr { key: "num" value { i: 2 } }` + float + `}
		node { name: "unused" op: "NoSuchOp" input: "nowhere" }
		node { name: "call" op: "Twice" input: "y"` + float + `}` + inputX + `
		library { function {
			signature {
				name: "Twice" attr { name: "T" type: "type" }
				input_arg { name: "v" type_attr: "T" } output_arg { name: "sum" type_attr: "T" }
			}
			node_def { name: "both" op: "IdentityN" input: ["v", "v"] }
			node_def { name: "add" op: "AddN" input: "both:output" attr { key: "T" value { placeholder: "T" } } }
			node_def { name: "dead" op: "AlsoNoSuchOp" }
			node_def { name: "seed" op: "Timestamp" }
			ret { key: "sum" value: "add:sum:0" }
		} }`
)

func TestImportTakesOnlyWhatIsNeeded(t *testing.T) {
	s := sourceOf(t, unsorted)
	for want, c := range map[string]Cut{
		"x=Placeholder[] parts=Unpack[x:0] y=Neg[parts:1] call=PartitionedCall[y:0] -> [call:0]": {
			Feeds: []string{"x:0"}, Fetches: []string{"call"}},
		"parts=Placeholder[] x=Placeholder[] y=Neg[parts:0]^x -> [parts:0]^y": {
			Feeds: []string{"parts:1"}, Fetches: []string{"parts:1"}, Targets: []string{"y"}},
		"x=Const[] parts=Unpack[x:0] -> [parts:0]": {
			Values: map[string]dense.Tensor{"x": dense.Of([]float32{1, 2})}, Fetches: []string{"parts"}},
	} {
		if got := outline(op.Must(s.Import(c))); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	f := op.Must(s.Function(op.Func{Name: "Twice", Attrs: op.Attrs{"T": dense.Int64}}))
	const want = "v=Placeholder[] both=IdentityN[v:0 v:0] add=AddN[both:0 both:1] seed=Timestamp[] -> [add:0]^seed"
	if got := outline(f); got != want || f.Outputs[0].DType() != dense.Int64 {
		t.Errorf("got  %s of %s\nwant %s", got, f.Outputs[0].DType(), want)
	}
	ops := op.Must(s.Ops(Cut{Feeds: []string{"x"}, Fetches: []string{"call"}}))
	if !slices.Equal(ops, []string{"AddN", "IdentityN", "Neg", "Timestamp", "Unpack"}) {
		t.Errorf("the ops are %v", ops)
	}
}

func TestImportErrors(t *testing.T) {
	for node, want := range map[string]string{
		`op: "Neg" input: "x" attr { key: "fast" value { b: true } }`: `Neg (node "y"): there is no attribute "fast"`,
		`op: "Neg" input: "x:1"`:    "none numbered 1",
		`op: "Neg" input: "x:y:0"`:  `no output named "y"`,
		`op: "Neg" input: "z"`:      `node "y" uses "z"`,
		`op: "Neg" input: "y"`:      "depends on itself",
		`op: "AddV2" input: "x"`:    "got 1 inputs",
		`op: "NoOp"`:                "has 0 outputs",
		`op: "Mystery" input: "^x"`: `no op named "Mystery"`,
		`op: "Const" attr { key: "value" value { tensor { dtype: DT_BOOL } } }`: "its value is bool[]",
	} {
		_, err := sourceOf(t, inputX+`node { name: "y" `+node+`}`).Import(Cut{Feeds: []string{"x"}, Fetches: []string{"y"}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error that says %s", node, err, want)
		}
	}
}

type oneFunction struct{ g *graph.Graph }

func (l oneFunction) Function(op.Func) (*graph.Graph, error) { return l.g, nil }

func TestExportKeepsMeaningAndOrder(t *testing.T) {
	add := func(g *graph.Graph, name, opName string, attrs op.Attrs, in ...graph.Edge) *graph.Node {
		n := op.Must(graph.NewNode(name, opName, attrs, in...))
		g.Nodes = append(g.Nodes, n)
		return n
	}
	f := new(graph.Graph)
	v, x := f.AddInput("My var", dense.Resource, op.Dims()), f.AddInput("", dense.Float32, op.Shape{})
	add(f, "unused", "ReadVariableOp", op.Attrs{"dtype": dense.Float32}, v)
	old := add(f, "a", "ReadVariableOp", op.Attrs{"dtype": dense.Float32}, v)
	f.Targets = []*graph.Node{add(f, "a", "AssignVariableOp", nil, v, x)}
	f.Outputs = []graph.Edge{add(f, "_a", "Unique", nil, old.Out(0)).Out(1), x}
	g := new(graph.Graph)
	g.Outputs = add(g, "call", "StatefulPartitionedCall", op.Attrs{"f": op.Func{Name: "f"}, "Tout": graph.Types(f.Outputs)},
		g.AddInput("v", dense.Resource, op.Dims()), g.AddConst("one", dense.Scalar[float32](1))).Outs()

	def, c, err := Export(g, oneFunction{f})
	if err != nil {
		t.Fatal(err)
	}
	s := op.Must(NewSource(op.Must(proto.Marshal(def)), nil))
	if got, want := outline(op.Must(s.Import(c))), outline(g); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	const want = "my_var=Placeholder[] n=Placeholder[] a=ReadVariableOp[my_var:0] " +
		"a_1=AssignVariableOp[my_var:0 n:0]^a n_a=Unique[a:0] -> [n_a:1 n:0]^a_1"
	if got := outline(op.Must(s.Function(op.Func{Name: "f"}))); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
