package bundle

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/sniff"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/format/wire"
)

// chunkSize is how much is read at a time, so that the checksum finds it in the cache and cancellation is prompt.
const chunkSize = 128 << 10

func shardName(prefix string, shard, shards int) string {
	return fmt.Sprintf("%s.data-%05d-of-%05d", prefix, shard, shards)
}

// scan checks the bytes of every entry in keep, and returns the values of those that map to true.
func (r *Reader) scan(ctx context.Context, keep map[*entry]bool) (map[*entry]dense.Tensor, error) {
	order := slices.SortedFunc(maps.Keys(keep), func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.shard, b.shard), cmp.Compare(a.offset, b.offset), cmp.Compare(a.size, b.size))
	})
	values := make(map[*entry]dense.Tensor, len(order))
	for len(order) > 0 {
		n := 1
		for n < len(order) && order[n].shard == order[0].shard {
			n++
		}
		s := shard{ctx: ctx, name: shardName(r.prefix, order[0].shard, r.shards), bigEndian: r.bigEndian}
		if err := s.scan(r.files, order[:n], keep, values); err != nil {
			return nil, cmp.Or(sniff.Stub(s.name, sniff.Head(r.files, s.name)), err)
		}
		order = order[n:]
	}
	return values, nil
}

// shard is one pass over a data file, which needs no seeking, so that a file in a zip archive will do.
type shard struct {
	ctx       context.Context
	name      string
	bigEndian bool
	file      io.Reader
	position  int64
	scratch   []byte
}

func (s *shard) scan(files fs.FS, order []*entry, keep map[*entry]bool, values map[*entry]dense.Tensor) error {
	file, err := files.Open(s.name)
	if errors.Is(err, fs.ErrNotExist) {
		return missing(s.name)
	} else if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // only read
	info, err := file.Stat()
	if err != nil {
		return err
	}
	for _, e := range order {
		if e.size > info.Size()-e.offset { // which also bounds what is allocated for e
			return damaged(s.name, "it is cut short at %d bytes, and tensor %q takes %d from byte %d",
				info.Size(), e.name, e.size, e.offset)
		}
	}
	at, shareable := file.(io.ReaderAt)
	runs := [][]*entry{order}
	if shareable {
		runs = divide(order)
	}
	var mu sync.Mutex
	errs := make([]error, len(runs))
	team.Never.For(len(runs), 1, func(i, _ int) {
		pass := *s
		if pass.file = file; len(runs) > 1 {
			pass.file = io.NewSectionReader(at, 0, info.Size())
		}
		for _, e := range runs[i] {
			var t dense.Tensor
			if t, errs[i] = pass.read(e, keep[e]); errs[i] != nil {
				return
			} else if keep[e] {
				mu.Lock()
				values[e] = t
				mu.Unlock()
			}
		}
	})
	return cmp.Or(errs...)
}

// runBytes is the least that repays a thread of its own, given that a load compiles its graphs meanwhile.
const runBytes = 32 << 20

// divide cuts entries into runs that can be read side by side. Those that overlap stay together, and are refused there.
func divide(order []*entry) (runs [][]*entry) {
	var first int
	var end int64
	for i, e := range order {
		if e.offset >= end && end-order[first].offset >= runBytes {
			runs, first = append(runs, order[first:i]), i
		}
		end = max(end, e.offset+e.size)
	}
	return append(runs, order[first:])
}

func (s *shard) read(e *entry, keep bool) (t dense.Tensor, err error) {
	if e.size > 0 {
		if err := s.advance(e); err != nil {
			return t, err
		}
	}
	if keep {
		if _, err := dense.Admit(e.dtype, e.shape); err != nil {
			return t, fmt.Errorf("tensor %q: %w", e.name, err)
		}
	}
	var crc uint32
	switch {
	case e.dtype == dense.String:
		packed := make([]byte, e.size)
		if _, err = s.fill(packed, 0); err == nil {
			t, crc = unpackStrings(packed, e.shape, s.bigEndian)
		}
	case keep:
		t = (*dense.Pool)(nil).New(e.dtype, e.shape)
		crc, err = s.fill(t.Bytes(), 0)
		wire.Normalize(t, s.bigEndian)
	default:
		crc, err = s.discard(e.size)
	}
	if err == nil && (mask(crc) != e.crc || e.dtype == dense.String && !t.Valid()) {
		err = damaged(s.name, "the checksum of tensor %q is not the one in the index", e.name)
	}
	return t, err
}

// advance moves to the first byte of e.
func (s *shard) advance(e *entry) (err error) {
	if e.offset < s.position {
		return damaged(s.name, "the index puts tensor %q inside another", e.name)
	}
	if seeker, ok := s.file.(io.Seeker); ok && e.offset > s.position {
		s.position, err = seeker.Seek(e.offset, io.SeekStart)
	} else {
		_, err = s.discard(e.offset - s.position)
	}
	return err
}

// fill reads len(dst) bytes, and continues a checksum over them.
func (s *shard) fill(dst []byte, crc uint32) (uint32, error) {
	for chunk := range slices.Chunk(dst, chunkSize) {
		if err := s.ctx.Err(); err != nil {
			return 0, err
		}
		if _, err := io.ReadFull(s.file, chunk); err != nil {
			return 0, fmt.Errorf("reading %s: %w", s.name, err)
		}
		crc = checksum(crc, chunk)
	}
	s.position += int64(len(dst))
	return crc, nil
}

// discard reads n bytes and returns only their checksum.
func (s *shard) discard(n int64) (crc uint32, err error) {
	for ; n > 0 && err == nil; n -= chunkSize {
		if s.scratch == nil {
			s.scratch = make([]byte, chunkSize)
		}
		crc, err = s.fill(s.scratch[:min(n, chunkSize)], crc)
	}
	return crc, err
}

// A string tensor is stored as its lengths in varints, a checksum of the lengths, and the strings. Both that checksum
// and the entry's cover the lengths as fixed-width numbers.

// unpackStrings returns the tensor, which is not Valid if packed is malformed, and the entry's checksum.
func unpackStrings(packed []byte, shape []int, bigEndian bool) (dense.Tensor, uint32) {
	lengths, rest, ok := wire.StringLengths(packed, dense.Count(shape))
	if ok && len(lengths) == 0 && len(rest) == 0 {
		return dense.New(dense.String, shape...), 0
	}
	if !ok || len(rest) < 4 {
		return dense.Tensor{}, 0
	}
	t, ok := wire.Strings(rest[4:], lengths, shape)
	if !ok {
		return dense.Tensor{}, 0
	}
	var order binary.AppendByteOrder = binary.LittleEndian
	if bigEndian {
		order = binary.BigEndian
	}
	return t, checksum(lengthsChecksum(dense.Data[string](t), order), rest)
}

// packStrings is the inverse of unpackStrings.
func packStrings(values []string) (packed []byte, crc uint32) {
	for _, s := range values {
		packed = binary.AppendUvarint(packed, uint64(len(s)))
	}
	start, crc := len(packed), lengthsChecksum(values, binary.LittleEndian)
	packed = binary.LittleEndian.AppendUint32(packed, mask(crc))
	for _, s := range values {
		packed = append(packed, s...)
	}
	return packed, checksum(crc, packed[start:])
}

func lengthsChecksum(values []string, order binary.AppendByteOrder) uint32 {
	fixed := make([]byte, 0, 4*len(values))
	for _, s := range values {
		if n := uint64(len(s)); n > math.MaxUint32 {
			fixed = order.AppendUint64(fixed, n)
		} else {
			fixed = order.AppendUint32(fixed, uint32(n))
		}
	}
	return checksum(0, fixed)
}
