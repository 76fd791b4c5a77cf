package cloudfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"gocloud.dev/blob"
	_ "gocloud.dev/blob/fileblob"
	"gocloud.dev/blob/memblob"

	"github.com/runnel-ml/runnel/checkpoint"
	"github.com/runnel-ml/runnel/internal/model/modeltest"
	"github.com/runnel-ml/runnel/savedmodel"
)

func put(t *testing.T, bucket *blob.Bucket, key, text string) {
	t.Helper()
	if err := bucket.WriteAll(t.Context(), key, []byte(text), nil); err != nil {
		t.Fatal(err)
	}
}

// watched is a bucket that calls before at each ranged read, which fails if that does.
type watched struct {
	*blob.Bucket
	before func() error
}

func (w watched) NewRangeReader(
	ctx context.Context, key string, offset, size int64, options *blob.ReaderOptions,
) (*blob.Reader, error) {
	if err := w.before(); err != nil {
		return nil, err
	}
	return w.Bucket.NewRangeReader(ctx, key, offset, size, options)
}

func watch(t *testing.T, options Options, before func() error) (*FS, *blob.Bucket) {
	bucket := memblob.OpenBucket(nil)
	files := New(t.Context(), bucket, "", options)
	files.bucket = watched{bucket, before}
	return files, bucket
}

func TestAChangeThatAListingShowsCanBeRead(t *testing.T) {
	files, bucket := watch(t, Options{MaxAge: time.Hour}, func() error { return nil })
	put(t, bucket, "d/a", "half")
	if text, err := fs.ReadFile(files, "d/a"); string(text) != "half" {
		t.Fatalf("got %q and %v", text, err)
	}
	put(t, bucket, "d/a", "the whole")
	if _, err := files.ReadDir("d"); err != nil {
		t.Fatal(err)
	}
	if text, err := fs.ReadFile(files, "d/a"); string(text) != "the whole" {
		t.Errorf("got %q and %v", text, err)
	}
}

func TestIsAFileSystem(t *testing.T) {
	bucket := memblob.OpenBucket(nil)
	for key, text := range map[string]string{
		"m/a": "0123456789", "m/empty": "", "m/d/e/f": "xyz", "m/d/": "", "m/d.txt": "1", "m/marked": "", "m/marked/x": "2",
		"m//odd": "3", "model": "beside the folder",
	} {
		put(t, bucket, key, text)
	}
	for _, age := range []time.Duration{0, time.Hour} {
		files := New(t.Context(), bucket, "/m/", Options{MaxAge: age, BlockSize: 3})
		if err := fstest.TestFS(files, "a", "empty", "d/e/f", "d.txt", "marked/x"); err != nil {
			t.Errorf("age %v: %v", age, err)
		}
		for name, want := range map[string]error{"odel": fs.ErrNotExist, "a/b": fs.ErrNotExist, "../model": fs.ErrInvalid} {
			_, openErr := files.Open(name)
			if _, listErr := files.ReadDir(name); !errors.Is(openErr, want) || !errors.Is(listErr, want) {
				t.Errorf("%s: got %v and %v, want %v", name, openErr, listErr, want)
			}
		}
	}
}

func TestListsEveryPage(t *testing.T) {
	bucket, want := memblob.OpenBucket(nil), 2*pageSize+1
	for i := range want {
		put(t, bucket, fmt.Sprint(i, "/x"), "")
	}
	if entries, err := New(t.Context(), bucket, "", Options{}).ReadDir("."); err != nil || len(entries) != want {
		t.Errorf("got %d entries and %v, want %d", len(entries), err, want)
	}
}

func TestLoadsModelsAndCheckpoints(t *testing.T) {
	files, err := Open(t.Context(), "file://localhost"+modeltest.Path(t, "models/dense"), Options{BlockSize: 1000})
	if err != nil {
		t.Fatal(err)
	}
	defer files.Close()
	if _, err := savedmodel.Load(t.Context(), files); err != nil {
		t.Error(err)
	}
	if _, err := checkpoint.Open(files, "variables/variables"); err != nil {
		t.Error(err)
	}
	if _, err := Open(t.Context(), "s3://b/m", Options{}); err == nil || !strings.Contains(err.Error(), `none for "s3"`) {
		t.Errorf("without a driver: %v", err)
	}
}

func TestCache(t *testing.T) {
	for name, c := range map[string]struct {
		options Options
		reads   string // file names, and "." for a pause of 40 seconds
		want    int
	}{
		"off":          {Options{}, "aaa", 3},
		"kept":         {Options{MaxAge: time.Minute}, "ab.ab", 2},
		"expired":      {Options{MaxAge: time.Minute}, "a.a.a", 2},
		"least recent": {Options{MaxAge: time.Minute, MaxBytes: 25000}, "abacab", 4},
		"too large":    {Options{MaxAge: time.Minute, MaxBytes: 5000}, "aa", 2},
		"blocks":       {Options{MaxAge: time.Minute, BlockSize: 4000}, "aa", 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			requests := 0
			files, bucket := watch(t, c.options, func() error { requests++; return nil })
			for _, key := range []string{"a", "b", "c"} {
				put(t, bucket, key, strings.Repeat(key, 10000))
			}
			for key := range strings.SplitSeq(c.reads, "") {
				if key == "." {
					time.Sleep(40 * time.Second)
				} else if data, err := fs.ReadFile(files, key); err != nil || string(data) != strings.Repeat(key, 10000) {
					t.Errorf("%s: reading %s gave %d bytes and %v", name, key, len(data), err)
				}
			}
			if requests != c.want {
				t.Errorf("%s: %d requests, want %d", name, requests, c.want)
			}
		})
	}
}

func TestComputesOnceAndForgetsFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCache(time.Hour, 1<<20)
		var calls atomic.Int32
		for round, want := range []error{io.ErrUnexpectedEOF, nil, nil} {
			var callers sync.WaitGroup
			for range 20 {
				callers.Go(func() {
					_, err := c.get("key", func() (any, int64, error) {
						calls.Add(1)
						time.Sleep(time.Second)
						return 1, 1, want
					})
					if !errors.Is(err, want) {
						t.Errorf("round %d: got %v, want %v", round, err, want)
					}
				})
			}
			callers.Wait()
		}
		if calls.Load() != 2 {
			t.Errorf("computed %d times, want 2", calls.Load())
		}
	})
}

func TestRetries(t *testing.T) {
	for _, c := range []struct {
		failure             error
		retries, wantTrials int
		ok                  bool
	}{
		{io.ErrUnexpectedEOF, 0, 4, true},
		{io.ErrUnexpectedEOF, 2, 3, false},
		{io.ErrUnexpectedEOF, -1, 1, false},
		{context.Canceled, 0, 1, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			trials := 0
			files, bucket := watch(t, Options{Retries: c.retries}, func() error {
				if trials++; trials <= 3 {
					return c.failure
				}
				return nil
			})
			put(t, bucket, "a", "text")
			_, err := fs.ReadFile(files, "a")
			if trials != c.wantTrials || (err == nil) != c.ok {
				t.Errorf("%+v: %d trials, and %v", c, trials, err)
			}
		})
	}
}

func TestNeverMixesRevisions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bucket := memblob.OpenBucket(nil)
		files := New(t.Context(), bucket, "", Options{MaxAge: time.Hour, BlockSize: 2})
		put(t, bucket, "a", "oooo")
		file, err := files.Open("a")
		if err == nil {
			_, err = file.Read(make([]byte, 2))
		}
		if err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second)
		put(t, bucket, "a", "nnnn")
		if rest, err := io.ReadAll(file); !errors.Is(err, errChanged) {
			t.Errorf("the open file gave %q and %v", rest, err)
		}
		if data, err := fs.ReadFile(files, "a"); string(data) != "nnnn" {
			t.Errorf("opening it again gave %q and %v", data, err)
		}
	})
}
