// Package cloudfs reads a folder in a bucket as an [io/fs.FS], for models and checkpoints.
//
//	import _ "gocloud.dev/blob/s3blob" // or gcsblob for gs://, azureblob for azblob://
//
//	files, err := cloudfs.Open(ctx, "s3://models/ranker/3?region=eu-west-1", cloudfs.Options{MaxAge: time.Minute})
//	model, err := savedmodel.Load(ctx, files)
//
// The package links no cloud SDK by itself: a program imports the drivers that it needs. They find credentials as
// their SDK does, and define the URL's query parameters; see https://gocloud.dev/howto/blob/.
package cloudfs

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/url"
	"strings"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"github.com/runnel-ml/runnel/internal/base/status"
)

// Options configure an [FS].
type Options struct {
	// MaxAge is how long metadata, listings and blocks are kept, and so how stale they may be. Zero turns the cache off.
	MaxAge time.Duration

	MaxBytes  int64         // in the cache, which drops what was used least recently: 64 MiB if zero
	BlockSize int64         // of one ranged read: 8 MiB if zero
	Retries   int           // of a request that fails for a reason that may pass: 4 if zero, and none if negative
	Backoff   time.Duration // before the first retry, and doubled for each one after: 200 ms if zero
	Timeout   time.Duration // of one attempt: two minutes if zero
}

// FS is the objects under a prefix of a bucket, with slashes as the separators of folders. Its root always exists. It
// is safe for concurrent use, and its files implement [io.Seeker] and [io.ReaderAt].
type FS struct {
	ctx     context.Context
	bucket  store
	prefix  string // empty, or ends in a slash
	options Options
	cache   *cache
}

// store is the part of a [blob.Bucket] that an FS uses.
type store interface {
	Attributes(ctx context.Context, key string) (*blob.Attributes, error)
	ListPage(ctx context.Context, token []byte, size int, options *blob.ListOptions) ([]*blob.ListObject, []byte, error)
	NewRangeReader(ctx context.Context, key string, offset, size int64, options *blob.ReaderOptions) (*blob.Reader, error)
	Close() error
}

// Open returns the files under a URL such as gs://bucket/folder. It makes no request. Once ctx ends, requests fail.
func Open(ctx context.Context, address string, options Options) (*FS, error) {
	if ctx == nil {
		return nil, status.Nil("context")
	}
	u, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	if mux := blob.DefaultURLMux(); !mux.ValidBucketScheme(u.Scheme) {
		return nil, fmt.Errorf("%s: this program has the gocloud.dev/blob drivers %q, and none for %q",
			address, mux.BucketSchemes(), u.Scheme)
	}
	prefix := ""
	if u.Scheme != "file" { // whose path is the bucket
		prefix, u.Path, u.RawPath = u.Path, "", ""
	}
	bucket, err := blob.DefaultURLMux().OpenBucketURL(ctx, u)
	if err != nil {
		return nil, err
	}
	return New(ctx, bucket, prefix, options), nil
}

// New is [Open] for a folder of a bucket that is open already. The folder may be empty, for the whole bucket.
func New(ctx context.Context, bucket *blob.Bucket, folder string, options Options) *FS {
	if folder = strings.Trim(folder, "/"); folder != "" {
		folder += "/"
	}
	o := &options
	o.MaxBytes, o.BlockSize = cmp.Or(max(o.MaxBytes, 0), 64<<20), cmp.Or(max(o.BlockSize, 0), 8<<20)
	o.Backoff, o.Timeout = cmp.Or(max(o.Backoff, 0), 200*time.Millisecond), cmp.Or(max(o.Timeout, 0), 2*time.Minute)
	o.Retries = cmp.Or(o.Retries, 4)
	return &FS{ctx: ctx, bucket: bucket, prefix: folder, options: options, cache: newCache(o.MaxAge, o.MaxBytes)}
}

// Close closes the bucket.
func (f *FS) Close() error {
	if f.bucket == nil {
		return status.Nil("bucket")
	}
	return f.bucket.Close()
}

// fetch returns the cached value for key, or else makes the request, with retries. A request also gives the size of
// its result.
func fetch[T any](f *FS, key string, request func(context.Context) (T, int64, error)) (T, error) {
	if f.ctx == nil || f.bucket == nil {
		return *new(T), status.Nil("context or bucket")
	}
	value, err := f.cache.get(key, func() (value any, size int64, err error) {
		const longestWait = 30 * time.Second
		for attempt, wait := 0, f.options.Backoff; ; attempt, wait = attempt+1, min(2*wait, longestWait) {
			ctx, cancel := context.WithTimeout(f.ctx, f.options.Timeout)
			value, size, err = request(ctx)
			cancel()
			if err == nil || attempt >= f.options.Retries || !mayPass(err) {
				return value, size, err
			}
			select {
			case <-f.ctx.Done():
				return nil, 0, f.ctx.Err()
			case <-time.After(wait/2 + rand.N(wait)):
			}
		}
	})
	result, _ := value.(T) // nil after a failure
	return result, err
}

// permanent marks a failure of this package's own that a retry cannot mend.
type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

func mayPass(err error) bool {
	if _, ok := err.(permanent); ok { //nolint:errorlint // never wrapped before this
		return false
	}
	switch gcerrors.Code(err) {
	case gcerrors.Unknown, gcerrors.Internal, gcerrors.ResourceExhausted, gcerrors.DeadlineExceeded:
		return true
	}
	return false
}

// pathError words a failure as package fs does.
func pathError(op, name string, err error) error {
	switch gcerrors.Code(err) {
	case gcerrors.NotFound:
		err = fmt.Errorf("%w (%w)", fs.ErrNotExist, err)
	case gcerrors.PermissionDenied:
		err = fmt.Errorf("%w (%w)", fs.ErrPermission, err)
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}
