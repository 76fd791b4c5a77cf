package modelfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/status"
	"github.com/runnel-ml/runnel/internal/tfpb"
	"github.com/runnel-ml/runnel/internal/wire"
)

// Export is a graph that is to become a signature.
type Export struct {
	Name            string
	Graph           *graph.Graph
	Library         graph.Library
	Inputs, Outputs []string       // name the graph's first inputs, and its outputs
	Captures        []dense.Tensor // its other inputs: constants, and handles of variables
}

// Writer builds saved_model.pb. The zero value is ready.
//
// The model has a saver and collections of variables, but no object graph, which describes Python objects that a Go
// program does not have. Every loader reads this form: tf.saved_model.load, Sessions, the C API and TensorFlow Serving.
type Writer struct {
	nodes      []*tfpb.NodeDef
	functions  []*tfpb.FunctionDef
	signatures map[string]*tfpb.SignatureDef
	variables  []*op.Variable
	handles    map[*op.Variable]string // the name of each variable's node, which is its checkpoint key too
	taken      map[string]int          // for each name in lower case, the next suffix to try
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
	name := w.unique(base)
	if opName == "VarHandleOp" {
		attrs["shared_name"] = name
	}
	encoded, err := wire.AttrsProto(attrs)
	w.nodes = append(w.nodes, &tfpb.NodeDef{Name: name, Op: opName, Input: inputs, Attr: encoded})
	w.err = errors.Join(w.err, err)
	return name
}

func (w *Writer) constant(base string, t dense.Tensor) string {
	return w.node(base, "Const", op.Attrs{"dtype": t.DType(), "value": t})
}

// capture returns the node for a constant, or for the handle of a variable.
func (w *Writer) capture(base string, t dense.Tensor) (string, error) {
	if t.DType() != dense.Resource {
		return w.constant(base, t), nil
	}
	v, err := op.VariableOf(t)
	if err != nil {
		return "", status.Errorf(status.Unimplemented, "variables are the only resources that can be saved: %w", err)
	}
	if w.handles[v] == "" {
		w.handles[v] = w.node(v.Name, "VarHandleOp", op.Attrs{"dtype": v.DType, "shape": v.Shape})
		w.variables = append(w.variables, v)
	}
	return w.handles[v], nil
}

// Add adds a signature. Its nodes go in the main graph, because in a model without an object graph Python cannot
// differentiate through a call.
func (w *Writer) Add(e Export) error {
	if e.Name == "" || strings.HasPrefix(e.Name, reservedPrefix) {
		return status.Invalidf("the name is empty or reserved")
	}
	if w.signatures == nil {
		w.signatures, w.handles, w.taken = map[string]*tfpb.SignatureDef{}, map[*op.Variable]string{}, map[string]int{}
	}
	exported, cut, err := graph.Export(e.Graph, e.Library)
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
	for _, n := range exported.GetNode() {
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
	w.signatures[e.Name] = def
	return cmp.Or(w.err, w.addFunctions(exported.GetLibrary()))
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

// Finish returns the contents of saved_model.pb, and the variables that its checkpoint must hold, by key.
// At least one signature must have been added.
func (w *Writer) Finish(trainable map[*op.Variable]bool) ([]byte, map[string]*op.Variable, error) {
	meta := &tfpb.MetaGraphDef{
		MetaInfoDef: &tfpb.MetaGraphDef_MetaInfoDef{Tags: []string{"serve"}}, SignatureDef: w.signatures,
	}
	if len(w.variables) > 0 {
		w.addSaver(meta, trainable)
	}
	meta.GraphDef = &tfpb.GraphDef{
		Node: w.nodes, Library: &tfpb.FunctionDefLibrary{Function: w.functions},
		Versions: &tfpb.VersionDef{Producer: graph.Producer},
	}
	byKey := map[string]*op.Variable{}
	for v, key := range w.handles {
		byKey[key] = v
	}
	model := &tfpb.SavedModel{SavedModelSchemaVersion: 1, MetaGraphs: []*tfpb.MetaGraphDef{meta}}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(model)
	return encoded, byKey, errors.Join(w.err, err)
}

// addSaver adds the nodes that save and restore every variable, and lists the variables in the collections.
func (w *Writer) addSaver(meta *tfpb.MetaGraphDef, trainable map[*op.Variable]bool) {
	var keys []string
	var dtypes []dense.DType
	for _, v := range w.variables {
		keys, dtypes = append(keys, w.handles[v]), append(dtypes, v.DType)
	}
	prefix := w.node("save/filename", "PlaceholderWithDefault", op.Attrs{"dtype": dense.String, "shape": op.Dims()},
		w.constant("save/default", dense.Scalar("model")))
	where := []string{
		prefix, w.constant("save/keys", dense.Of(keys)), w.constant("save/slices", dense.Of(make([]string, len(keys)))),
	}
	restore := w.node("save/restore", "RestoreV2", op.Attrs{"dtypes": dtypes}, where...)

	var reads, assigns []string
	var all, trained [][]byte
	for i, v := range w.variables {
		attrs, value := op.Attrs{"dtype": v.DType}, fmt.Sprintf("%s:%d", restore, i)
		read := w.node(keys[i]+"/Read", "ReadVariableOp", attrs, keys[i])
		assign := w.node(keys[i]+"/Assign", "AssignVariableOp", attrs, keys[i], value)
		reads, assigns = append(reads, read), append(assigns, "^"+assign)
		def, err := proto.Marshal(&tfpb.VariableDef{
			VariableName: keys[i] + ":0", InitializerName: assign, SnapshotName: read + ":0",
			IsResource: true, Trainable: trainable[v],
		})
		if all, w.err = append(all, def), errors.Join(w.err, err); trainable[v] {
			trained = append(trained, def)
		}
	}
	save := w.node("save/save", "SaveV2", op.Attrs{"dtypes": dtypes}, append(where, reads...)...)
	meta.SaverDef = &tfpb.SaverDef{
		FilenameTensorName: prefix + ":0",
		SaveTensorName:     w.node("save/saved", "Identity", op.Attrs{"T": dense.String}, prefix, "^"+save) + ":0",
		RestoreOpName:      w.node("save/restore_all", "NoOp", nil, assigns...),
		Version:            tfpb.SaverDef_V2,
	}
	list := func(defs [][]byte) *tfpb.CollectionDef {
		values := &tfpb.CollectionDef_BytesList{Value: defs}
		return &tfpb.CollectionDef{Kind: &tfpb.CollectionDef_BytesList_{BytesList: values}}
	}
	meta.CollectionDef = map[string]*tfpb.CollectionDef{"variables": list(all), "trainable_variables": list(trained)}
}
