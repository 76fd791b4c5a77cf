package saved

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/atomicfile"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

// Export is a graph that is to become a signature.
type Export struct {
	Name            string
	Graph           *graph.Graph
	Library         graph.Library
	Inputs, Outputs []string       // name the graph's first inputs, and its outputs
	Captures        []dense.Tensor // its other inputs: constants, and handles of variables and tables
}

// exported is an Export, and the nodes of its captures.
type exported struct {
	Export
	captures []string
}

// Writer builds a SavedModel. The zero value is ready.
//
// The model has a saver and collections of variables, but no object graph, which describes Python objects that a Go
// program does not have. Every loader reads this form: tf.saved_model.load, Sessions, the C API and TensorFlow Serving.
// Only a custom gradient needs more: see writer_objects.go.
type Writer struct {
	nodes      []*tfpb.NodeDef
	functions  []*tfpb.FunctionDef
	gradients  []*tfpb.RegisteredGradient
	exports    []exported
	signatures map[string]*tfpb.SignatureDef
	variables  []*op.Variable
	tables     []savedTable
	assets     []savedAsset
	inits      []string       // the init op's control inputs
	handles    map[any]string // the name of each resource's node, which is a variable's checkpoint key too
	taken      map[string]int // for each name in lower case, the next suffix to try
	err        error
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_.\-/]`)

// unique returns a name like base that TensorFlow accepts, and that is new even if case is ignored, as Python does.
func (w *Writer) unique(base string) string {
	base = cmp.Or(strings.Trim(notInName.ReplaceAllString(base, "_"), "_.-/"), "variable")
	name, key := base, strings.ToLower(base)
	for w.taken[strings.ToLower(name)] > 0 {
		name = fmt.Sprintf("%s_%d", base, w.taken[key])
		w.taken[key]++
	}
	w.taken[strings.ToLower(name)] = 1
	return name
}

// node adds a node to the main graph, and returns its name.
func (w *Writer) node(base, opName string, attrs op.Attrs, inputs ...string) string {
	return w.namedNode(w.unique(base), opName, attrs, inputs)
}

// sharedNode adds a node that makes a resource, which every signature then finds under the node's name.
func (w *Writer) sharedNode(base, opName string, attrs op.Attrs, inputs ...string) string {
	name := w.unique(base)
	attrs["shared_name"] = name
	return w.namedNode(name, opName, attrs, inputs)
}

func (w *Writer) namedNode(name, opName string, attrs op.Attrs, inputs []string) string {
	encoded, err := wire.AttrsProto(attrs)
	w.nodes = append(w.nodes, &tfpb.NodeDef{Name: name, Op: opName, Input: inputs, Attr: encoded})
	w.err = errors.Join(w.err, err)
	return name
}

func (w *Writer) constant(base string, t dense.Tensor) string {
	return w.node(base, "Const", op.Attrs{"dtype": t.DType(), "value": t})
}

// Add adds a signature. Its nodes go in the main graph, because in a model without an object graph Python cannot
// differentiate through a call.
func (w *Writer) Add(e Export) error {
	if e.Name == "" || strings.HasPrefix(e.Name, reservedPrefix) {
		return status.Invalidf("the name is empty or reserved")
	}
	if w.signatures == nil {
		w.signatures, w.handles, w.taken = map[string]*tfpb.SignatureDef{}, map[any]string{}, map[string]int{}
	}
	graphDef, cut, err := graphdef.Export(e.Graph, e.Library)
	if err != nil {
		return err
	}
	def := &tfpb.SignatureDef{
		MethodName: "tensorflow/serving/predict",
		Inputs:     map[string]*tfpb.TensorInfo{}, Outputs: map[string]*tfpb.TensorInfo{},
	}
	names := map[string]string{} // from those of the exported nodes to ours
	for i, feed := range cut.Feeds {
		feed, in := strings.TrimSuffix(feed, ":0"), e.Graph.Inputs[i].Out(0)
		if i < len(e.Inputs) {
			attrs := op.Attrs{"dtype": in.DType(), "shape": in.Shape()}
			names[feed] = w.node(e.Name+"_"+e.Inputs[i], "Placeholder", attrs)
			def.Inputs[e.Inputs[i]] = tensorInfo(in, names[feed])
		} else if names[feed], err = w.capture(e.Name+"/"+feed, e.Captures[i-len(e.Inputs)]); err != nil {
			return err
		}
	}
	rename := func(input string) string {
		if name, isControl := strings.CutPrefix(input, "^"); isControl {
			return "^" + names[name]
		}
		name, output, _ := strings.Cut(input, ":")
		return names[name] + ":" + output
	}
	for _, n := range graphDef.GetNode() {
		if names[n.GetName()] == "" {
			for i, input := range n.GetInput() {
				n.Input[i] = rename(input)
			}
			names[n.GetName()] = w.unique(e.Name + "/" + n.GetName())
			n.Name, w.nodes = names[n.GetName()], append(w.nodes, n)
		}
	}
	var effects []string
	for _, target := range cut.Targets {
		effects = append(effects, rename("^"+target))
	}
	for i, out := range e.Graph.Outputs {
		inputs := append([]string{rename(cut.Fetches[i])}, effects...)
		node := w.node(e.Name+"/"+e.Outputs[i], "Identity", op.Attrs{"T": out.DType()}, inputs...)
		def.Outputs[e.Outputs[i]] = tensorInfo(out, node)
	}
	w.registerGradients(e.Graph)
	captures := xslices.Map(cut.Feeds[len(e.Inputs):], func(feed string) string {
		return names[strings.TrimSuffix(feed, ":0")]
	})
	w.signatures[e.Name], w.exports = def, append(w.exports, exported{e, captures})
	return cmp.Or(w.err, w.addFunctions(graphDef.GetLibrary()))
}

func (w *Writer) addFunctions(library *tfpb.FunctionDefLibrary) error {
	for _, f := range library.GetFunction() {
		name := f.GetSignature().GetName()
		i := slices.IndexFunc(w.functions, func(g *tfpb.FunctionDef) bool { return g.GetSignature().GetName() == name })
		if i < 0 {
			w.functions = append(w.functions, f)
		} else if !proto.Equal(f, w.functions[i]) {
			return status.Errorf(status.AlreadyExists, "two different functions are named %q", name)
		}
	}
	return nil
}

func tensorInfo(e graph.Edge, node string) *tfpb.TensorInfo {
	return &tfpb.TensorInfo{
		Encoding: &tfpb.TensorInfo_Name{Name: node + ":0"},
		Dtype:    wire.DTypeProto(e.DType()), TensorShape: wire.ShapeProto(e.Shape()),
	}
}

// Write fills an empty folder with the model. At least one signature must have been added.
func (w *Writer) Write(ctx context.Context, dir string, trainable map[*op.Variable]bool) error {
	meta := &tfpb.MetaGraphDef{
		MetaInfoDef: &tfpb.MetaGraphDef_MetaInfoDef{Tags: []string{"serve"}}, SignatureDef: w.signatures,
		CollectionDef: map[string]*tfpb.CollectionDef{},
	}
	if len(w.variables)+len(w.tables) > 0 {
		w.addSaver(meta, trainable)
	}
	if len(w.inits) > 0 {
		w.addInit(meta)
	}
	library := new(tfpb.FunctionDefLibrary)
	var objects *tfpb.TrackableObjectGraph
	if w.needsObjects() {
		var err error
		if meta.ObjectGraphDef, objects, err = w.objects(trainable); err != nil {
			return err
		}
		library.RegisteredGradients = w.gradients
	}
	library.Function = w.functions
	meta.GraphDef = &tfpb.GraphDef{Node: w.nodes, Library: library, Versions: &tfpb.VersionDef{Producer: graphdef.Producer}}
	model := &tfpb.SavedModel{SavedModelSchemaVersion: 1, MetaGraphs: []*tfpb.MetaGraphDef{meta}}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(model)
	if err := errors.Join(w.err, err); err != nil {
		return err
	}
	if len(encoded) > math.MaxInt32 {
		return status.Invalidf("its constants and fixed tables take %d bytes, and TensorFlow reads no graph of 2 GiB: "+
			"keep large tensors in variables", len(encoded))
	}
	if err := w.writeState(ctx, dir, objects); err != nil {
		return err
	}
	return atomicfile.WriteBytes(filepath.Join(dir, BinaryName), encoded)
}
