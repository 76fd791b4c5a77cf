package cloudfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"
	"time"
)

var errChanged = errors.New("the object was replaced while it was open")

// file is an open object.
type file struct {
	*io.SectionReader
	blocks *blocks
}

func newFile(f *FS, name string, i *info) *file {
	b := &blocks{fs: f, name: name, info: i}
	return &file{io.NewSectionReader(b, 0, i.size), b}
}

func (f *file) Stat() (fs.FileInfo, error) { return f.blocks.info, nil }

func (f *file) Close() error {
	f.blocks.last.Store(nil)
	return nil
}

// blocks reads one revision of an object in ranges of the block size.
type blocks struct {
	fs   *FS
	name string
	info *info
	last atomic.Pointer[block] // so that short reads cost no request even without a cache
}

type block struct {
	start int64
	data  []byte
}

// ReadAt is only given ranges inside the object.
func (b *blocks) ReadAt(dst []byte, offset int64) (n int, err error) {
	for n < len(dst) {
		at := offset + int64(n)
		current, start := b.last.Load(), at-at%b.fs.options.BlockSize
		if current == nil || current.start != start {
			if current, err = b.fetch(start); err != nil {
				return n, pathError("read", b.name, err)
			}
			b.last.Store(current)
		}
		n += copy(dst[n:], current.data[at-start:])
	}
	return n, nil
}

func (b *blocks) fetch(start int64) (*block, error) {
	f, i := b.fs, b.info
	key := fmt.Sprintf("block %d %d %d %q %s", start, i.size, i.modified.UnixNano(), i.etag, b.name)
	return fetch(f, key, func(ctx context.Context) (*block, int64, error) {
		size := min(f.options.BlockSize, i.size-start)
		r, err := f.bucket.NewRangeReader(ctx, f.prefix+b.name, start, size, nil)
		if err != nil {
			return nil, 0, err
		}
		defer r.Close() //nolint:errcheck // only read
		// A later time means a newer object. An earlier one does not: Cloud Storage dates a change of metadata too.
		if r.Size() != i.size || r.ModTime().Truncate(time.Second).After(i.ModTime()) {
			f.cache.forget(statKey(b.name))
			return nil, 0, permanent{errChanged}
		}
		data := make([]byte, size)
		_, err = io.ReadFull(r, data)
		return &block{start, data}, size, err
	})
}
