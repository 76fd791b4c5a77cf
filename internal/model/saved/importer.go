package saved

import (
	"context"
	"fmt"
	"io/fs"
	"math"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/format/bundle"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/model"
	"github.com/runnel-ml/runnel/internal/model/saved/export"
	"github.com/runnel-ml/runnel/internal/model/saved/savedfs"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() { model.SavedModel.Register(importModel) }

// origin is what it takes to write a loaded model again.
type origin struct {
	files *savedfs.Snapshot
	file  *File
	meta  *MetaGraph
	state *State
}

// importModel is a model.Importer. A model is its whole folder, even if it is named by its saved_model.pb.
func importModel(fsys fs.FS, _ string, options *model.Options) (m *model.Model, err error) {
	o := new(origin)
	if o.files, err = savedfs.Open(fsys); err != nil {
		return nil, err
	}
	defer func() {
		if m == nil {
			o.files.Close()
		}
	}()
	options.Reserve(func() int64 { return expectedAllocation(o.files) })
	if o.file, o.meta, err = Read(o.files, options.Tags); err != nil {
		return nil, err
	}
	if m, err = o.translate(options.Signatures); err != nil {
		return nil, fmt.Errorf("%s: %w", o.file.Name, err)
	}
	return m, nil
}

// expectedAllocation guesses at what a load allocates: about ten times the size of the graph, and the weights.
func expectedAllocation(fsys fs.FS) int64 {
	size := func(name string) int64 {
		info, err := fs.Stat(fsys, name)
		if err != nil {
			return 0
		}
		return min(max(info.Size(), 0), math.MaxInt32)
	}
	_, shards := bundle.Files(savedfs.CheckpointPrefix, 1)
	return 10*size(savedfs.BinaryName) + size(shards[0])
}

// translate returns a model with the named signatures, or with all of them for nil.
func (o *origin) translate(names []string) (m *model.Model, err error) {
	m = &model.Model{
		File: o.file.Name, About: o.about(), Tags: o.meta.Tags, Library: o.meta.Source, Resources: new(op.Resources),
		Files: o.files, Assets: o.meta.assetSet(), Close: o.files.Close, Origin: o,
	}
	if names == nil {
		names = o.meta.SignatureNames()
	}
	var cuts []graphdef.Cut
	for _, name := range names {
		s, c, err := o.meta.Signature(name)
		if err != nil {
			return nil, err
		}
		m.Signatures, cuts = append(m.Signatures, s), append(cuts, c)
	}
	if c := o.meta.Init(); len(c.Targets) > 0 {
		m.Init, cuts = []model.Program{Program(o.meta.Source, c)}, append(cuts, c)
	}
	if o.state, err = o.meta.State(m.Resources, cuts...); err != nil {
		return nil, err
	}
	m.Variables = xslices.Map(o.state.Variables, func(v *Variable) model.Variable { return v.Variable })
	m.Restore = func(ctx context.Context, run func(model.Program) error) error {
		return o.meta.RestoreState(ctx, o.files, o.state, func(c graphdef.Cut) error {
			return run(Program(o.meta.Source, c))
		})
	}
	return m, nil
}

func (o *origin) about() []string {
	lines := []string{fmt.Sprint("SavedModel with tags ", o.meta.Tags)}
	if o.meta.Writer != "" {
		lines[0] += ", written by TensorFlow " + o.meta.Writer
	}
	if all := o.file.tags(); len(all) > 1 {
		lines = append(lines, fmt.Sprintf("Its meta graphs have the tags %v; pick one with --tags.", all))
	}
	return lines
}

// Program returns a cut of a GraphDef as a program.
func Program(source *graphdef.Source, c graphdef.Cut) model.Program {
	return model.Program{
		Name:  c.Name,
		Graph: func() (*graph.Graph, error) { return source.Import(c) },
		Ops:   func() ([]string, error) { return source.Ops(c) },
	}
}

// Is reports whether m was read from a SavedModel.
func Is(m *model.Model) bool {
	_, ok := m.Origin.(*origin)
	return ok
}

// SignatureDefs describes the signatures of a model in any format as TensorFlow Serving does.
func SignatureDefs(m *model.Model) map[string]*tfpb.SignatureDef {
	if o, ok := m.Origin.(*origin); ok {
		return o.meta.Def.GetSignatureDef()
	}
	defs := map[string]*tfpb.SignatureDef{}
	for _, s := range m.Signatures {
		defs[s.Name] = export.SignatureDef(s.Inputs, s.Outputs)
	}
	return defs
}
