// Package npy reads and writes NumPy's .npy and .npz files, which is the easy way to pass tensors to and from Python.
//
// It reads every version of the format, either byte order, Fortran order, and compressed archives. A tensor has the
// dtype that the file has; byte strings and Unicode strings both become [runnel.String], the latter in UTF-8. Object
// arrays, which are pickles, and structured arrays are errors.
//
// It writes little-endian arrays in C order. NumPy lacks bfloat16 and the quantized dtypes, so they are written as
// float32 and as plain integers.
package npy

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/atomicfile"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/npyfile"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Read reads one array in the .npy format, and no byte beyond it.
func Read(r io.Reader) (*runnel.Tensor, error) {
	if r == nil {
		return nil, status.Nil("reader")
	}
	t, err := npyfile.Read(r)
	if err != nil {
		return nil, err
	}
	return (*runnel.Tensor)(tensor.Wrap(t)), nil
}

// Write waits for t, and writes it in the .npy format.
func Write(w io.Writer, t *runnel.Tensor) error {
	if w == nil {
		return status.Nil("writer")
	}
	value, err := (*tensor.Handle)(t).Host(context.Background())
	if err != nil {
		return err
	}
	defer tensor.Drop(value)
	return npyfile.Write(w, value)
}

// ReadArchive reads the arrays of a .npz archive of the given size. NumPy calls unnamed ones arr_0, arr_1 and so on.
func ReadArchive(r io.ReaderAt, size int64) (runnel.Named, error) {
	if r == nil {
		return nil, status.Nil("reader")
	}
	arrays, err := npyfile.ReadArchive(r, size)
	if err != nil {
		return nil, err
	}
	return tensor.WrapNamed[runnel.Tensor](arrays), nil
}

// WriteArchive waits for the tensors, and writes them as a .npz archive. It refuses a name that has a control
// character, or that is an absolute path or has a part "..".
func WriteArchive(w io.Writer, tensors runnel.Named) error {
	if w == nil {
		return status.Nil("writer")
	}
	arrays, err := tensor.HostNamed(context.Background(), tensors)
	if err != nil {
		return err
	}
	return npyfile.WriteArchive(w, arrays)
}

// Load reads a .npy file.
func Load(path string) (*runnel.Tensor, error) {
	return load(path, func(f *os.File) (*runnel.Tensor, error) { return Read(f) })
}

// LoadArchive reads a .npz file.
func LoadArchive(path string) (runnel.Named, error) {
	return load(path, func(f *os.File) (runnel.Named, error) {
		info, err := f.Stat()
		if err != nil {
			return nil, err
		}
		return ReadArchive(f, info.Size())
	})
}

func load[T any](path string, read func(*os.File) (T, error)) (result T, err error) {
	f, err := os.Open(path)
	if err != nil {
		return result, err
	}
	defer f.Close()
	if result, err = read(f); err != nil {
		return result, fmt.Errorf("%s: %w", path, err)
	}
	return result, nil
}

// Save writes a .npy file. It replaces any old one atomically.
func Save(path string, t *runnel.Tensor) error {
	return atomicfile.Write(path, func(w io.Writer) error { return Write(w, t) })
}

// SaveArchive writes a .npz file. It replaces any old one atomically.
func SaveArchive(path string, tensors runnel.Named) error {
	return atomicfile.Write(path, func(w io.Writer) error { return WriteArchive(w, tensors) })
}
