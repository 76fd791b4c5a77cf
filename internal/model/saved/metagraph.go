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
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

// Signatures with this prefix are not for callers: they name the init op and the train op.
const (
	reservedPrefix = "__saved_model_"
	initSignature  = reservedPrefix + "init_op"
)

// mainOpCollection names the init op in a model that has no signature for it.
const mainOpCollection = "saved_model_main_op"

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
	info := encoded.Get(metaInfoField)
	m = &MetaGraph{Tags: tags, Writer: string(info.Get(writerField)), Encoded: encoded, Def: new(tfpb.MetaGraphDef)}
	if err := tfpb.Unmarshal(encoded.Without(metaInfoField, graphField, objectGraphField), m.Def); err != nil {
		return nil, status.Errorf(status.DataLoss, "a meta graph is malformed: %w", err)
	}
	if m.Source, err = graphdef.NewSource(encoded.Get(graphField), info.Get(opListField)); err != nil {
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
		m.assets[def.GetTensorInfo().GetName()] = dense.Scalar(path.Join(AssetsFolder, def.GetFilename()))
	}
	return nil
}

// Init returns the cut that readies the model once its variables are restored. It may have no targets.
func (m *MetaGraph) Init() graphdef.Cut {
	c := graphdef.Cut{Name: "init op", Values: m.assets}
	if name := m.Def.GetSignatureDef()[initSignature].GetOutputs()[initSignature].GetName(); name != "" {
		c.Targets = []string{name}
	}
	for _, collection := range []string{mainOpCollection, "legacy_init_op"} {
		if len(c.Targets) == 0 {
			c.Targets = m.Def.GetCollectionDef()[collection].GetNodeList().GetValue()
		}
	}
	return c
}

// Restore returns the cut with which the saver restores the model's checkpoint. It has no targets if there is no saver.
func (m *MetaGraph) Restore() graphdef.Cut {
	c := graphdef.Cut{Name: "restore op", Values: maps.Clone(m.assets)}
	if saver := m.Def.GetSaverDef(); saver.GetRestoreOpName() != "" {
		c.Targets = []string{saver.GetRestoreOpName()}
		c.Values[saver.GetFilenameTensorName()] = dense.Scalar(CheckpointPrefix)
	}
	return c
}

// Save returns the cut with which the saver writes a checkpoint. It has no targets if there is no saver.
func (m *MetaGraph) Save(prefix string) graphdef.Cut {
	c := graphdef.Cut{Name: "save op", Values: maps.Clone(m.assets)}
	if saver := m.Def.GetSaverDef(); saver.GetSaveTensorName() != "" {
		c.Targets = []string{saver.GetSaveTensorName()}
		c.Values[saver.GetFilenameTensorName()] = dense.Scalar(prefix)
	}
	return c
}

// SignatureNames returns the names of the signatures that callers may use, sorted.
func (m *MetaGraph) SignatureNames() []string {
	names := slices.Sorted(maps.Keys(m.Def.GetSignatureDef()))
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, reservedPrefix) })
}

// Signature is an entry point of a model. Its inputs and outputs are sorted by name.
type Signature struct {
	Name, Method    string
	Inputs, Outputs []Port
	Cut             graphdef.Cut // feeds the distinct tensors among the inputs, and fetches those among the outputs
}

// Port is one input or output of a signature.
type Port struct {
	Name    string
	Tensor  string // in the graph; for an output, this may be a node that has none
	DType   dense.DType
	Shape   op.Shape
	Default dense.Tensor // valid for an input that may be left out
	Index   int          // in the cut's feeds or fetches

	// Checked is the shape that the graph's placeholder declares. Old signatures misstate theirs.
	Checked op.Shape
}

func (p Port) String() string { return p.Name + " " + p.DType.String() + p.Shape.String() }

// Signature decodes one signature, or gives a NOT_FOUND error that lists them all.
func (m *MetaGraph) Signature(name string) (*Signature, error) {
	def := m.Def.GetSignatureDef()[name]
	if def == nil || strings.HasPrefix(name, reservedPrefix) {
		return nil, NoSignature(name, m.SignatureNames())
	}
	s := &Signature{Name: name, Method: def.GetMethodName(), Cut: graphdef.Cut{Name: name, Values: m.assets}}
	for _, p := range flatten(def.GetInputs()) {
		if err := m.describeInput(&p, def.GetDefaults()[p.Name]); err != nil {
			return nil, fmt.Errorf("signature %q, input %q: %w", name, p.Name, err)
		}
		if p.Index = slices.Index(s.Cut.Feeds, p.Tensor); p.Index < 0 {
			p.Index, s.Cut.Feeds = len(s.Cut.Feeds), append(s.Cut.Feeds, p.Tensor)
		}
		s.Inputs = append(s.Inputs, p)
	}
	for _, p := range flatten(def.GetOutputs()) {
		if !p.DType.Valid() && !strings.Contains(p.Tensor, ":") { // an op to run, such as a training step
			s.Cut.Targets = append(s.Cut.Targets, p.Tensor)
			continue
		}
		if dtype, _, err := m.Source.TypeOf(p.Tensor); err == nil {
			p.DType = dtype
		}
		p.Index, s.Cut.Fetches = len(s.Cut.Fetches), append(s.Cut.Fetches, p.Tensor)
		s.Outputs = append(s.Outputs, p)
	}
	return s, nil
}

// NoSignature is the error for a name that is not among those of a model's signatures.
func NoSignature(name string, names []string) error {
	if len(names) == 0 {
		return status.Errorf(status.NotFound, "the model has no signatures: export it with Keras's model.export, "+
			"or pass signatures to tf.saved_model.save")
	}
	return status.Errorf(status.NotFound, "there is no signature %q: the model has %q", name, names)
}

func (m *MetaGraph) describeInput(p *Port, fallback *tfpb.TensorProto) (err error) {
	if p.DType, p.Checked, err = m.Source.TypeOf(p.Tensor); err != nil {
		return err
	}
	if p.Checked.Ranked || m.Source.Node(p.Tensor).Op == "Placeholder" && p.Shape.Rank() == 0 {
		p.Shape = p.Checked
	}
	if fallback != nil {
		p.Default, err = wire.Tensor(fallback)
	}
	return err
}

// flatten returns a port for each tensor, sorted by name. The parts of a sparse or composite value get dotted names.
func flatten(infos map[string]*tfpb.TensorInfo) (ports []Port) {
	var add func(name string, info *tfpb.TensorInfo)
	add = func(name string, info *tfpb.TensorInfo) {
		dtype := wire.DType(info.GetDtype())
		switch sparse := info.GetCooSparse(); {
		case sparse != nil:
			ports = append(ports,
				Port{Name: name + ".indices", Tensor: sparse.GetIndicesTensorName(), DType: dense.Int64},
				Port{Name: name + ".values", Tensor: sparse.GetValuesTensorName(), DType: dtype},
				Port{Name: name + ".dense_shape", Tensor: sparse.GetDenseShapeTensorName(), DType: dense.Int64})
		case info.GetCompositeTensor() != nil:
			for i, component := range info.GetCompositeTensor().GetComponents() {
				add(fmt.Sprintf("%s.%d", name, i), component)
			}
		default:
			p := Port{Name: name, Tensor: info.GetName(), DType: dtype}
			if info.GetTensorShape() != nil {
				p.Shape, _ = wire.Shape(info.GetTensorShape()) // a malformed one stays unknown
			}
			ports = append(ports, p)
		}
	}
	for name, info := range infos {
		add(name, info)
	}
	slices.SortFunc(ports, func(a, b Port) int { return strings.Compare(a.Name, b.Name) })
	return ports
}
