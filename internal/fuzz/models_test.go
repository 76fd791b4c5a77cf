package fuzz

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/eager"
	"github.com/runnel-ml/runnel/internal/fuzz/fuzztest"
	"github.com/runnel-ml/runnel/internal/modelfile"
	"github.com/runnel-ml/runnel/internal/modelfile/modeltest"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/tfpb"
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

func FuzzSavedModel(f *testing.F) {
	var t fuzztest.Target
	for _, path := range glob("testdata/models/*") {
		name := filepath.Base(path)
		if name == "pipeline" { // it has ops without kernels
			continue
		}
		folder := modeltest.Files(f, name)
		model := folder[modelfile.BinaryName].Data
		delete(folder, modelfile.BinaryName)
		as := func(file string, use func(context.Context, fs.FS) error) fuzztest.Reader {
			return func(ctx context.Context, data []byte) error { return use(ctx, with(folder, file, data)) }
		}
		t.Add(name, as(modelfile.BinaryName, runModel), model)
		switch name {
		case "counter":
			t.Add(name+" as text", as(modelfile.TextName, runModel), asText(new(tfpb.SavedModel), model))
		case "session", "vocabulary":
			t.Add(name+" in a session", as(modelfile.BinaryName, openSession), model)
		}
	}
	t.Fuzz(f, 60)
}

// recordedRun is a run of one of the graphs in testdata.
type recordedRun struct {
	Feeds map[string]struct {
		DType  string
		Shape  []int
		Values []float64
	}
	Fetches, Targets []string
	Code             int
}

func (r recordedRun) on(ctx context.Context, s *session.Session) error {
	feeds := runnel.Named{}
	for name, value := range r.Feeds {
		t := dense.Of(slices.Clone(value.Values)).Reshape(value.Shape).As(dense.ParseDType(value.DType))
		feeds[name] = (*runnel.Tensor)(eager.Wrap(t))
	}
	if _, err := s.Run(ctx, feeds, r.Fetches, r.Targets...); r.Code == 0 || fuzztest.IsBug(err) {
		return err
	}
	return nil
}

// replay returns a reader that imports a graph, describes it, and makes some runs of it.
func replay(runs []recordedRun) fuzztest.Reader {
	return func(ctx context.Context, data []byte) error {
		g, err := session.Load(fstest.MapFS{"graph": {Data: data}}, "graph")
		if err != nil {
			return err
		}
		g.Initializers()
		s := session.New(g)
		for _, r := range runs[:min(len(runs), 3)] {
			err = errors.Join(err, r.on(ctx, s))
			for _, name := range r.Fetches {
				_, failure := g.Spec(name)
				err = errors.Join(err, failure)
			}
		}
		return errors.Join(err, s.Close())
	}
}

func FuzzGraphDef(f *testing.F) {
	var t fuzztest.Target
	for _, path := range glob("testdata/graphs/*.pb.gz") {
		var runs []recordedRun
		op.Must(0, json.Unmarshal(contents(strings.TrimSuffix(path, ".pb.gz")+".json"), &runs))
		name, def := filepath.Base(path), contents(path)
		if t.Add(name, replay(runs), def); strings.HasPrefix(name, "saver") {
			t.Add(name+" as text", replay(runs), asText(new(tfpb.GraphDef), def))
		}
	}
	t.Fuzz(f, 60)
}
