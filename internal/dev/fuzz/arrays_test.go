package fuzz

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"io"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/dev/fuzz/fuzztest"
	"github.com/runnel-ml/runnel/internal/format/npyfile"
	"github.com/runnel-ml/runnel/internal/op"
)

// readArray reads a .npy file, and checks that what it holds is written as itself.
func readArray(_ context.Context, data []byte) error {
	t, err := npyfile.Read(bytes.NewReader(data))
	if err != nil || t.DType() == dense.String { // NumPy's strings cannot end in zeros
		return err
	}
	again, err := npyfile.Read(bytes.NewReader(written(func(w io.Writer) error { return npyfile.Write(w, t) })))
	if err != nil || again.Type() != t.Type() || !bytes.Equal(again.Bytes(), t.Bytes()) {
		return fuzztest.Wrong("%s did not survive being written: %v", t.Type(), err)
	}
	return fuzztest.Sound(t)
}

func readArchive(_ context.Context, data []byte) error {
	arrays, err := npyfile.ReadArchive(bytes.NewReader(data), int64(len(data)))
	for _, t := range arrays {
		err = errors.Join(err, fuzztest.Sound(t))
	}
	return err
}

// readMember reads an archive that holds data, with the right checksum.
func readMember(ctx context.Context, data []byte) error {
	return readArchive(ctx, written(func(w io.Writer) error {
		archive := zip.NewWriter(w)
		op.Must(op.Must(archive.CreateHeader(&zip.FileHeader{Name: "x.npy"})).Write(data))
		return archive.Close()
	}))
}

func FuzzArrays(f *testing.F) {
	var t fuzztest.Target
	arrays := files("testdata/arrays/[bfiuv]*.npy")
	t.Add(".npy", readArray, arrays...)
	t.Add(".npy in .npz", readMember, arrays[:4]...)
	t.Add(".npz", readArchive, files("testdata/arrays/*.npz")...)
	t.Fuzz(f, 300)
}
