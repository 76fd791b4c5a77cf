//go:build linux || darwin

// Package libtf lets a runtime fall back to a real TensorFlow library for the ops that have no native kernel.
//
//	tf, err := libtf.Open("/usr/local/lib/libtensorflow.so.2")
//	rt := runnel.New(tf.Fallback())
//	model, err := savedmodel.Load(ctx, os.DirFS("model"), savedmodel.WithRuntime(rt))
//
// It needs no cgo, but a program that imports it needs the system's dynamic loader. The ops that TensorFlow runs can
// reach any file and the network, so use it only for models that you trust. See docs/guides/fallback.md.
package libtf

import (
	"slices"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/backend/fallback"
	"github.com/runnel-ml/runnel/internal/backend/tfclient"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// Library is a loaded libtensorflow, with named resources of its own. It is safe for concurrent use, and lasts until
// the process ends.
type Library struct {
	client  *tfclient.Library
	handler *fallback.Handler
}

// Open loads TensorFlow 2.19 or later from a path, or by a name that the system's loader finds.
func Open(path string) (*Library, error) {
	client, err := tfclient.Open(path)
	if err != nil {
		return nil, err
	}
	return &Library{client, fallback.New("libtensorflow", backend{client})}, nil
}

// Version returns the library's version, such as 2.19.1.
func (l *Library) Version() string { return l.client.Version() }

// Fallback returns the option by which a runtime runs in the library the ops that have no native kernel, and also the
// named ones. The op log gives "libtensorflow" as their handler.
func (l *Library) Fallback(prefer ...string) runnel.Option {
	prefer = slices.Clone(prefer)
	return func(c *eager.Config) { l.handler.Install(c, prefer) }
}

// FallbackForAll is Fallback with every op preferred, except control flow and the native ops of variables, tables and
// lists. It is for comparing results.
func (l *Library) FallbackForAll() runnel.Option { return l.handler.InstallForAll }

// LoadOps loads a library of custom ops that was built for this TensorFlow. From then on any graph in the process may
// name them, and a runtime with this fallback runs them.
func (l *Library) LoadOps(path string) error {
	signatures, err := l.client.LoadOps(path)
	if err != nil {
		return err
	}
	lacking := func(*op.Node) (op.Kernel, error) {
		return nil, status.Errorf(status.NotFound, "the op is from %s, and runs only with the fallback", path)
	}
	for _, sig := range signatures {
		// Another goroutine may have been first.
		if err := op.Register(sig.Name, op.Def{Signature: sig, Kernel: lacking}); op.Lookup(sig.Name) == nil {
			return err
		}
	}
	return nil
}
