package runnel

import (
	"io/fs"

	"github.com/runnel-ml/runnel/internal/op/grant"
)

// FileAccess says which files ops such as ReadFile and SaveV2 may reach. The zero FileAccess grants none, and that is
// the default everywhere.
//
// A runtime, a model, a session and a cluster's server each take their own through an option named WithFiles. A model
// or session does not inherit that of its runtime, so an untrusted one can share a runtime with trusted code.
type FileAccess grant.Access

// ReadOnly lets ops read the files of fsys, by relative names. No link leads out of it.
func ReadOnly(fsys fs.FS) FileAccess {
	if fsys == nil {
		return FileAccess{}
	}
	return FileAccess(grant.To(grant.Read{FS: grant.Confine(fsys)}))
}

// ReadWrite lets ops read and write below a folder, from which relative names start. No link leads out of it.
func ReadWrite(dir string) FileAccess { return FileAccess(grant.To(grant.Folder(dir))) }

// AllFiles lets ops read and write every file that the process can, as in TensorFlow. It is for graphs that you trust.
func AllFiles() FileAccess { return FileAccess(grant.To(grant.All{})) }

// WithFiles grants files to the ops and traced functions that run on the runtime's scopes.
func WithFiles(access FileAccess) Option {
	return func(c *runtimeConfig) { c.Files = grant.Access(access).Files() }
}
