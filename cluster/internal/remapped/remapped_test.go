package remapped

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
)

// run calls a function of x, and returns what it prints as, or the error.
func run(nodes, result string, x dense.Tensor) (text string, err error) {
	def := new(tfpb.GraphDef)
	if err := prototext.Unmarshal(fmt.Appendf(nil, `library {function {signature {name: "f"
		input_arg {name: "x" type: DT_FLOAT} output_arg {name: "y" type: DT_FLOAT}} %s ret {key: "y" value: %q}}}`,
		nodes, result), def); err != nil {
		return "", err
	}
	for _, n := range def.Library.Function[0].NodeDef {
		Restore(n)
	}
	source := op.Must(graphdef.NewSource(op.Must(proto.Marshal(def)), nil))
	g, err := source.Function(op.Func{Name: "f"})
	if err != nil {
		return "", err
	}
	f, err := plan.New(g, plan.Options{Library: source})
	if err != nil {
		return "", err
	}
	y := make([]dense.Tensor, 1)
	if err := f.Run(op.NewEnv(context.Background()), []dense.Tensor{x}, y); err != nil {
		return "", err
	}
	return fmt.Sprint(dense.Data[float32](y[0])), nil
}

// node takes the names of the inputs, and then attributes as pairs of a name and a value.
func node(name, opName, inputs string, attrs ...string) string {
	text := fmt.Sprintf("node_def {name: %q op: %q", name, opName)
	for input := range strings.FieldsSeq(inputs) {
		text += fmt.Sprintf(" input: %q", input)
	}
	for i := 0; i < len(attrs); i += 2 {
		text += fmt.Sprintf(" attr {key: %q value {%s}}", attrs[i], attrs[i+1])
	}
	return text + "}"
}

func fusedProduct(args int, steps string) string {
	return node("n", "_MklNativeFusedMatMul", strings.Repeat("x ", 2+args), "num_args", fmt.Sprint("i: ", args),
		"fused_ops", "list {s: ["+steps+"]}", "transpose_b", "b: true", "is_filter_const", "b: true")
}

func TestPrivateOpsRunAsStandardOnes(t *testing.T) {
	matrix, image := dense.Of([]float32{1, 2, 3, -9}, 2, 2), dense.Of([]float32{1, 4, 3, 2}, 1, 2, 2, 1)
	pooling := []string{
		"ksize", "list {i: [1, 1, 2, 1]}", "strides", "list {i: [1, 1, 2, 1]}", "padding", `s: "VALID"`,
		"workspace_enabled", "b: true",
	}
	for _, c := range []struct {
		nodes, result string
		x             dense.Tensor
		want          string
	}{
		{node("n", "_MklMatMul", "x x"), "n:product:0", matrix, "[7 -16 -24 87]"},
		{fusedProduct(1, `"Add", "Relu"`), "n:product:0", matrix, "[6 0 0 81]"},
		{node("n", "_UnaryOpsComposition", "x", "op_names", `list {s: ["Neg", "Relu6"]}`),
			"n:y:0", matrix, "[0 0 0 6]"},
		{node("n", "_MklNativeConv2DWithBias", "x x x", "strides", "list {i: [1, 1, 1, 1]}", "padding", `s: "SAME"`),
			"n:output:0", dense.Of([]float32{3}, 1, 1, 1, 1), "[12]"},
		{node("n", "_MklNativeMaxPool", "x", pooling...) +
			node("g", "_MklNativeMaxPoolGrad", "x n:output:0 n:output:0 n:workspace:0", pooling...),
			"g:output:0", image, "[0 4 3 0]"},
	} {
		if got, err := run(c.nodes, c.result, c.x); got != c.want {
			t.Errorf("%s gave %s, %v; want %s", c.nodes, got, err, c.want)
		}
	}
}

func TestQuantizationKeepsItsOwnDefaultMode(t *testing.T) {
	for _, name := range []string{"QuantizeV2", "Dequantize"} {
		n := &tfpb.NodeDef{Op: "_Mkl" + name, Attr: map[string]*tfpb.AttrValue{"T": {}}}
		if Restore(n); n.Op != name || string(n.Attr["mode"].GetS()) != "SCALED" {
			t.Errorf("got %v, want %s in mode SCALED", n, name)
		}
	}
}

func TestBadFusionsAreRefused(t *testing.T) {
	for nodes, want := range map[string]string{
		fusedProduct(0, `"BiasAdd"`):     "more than 2 inputs",
		fusedProduct(1, `"Relu"`):        "takes 2 inputs, not 3",
		fusedProduct(0, `"Nothing"`):     `no op named "Nothing"`,
		fusedProduct(0, `"NoOp"`):        "NoOp cannot be fused",
		fusedProduct(0, `"Shape"`):       "give [int32]",
		node("n", "_MklNativeNone", "x"): `no op named "_MklNativeNone"`,
	} {
		_, err := run(nodes, "n:product:0", dense.Of([]float32{1}, 1, 1))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), `"n"`) {
			t.Errorf("%s gave %v, want an error with the node's name and %q", nodes, err, want)
		}
	}
}
