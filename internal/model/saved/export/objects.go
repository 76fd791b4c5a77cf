package export

import (
	"slices"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/model"
	"github.com/runnel-ml/runnel/internal/op"
)

// Python restores custom gradients only from a model with an object graph, so one that has any is given that too.
// Python then ignores the main graph, and calls a function for each signature. Every other loader does the reverse.

// valueSuffix ends the checkpoint key of a variable in an object graph.
const valueSuffix = "/.ATTRIBUTES/VARIABLE_VALUE"

type (
	objectReference = tfpb.TrackableObjectGraph_TrackableObject_ObjectReference
	storedObject    = tfpb.TrackableObjectGraph_TrackableObject
)

// registerGradients notes the custom gradients of a linked graph.
func (w *writer) registerGradients(g *graph.Graph) {
	g.Walk(func(g *graph.Graph) {
		for _, n := range g.Nodes {
			if name := n.Str(graph.OverrideAttr); n.Attrs[graph.FlowsAttr] != nil {
				w.gradients = append(w.gradients, &tfpb.RegisteredGradient{GradientFunc: name, RegisteredOpType: name})
			}
		}
	})
}

// needsObjects reports whether the model gets an object graph. Tables and assets would need Python's own objects.
func (w *writer) needsObjects() bool {
	return len(w.gradients) > 0 && len(w.handles) == len(w.variables)
}

// objectWriter builds the object graph of a model, and that of its checkpoint, with the same numbers.
type objectWriter struct {
	*writer
	saved  *tfpb.SavedObjectGraph
	stored *tfpb.TrackableObjectGraph
	ids    map[string]int32    // of variables and constants, by the names of their nodes
	bound  map[[2]string]int32 // the same, by a function and the argument that takes them
}

// objects returns the two object graphs, and adds the functions that they name.
func (w *writer) objects() (*tfpb.SavedObjectGraph, *tfpb.TrackableObjectGraph, error) {
	o := &objectWriter{
		writer: w, stored: new(tfpb.TrackableObjectGraph), ids: map[string]int32{}, bound: map[[2]string]int32{},
		saved: &tfpb.SavedObjectGraph{ConcreteFunctions: map[string]*tfpb.SavedConcreteFunction{}},
	}
	root := o.add(userObject("_generic_user_object"))
	child := func(name, kind string) int32 { return o.link(root, name, o.add(userObject(kind))) }
	all, trained := child("variables", "trackable_list_wrapper"), child("trainable_variables", "trackable_list_wrapper")
	for _, v := range w.variables {
		id := o.addVariable(v, w.trainable[v])
		if o.push(all, id); w.trainable[v] {
			o.push(trained, id)
		}
	}
	signatures := child("signatures", "signature_map")
	for _, e := range w.exports {
		id, err := o.addSignature(e)
		if err != nil {
			return nil, nil, err
		}
		o.link(signatures, e.Name, id)
	}
	functions := map[string]*tfpb.FunctionDef{}
	for _, f := range w.functions {
		functions[f.GetSignature().GetName()] = f
	}
	for _, f := range w.functions {
		for _, n := range f.GetNodeDef() {
			if gradient := functions[string(n.GetAttr()[graph.OverrideAttr].GetS())]; gradient != nil {
				o.addGradient(gradient, n, f.GetSignature().GetName())
			}
		}
	}
	return o.saved, o.stored, nil
}

func userObject(kind string) *tfpb.SavedObject {
	object := &tfpb.SavedUserObject{Identifier: kind, Version: &tfpb.VersionDef{Producer: 1, MinConsumer: 1}}
	return &tfpb.SavedObject{Kind: &tfpb.SavedObject_UserObject{UserObject: object}}
}

func (o *objectWriter) add(object *tfpb.SavedObject) int32 {
	o.saved.Nodes, o.stored.Nodes = append(o.saved.Nodes, object), append(o.stored.Nodes, new(storedObject))
	return int32(len(o.saved.Nodes) - 1)
}

func (o *objectWriter) link(parent int32, name string, child int32) int32 {
	children := append(o.saved.Nodes[parent].Children, &objectReference{NodeId: child, LocalName: name})
	o.saved.Nodes[parent].Children, o.stored.Nodes[parent].Children = children, children
	return child
}

func (o *objectWriter) push(list, element int32) {
	o.link(list, strconv.Itoa(len(o.saved.Nodes[list].Children)), element)
}

func (o *objectWriter) addVariable(v *op.Variable, trainable bool) int32 {
	node := o.handles[v]
	o.ids[node] = o.add(&tfpb.SavedObject{Kind: &tfpb.SavedObject_Variable{Variable: &tfpb.SavedVariable{
		Dtype: wire.DTypeProto(v.DType), Shape: wire.ShapeProto(v.Shape), Trainable: trainable, Name: node,
	}}})
	o.stored.Nodes[o.ids[node]].Attributes = []*tfpb.TrackableObjectGraph_TrackableObject_SerializedTensor{
		{Name: "VARIABLE_VALUE", FullName: node, CheckpointKey: node + valueSuffix},
	}
	return o.ids[node]
}

func (o *objectWriter) addSignature(e exported) (int32, error) {
	name := "signature_" + strconv.Itoa(len(o.saved.Nodes))
	def, err := graphdef.ExportFunction(name, e.graph)
	if err != nil {
		return 0, err
	}
	f := &tfpb.SavedConcreteFunction{
		CanonicalizedInputSignature: tuple(tuple(), dict(e.Inputs)),
		OutputSignature:             dict(e.Outputs),
	}
	for i, node := range e.captures {
		if o.ids[node] == 0 {
			constant := &tfpb.SavedObject_Constant{Constant: &tfpb.SavedConstant{Operation: node}}
			o.ids[node] = o.add(&tfpb.SavedObject{Kind: constant})
		}
		f.BoundInputs = append(f.BoundInputs, o.ids[node])
		o.bound[[2]string{name, def.GetSignature().GetInputArg()[len(e.Inputs)+i].GetName()}] = o.ids[node]
	}
	o.functions, o.saved.ConcreteFunctions[name] = append(o.functions, def), f
	keywords := xslices.Map(e.Inputs, func(p model.Port) string { return p.Name })
	bare := &tfpb.SavedBareConcreteFunction{ConcreteFunctionName: name, ArgumentKeywords: keywords}
	if len(e.Inputs) == 1 {
		bare.AllowedPositionalArguments = 1
	}
	return o.add(&tfpb.SavedObject{Kind: &tfpb.SavedObject_BareConcreteFunction{BareConcreteFunction: bare}}), nil
}

// addGradient describes the gradient function of a node of another function.
func (o *objectWriter) addGradient(gradient *tfpb.FunctionDef, n *tfpb.NodeDef, function string) {
	specs := func(args []*tfpb.OpDef_ArgDef) *tfpb.StructuredValue {
		return tuple(xslices.Map(args, func(arg *tfpb.OpDef_ArgDef) *tfpb.StructuredValue {
			return tensorSpec(arg.GetName(), wire.DType(arg.GetType()), op.Shape{})
		})...)
	}
	inputs := slices.DeleteFunc(slices.Clone(n.GetInput()), func(in string) bool { return in[0] == '^' })
	f := &tfpb.SavedConcreteFunction{
		CanonicalizedInputSignature: tuple(specs(gradient.GetSignature().GetInputArg()[:len(inputs)]), dict(nil)),
		OutputSignature:             specs(gradient.GetSignature().GetOutputArg()),
	}
	for _, input := range inputs[len(inputs)-int(n.GetAttr()[graph.CapturesAttr].GetI()):] {
		id := o.bound[[2]string{function, input}]
		if id == 0 {
			node, _, _ := strings.Cut(input, ":") // which has one output
			t := &tfpb.CapturedTensor{Name: node + ":0", ConcreteFunction: function}
			id = o.add(&tfpb.SavedObject{Kind: &tfpb.SavedObject_CapturedTensor{CapturedTensor: t}})
		}
		f.BoundInputs = append(f.BoundInputs, id)
	}
	o.saved.ConcreteFunctions[gradient.GetSignature().GetName()] = f
}

func tensorSpec(name string, dtype dense.DType, shape op.Shape) *tfpb.StructuredValue {
	spec := &tfpb.TensorSpecProto{Name: name, Dtype: wire.DTypeProto(dtype), Shape: wire.ShapeProto(shape)}
	return &tfpb.StructuredValue{Kind: &tfpb.StructuredValue_TensorSpecValue{TensorSpecValue: spec}}
}

func tuple(values ...*tfpb.StructuredValue) *tfpb.StructuredValue {
	return &tfpb.StructuredValue{Kind: &tfpb.StructuredValue_TupleValue{TupleValue: &tfpb.TupleValue{Values: values}}}
}

func dict(ports []model.Port) *tfpb.StructuredValue {
	fields := map[string]*tfpb.StructuredValue{}
	for _, p := range ports {
		fields[p.Name] = tensorSpec(p.Name, p.DType, p.Shape)
	}
	return &tfpb.StructuredValue{Kind: &tfpb.StructuredValue_DictValue{DictValue: &tfpb.DictValue{Fields: fields}}}
}
