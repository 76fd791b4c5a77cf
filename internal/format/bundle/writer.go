package bundle

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/atomicfile"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

// Item is a tensor to be written: all of the one called Key or, if Slice is set, that part of it.
type Item struct {
	Key   string
	Slice *Slice
	Value dense.Tensor
}

// Save writes a checkpoint to the disk, making its folder if need be. If it is killed or fails at any moment, the
// checkpoint with that prefix is either the old one or the new one, whole. Saves to one prefix take turns.
//
// Replacing the index is the only step that commits, so the new data must not overwrite the old. The names of the data
// files follow from their number, so a checkpoint of one shard is replaced by one of two, the second of them empty.
func Save(ctx context.Context, prefix string, items []Item) error {
	if _, name := filepath.Split(prefix); name == "" || name == "." || name == ".." {
		return status.Invalidf("the prefix %q is a folder: add a name, as in %q", prefix, filepath.Join(prefix, "ckpt"))
	}
	return atomicfile.Locked(ctx, prefix+".index", func() error { return save(ctx, prefix, items) })
}

func save(ctx context.Context, prefix string, items []Item) error {
	dir, base := filepath.Dir(prefix), filepath.Base(prefix)
	atomicfile.Sweep(dir, func(name string) bool { return IsFile(base, name) })
	shards := 1
	if old, err := Open(os.DirFS(dir), base); err == nil && old.shards == 1 {
		shards = 2
	}
	var index []byte
	err := atomicfile.Replace(shardName(prefix, 0, shards), func(w io.Writer) (err error) {
		index, err = encode(ctx, w, items, shards)
		return err
	})
	if err == nil && shards == 2 {
		err = atomicfile.Replace(shardName(prefix, 1, shards), atomicfile.Bytes(nil))
	}
	if err == nil {
		err = atomicfile.Replace(prefix+".index", atomicfile.Bytes(index))
	}
	if err != nil {
		return err
	}
	return removeOtherShards(dir, base, shards)
}

// removeOtherShards removes the data files that the new index does not refer to.
func removeOtherShards(dir, base string, shards int) error {
	files, err := os.ReadDir(dir)
	for _, f := range files {
		name := f.Name()
		numbers, ok := strings.CutPrefix(name, base+".data-")
		isShard, _ := filepath.Match(strings.Repeat("[0-9]", 5)+"-of-"+strings.Repeat("[0-9]", 5), numbers)
		if ok && isShard && name != shardName(base, 0, shards) && name != shardName(base, shards-1, shards) {
			if e := os.Remove(filepath.Join(dir, name)); !errors.Is(e, fs.ErrNotExist) {
				err = errors.Join(err, e)
			}
		}
	}
	return err
}

// Encode writes the one data file of a checkpoint, PREFIX.data-00000-of-00001, and returns its index.
func Encode(ctx context.Context, data io.Writer, items []Item) (index []byte, err error) {
	return encode(ctx, data, items, 1)
}

func encode(ctx context.Context, data io.Writer, items []Item, shards int) ([]byte, error) {
	entries := make(map[string]*tfpb.BundleEntryProto, len(items))
	sliced := map[string][]*Slice{}
	var offset int64
	for _, item := range items {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		e, err := addEntry(entries, item)
		if err != nil {
			return nil, err
		}
		if entries[item.Key] != e {
			sliced[item.Key] = append(sliced[item.Key], item.Slice)
		}
		size, crc, err := writeValue(ctx, data, item.Value)
		if err != nil {
			return nil, err
		}
		e.Offset, e.Size, e.Crc32C = offset, int64(size), mask(crc)
		offset += e.Size
	}
	header, err := proto.Marshal(&tfpb.BundleHeaderProto{
		NumShards: int32(shards), Version: &tfpb.VersionDef{Producer: formatVersion},
	})
	records := []record{{"", header}}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if err := checkDisjoint(sliced[key]); err != nil {
			return nil, status.Invalidf("tensor %q: %w", key, err)
		}
		value, e := proto.Marshal(entries[key])
		records, err = append(records, record{key, value}), errors.Join(err, e)
	}
	return encodeTable(records), err
}

// writeValue returns the size and the checksum of what it writes.
func writeValue(ctx context.Context, w io.Writer, t dense.Tensor) (size int, crc uint32, err error) {
	if t.DType() == dense.String {
		packed, crc := packStrings(dense.Data[string](t))
		size, err = w.Write(packed)
		return size, crc, err
	}
	for chunk := range slices.Chunk(t.Bytes(), 4*chunkSize) {
		crc = checksum(crc, chunk)
		if _, err := w.Write(chunk); err != nil || ctx.Err() != nil {
			return 0, 0, cmp.Or(err, ctx.Err())
		}
	}
	return len(t.Bytes()), crc, nil
}

// addEntry lists an item, and returns the entry that is to locate its bytes.
func addEntry(entries map[string]*tfpb.BundleEntryProto, item Item) (*tfpb.BundleEntryProto, error) {
	key, dtype, s := item.Key, item.Value.DType(), item.Slice
	describe := func(shape []int) *tfpb.BundleEntryProto {
		return &tfpb.BundleEntryProto{Dtype: wire.DTypeProto(dtype), Shape: wire.ShapeProto(op.Dims(shape...))}
	}
	switch {
	case key == "" || key[0] == 0:
		return nil, status.Invalidf("%q cannot be the key of a tensor", key)
	case !dtype.Valid() || dtype.IsBoxed() && dtype != dense.String:
		return nil, status.Invalidf("tensor %q has dtype %s, which cannot be stored", key, dtype)
	case s != nil && !slices.Equal(s.Shape(), item.Value.Shape()):
		return nil, status.Invalidf("tensor %q is %s, but its slice has shape %s", key, item.Value.Type(),
			dense.FormatShape(s.Shape()))
	case s != nil && !slices.Equal(s.Shape(), s.full):
		if have, want := entries[key], describe(s.full); have == nil {
			entries[key] = want
		} else if have.GetSlices() == nil || have.GetDtype() != want.GetDtype() ||
			!proto.Equal(have.GetShape(), want.GetShape()) {
			return nil, status.Invalidf("the parts given for tensor %q are not slices of one dtype and full shape", key)
		}
		entries[key].Slices = append(entries[key].Slices, s.proto())
		key = s.key(key)
	}
	if entries[key] != nil {
		return nil, status.Invalidf("tensor %q is given twice", item.Key)
	}
	entries[key] = describe(item.Value.Shape())
	return entries[key], nil
}
