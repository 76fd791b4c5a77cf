package saved

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/model"
	"github.com/runnel-ml/runnel/internal/model/saved/export"
	"github.com/runnel-ml/runnel/internal/model/saved/savedfs"
	"github.com/runnel-ml/runnel/internal/op"
)

// initSignature is not for callers: it names the init op.
const initSignature = export.ReservedPrefix + "init_op"

// MetaGraph is one graph of a model, with what it takes to restore and call it.
type MetaGraph struct {
	Tags    []string
	Writer  string // the version of TensorFlow that saved it, if known
	Source  *graphdef.Source
	Encoded tfpb.Raw

	// Def is the MetaGraphDef without its three large fields: the meta info, the graph and the object graph.
	Def *tfpb.MetaGraphDef

	assets            map[string]dense.Tensor   // the path that each asset tensor is to hold
	gradientVariables map[*graphdef.NodeDef]int // those that custom gradients read, and the saved object of each
}

func decodeMetaGraph(encoded tfpb.Raw, tags []string) (m *MetaGraph, err error) {
	info := encoded.Get(fieldnum.MetaGraphDef_MetaInfoDef)
	writer, ops := info.Get(fieldnum.MetaInfoDef_TensorflowVersion), info.Get(fieldnum.MetaInfoDef_StrippedOpList)
	m = &MetaGraph{Tags: tags, Writer: string(writer), Encoded: encoded, Def: new(tfpb.MetaGraphDef)}
	rest := encoded.Without(fieldnum.MetaGraphDef_MetaInfoDef, fieldnum.MetaGraphDef_GraphDef,
		fieldnum.MetaGraphDef_ObjectGraphDef)
	if err := tfpb.Unmarshal(rest, m.Def); err != nil {
		return nil, status.Errorf(status.DataLoss, "a meta graph is malformed: %w", err)
	}
	if m.Source, err = graphdef.NewSource(encoded.Get(fieldnum.MetaGraphDef_GraphDef), ops); err != nil {
		return nil, err
	}
	m.describeGradients()
	return m, m.findAssets()
}

func (m *MetaGraph) findAssets() error {
	defs := m.Def.GetAssetFileDef()
	if len(defs) == 0 {
		for _, packed := range m.Def.GetCollectionDef()["saved_model_assets"].GetAnyList().GetValue() {
			def := new(tfpb.AssetFileDef)
			if err := tfpb.Unmarshal(packed.GetValue(), def); err != nil {
				return status.Errorf(status.DataLoss, "the list of assets is malformed: %w", err)
			}
			defs = append(defs, def)
		}
	}
	m.assets = make(map[string]dense.Tensor, len(defs))
	for _, def := range defs {
		m.assets[def.GetTensorInfo().GetName()] = dense.Scalar(path.Join(savedfs.AssetsFolder, def.GetFilename()))
	}
	return nil
}

// Init returns the cut that readies the model once its variables are restored. It may have no targets.
func (m *MetaGraph) Init() graphdef.Cut {
	c := graphdef.Cut{Name: "init op", Values: m.assets}
	if name := m.Def.GetSignatureDef()[initSignature].GetOutputs()[initSignature].GetName(); name != "" {
		c.Targets = []string{name}
	}
	for _, collection := range []string{export.MainOpCollection, "legacy_init_op"} {
		if len(c.Targets) == 0 {
			c.Targets = m.Def.GetCollectionDef()[collection].GetNodeList().GetValue()
		}
	}
	return c
}

// Restore returns the cut with which the saver restores the model's checkpoint. It has no targets if there is no saver.
func (m *MetaGraph) Restore() graphdef.Cut {
	return m.saverCut("restore op", m.Def.GetSaverDef().GetRestoreOpName(), savedfs.CheckpointPrefix)
}

// saverCut returns the cut that runs one of the saver's ops, if there is such a target, on the checkpoint at prefix.
func (m *MetaGraph) saverCut(name, target, prefix string) graphdef.Cut {
	c := graphdef.Cut{Name: name, Values: maps.Clone(m.assets)}
	if target != "" {
		c.Targets = []string{target}
		c.Values[m.Def.GetSaverDef().GetFilenameTensorName()] = dense.Scalar(prefix)
	}
	return c
}

// SignatureNames returns the names of the signatures that callers may use, sorted.
func (m *MetaGraph) SignatureNames() []string {
	names := slices.Sorted(maps.Keys(m.Def.GetSignatureDef()))
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, export.ReservedPrefix) })
}

// Signature decodes one signature and its cut, which feeds the distinct tensors among its inputs. If there is none of
// that name, the error lists them all.
func (m *MetaGraph) Signature(name string) (*model.Signature, graphdef.Cut, error) {
	def, c := m.Def.GetSignatureDef()[name], graphdef.Cut{Name: name, Values: m.assets}
	if def == nil || strings.HasPrefix(name, export.ReservedPrefix) {
		return nil, c, model.NoSignature(name, m.SignatureNames())
	}
	s := &model.Signature{Method: def.GetMethodName()}
	for _, p := range flatten(def.GetInputs()) {
		if err := m.describeInput(&p, def.GetDefaults()[p.Name]); err != nil {
			return nil, c, fmt.Errorf("signature %q, input %q: %w", name, p.Name, err)
		}
		if p.Index = slices.Index(c.Feeds, p.Tensor); p.Index < 0 {
			p.Index, c.Feeds = len(c.Feeds), append(c.Feeds, p.Tensor)
		}
		s.Inputs = append(s.Inputs, p)
	}
	for _, p := range flatten(def.GetOutputs()) {
		if !p.DType.Valid() && !strings.Contains(p.Tensor, ":") { // an op to run, such as a training step
			c.Targets = append(c.Targets, p.Tensor)
			continue
		}
		if dtype, _, err := m.Source.TypeOf(p.Tensor); err == nil {
			p.DType = dtype
		}
		s.Outputs, c.Fetches = append(s.Outputs, p), append(c.Fetches, p.Tensor)
	}
	s.Program = Program(m.Source, c)
	return s, c, nil
}

func (m *MetaGraph) describeInput(p *model.Port, fallback *tfpb.TensorProto) (err error) {
	var declared op.Shape // by the placeholder; old signatures misstate theirs
	if p.DType, declared, err = m.Source.TypeOf(p.Tensor); err != nil {
		return err
	}
	if p.AnyShape = !declared.Ranked; declared.Ranked || m.Source.Node(p.Tensor).Op == "Placeholder" && p.Shape.Rank() == 0 {
		p.Shape = declared
	}
	if fallback != nil {
		p.Default, err = wire.Tensor(fallback)
	}
	return err
}

// flatten returns a port for each tensor, sorted by name. The parts of a sparse or composite value get dotted names.
func flatten(infos map[string]*tfpb.TensorInfo) (ports []model.Port) {
	var add func(name string, info *tfpb.TensorInfo)
	add = func(name string, info *tfpb.TensorInfo) {
		dtype := wire.DType(info.GetDtype())
		switch sparse := info.GetCooSparse(); {
		case sparse != nil:
			ports = append(ports,
				model.Port{Name: name + ".indices", Tensor: sparse.GetIndicesTensorName(), DType: dense.Int64},
				model.Port{Name: name + ".values", Tensor: sparse.GetValuesTensorName(), DType: dtype},
				model.Port{Name: name + ".dense_shape", Tensor: sparse.GetDenseShapeTensorName(), DType: dense.Int64})
		case info.GetCompositeTensor() != nil:
			for i, component := range info.GetCompositeTensor().GetComponents() {
				add(fmt.Sprintf("%s.%d", name, i), component)
			}
		default:
			p := model.Port{Name: name, Tensor: info.GetName(), DType: dtype}
			if info.GetTensorShape() != nil {
				p.Shape, _ = wire.Shape(info.GetTensorShape()) // a malformed one stays unknown
			}
			ports = append(ports, p)
		}
	}
	for name, info := range infos {
		add(name, info)
	}
	slices.SortFunc(ports, func(a, b model.Port) int { return strings.Compare(a.Name, b.Name) })
	return ports
}
