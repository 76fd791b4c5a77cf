// Package bundle reads and writes TensorFlow's checkpoint format, the tensor bundle.
//
// The checkpoint PREFIX is an index, PREFIX.index, that gives each key's dtype, shape, place and checksum, and shards,
// PREFIX.data-00000-of-00001 and so on, that hold the bytes. A tensor may be stored whole or as several slices.
package bundle

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/sniff"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
)

// ObjectGraphKey is the key of the TrackableObjectGraph in a checkpoint that has one.
const ObjectGraphKey = "_CHECKPOINTABLE_OBJECT_GRAPH"

const formatVersion = 1

// Reader reads one checkpoint. It holds no file open between calls, and is safe for concurrent use.
type Reader struct {
	files     fs.FS
	prefix    string
	indexCRC  uint32
	shards    int
	bigEndian bool
	entries   map[string]*entry
	parts     map[string]*entry // the slices, by their keys in the index
}

// entry is a tensor, or one slice of a tensor, in the index.
type entry struct {
	name         string // the tensor's key, also for a slice
	dtype        dense.DType
	shape        []int
	shard        int
	offset, size int64
	crc          uint32
	parts        []*entry // of a tensor that is stored as slices, and so has no bytes of its own
	slice        *Slice   // what a part covers
	unreadable   error    // why a tensor that is listed cannot be read
}

// Open reads the index of the checkpoint with the given prefix.
func Open(files fs.FS, prefix string) (*Reader, error) {
	name := prefix + ".index"
	index, err := fs.ReadFile(files, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, missing(name)
	} else if err != nil {
		return nil, err
	}
	if err := sniff.Stub(name, index); err != nil {
		return nil, err
	}
	r := &Reader{files: files, prefix: prefix, indexCRC: checksum(0, index)}
	if err := r.parse(index); err != nil {
		return nil, damaged(name, "%w", err)
	}
	return r, nil
}

func missing(file string) error {
	return status.Errorf(status.NotFound, "%s is missing (%w): copy the index and every data file of the checkpoint",
		file, fs.ErrNotExist)
}

func damaged(file, format string, args ...any) error {
	return status.Errorf(status.DataLoss, "%s is damaged: %w; copy or save it again", file, fmt.Errorf(format, args...))
}

func (r *Reader) parse(index []byte) error {
	records, err := readTable(index)
	if err != nil {
		return err
	}
	var header tfpb.BundleHeaderProto
	if len(records) == 0 || records[0].key != "" || tfpb.Unmarshal(records[0].value, &header) != nil {
		return errors.New("it has no header")
	}
	if v := header.GetVersion().GetMinConsumer(); v > formatVersion {
		return fmt.Errorf("it needs a reader of format version %d", v)
	}
	r.shards, r.bigEndian = int(header.GetNumShards()), header.GetEndianness() == tfpb.BundleHeaderProto_BIG
	r.entries, r.parts = make(map[string]*entry, len(records)), map[string]*entry{}
	for _, record := range records[1:] { // the keys of slices start with a zero, so they come before their tensors
		table := r.entries
		if strings.HasPrefix(record.key, "\x00") {
			table = r.parts
		}
		if table[record.key], err = r.parseEntry(record); err != nil {
			return fmt.Errorf("tensor %q: %w", record.key, err)
		}
	}
	return nil
}

func (r *Reader) parseEntry(record record) (*entry, error) {
	var p tfpb.BundleEntryProto
	if err := tfpb.Unmarshal(record.value, &p); err != nil {
		return nil, err
	}
	e := &entry{name: record.key, shard: int(p.GetShardId()), offset: p.GetOffset(), size: p.GetSize(), crc: p.GetCrc32C()}
	e.dtype, e.shape, e.unreadable = wire.Layout(p.GetDtype(), p.GetShape())
	if e.unreadable == nil && e.dtype != dense.String && e.dtype.IsBoxed() {
		e.unreadable = status.Errorf(status.Unimplemented, "a stored tensor of dtype %s cannot be read", e.dtype)
	}
	switch {
	case e.unreadable != nil:
		return e, nil
	case len(p.GetSlices()) > 0:
		return e, r.findParts(e, p.GetSlices())
	case e.shard < 0 || e.shard >= r.shards || e.offset < 0 || e.size < 0:
		return nil, fmt.Errorf("it lies at byte %d of shard %d of %d", e.offset, e.shard, r.shards)
	case e.dtype != dense.String && e.size != int64(dense.Count(e.shape)*e.dtype.Size()):
		return nil, fmt.Errorf("%d bytes cannot hold %s%s", e.size, e.dtype, dense.FormatShape(e.shape))
	}
	return e, nil
}

func (r *Reader) findParts(e *entry, protos []*tfpb.TensorSliceProto) error {
	for _, p := range protos {
		s := sliceFromProto(e.shape, p)
		part := r.parts[s.key(e.name)]
		if !s.valid() || part == nil || part.parts != nil || part.slice != nil || part.dtype != e.dtype ||
			!slices.Equal(part.shape, s.Shape()) {
			return fmt.Errorf("its slice %v is missing or does not fit", s.extents)
		}
		part.name, part.slice = e.name, s
		e.parts = append(e.parts, part)
	}
	return checkDisjoint(xslices.Map(e.parts, func(part *entry) *Slice { return part.slice }))
}

// Keys returns the key of every tensor, sorted.
func (r *Reader) Keys() []string { return slices.Sorted(maps.Keys(r.entries)) }

// Stat returns a tensor's dtype and shape, without reading it.
func (r *Reader) Stat(key string) (dtype dense.DType, shape []int, ok bool) {
	if e := r.entries[key]; e != nil {
		return e.dtype, e.shape, true
	}
	return 0, nil, false
}

// ObjectGraph returns the encoded TrackableObjectGraph, or nothing if the checkpoint has only names.
func (r *Reader) ObjectGraph(ctx context.Context) ([]byte, error) {
	if dtype, shape, ok := r.Stat(ObjectGraphKey); !ok || dtype != dense.String || dense.Count(shape) != 1 {
		return nil, nil
	}
	values, err := r.Read(ctx, Request{Key: ObjectGraphKey})
	if err != nil {
		return nil, err
	}
	return []byte(dense.Data[string](values[0])[0]), nil
}

// Request asks for a tensor, or if Slice is set for a part of it, which need not be cut as the stored slices are.
type Request struct {
	Key   string
	Slice *Slice
}

// Read returns the requested tensors. It reads each shard once, a large one on several threads, and checks every checksum.
func (r *Reader) Read(ctx context.Context, requests ...Request) ([]dense.Tensor, error) {
	return r.read(ctx, requests, false)
}

// ReadAndVerify is Read, but in the same pass it checks all the other tensors too, without keeping them.
func (r *Reader) ReadAndVerify(ctx context.Context, requests ...Request) ([]dense.Tensor, error) {
	return r.read(ctx, requests, true)
}

func (r *Reader) read(ctx context.Context, requests []Request, verify bool) ([]dense.Tensor, error) {
	keep := make(map[*entry]bool, len(requests))
	for _, e := range r.entries {
		if verify && e.unreadable == nil {
			for _, part := range e.stored() {
				keep[part] = false
			}
		}
	}
	needs := make([][]*entry, len(requests))
	for i, request := range requests {
		var err error
		if needs[i], err = r.locate(request); err != nil {
			return nil, err
		}
		for _, part := range needs[i] {
			keep[part] = true
		}
	}
	values, err := r.scan(ctx, keep)
	for tries := 1; tries < maxTries && errors.Is(err, fs.ErrNotExist) && !r.replaced(); tries++ {
		values, err = r.scan(ctx, keep) // saves of equal values take a data file away and bring it back
	}
	if err != nil && ctx.Err() == nil && r.replaced() {
		err = status.Errorf(status.Aborted, "the checkpoint %s was saved anew after it was opened: open it again", r.prefix)
	}
	if err != nil {
		return nil, err
	}
	tensors := make([]dense.Tensor, len(requests))
	for i, request := range requests {
		tensors[i] = assemble(r.entries[request.Key], request.Slice, needs[i], values)
	}
	for _, t := range values {
		(*dense.Pool)(nil).Release(t)
	}
	return tensors, nil
}

const maxTries = 3

// replaced reports whether the prefix now names another checkpoint, whose data fail this one's checksums.
func (r *Reader) replaced() bool {
	index, err := fs.ReadFile(r.files, r.prefix+".index")
	return err == nil && checksum(0, index) != r.indexCRC
}

// stored returns the entries that hold a tensor's bytes.
func (e *entry) stored() []*entry {
	if e.parts != nil {
		return e.parts
	}
	return []*entry{e}
}

// locate returns the entries whose bytes a request needs.
func (r *Reader) locate(request Request) ([]*entry, error) {
	e, want := r.entries[request.Key], request.Slice
	switch {
	case e == nil:
		return nil, status.Errorf(status.NotFound, "%s.index has no tensor %q", r.prefix, request.Key)
	case e.unreadable != nil:
		return nil, fmt.Errorf("%s.index: tensor %q: %w", r.prefix, e.name, e.unreadable)
	case want != nil && !slices.Equal(want.full, e.shape):
		return nil, status.Invalidf("%s.index: tensor %q has shape %s, not %s", r.prefix, e.name,
			dense.FormatShape(e.shape), dense.FormatShape(want.full))
	case e.parts == nil:
		return e.stored(), nil
	case want == nil:
		want = all(e.shape)
	}
	if part := r.parts[want.key(e.name)]; part != nil && part.slice != nil {
		return []*entry{part}, nil // a partitioned variable asks for each slice as it was stored
	}
	var parts []*entry
	lacking := dense.Count(want.Shape())
	for _, part := range e.parts {
		if common := want.overlap(part.slice); common != nil {
			parts = append(parts, part)
			lacking -= dense.Count(common.Shape())
		}
	}
	if lacking > 0 {
		return nil, status.Invalidf("%s.index: the slices of tensor %q leave out %d elements", r.prefix, e.name, lacking)
	}
	return parts, nil
}

// assemble returns the wanted slice of e, or all of it, given the values of the parts that cover it.
func assemble(e *entry, want *Slice, parts []*entry, values map[*entry]dense.Tensor) dense.Tensor {
	if want == nil {
		want = all(e.shape)
	}
	if len(parts) == 1 && slices.Equal(parts[0].shape, want.Shape()) {
		return values[parts[0]].Retain() // two requests may share it
	}
	t := dense.New(e.dtype, want.Shape()...)
	for _, part := range parts {
		have := part.slice
		if have == nil {
			have = all(e.shape)
		}
		if common := want.overlap(have); common != nil {
			common.rows(want, have, func(to, from, n int) { dense.Copy(t, to, values[part], from, n) })
		}
	}
	return t
}
