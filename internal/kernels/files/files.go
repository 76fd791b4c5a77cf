// Package files defines the ops that read and write files and checkpoints. They reach only what op.Env.Files allows.
package files

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	defineReader("ReadFile", scalars, func(c *op.Call) error {
		str(c.Output(0))[0] = op.Must(Read(c.Env, str(c.In[0])[0]))
		return nil
	})
	define("WriteFile", scalars, func(c *op.Call) error {
		name := str(c.In[0])[0]
		return op.Must(granted(c.Env, name)).WriteFile(name, []byte(str(c.In[1])[0]))
	})
	defineReader("MatchingFiles", func(s *op.Infer) error {
		s.Set(0, op.Unknown)
		return nil
	}, matchingFiles)
	define("ShardedFilename", scalars, func(c *op.Call) error {
		str(c.Output(0))[0] = fmt.Sprintf("%s-%05d-of-%05d", str(c.In[0])[0], c.In[1].Int(0), c.In[2].Int(0))
		return nil
	})
	define("ShardedFilespec", scalars, func(c *op.Call) error {
		str(c.Output(0))[0] = fmt.Sprintf("%s-?????-of-%05d", str(c.In[0])[0], c.In[1].Int(0))
		return nil
	})
}

func define(name string, shape func(*op.Infer) error, kernel op.Kernel) {
	op.Define(name, op.Def{Shape: shape, Kernel: op.Always(kernel), Grad: op.NoGradient, Saves: op.SavesNothing})
}

// defineReader is define for an op that only reads files.
func defineReader(name string, shape func(*op.Infer) error, kernel op.Kernel) {
	op.Define(name, op.Def{
		Shape: shape, Kernel: op.Always(kernel), Effect: op.Reads, Grad: op.NoGradient, Saves: op.SavesNothing,
	})
}

func str(t dense.Tensor) []string { return dense.Data[string](t) }

// scalars is the shape function of an op whose inputs and outputs are all scalars.
func scalars(s *op.Infer) error {
	for i := range s.NumInputs() {
		s.Scalars(i)
	}
	return op.ScalarOutputs(s)
}

// granted returns the files that an op may use. Name is what it wants, for the error.
func granted(env *op.Env, name string) (op.Files, error) {
	if env.Files == nil {
		return nil, status.Errorf(status.PermissionDenied,
			"cannot use %q: ops have no access to files unless they are granted some, as by the option WithFiles", name)
	}
	return env.Files, nil
}

// Read returns the contents of a file that env allows. Like a tensor, they are limited in size.
func Read(env *op.Env, name string) (string, error) {
	allowed, err := granted(env, name)
	if err != nil {
		return "", err
	}
	f, err := allowed.Open(name)
	if err != nil {
		return "", err
	}
	defer f.Close() //nolint:errcheck // it was only read
	const chunk = 1 << 20
	var contents strings.Builder
	for err == nil {
		if _, err = dense.Admit(dense.Uint8, []int{contents.Len()}); err == nil {
			_, err = io.CopyN(&contents, f, chunk)
		}
		err = cmp.Or(env.Context.Err(), err)
	}
	if !errors.Is(err, io.EOF) {
		return "", fmt.Errorf("reading %s: %w", name, err)
	}
	return contents.String(), nil
}

func matchingFiles(c *op.Call) error {
	var names []string
	for _, pattern := range str(c.In[0]) {
		matches, err := fs.Glob(op.Must(granted(c.Env, pattern)), pattern)
		if err != nil {
			return status.Invalidf("pattern %q: %w", pattern, err)
		}
		names = append(names, matches...)
	}
	slices.Sort(names)
	c.SetOutput(0, dense.Of(names))
	return nil
}
