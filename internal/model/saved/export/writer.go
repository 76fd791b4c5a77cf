// Package export writes traced functions, and the state that they use, as a SavedModel.
//
// The model has a saver and collections of variables, but no object graph, which describes Python objects that a Go
// program does not have. Every loader reads this form: tf.saved_model.load, Sessions, the C API and TensorFlow Serving.
// Only a custom gradient needs more: see objects.go.
package export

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
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/model"
	"github.com/runnel-ml/runnel/internal/model/saved/savedfs"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/autodiff"
)

const (
	// ReservedPrefix starts the names of the signatures that are not for callers: the init op and the train op.
	ReservedPrefix = "__saved_model_"

	// MainOpCollection names the init op in a model that has no signature for it.
	MainOpCollection = "saved_model_main_op"
)

// Write fills an empty folder with a model whose signatures have traced functions. It saves the variables and tables
// that those capture, and takes from m.Variables only which are trainable.
func Write(ctx context.Context, dir string, m *model.Model) error {
	w := writer{
		signatures: map[string]*tfpb.SignatureDef{}, trainable: map[*op.Variable]bool{},
		handles: map[any]string{}, taken: map[string]int{},
	}
	for _, v := range m.Variables {
		w.trainable[v.Resource] = v.Trainable
	}
	for _, s := range m.Signatures {
		if err := w.add(ctx, s); err != nil {
			return fmt.Errorf("signature %q: %w", s.Name, err)
		}
	}
	return w.write(ctx, dir)
}

// exported is a signature, its graph, and the nodes of its captures.
type exported struct {
	*model.Signature
	graph    *graph.Graph
	captures []string
}

type writer struct {
	nodes      []*tfpb.NodeDef
	functions  []*tfpb.FunctionDef
	gradients  []*tfpb.RegisteredGradient
	exports    []exported
	signatures map[string]*tfpb.SignatureDef
	variables  []*op.Variable
	trainable  map[*op.Variable]bool
	tables     []savedTable
	assets     []savedAsset
	inits      []string       // the init op's control inputs
	handles    map[any]string // the name of each resource's node, which is a variable's checkpoint key too
	taken      map[string]int // for each name in lower case, the next suffix to try
	err        error
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_.\-/]`)

// unique returns a name like base that TensorFlow accepts, and that is new even if case is ignored, as Python does.
func (w *writer) unique(base string) string {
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
func (w *writer) node(base, opName string, attrs op.Attrs, inputs ...string) string {
	return w.namedNode(w.unique(base), opName, attrs, inputs)
}

// sharedNode adds a node that makes a resource, which every signature then finds under the node's name.
func (w *writer) sharedNode(base, opName string, attrs op.Attrs, inputs ...string) string {
	name := w.unique(base)
	attrs["shared_name"] = name
	return w.namedNode(name, opName, attrs, inputs)
}

func (w *writer) namedNode(name, opName string, attrs op.Attrs, inputs []string) string {
	encoded, err := wire.AttrsProto(attrs)
	w.nodes = append(w.nodes, &tfpb.NodeDef{Name: name, Op: opName, Input: inputs, Attr: encoded})
	w.err = errors.Join(w.err, err)
	return name
}

func (w *writer) constant(base string, t dense.Tensor) string {
	return w.node(base, "Const", op.Attrs{"dtype": t.DType(), "value": t})
}

// add adds a signature. Its nodes go in the main graph, because in a model without an object graph Python cannot
// differentiate through a call.
func (w *writer) add(ctx context.Context, s *model.Signature) error {
	if s.Name == "" || strings.HasPrefix(s.Name, ReservedPrefix) {
		return status.Invalidf("the name is empty or reserved")
	}
	g, library, err := autodiff.Portable(s.Function)
	if err != nil {
		return err
	}
	graphDef, cut, err := graphdef.Export(g, library)
	if err != nil {
		return err
	}
	e, inputs, outputs := exported{Signature: s, graph: g}, slices.Clone(s.Inputs), slices.Clone(s.Outputs)
	names := map[string]string{} // from those of the exported nodes to ours
	for i, feed := range cut.Feeds {
		feed = strings.TrimSuffix(feed, ":0")
		if i < len(inputs) {
			attrs := op.Attrs{"dtype": inputs[i].DType, "shape": inputs[i].Shape}
			names[feed] = w.node(s.Name+"_"+inputs[i].Name, "Placeholder", attrs)
			inputs[i].Tensor = names[feed] + ":0"
			continue
		}
		value, err := s.Function.Captures()[i-len(inputs)].Host(ctx)
		if err == nil {
			names[feed], err = w.capture(s.Name+"/"+feed, value)
		}
		if err != nil {
			return err
		}
		e.captures = append(e.captures, names[feed])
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
	for i, out := range outputs {
		after := append([]string{rename(cut.Fetches[i])}, effects...)
		outputs[i].Tensor = w.node(s.Name+"/"+out.Name, "Identity", op.Attrs{"T": out.DType}, after...) + ":0"
	}
	w.registerGradients(g)
	w.signatures[s.Name], w.exports = SignatureDef(inputs, outputs), append(w.exports, e)
	return cmp.Or(w.err, w.addFunctions(graphDef.GetLibrary()))
}

func (w *writer) addFunctions(library *tfpb.FunctionDefLibrary) error {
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

// SignatureDef describes a signature with the given ports, for Predict.
func SignatureDef(inputs, outputs []model.Port) *tfpb.SignatureDef {
	describe := func(ports []model.Port) map[string]*tfpb.TensorInfo {
		infos := map[string]*tfpb.TensorInfo{}
		for _, p := range ports {
			infos[p.Name] = &tfpb.TensorInfo{
				Encoding: &tfpb.TensorInfo_Name{Name: p.Tensor},
				Dtype:    wire.DTypeProto(p.DType), TensorShape: wire.ShapeProto(p.Shape),
			}
		}
		return infos
	}
	return &tfpb.SignatureDef{MethodName: "tensorflow/serving/predict", Inputs: describe(inputs), Outputs: describe(outputs)}
}

func (w *writer) write(ctx context.Context, dir string) error {
	meta := &tfpb.MetaGraphDef{
		MetaInfoDef: &tfpb.MetaGraphDef_MetaInfoDef{Tags: []string{"serve"}}, SignatureDef: w.signatures,
		CollectionDef: map[string]*tfpb.CollectionDef{},
	}
	if len(w.variables)+len(w.tables) > 0 {
		w.addSaver(meta)
	}
	if len(w.inits) > 0 {
		w.addInit(meta)
	}
	library := new(tfpb.FunctionDefLibrary)
	var objects *tfpb.TrackableObjectGraph
	if w.needsObjects() {
		var err error
		if meta.ObjectGraphDef, objects, err = w.objects(); err != nil {
			return err
		}
		library.RegisteredGradients = w.gradients
	}
	library.Function = w.functions
	meta.GraphDef = &tfpb.GraphDef{Node: w.nodes, Library: library, Versions: &tfpb.VersionDef{Producer: graphdef.Producer}}
	file := &tfpb.SavedModel{SavedModelSchemaVersion: 1, MetaGraphs: []*tfpb.MetaGraphDef{meta}}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(file)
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
	return atomicfile.WriteBytes(filepath.Join(dir, savedfs.BinaryName), encoded)
}
