// Package modeltest gives tests the small models in testdata/models, in memory, where they can be damaged or edited.
package modeltest

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/format/bundle"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/model/saved/savedfs"
)

// The files of a model's checkpoint.
var (
	Index, shards = bundle.Files(savedfs.CheckpointPrefix, 1)
	Shard         = shards[0]
)

// LFSPointer is what Git leaves in place of a large file that was not fetched.
const LFSPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a21\nsize 12345\n"

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Path returns the path of something in the module's testdata folder.
func Path(t testing.TB, name string) string {
	dir, err := os.Getwd()
	check(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return filepath.Join(dir, "testdata", filepath.FromSlash(name))
}

// Files returns a copy of the named model's files.
func Files(t testing.TB, name string) fstest.MapFS {
	folder, files := os.DirFS(Path(t, "models/"+name)), fstest.MapFS{}
	check(t, fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = new(fstest.MapFile)
			files[name].Data, err = fs.ReadFile(folder, name)
		}
		return err
	}))
	return files
}

// Decode returns the contents of a model's saved_model.pb.
func Decode(t testing.TB, files fstest.MapFS) *tfpb.SavedModel {
	model := new(tfpb.SavedModel)
	check(t, proto.Unmarshal(files[savedfs.BinaryName].Data, model))
	return model
}

// Encode returns a message as a file.
func Encode(t testing.TB, m proto.Message) *fstest.MapFile {
	data, err := proto.Marshal(m)
	check(t, err)
	return &fstest.MapFile{Data: data}
}

// EditFunctions returns the named model after edit has been called on every node of its functions.
func EditFunctions(t testing.TB, name string, edit func(*tfpb.NodeDef)) fstest.MapFS {
	files := Files(t, name)
	model := Decode(t, files)
	for _, f := range model.GetMetaGraphs()[0].GetGraphDef().GetLibrary().GetFunction() {
		for _, node := range f.GetNodeDef() {
			edit(node)
		}
	}
	files[savedfs.BinaryName] = Encode(t, model)
	return files
}

// RenameOps returns the named model with some ops of its functions replaced by others.
func RenameOps(t testing.TB, name string, renamed map[string]string) fstest.MapFS {
	return EditFunctions(t, name, func(node *tfpb.NodeDef) {
		if to, ok := renamed[node.GetOp()]; ok {
			node.Op = to
		}
	})
}
