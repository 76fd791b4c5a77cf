package session

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/model/saved"
	"github.com/runnel-ml/runnel/internal/model/saved/savedfs"
	"github.com/runnel-ml/runnel/internal/op/grant"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// LoadSavedModel returns a session of the SavedModel at the root of fsys, with every variable restored and the init op
// run, and the binary MetaGraphDef whose signatures name its tensors. Nil tags pick a meta graph as package savedmodel
// does. Ops may read the model's files, and any other name goes to what the options grant.
func LoadSavedModel(ctx context.Context, fsys fs.FS, tags []string, options ...Option) (*Session, []byte, error) {
	if fsys == nil {
		return nil, nil, status.Invalidf("loading a model: the file system is nil")
	}
	if ctx == nil {
		return nil, nil, status.Nil("context")
	}
	s, meta, err := loadSavedModel(ctx, fsys, tags, options)
	if err != nil {
		return nil, nil, fmt.Errorf("loading %s: %w", cmp.Or(grant.DirFSPath(fsys), "a model"), err)
	}
	return s, slices.Clone(meta.Encoded), nil
}

func loadSavedModel(ctx context.Context, fsys fs.FS, tags []string, options []Option,
) (s *Session, meta *saved.MetaGraph, err error) {
	defer status.Catch(&err)
	files, err := savedfs.Open(fsys)
	if err != nil {
		return nil, nil, err
	}
	defer files.Close()
	if _, meta, err = saved.Read(files, tags); err != nil {
		return nil, nil, err
	}
	if s = New((*Graph)(meta.Source), options...); s.err != nil {
		return nil, nil, s.err
	}
	s.assets, s.files = meta.Init().Values, grant.Both(grant.Read{FS: files}, s.files)
	cuts := []graphdef.Cut{meta.Init(), meta.Restore()}
	for _, name := range meta.SignatureNames() {
		if _, c, err := meta.Signature(name); err == nil { // a session does not need them to be sound
			cuts = append(cuts, c)
		}
	}
	state, err := meta.State(s.resources, cuts...)
	if err != nil {
		return nil, nil, err
	}
	run := func(c graphdef.Cut) error {
		if len(c.Targets) == 0 {
			return nil
		}
		f, err := s.compile(c, s.resources)
		if err == nil {
			_, err = (*eager.Scope)(s.runtime.Scope(ctx)).Call(f)
		}
		return err
	}
	if err = meta.RestoreState(ctx, files, state, run); err == nil {
		err = run(meta.Init())
	}
	return s, meta, err
}
