package fuzz

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/dev/fuzz/fuzztest"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/model/modeltest"
	"github.com/runnel-ml/runnel/internal/model/saved/savedfs"
	"github.com/runnel-ml/runnel/savedmodel"
	"github.com/runnel-ml/runnel/session"
)

// with returns a copy of a folder that has one file more, or other contents for one.
func with(folder fstest.MapFS, name string, data []byte) fstest.MapFS {
	folder = maps.Clone(folder)
	folder[name] = &fstest.MapFile{Data: data}
	return folder
}

// zeros returns a tensor for a port, in which any open size is 2.
func zeros(dtype runnel.DType, shape runnel.Shape) *runnel.Tensor {
	shape = slices.Clone(shape)
	for i, size := range shape {
		if size < 0 {
			shape[i] = 2
		}
	}
	return runnel.Zeros(dtype, shape...)
}

// runModel loads a model and runs its signatures. Their inputs are made up, so only a bug in a run counts as an error.
func runModel(ctx context.Context, folder fs.FS) error {
	m, err := savedmodel.Load(ctx, folder)
	if err != nil {
		return err
	}
	for _, s := range m.Signatures() {
		if s.Name() == "spin" { // it never ends
			continue
		}
		inputs := runnel.Named{}
		for _, p := range s.Inputs() {
			inputs[p.Name] = zeros(p.DType, p.Shape)
		}
		if _, failure := s.Run(ctx, inputs); fuzztest.IsBug(failure) {
			err = failure
		}
	}
	return errors.Join(err, m.Close())
}

func openSession(ctx context.Context, folder fs.FS) error {
	s, _, err := session.LoadSavedModel(ctx, folder, []string{"serve"})
	if err != nil {
		return err
	}
	return s.Close()
}

// trimmed encodes a model without the large parts that loading does not read, on which edits would be wasted.
func trimmed(model *tfpb.SavedModel) []byte {
	for _, m := range model.GetMetaGraphs() {
		if ops := m.GetMetaInfoDef().GetStrippedOpList(); ops != nil {
			ops.Op = ops.GetOp()[:2]
		}
		if library := m.GetGraphDef().GetLibrary(); library != nil {
			library.Function = slices.DeleteFunc(library.Function, func(f *tfpb.FunctionDef) bool {
				return strings.Contains(f.GetSignature().GetName(), "_traced_save")
			})
		}
		if objects := m.GetObjectGraphDef(); objects != nil {
			objects.ConcreteFunctions = nil
		}
	}
	return marshal(model)
}

func FuzzSavedModel(f *testing.F) {
	var t fuzztest.Target
	for _, path := range glob("testdata/models/*") {
		name := filepath.Base(path)
		if name == "pipeline" { // it has ops without kernels
			continue
		}
		folder := modeltest.Files(f, name)
		model := trimmed(modeltest.Decode(f, folder))
		delete(folder, savedfs.BinaryName)
		as := func(file string, use func(context.Context, fs.FS) error) fuzztest.Reader {
			return func(ctx context.Context, data []byte) error { return use(ctx, with(folder, file, data)) }
		}
		t.Add(name, as(savedfs.BinaryName, runModel), model)
		switch name {
		case "counter":
			t.Add(name+" as text", as(savedfs.TextName, runModel), asText(new(tfpb.SavedModel), model))
		case "session", "vocabulary":
			t.Add(name+" in a session", as(savedfs.BinaryName, openSession), model)
		}
	}
	t.Fuzz(f, 60)
}
