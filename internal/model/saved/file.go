// Package saved is the SavedModel format. It reads a model's meta graphs and signatures, finds each variable in the
// checkpoint, and writes a model again with the values that they have by then. Package savedfs handles the folder, and
// package export writes a model that has no such origin.
package saved

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/sniff"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
	"github.com/runnel-ml/runnel/internal/model/saved/savedfs"
)

// File is the contents of saved_model.pb.
type File struct {
	Name       string
	Data       []byte // as it was read
	metaGraphs []tfpb.Raw
}

// Read returns the model at the root of fsys, and the meta graph that the tags pick.
func Read(fsys fs.FS, tags []string) (*File, *MetaGraph, error) {
	file, err := read(fsys)
	if err != nil {
		return nil, nil, err
	}
	meta, err := file.metaGraph(tags)
	return file, meta, err
}

func read(fsys fs.FS) (*File, error) {
	f := &File{Name: savedfs.BinaryName}
	data, err := readFile(fsys, f.Name)
	if errors.Is(err, fs.ErrNotExist) {
		f.Name = savedfs.TextName
		data, err = fs.ReadFile(fsys, f.Name)
	}
	if err != nil {
		return nil, err
	}
	if err := sniff.Stub(f.Name, data); err != nil {
		return nil, err
	}
	f.Data = data
	encoded := tfpb.Raw(data)
	if f.Name == savedfs.TextName {
		encoded, err = encodeText(data)
	}
	if err == nil {
		err = f.split(encoded)
	}
	if err != nil {
		return nil, explainContents(f.Name, data, err)
	}
	return f, nil
}

// readFile is fs.ReadFile, into memory whose pages are mapped in one go, which takes half the time.
func readFile(fsys fs.FS, name string) ([]byte, error) {
	const maxTrusted = 64 << 20 // of the size that a file system claims
	file, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // only read
	info, err := file.Stat()
	if err != nil || info.Size() <= 0 || info.Size() > maxTrusted {
		return fs.ReadFile(fsys, name)
	}
	data := bytes.NewBuffer(scratch.Aligned[byte](int(info.Size()) + bytes.MinRead)[:0])
	_, err = data.ReadFrom(file)
	return data.Bytes(), err
}

func encodeText(text []byte) (tfpb.Raw, error) {
	var p tfpb.SavedModel
	if err := tfpb.UnmarshalText(text, &p); err != nil {
		return nil, err
	}
	return proto.Marshal(&p)
}

// explainContents says why the file with a model's name is not one, given the error from decoding it.
func explainContents(name string, data tfpb.Raw, cause error) error {
	var graph tfpb.GraphDef
	firstOp := data.Get(fieldnum.GraphDef_Node).Get(fieldnum.NodeDef_Op)
	if name == savedfs.TextName && tfpb.UnmarshalText(data, &graph) == nil && len(graph.GetNode()) > 0 ||
		name == savedfs.BinaryName && len(firstOp) > 0 && firstOp[0] >= 'A' && data.Check() == nil {
		return sniff.GraphDef(name + " is")
	}
	if len(data) == 0 {
		cause = errors.New("it is empty")
	}
	return cmp.Or(sniff.OtherModel(name, data), status.Errorf(status.DataLoss,
		"%s is damaged, or is not a SavedModel (%w): copy or export it again", name, cause))
}

func (f *File) split(encoded tfpb.Raw) error {
	if err := encoded.Check(); err != nil {
		return err
	}
	f.metaGraphs = slices.Collect(encoded.All(fieldnum.SavedModel_MetaGraphs))
	if len(f.metaGraphs) == 0 || encoded.Get(fieldnum.GraphDef_Node) != nil { // a SavedModel has a number there
		return errors.New("it holds no meta graph")
	}
	for _, m := range f.metaGraphs {
		if err := m.Check(); err != nil {
			return err
		}
	}
	return nil
}

// tags returns the sorted tags of each meta graph.
func (f *File) tags() [][]string {
	sets := make([][]string, len(f.metaGraphs))
	for i, m := range f.metaGraphs {
		var tags []string
		for tag := range m.Get(fieldnum.MetaGraphDef_MetaInfoDef).All(fieldnum.MetaInfoDef_Tags) {
			tags = append(tags, string(tag))
		}
		sets[i] = asSet(tags)
	}
	return sets
}

func asSet(tags []string) []string { return slices.Compact(slices.Sorted(slices.Values(tags))) }

// metaGraph decodes the meta graph with exactly the given tags. If tags is nil it takes the only one, or else the one
// tagged only "serve", or else the only one tagged "serve" but not "gpu" or "tpu".
func (f *File) metaGraph(tags []string) (*MetaGraph, error) {
	sets := f.tags()
	i := slices.IndexFunc(sets, func(set []string) bool { return slices.Equal(set, asSet(tags)) })
	if tags == nil {
		i = defaultMetaGraph(sets)
	}
	switch {
	case i < 0 && tags == nil:
		return nil, status.Invalidf("%s has meta graphs with the tags %s: say which to load", f.Name, formatSets(sets...))
	case i < 0:
		return nil, status.Errorf(status.NotFound, "%s has no meta graph with the tags %s, only %s",
			f.Name, formatSets(tags), formatSets(sets...))
	}
	m, err := decodeMetaGraph(f.metaGraphs[i], sets[i])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Name, err)
	}
	return m, nil
}

func defaultMetaGraph(sets [][]string) int {
	var serving []int
	for i, set := range sets {
		if len(sets) == 1 || slices.Equal(set, []string{"serve"}) {
			return i
		}
		if slices.Contains(set, "serve") && !slices.Contains(set, "gpu") && !slices.Contains(set, "tpu") {
			serving = append(serving, i)
		}
	}
	if len(serving) != 1 {
		return -1
	}
	return serving[0]
}

func formatSets(sets ...[]string) string {
	braced := func(set []string) string { return "{" + strings.Join(set, ",") + "}" }
	return strings.Join(xslices.Map(sets, braced), " and ")
}
