package models

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/sniff"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/model"
	"github.com/runnel-ml/runnel/internal/op/grant"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// Option changes what is loaded, or where.
type Option func(*options)

type options = model.Options

// WithSignatures loads only the named signatures, and the variables that they use. The others may lack kernels.
func WithSignatures(names ...string) Option {
	return func(o *options) { o.Signatures = slices.Compact(slices.Sorted(slices.Values(names))) }
}

// WithRuntime runs the model on rt, with its options, instead of on a default runtime of its own. The model's variables
// and functions still belong to the model alone.
func WithRuntime(rt *runnel.Runtime) Option {
	return func(o *options) { o.Runtime = (*eager.Runtime)(rt) }
}

// WithFiles grants the model's ops more files than its own, which they can always read and which come first.
func WithFiles(access runnel.FileAccess) Option {
	return func(o *options) { o.Files = grant.Access(access).Files() }
}

// Open is [Load] for a file or folder on the disk.
func Open(ctx context.Context, path string, opts ...Option) (*Model, error) {
	if path == "" {
		return nil, status.Invalidf("loading a model: the path is empty")
	}
	fsys, name := model.Locate(path)
	return load(ctx, fsys, name, path, opts)
}

// Load reads the model in the named file or folder of fsys, which is "." for its root, and readies it to run. A format
// that is not supported or not imported, a damaged file or a missing op is reported now, not by a later call. Nothing
// uses ctx afterwards.
func Load(ctx context.Context, fsys fs.FS, name string, opts ...Option) (*Model, error) {
	where := grant.DirFSPath(fsys)
	if name != "." {
		where = filepath.Join(where, name)
	}
	return load(ctx, fsys, name, cmp.Or(where, "a model"), opts)
}

// load is Load, with where as the name of the model in errors.
func load(ctx context.Context, fsys fs.FS, name, where string, opts []Option) (*Model, error) {
	if ctx == nil {
		return nil, status.Nil("context")
	}
	if fsys == nil {
		return nil, status.Invalidf("loading a model: the file system is nil")
	}
	var o options
	if err := cmp.Or(sniff.Name(fsys, name), status.Apply(&o, opts)); err != nil {
		return nil, err
	}
	if o.Runtime == nil {
		o.Runtime = (*eager.Runtime)(runnel.New())
	}
	loaded, err := model.Load(ctx, fsys, name, &o)
	if err != nil {
		return nil, fmt.Errorf("loading %s: %w", where, err)
	}
	return newModel(loaded), nil
}
