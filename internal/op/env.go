package op

import (
	"context"
	"io/fs"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Env is the world outside a kernel's inputs.
type Env struct {
	Context   context.Context // never nil; kernels heed it through Call.Stop
	Resources *Resources      // of the runtime, model or session
	Step      *Resources      // resources that end with the current step; nil outside one
	Files     Files           // nil allows no file access
	Journal   *Journal        // where writes to variables are recorded; nil if they will not be undone
	Caller    Caller          // nil outside a plan; kernels use it through Call
	Depth     int             // the number of calls, branches and loops that are in progress

	nesting int
}

// Caller runs the functions that attributes name. It may be kept beyond a kernel, and is safe for concurrent use.
type Caller interface {
	Call(env *Env, f Func, args, results []dense.Tensor) error
}

// Call runs a function under e's context, journal and limit on depth. It borrows args, and fills results with a
// reference to each of the function's, whose dtypes it does not check.
func (e *Env) Call(f Func, args, results []dense.Tensor) error {
	if e.Caller == nil {
		return status.Errorf(status.NotFound, "there is no function named %q", f.Name)
	}
	inner := *e
	if err := inner.Descend(); err != nil {
		return err
	}
	return e.Caller.Call(&inner, f, args, results)
}

// Descend adds one to Depth, if the limit allows.
func (e *Env) Descend() error {
	if !limit.CallDepth.Allows(e.Depth + 1) {
		return limit.CallDepth.Exceeded("the depth of calls")
	}
	e.Depth++
	return nil
}

// Inner returns the environment for working on what a variant holds, which may be variants again. A loop can nest them
// to any depth, and share them so that there are exponentially many. Past the limits, it ends the running kernel.
func (e *Env) Inner() *Env {
	inner := *e
	if inner.nesting++; !limit.Nesting.Allows(inner.nesting) {
		Fail(limit.Nesting.Exceeded("the depth of variants within variants"))
	}
	const variantBytes = 256
	limit.Block(1, variantBytes)
	return Must(&inner, e.Context.Err())
}

// NewEnv returns an environment with no resources yet and no files.
func NewEnv(ctx context.Context) *Env { return &Env{Context: ctx, Resources: new(Resources)} }

// Files is the part of a file system that ops may reach. Names are as the graph spells them.
type Files interface {
	Open(name string) (fs.File, error)
	// WriteFile replaces a file atomically.
	WriteFile(name string, data []byte) error
}

// Remover is a Files that also lets ops remove the temporary files of a checkpoint, and folders that are empty.
type Remover interface{ Remove(name string) error }
