package saved

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

// describeGradients tells the source what each custom gradient captures, which only the object graph says. It imports
// nothing, and what is wrong with a gradient is an error only for a backward pass that needs it.
func (m *MetaGraph) describeGradients() {
	names := m.Source.GradientFunctions()
	if len(names) == 0 {
		return
	}
	saved := m.objectGraph()
	m.gradientVariables = map[*graphdef.NodeDef]int{}
	var tensors map[int]string // of the objects that the main graph passes to functions
	for _, name := range names {
		f := saved.functions[name]
		if f == nil {
			continue
		}
		c := &graph.Closure{Flows: func() []bool { return flows(f.Get(fieldnum.SavedConcreteFunction_OutputSignature)) }}
		for _, id := range saved.boundInputs(name) {
			constant := saved.object(id).Get(fieldnum.SavedObject_Constant)
			capture := graph.Capture{Tensor: string(constant.Get(fieldnum.SavedConstant_Operation))}
			if t := saved.object(id).Get(fieldnum.SavedObject_CapturedTensor); t != nil {
				capture.Function = string(t.Get(fieldnum.CapturedTensor_ConcreteFunction))
				capture.Tensor = string(t.Get(fieldnum.CapturedTensor_Name))
			} else if capture.Tensor == "" {
				if tensors == nil {
					tensors = map[int]string{}
					m.eachBound(saved, m.Source.Nodes(), func(id int, tensor string) { tensors[id] = tensor })
				}
				capture.Tensor = m.gradientResource(saved, id, tensors)
			}
			if c.Captures = append(c.Captures, capture); capture.Tensor == "" {
				c.Err = status.Errorf(status.Unimplemented, "it reads the saved object %d, which no signature does", id)
			}
		}
		m.Source.SetClosure(name, c)
	}
}

// gradientResource returns the tensor of the main graph for an object that a gradient reads, or "". No node can be told
// to be that of a variable which only gradients read, so one is added.
func (m *MetaGraph) gradientResource(saved objectGraph, id int, tensors map[int]string) string {
	encoded := saved.object(id).Get(fieldnum.SavedObject_Variable)
	if encoded == nil {
		return tensors[id]
	}
	if tensors[id] == "" {
		name := fmt.Sprint("gradient_variable_", id)
		if m.addVariable(name, encoded) != nil {
			return ""
		}
		tensors[id] = name
	}
	if d := m.Source.Node(tensors[id]); d != nil && d.Op == "VarHandleOp" {
		m.gradientVariables[d] = id
	}
	return tensors[id]
}

func (m *MetaGraph) addVariable(name string, savedVariable tfpb.Raw) error {
	var v tfpb.SavedVariable
	if err := tfpb.Unmarshal(savedVariable, &v); err != nil {
		return err
	}
	shape, err := wire.Shape(v.GetShape())
	if err != nil {
		return err
	}
	attrs, err := wire.AttrsProto(op.Attrs{"dtype": wire.DType(v.GetDtype()), "shape": shape, "shared_name": name})
	if err != nil {
		return err
	}
	def, err := proto.Marshal(&tfpb.GraphDef{Node: []*tfpb.NodeDef{{Name: name, Op: "VarHandleOp", Attr: attrs}}})
	if err == nil {
		_, err = m.Source.Extend(def)
	}
	return err
}

// flows reports which parts of the result of a gradient function are not None.
func flows(result tfpb.Raw) (flowing []bool) {
	parts := slices.Concat(result.Get(fieldnum.StructuredValue_ListValue), result.Get(fieldnum.StructuredValue_TupleValue))
	if len(parts) == 0 {
		return []bool{result.Get(fieldnum.StructuredValue_NoneValue) == nil}
	}
	for part := range parts.All(fieldnum.ListValue_Values) {
		flowing = append(flowing, part.Get(fieldnum.StructuredValue_NoneValue) == nil)
	}
	return flowing
}
