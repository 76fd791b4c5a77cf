package savedmodel

import (
	"context"
	"io/fs"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/model"
	"github.com/runnel-ml/runnel/models"
)

// Model is a loaded model, as of any other format.
type Model = models.Model

// Signature is one of a model's entry points.
type Signature = models.Signature

// Port is one of a signature's inputs or outputs.
type Port = models.Port

// Option changes what Load loads, or where.
type Option = models.Option

// A program that does not import models can inline Signature.Run, which keeps its map off the heap, only if this package
// has inlined it too.
var _ = func(s *Signature) { _, _ = s.Run(context.Background(), nil) }

// DefaultSignature is the name that TensorFlow gives to a model's main signature.
const DefaultSignature = models.DefaultSignature

// WithTags picks the meta graph that has exactly these tags. Most models have only one, and need no tags. Among
// several, the default is the one tagged only "serve", or else the only one tagged "serve" but not "gpu" or "tpu".
func WithTags(tags ...string) Option {
	return func(o *model.Options) { o.Tags = append([]string{}, tags...) }
}

// WithSignatures is [models.WithSignatures]: it loads only the named signatures.
func WithSignatures(names ...string) Option { return models.WithSignatures(names...) }

// WithRuntime is [models.WithRuntime]: it runs the model on rt.
func WithRuntime(rt *runnel.Runtime) Option { return models.WithRuntime(rt) }

// WithFiles is [models.WithFiles]: it grants the model's ops more files than its own.
func WithFiles(access runnel.FileAccess) Option { return models.WithFiles(access) }

// Load reads the SavedModel at the root of fsys, restores its variables and runs its init op. It checks every
// signature and the whole checkpoint. Afterwards only [Save] and ops that read assets use fsys, and nothing uses ctx.
//
// The model is that of one save, even if the folder is replaced meanwhile or later. No link leads out of the folder,
// except into the store of a cache whose files are all links.
func Load(ctx context.Context, fsys fs.FS, opts ...Option) (*Model, error) {
	return models.Load(ctx, fsys, ".", opts...)
}
