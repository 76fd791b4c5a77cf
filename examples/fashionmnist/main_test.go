package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// fakeData returns a folder with a few random pictures in the data set's format.
func fakeData(t *testing.T) string {
	const count = 100
	dir, pixels := t.TempDir(), make([]byte, count*side*side)
	_, _ = rand.NewChaCha8([32]byte{}).Read(pixels)
	write := func(name string, data []byte, header ...uint32) {
		var file bytes.Buffer
		w := gzip.NewWriter(&file)
		err := errors.Join(binary.Write(w, binary.BigEndian, header), binary.Write(w, binary.BigEndian, data))
		err = errors.Join(err, w.Close())
		if err := errors.Join(err, os.WriteFile(filepath.Join(dir, name), file.Bytes(), 0o666)); err != nil {
			t.Fatal(err)
		}
	}
	for _, part := range []string{"train", "t10k"} {
		write(part+"-images-idx3-ubyte.gz", pixels, 0x803, count, side, side)
		write(part+"-labels-idx1-ubyte.gz", bytes.Repeat([]byte{3, 7}, count/2), 0x801, count)
	}
	return dir
}

func TestAnInterruptedRunEndsWithTheSameWeights(t *testing.T) {
	data := fakeData(t)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	weights := func(runs ...context.Context) []byte {
		c := config{data: data, out: t.TempDir(), epochs: 2}
		for _, ctx := range runs {
			if err := run(ctx, c, io.Discard); err != nil {
				t.Fatal(err)
			}
		}
		saved, err := os.ReadFile(filepath.Join(c.out, "model/variables/variables.data-00000-of-00001"))
		if err != nil {
			t.Fatal(err)
		}
		return saved
	}
	if !bytes.Equal(weights(t.Context()), weights(stopped, t.Context())) {
		t.Error("the weights differ")
	}
}

func TestMissingDataSaysWhereToGetIt(t *testing.T) {
	err := run(t.Context(), config{data: t.TempDir(), out: t.TempDir(), epochs: 1}, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "apt-get install dataset-fashion-mnist") {
		t.Errorf("got %v", err)
	}
}
