// Package npyfile reads and writes NumPy's .npy and .npz formats as host tensors. Package npy is its public face.
package npyfile

import (
	"archive/zip"
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/printable"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/wire"
)

// trustedSize is the most that is allocated on a header's word alone. Beyond it, memory grows as data arrives.
const trustedSize = 64 << 20

// Read reads one array, and nothing after it.
func Read(r io.Reader) (dense.Tensor, error) {
	h, err := readHeader(r)
	if err != nil {
		return dense.Tensor{}, err
	}
	n, err := dense.Admit(h.dtype, h.shape)
	if err == nil && h.dtype == dense.String {
		_, err = dense.CheckShape(dense.Uint8, []int{n, h.width})
	}
	if err != nil {
		return dense.Tensor{}, err
	}
	data, err := readBytes(r, n*h.width)
	if err != nil {
		return dense.Tensor{}, fmt.Errorf("reading %s%s: %w", h.dtype, dense.FormatShape(h.shape), cutShort(err))
	}
	if h.fortran && len(h.shape) > 1 && n > 0 {
		data = toRowMajor(data, h.shape, h.width)
	}
	if h.dtype == dense.String {
		return decodeStrings(data, h), nil
	}
	t := data.Bitcast(h.dtype, h.shape)
	wire.Normalize(t, h.bigEndian)
	return t, nil
}

func readBytes(r io.Reader, size int) (dense.Tensor, error) {
	data := dense.New(dense.Uint8, min(size, max(trustedSize, knownSize(r))))
	_, err := io.ReadFull(r, data.Bytes())
	for err == nil && data.Len() < size {
		grown := dense.New(dense.Uint8, min(size, 4*data.Len()))
		_, err = io.ReadFull(r, grown.Bytes()[copy(grown.Bytes(), data.Bytes()):])
		data = grown
	}
	return data, err
}

// knownSize returns the size of a file or buffer, and 0 for any other reader.
func knownSize(r io.Reader) int {
	switch r := r.(type) {
	case *bytes.Reader:
		return r.Len()
	case *os.File:
		if info, err := r.Stat(); err == nil {
			return int(info.Size())
		}
	}
	return 0
}

func isEOF(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

func cutShort(err error) error {
	if isEOF(err) {
		return status.Errorf(status.DataLoss, "it is cut short")
	}
	return err
}

// toRowMajor reorders the elements of an array whose first index varies fastest.
func toRowMajor(data dense.Tensor, shape []int, width int) dense.Tensor {
	result := dense.New(dense.Uint8, data.Len())
	dst, strides, index, at := result.Bytes(), dense.Strides(shape), make([]int, len(shape)), 0
	for element := range slices.Chunk(data.Bytes(), width) {
		copy(dst[at*width:], element)
		for axis := range index {
			at += strides[axis]
			if index[axis]++; index[axis] < shape[axis] {
				break
			}
			index[axis], at = 0, at-shape[axis]*strides[axis]
		}
	}
	return result
}

func decodeStrings(data dense.Tensor, h *header) dense.Tensor {
	t := dense.New(dense.String, h.shape...)
	for i := range t.Len() {
		element := data.Slice(i*h.width, []int{h.width})
		text := string(element.Bytes())
		if h.unicode {
			runes := element.Bitcast(dense.Int32, []int{h.width / 4})
			wire.Normalize(runes, h.bigEndian)
			text = string(dense.Data[rune](runes))
		}
		dense.Data[string](t)[i] = strings.TrimRight(text, "\x00")
	}
	return t
}

// Write writes one array. NumPy has no bfloat16 or quantized types; they become float32 and plain integers.
func Write(w io.Writer, t dense.Tensor) error {
	switch dtype := t.DType().Storage(); {
	case dtype == dense.String:
		return writeStrings(w, t)
	case dtype == dense.BFloat16:
		return Write(w, t.As(dense.Float32))
	case int(dtype) >= len(codes) || codes[dtype] == "":
		return status.Invalidf("a tensor of dtype %s cannot be stored", dtype)
	default:
		_, err := w.Write(encodeHeader(codes[dtype], t.Shape()))
		if err == nil {
			_, err = w.Write(t.Bytes())
		}
		return err
	}
}

func writeStrings(w io.Writer, t dense.Tensor) error {
	width := 1
	for i, s := range dense.Data[string](t) {
		if width = max(width, len(s)); strings.HasSuffix(s, "\x00") {
			return status.Invalidf("string %d ends in a zero byte, which NumPy would take for padding", i)
		}
	}
	buffered, cell := bufio.NewWriter(w), make([]byte, width)
	_, _ = buffered.Write(encodeHeader("S"+strconv.Itoa(width), t.Shape())) // Flush reports any failure
	for _, s := range dense.Data[string](t) {
		clear(cell[copy(cell, s):])
		_, _ = buffered.Write(cell)
	}
	return buffered.Flush()
}

// ReadArchive reads the arrays of a .npz file by name.
func ReadArchive(r io.ReaderAt, size int64) (map[string]dense.Tensor, error) {
	archive, err := zip.NewReader(r, size)
	if err != nil {
		return nil, status.Invalidf("it is not a .npz file, or is cut short: %w", err)
	}
	arrays := make(map[string]dense.Tensor, len(archive.File))
	for _, f := range archive.File {
		name := strings.TrimSuffix(f.Name, ".npy")
		if arrays[name].Valid() {
			return nil, status.Invalidf("it has two arrays named %q", name)
		}
		if arrays[name], err = readMember(f); err != nil {
			return nil, fmt.Errorf("array %q: %w", name, err)
		}
	}
	return arrays, nil
}

func readMember(f *zip.File) (dense.Tensor, error) {
	r, err := f.Open()
	if err != nil {
		return dense.Tensor{}, status.Errorf(status.DataLoss, "%w", err)
	}
	defer r.Close() //nolint:errcheck // only read
	t, err := Read(r)
	if err != nil {
		return t, err
	}
	if n, err := io.CopyN(io.Discard, r, 1); !errors.Is(err, io.EOF) || n > 0 { // the checksum is checked at the end
		return dense.Tensor{}, status.Errorf(status.DataLoss, "%w", cmp.Or(err, errors.New("bytes follow its data")))
	}
	return t, nil
}

// WriteArchive writes a .npz file without compression, as numpy.savez does.
func WriteArchive(w io.Writer, arrays map[string]dense.Tensor) error {
	archive := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		if !isSafeMember(name + ".npy") {
			return status.Invalidf("%q cannot be the name of an array in a .npz file: it has a control character, "+
				"or would be unpacked outside the folder", name)
		}
		member, err := archive.CreateHeader(&zip.FileHeader{Name: name + ".npy", Method: zip.Store})
		if err == nil {
			err = Write(member, arrays[name])
		}
		if err != nil {
			return fmt.Errorf("array %q: %w", name, err)
		}
	}
	return archive.Close()
}

// isSafeMember reports whether a name can be listed and unpacked on any system. "x:0" is a tensor's, not a drive's.
func isSafeMember(name string) bool {
	parts := strings.Split(strings.ReplaceAll(name, `\`, "/"), "/")
	isDrive := len(parts[0]) > 1 && parts[0][1] == ':' && (len(parts[0]) == 2 || parts[0][2:] == "..")
	return parts[0] != "" && !isDrive && !slices.Contains(parts, "..") && printable.Name(name) == name
}
