package savedmodel_test

import (
	"archive/zip"
	"bytes"
	"context"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/model/modeltest"
	"github.com/runnel-ml/runnel/npy"
	"github.com/runnel-ml/runnel/savedmodel"
)

const graphFile = "saved_model.pb"

// features is the input for which each model's want.npz holds Python's answer.
var features = runnel.FromSlice([]float32{1, 2, 3, 4, 0.5, -1.5, 2.25, 0}, 2, 4)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func load(t *testing.T, name string, options ...savedmodel.Option) *savedmodel.Model {
	return must(savedmodel.Load(t.Context(), modeltest.Files(t, name), options...))
}

func checkClose(t *testing.T, got *runnel.Tensor, want []float32, tolerance float64) {
	t.Helper()
	values, err := runnel.Data[float32](got)
	if !slices.EqualFunc(values, want, func(a, b float32) bool { return math.Abs(float64(a-b)) <= tolerance }) {
		t.Errorf("got %v (%v), want %v", values, err, want)
	}
}

func checkError(t *testing.T, err error, code runnel.Code, mentions ...string) {
	t.Helper()
	lacks := func(mention string) bool { return !strings.Contains(err.Error(), mention) }
	if runnel.CodeOf(err) != code || slices.ContainsFunc(mentions, lacks) {
		t.Errorf("got %s: %v\nwant %s and a mention of each of %q", runnel.CodeOf(err), err, code, mentions)
	}
}

func zipped(files fs.FS) fs.FS {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	must(0, w.AddFS(files))
	must(0, w.Close())
	return must(zip.NewReader(bytes.NewReader(archive.Bytes()), int64(archive.Len())))
}

func TestKerasModelsMatchPython(t *testing.T) {
	for _, name := range []string{"dense", "dense_saved", "cudnn"} {
		want := must(npy.LoadArchive(modeltest.Path(t, "models/"+name+"/want.npz")))["output_0"]
		text := modeltest.Files(t, name)
		text[graphFile+"txt"] = &fstest.MapFile{Data: must(prototext.Marshal(modeltest.Decode(t, text)))}
		delete(text, graphFile)
		for _, files := range []fs.FS{os.DirFS(modeltest.Path(t, "models/"+name)), zipped(modeltest.Files(t, name)), text} {
			got := must(must(savedmodel.Load(t.Context(), files)).Predict(t.Context(), features))
			checkClose(t, got, must(runnel.Data[float32](want)), 1e-5)
		}
	}
}

func TestAssetsComeFromTheModelsOwnFiles(t *testing.T) {
	files := modeltest.Files(t, "vocabulary")
	without := modeltest.Files(t, "vocabulary")
	delete(without, "assets/words.txt")
	t.Chdir(t.TempDir())
	for _, fsys := range []fs.FS{files, zipped(files)} {
		model := must(savedmodel.Load(t.Context(), fsys))
		ids := must(runnel.Data[int64](must(model.Predict(t.Context(), runnel.FromSlice([]string{"two", "ten"})))))
		if !slices.Equal(ids, []int64{2, -1}) || len(model.Variables()) != 0 {
			t.Errorf("the ids are %v, and the variables %v", ids, model.Variables())
		}
	}
	_, err := savedmodel.Load(t.Context(), without)
	checkError(t, err, runnel.NotFound, "assets/words.txt")

	escaping := modeltest.Decode(t, files)
	escaping.GetMetaGraphs()[0].GetAssetFileDef()[0].Filename = "../../words.txt"
	files[graphFile] = modeltest.Encode(t, escaping)
	_, err = savedmodel.Load(t.Context(), files)
	checkError(t, err, runnel.PermissionDenied, "outside")
}

func TestAMovedFolderFindsItsAssets(t *testing.T) {
	moved := t.TempDir()
	must(0, os.CopyFS(moved, modeltest.Files(t, "vocabulary")))
	t.Chdir(t.TempDir())
	model := must(savedmodel.Load(t.Context(), os.DirFS(moved)))
	if got := must(model.Predict(t.Context(), runnel.FromSlice([]string{"two"}))).String(); got != "[2]" {
		t.Errorf("the id is %s", got)
	}
}

func TestTagsAndTheSaver(t *testing.T) {
	model := load(t, "session")
	checkClose(t, must(model.Predict(t.Context(), features)), []float32{1, 4, 3, 8, 0.5, -3, 2.25, 0}, 0)
	if tags, parts := model.Tags(), model.TrainableVariables(); !slices.Equal(tags, []string{"serve"}) || len(parts) != 2 {
		t.Errorf("the tags are %v and the variables %v", tags, parts)
	}
	_, err := load(t, "session", savedmodel.WithTags("train")).Run(t.Context(), nil)
	checkError(t, err, runnel.NotFound, "no signatures")
	_, err = savedmodel.Load(t.Context(), modeltest.Files(t, "session"), savedmodel.WithTags("serve", "gpu"))
	checkError(t, err, runnel.NotFound, "{serve,gpu}", "{train} and {serve}")
}

func TestDamagedFilesFailAtLoad(t *testing.T) {
	for _, model := range []string{"dense", "session"} {
		try := func(name string, change func([]byte) []byte) error {
			files := modeltest.Files(t, model)
			if files[name].Data = change(files[name].Data); files[name].Data == nil {
				delete(files, name)
			}
			_, err := savedmodel.Load(t.Context(), files)
			return err
		}
		for _, name := range []string{graphFile, modeltest.Index, modeltest.Shard} {
			checkError(t, try(name, func([]byte) []byte { return nil }), runnel.NotFound, name)
			checkError(t, try(name, func([]byte) []byte { return []byte{} }), runnel.DataLoss, name, "again")
			checkError(t, try(name, func(b []byte) []byte { return b[:len(b)-1] }), runnel.DataLoss, name, "again")
			checkError(t, try(name, func([]byte) []byte { return []byte(modeltest.LFSPointer) }),
				runnel.DataLoss, name, "LFS pointer", "git lfs pull")
		}
		for at := 0; at < len(modeltest.Files(t, model)[modeltest.Shard].Data); at += 37 {
			checkError(t, try(modeltest.Shard, func(b []byte) []byte { b[at] ^= 1; return b }), runnel.DataLoss, modeltest.Shard)
		}
	}
	files, other := modeltest.Files(t, "dense"), modeltest.Files(t, "counter")
	files[modeltest.Index], files[modeltest.Shard] = other[modeltest.Index], other[modeltest.Shard]
	_, err := savedmodel.Load(t.Context(), files)
	checkError(t, err, runnel.NotFound, modeltest.Index, "has no tensor")
}

func TestMutatedGraphsNeverPanic(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	files := modeltest.Files(t, "dense")
	good := files[graphFile].Data
	for range 300 {
		files[graphFile].Data = slices.Clone(good)
		at, to := random.IntN(len(good)), byte(random.IntN(256))
		files[graphFile].Data[at] = to
		model, err := savedmodel.Load(t.Context(), files)
		if err == nil {
			_, err = model.Predict(t.Context(), features)
		}
		if runnel.CodeOf(err) == runnel.Internal {
			t.Errorf("with byte %d set to %d: %v", at, to, err)
		}
	}
}

func TestMistakenModelsSayWhatToDo(t *testing.T) {
	dense := modeltest.Files(t, "dense")
	frozen := modeltest.Encode(t, modeltest.Decode(t, dense).GetMetaGraphs()[0].GetGraphDef())
	file := func(contents string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(contents)} }
	for mentions, files := range map[string]fstest.MapFS{
		"saved_model.pb is a bare GraphDef|package session":    {graphFile: frozen},
		"saved_model.pbtxt is a bare GraphDef":                 {graphFile + "txt": file(`node { name: "x" op: "NoOp" }`)},
		"frozen.pb looks like a bare GraphDef":                 {"frozen.pb": frozen},
		"in 1 and in 2|load that folder":                       {"1/" + graphFile: frozen, "2/" + graphFile: frozen},
		".keras archive|.export(":                              {"config.json": file("{}"), "model.weights.h5": file("")},
		"saved_model.pb is a Keras HDF5 file":                  {graphFile: file("\x89HDF\r\n\x1a\n")},
		"saved_model.pb is a web page":                         {graphFile: file("\n<!DOCTYPE html>")},
		"model.ckpt.index belongs to a checkpoint":             {"model.ckpt.index": file("")},
		"there is no saved_model.pb|the folder holds notes.md": {"notes.md": file("")},
	} {
		_, err := savedmodel.Load(t.Context(), files)
		checkError(t, err, max(runnel.CodeOf(err), runnel.InvalidArgument), strings.Split(mentions, "|")...)
	}
	for name, mention := range map[string]string{
		"model.keras": ".export(", "model.h5": ".export(", "model.tflite": "TensorFlow Lite", "model.onnx": "ONNX",
		graphFile: "the folder that holds it", "notes.md": "it is a file",
	} {
		path := filepath.Join(t.TempDir(), name)
		must(0, os.WriteFile(path, []byte("contents"), 0o666))
		_, err := savedmodel.Load(t.Context(), os.DirFS(path))
		checkError(t, err, runnel.InvalidArgument, name, mention)
	}
}

func TestOpsAreCheckedAtLoad(t *testing.T) {
	try := func(files fs.FS, options ...savedmodel.Option) error {
		_, err := savedmodel.Load(t.Context(), files, options...)
		return err
	}
	checkError(t, try(modeltest.RenameOps(t, "dense", map[string]string{"Relu": "Frobnicate", "MatMul": "Mystery"})),
		runnel.NotFound, "Frobnicate, needed by serve, serving_default", "Mystery, needed by serve, serving_default", "libtf")
	checkError(t, try(modeltest.RenameOps(t, "dense", map[string]string{"Relu": "XlaCallModule"})), runnel.InvalidArgument, "XlaCallModule")
	checkError(t, try(modeltest.EditFunctions(t, "dense", func(node *tfpb.NodeDef) {
		if node.GetOp() == "MatMul" {
			node.Attr["novelty"] = &tfpb.AttrValue{Value: &tfpb.AttrValue_I{I: 1}}
		}
	})), runnel.InvalidArgument, "MatMul", "novelty")

	partly := modeltest.RenameOps(t, "plain", map[string]string{"Neg": "Mystery"})
	checkError(t, try(partly), runnel.NotFound, "Mystery, needed by serving_default:")
	checkError(t, try(partly, savedmodel.WithSignatures("ids")), runnel.OK)
	checkError(t, try(partly, savedmodel.WithSignatures("idz")), runnel.NotFound, "idz", `"ids"`)
}

func TestLoadHonoursItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	model := must(savedmodel.Load(ctx, modeltest.Files(t, "dense")))
	cancel()
	must(model.Predict(t.Context(), features))
	_, err := savedmodel.Load(ctx, modeltest.Files(t, "dense"))
	checkError(t, err, runnel.Cancelled)
}
