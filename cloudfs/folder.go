package cloudfs

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"
)

// pageSize is the most entries that every service gives at once.
const pageSize = 1000

// info describes an object, or a folder: a prefix that some keys have.
type info struct {
	name     string
	folder   bool
	size     int64
	modified time.Time
	etag     string
}

func (i *info) Name() string { return i.name }
func (i *info) Size() int64  { return i.size }
func (i *info) IsDir() bool  { return i.folder }
func (i *info) Sys() any     { return nil }

// ModTime is in whole seconds, on which a service's listings and its reads agree.
func (i *info) ModTime() time.Time { return i.modified.Truncate(time.Second) }

func (i *info) Mode() fs.FileMode {
	if i.folder {
		return fs.ModeDir | 0o555
	}
	return 0o444
}

// Open opens a file or a folder.
func (f *FS) Open(name string) (fs.File, error) {
	i, err := f.stat(name)
	switch {
	case err != nil:
		return nil, pathError("open", name, err)
	case i.folder:
		return &folder{fs: f, name: name, info: i}, nil
	}
	return newFile(f, name, i), nil
}

// Stat describes a file or a folder.
func (f *FS) Stat(name string) (fs.FileInfo, error) {
	i, err := f.stat(name)
	if err != nil {
		return nil, pathError("stat", name, err)
	}
	return i, nil
}

func statKey(name string) string { return "stat " + name }

func (f *FS) stat(name string) (*info, error) {
	switch {
	case !fs.ValidPath(name):
		return nil, fs.ErrInvalid
	case name == ".":
		return &info{name: name, folder: true}, nil
	}
	return fetch(f, statKey(name), func(ctx context.Context) (*info, int64, error) {
		a, err := f.bucket.Attributes(ctx, f.prefix+name)
		if err != nil && gcerrors.Code(err) != gcerrors.NotFound {
			return nil, 0, err
		}
		if err != nil || a.Size == 0 { // some tools mark a folder with an empty object
			below, _, err := f.bucket.ListPage(ctx, blob.FirstPageToken, 1, &blob.ListOptions{Prefix: f.prefix + name + "/"})
			if err != nil || len(below) > 0 {
				return &info{name: path.Base(name), folder: true}, 0, err
			}
		}
		if err != nil {
			return nil, 0, permanent{fs.ErrNotExist}
		}
		return &info{name: path.Base(name), size: a.Size, modified: a.ModTime, etag: a.ETag}, 0, nil
	})
}

// ReadDir lists a folder, sorted by name. It leaves out keys that are not valid paths.
func (f *FS) ReadDir(name string) ([]fs.DirEntry, error) {
	if !fs.ValidPath(name) {
		return nil, pathError("readdir", name, fs.ErrInvalid)
	}
	entries, err := fetch(f, "list "+name, func(ctx context.Context) ([]fs.DirEntry, int64, error) {
		return f.list(ctx, name)
	})
	if err != nil {
		return nil, pathError("readdir", name, err)
	}
	return slices.Clone(entries), nil
}

func (f *FS) list(ctx context.Context, name string) (entries []fs.DirEntry, size int64, err error) {
	options := &blob.ListOptions{Prefix: f.prefix, Delimiter: "/"}
	if name != "." {
		options.Prefix += name + "/"
	}
	found, exists := map[string]*info{}, name == "."
	for token := blob.FirstPageToken; len(token) > 0; {
		var page []*blob.ListObject
		if page, token, err = f.bucket.ListPage(ctx, token, pageSize, options); err != nil {
			return nil, 0, err
		}
		for _, o := range page {
			child := strings.TrimSuffix(strings.TrimPrefix(o.Key, options.Prefix), "/")
			if exists = true; fs.ValidPath(child) && child != "." && (found[child] == nil || o.IsDir) {
				found[child] = &info{name: child, folder: o.IsDir, size: o.Size, modified: o.ModTime}
			}
		}
	}
	if !exists {
		return nil, 0, permanent{fs.ErrNotExist}
	}
	for _, child := range slices.Sorted(maps.Keys(found)) {
		f.outdate(path.Join(name, child), found[child])
		entries, size = append(entries, fs.FileInfoToDirEntry(found[child])), size+int64(len(child))+entryOverhead
	}
	return entries, size, nil
}

// outdate drops what is cached of an object if a listing disagrees, so that whoever sees a change can read it.
func (f *FS) outdate(name string, listed *info) {
	cached, _ := f.cache.lookUp(statKey(name))
	if i, ok := cached.(*info); ok && (i.size != listed.size || !i.ModTime().Equal(listed.ModTime())) {
		f.cache.forget(statKey(name))
	}
}

// folder is an open folder.
type folder struct {
	fs     *FS
	name   string
	info   *info
	listed bool
	rest   []fs.DirEntry
}

func (d *folder) Stat() (fs.FileInfo, error) { return d.info, nil }
func (d *folder) Close() error               { return nil }

func (d *folder) Read([]byte) (int, error) {
	return 0, pathError("read", d.name, errors.New("it is a folder"))
}

func (d *folder) ReadDir(n int) (entries []fs.DirEntry, err error) {
	if !d.listed {
		if d.rest, err = d.fs.ReadDir(d.name); err != nil {
			return nil, err
		}
		d.listed = true
	}
	if n > 0 && len(d.rest) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(d.rest) {
		n = len(d.rest)
	}
	entries, d.rest = d.rest[:n:n], d.rest[n:]
	return entries, nil
}
