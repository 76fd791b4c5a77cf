//go:build cloud || s3 || gs || azblob

package main

import (
	"context"
	"io/fs"
	"time"

	"github.com/runnel-ml/runnel/cloudfs"
)

func init() {
	openBucket = func(ctx context.Context, url string) (fs.FS, error) {
		return cloudfs.Open(ctx, url, cloudfs.Options{MaxAge: time.Second})
	}
}
