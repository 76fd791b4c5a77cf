package main

import (
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/runnel-ml/runnel"
)

const (
	side    = 28 // of a picture, in pixels
	classes = 10
)

const whereToGetData = `On Debian or Ubuntu: sudo apt-get install dataset-fashion-mnist
Elsewhere, download the four *-ubyte.gz files from https://github.com/zalandoresearch/fashion-mnist (data/fashion),
and name their folder with -data`

// dataset holds grey pictures and their classes.
type dataset struct{ pixels, labels []byte }

// batch is the input of a traced function.
type batch struct{ Images, Labels *runnel.Tensor }

// readDataset reads the part of the data called "train" or "t10k".
func readDataset(dir, part string) (d dataset, err error) {
	if d.labels, err = readIDX(filepath.Join(dir, part+"-labels-idx1-ubyte.gz")); err == nil {
		d.pixels, err = readIDX(filepath.Join(dir, part+"-images-idx3-ubyte.gz"), side, side)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return d, fmt.Errorf("%w\n%s", err, whereToGetData)
	case err == nil && (len(d.labels) == 0 || len(d.pixels) != len(d.labels)*side*side):
		return d, fmt.Errorf("%s: %s has %d labels for %d pictures", dir, part, len(d.labels), len(d.pixels)/side/side)
	}
	return d, err
}

// readIDX returns the bytes in a compressed IDX file, each item of which must have the given shape.
func readIDX(path string, shape ...uint32) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	r, err := gzip.NewReader(f)
	header := make([]uint32, 2+len(shape)) // the type and rank, the number of items, and their shape
	if err == nil {
		err = binary.Read(r, binary.BigEndian, header)
	}
	var data []byte
	if err == nil {
		data, err = io.ReadAll(r)
	}
	const bytesOfRankOne = 0x0801
	if err == nil && (int(header[0]) != bytesOfRankOne+len(shape) || !slices.Equal(header[2:], shape)) {
		err = fmt.Errorf("it is not an IDX file of items with the shape %v", shape)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}

// pick returns the items with the given numbers.
func (d dataset) pick(items []int) batch {
	pixels, labels := make([]byte, 0, len(items)*side*side), make([]int32, len(items))
	for i, item := range items {
		pixels, labels[i] = append(pixels, d.pixels[item*side*side:][:side*side]...), int32(d.labels[item])
	}
	return batch{runnel.Borrow(pixels, -1, side, side, 1), runnel.Borrow(labels)}
}
