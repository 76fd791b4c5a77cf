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

// Export is a function that is to become a signature. It takes Inputs and then Variables.
type Export struct {
	Name            string
	Inputs, Outputs []Port // only Name, DType and Shape count
	Variables       []*op.Variable

	// Define returns encoded FunctionDefs: those that the function calls, and last its own under the given name.
	Define func(name string) ([][]byte, error)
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
	taken      map[string]bool
	err        error
}

var (
	notInName      = regexp.MustCompile(`[^A-Za-z0-9_.\-/]`)
	notInParameter = regexp.MustCompile(`[^A-Za-z0-9_]`)
)

// unique returns a name like base that TensorFlow accepts, and that is new even if case is ignored, as Python does.
func (w *Writer) unique(base string) string {
	base = cmp.Or(strings.Trim(notInName.ReplaceAllString(base, "_"), "_.-/"), "variable")
	name := base
	for i := 1; w.taken[strings.ToLower(name)]; i++ {
		name = fmt.Sprintf("%s_%d", base, i)
	}
	w.taken[strings.ToLower(name)] = true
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

func (w *Writer) handle(v *op.Variable) string {
	if w.handles[v] == "" {
		w.handles[v] = w.node(v.Name, "VarHandleOp", op.Attrs{"dtype": v.DType, "shape": v.Shape})
		w.variables = append(w.variables, v)
	}
	return w.handles[v]
}

// Add adds a signature.
func (w *Writer) Add(e Export) error {
	if e.Name == "" || strings.HasPrefix(e.Name, reservedPrefix) {
		return status.Invalidf("the name is empty or reserved")
	}
	if w.signatures == nil {
		w.signatures, w.handles, w.taken = map[string]*tfpb.SignatureDef{}, map[*op.Variable]string{}, map[string]bool{}
	}
	function := fmt.Sprintf("signature_%d_%s", len(w.signatures), notInParameter.ReplaceAllString(e.Name, "_"))
	if err := w.define(e, function); err != nil {
		return err
	}
	def := &tfpb.SignatureDef{
		MethodName: "tensorflow/serving/predict",
		Inputs:     map[string]*tfpb.TensorInfo{}, Outputs: map[string]*tfpb.TensorInfo{},
	}
	var args []string
	var in, out []dense.DType
	for _, p := range e.Inputs {
		node := w.node(e.Name+"_"+p.Name, "Placeholder", op.Attrs{"dtype": p.DType, "shape": p.Shape})
		def.Inputs[p.Name], args, in = tensorInfo(p, node), append(args, node), append(in, p.DType)
	}
	for _, v := range e.Variables {
		args, in = append(args, w.handle(v)), append(in, dense.Resource)
	}
	var shapes []op.Shape
	for _, p := range e.Outputs {
		out, shapes = append(out, p.DType), append(shapes, p.Shape)
	}
	call := w.node(e.Name+"/call", "StatefulPartitionedCall",
		op.Attrs{"f": op.Func{Name: function}, "Tin": in, "Tout": out, "_output_shapes": shapes}, args...)
	for i, p := range e.Outputs {
		node := w.node(e.Name+"/"+p.Name, "Identity", op.Attrs{"T": p.DType}, fmt.Sprintf("%s:%d", call, i))
		def.Outputs[p.Name] = tensorInfo(p, node)
	}
	w.signatures[e.Name] = def
	return w.err
}

// define adds the function of a signature to the library, with those that it calls.
func (w *Writer) define(e Export, name string) error {
	definitions, err := e.Define(name)
	if err != nil {
		return err
	}
	var f *tfpb.FunctionDef
	for _, encoded := range definitions {
		f = new(tfpb.FunctionDef)
		if err := proto.Unmarshal(encoded, f); err != nil {
			return err
		}
		name := f.GetSignature().GetName()
		i := slices.IndexFunc(w.functions, func(g *tfpb.FunctionDef) bool { return g.GetSignature().GetName() == name })
		if i < 0 {
			w.functions = append(w.functions, f)
		} else if !proto.Equal(f, w.functions[i]) {
			return status.Errorf(status.AlreadyExists, "two different functions are named %q", name)
		}
	}
	if len(f.GetSignature().GetInputArg()) != len(e.Inputs)+len(e.Variables) {
		return status.Errorf(status.Unimplemented, "it uses a tensor on another device: copy that to the CPU first")
	}
	return nil
}

func tensorInfo(p Port, node string) *tfpb.TensorInfo {
	return &tfpb.TensorInfo{
		Encoding: &tfpb.TensorInfo_Name{Name: node + ":0"},
		Dtype:    wire.DTypeProto(p.DType), TensorShape: wire.ShapeProto(p.Shape),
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
		return &tfpb.CollectionDef{Kind: &tfpb.CollectionDef_BytesList_{BytesList: &tfpb.CollectionDef_BytesList{Value: defs}}}
	}
	meta.CollectionDef = map[string]*tfpb.CollectionDef{"variables": list(all), "trainable_variables": list(trained)}
}
