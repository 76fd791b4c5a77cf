package fuzz

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/golang/snappy"
	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/checkpoint"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/dev/fuzz/fuzztest"
	"github.com/runnel-ml/runnel/internal/format/bundle"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/model/modeltest"
	"github.com/runnel-ml/runnel/internal/model/saved/savedfs"
	"github.com/runnel-ml/runnel/internal/op"
)

// A checkpoint has checksums at two levels, which would stop nearly every change. So it is also fuzzed as the block of
// records in its index, and as those records with the shards, and the checksums are made anew around these.

const prefix = savedfs.CheckpointPrefix

// blockOf returns the only block of records in a small index, with the byte that gives its compression.
func blockOf(index []byte) []byte {
	end, _ := binary.Uvarint(index[len(index)-48:])
	return index[:end-4]
}

// indexOf is the inverse of blockOf.
func indexOf(block []byte) []byte {
	handle := func(offset int, block []byte) []byte {
		return binary.AppendUvarint(binary.AppendUvarint(nil, uint64(offset)), uint64(len(block)-1))
	}
	file, blocks := checksummed(block), encodeBlock([]tfpb.Raw{pack([]byte("~"), handle(0, block))})
	var footer [40]byte
	copy(footer[2:], handle(len(file), blocks))
	return binary.LittleEndian.AppendUint64(slices.Concat(file, checksummed(blocks), footer[:]), 0xdb4775248b80fb57)
}

// encodeBlock returns the block of some records, each of which is a key and a value, packed.
func encodeBlock(records []tfpb.Raw) (block []byte) {
	for _, r := range records {
		key, value := r.Get(1), r.Get(2)
		block = binary.AppendUvarint(binary.AppendUvarint(append(block, 0), uint64(len(key))), uint64(len(value)))
		block = append(append(block, key...), value...)
	}
	return append(block, 0, 0, 0, 0, 0) // no restarts, and no compression
}

const recordField, shardField = 1, 2

// unseal returns the records and the shards of a checkpoint as one message.
func unseal(index []byte, shards ...[]byte) (parts tfpb.Raw) {
	block := blockOf(index)
	restarts := int(binary.LittleEndian.Uint32(block[len(block)-5:]))
	var key []byte
	for r := bytes.NewBuffer(block[:len(block)-5-4*restarts]); r.Len() > 0; {
		next := func() int { return int(op.Must(binary.ReadUvarint(r))) }
		shared, fresh, size := next(), next(), next()
		key = append(key[:shared], r.Next(fresh)...)
		parts = parts.With(recordField, pack(key, r.Next(size)))
	}
	for _, shard := range shards {
		parts = parts.With(shardField, shard)
	}
	return parts
}

// seal is the inverse of unseal. It adds the files to a copy of folder.
func seal(folder fstest.MapFS, parts tfpb.Raw) fstest.MapFS {
	records, shards := slices.Collect(parts.All(recordField)), slices.Collect(parts.All(shardField))
	for i, r := range records {
		var e tfpb.BundleEntryProto
		if i > 0 && proto.Unmarshal(r.Get(2), &e) == nil && uint(e.GetShardId()) < uint(len(shards)) {
			e.Crc32C = entryChecksum(&e, shards[e.GetShardId()])
			records[i] = pack(r.Get(1), marshal(&e))
		}
	}
	folder = with(folder, prefix+".index", indexOf(encodeBlock(records)))
	for i, shard := range shards {
		folder[fmt.Sprintf("%s.data-%05d-of-%05d", prefix, i, len(shards))] = &fstest.MapFile{Data: shard}
	}
	return folder
}

func entryChecksum(e *tfpb.BundleEntryProto, shard []byte) uint32 {
	data := shard[min(uint(e.GetOffset()), uint(len(shard))):]
	data = data[:min(uint(e.GetSize()), uint(len(data)))]
	var fixed []byte
	if dtype, shape, err := wire.Layout(e.GetDtype(), e.GetShape()); err == nil && dtype == dense.String {
		var lengths []uint64
		lengths, data, _ = wire.StringLengths(data, dense.Count(shape))
		for _, n := range lengths {
			fixed = binary.LittleEndian.AppendUint32(fixed, uint32(n))
		}
	}
	return checksum(fixed, data)
}

// readCheckpoint reads each tensor alone, then its first row, and then everything as it is stored.
func readCheckpoint(ctx context.Context, folder fs.FS) error {
	r, err := bundle.Open(folder, prefix)
	if err != nil {
		return err
	}
	for _, key := range r.Keys() {
		requests := []bundle.Request{{Key: key}}
		if _, shape, _ := r.Stat(key); len(shape) > 0 && shape[0] > 0 {
			spec := strings.Trim(fmt.Sprint(shape), "[]") + " 0,1" + strings.Repeat(":-", len(shape)-1)
			requests = append(requests, bundle.Request{Key: key, Slice: op.Must(bundle.ParseSlice(spec))})
		}
		values, failure := r.Read(ctx, requests...)
		err = errors.Join(err, failure, fuzztest.Sound(values...))
	}
	_, failure := r.Items(ctx)
	return errors.Join(err, failure)
}

// restoreObjects returns the object graph of a model's checkpoint, and a reader that loads the model with another.
func restoreObjects(ctx context.Context, folder fstest.MapFS) (fuzztest.Reader, []byte) {
	r := op.Must(bundle.Open(folder, prefix))
	items := op.Must(r.Items(ctx))
	at := slices.IndexFunc(items, func(item bundle.Item) bool { return item.Key == bundle.ObjectGraphKey })
	return func(ctx context.Context, data []byte) error {
		items[at].Value = dense.Scalar(string(data))
		var shard bytes.Buffer
		index, err := bundle.Encode(ctx, &shard, items)
		if err != nil {
			return err
		}
		return runModel(ctx, with(with(folder, modeltest.Index, index), modeltest.Shard, shard.Bytes()))
	}, op.Must(r.ObjectGraph(ctx))
}

func FuzzCheckpoint(f *testing.F) {
	var t fuzztest.Target
	for _, path := range glob("testdata/checkpoints/*.index") {
		name, index := strings.TrimSuffix(filepath.Base(path), ".index"), contents(path)
		parts := unseal(index, files("testdata/checkpoints/"+name+".data-*")...)
		folder, block := seal(fstest.MapFS{}, parts), blockOf(index)
		readIndex := func(ctx context.Context, data []byte) error {
			return readCheckpoint(ctx, with(folder, prefix+".index", data))
		}
		t.Add(name+", the index", readIndex, index)
		t.Add(name+", the block", func(ctx context.Context, data []byte) error { return readIndex(ctx, indexOf(data)) },
			block, append(snappy.Encode(nil, block[:len(block)-1]), 1))
		t.Add(name+", the records", func(ctx context.Context, data []byte) error {
			return readCheckpoint(ctx, seal(fstest.MapFS{}, data))
		}, parts)
	}
	for _, name := range []string{"counter", "vocabulary", "session"} {
		folder := modeltest.Files(f, name)
		t.Add(name+", the records", func(ctx context.Context, data []byte) error {
			return runModel(ctx, seal(folder, data))
		}, unseal(folder[modeltest.Index].Data, folder[modeltest.Shard].Data))
	}
	for _, name := range []string{"counter", "dense"} {
		read, objects := restoreObjects(f.Context(), modeltest.Files(f, name))
		t.Add(name+", the object graph", read, objects)
	}
	t.AddText("the state file", func(_ context.Context, data []byte) error {
		_, err := checkpoint.Latest(fstest.MapFS{"checkpoint": {Data: data}})
		return err
	}, `model_checkpoint_path: "/a/b-2" all_model_checkpoint_paths: "b-1" last_preserved_timestamp: 1.5`)
	t.Fuzz(f, 200)
}
