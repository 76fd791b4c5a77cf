package npyfile

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Magic is how every .npy file starts.
const Magic = "\x93NUMPY"

// maxHeaderSize is ample for any array that is not a record.
const maxHeaderSize = math.MaxUint16

// codes holds NumPy's kind and width for each dtype that it shares with TensorFlow.
var codes = [...]string{
	dense.Bool: "b1", dense.Float16: "f2", dense.Float32: "f4", dense.Float64: "f8",
	dense.Int8: "i1", dense.Int16: "i2", dense.Int32: "i4", dense.Int64: "i8",
	dense.Uint8: "u1", dense.Uint16: "u2", dense.Uint32: "u4", dense.Uint64: "u8",
	dense.Complex64: "c8", dense.Complex128: "c16",
}

type header struct {
	dtype     dense.DType
	shape     []int
	width     int  // of an element, in bytes
	unicode   bool // strings are UTF-32 rather than bytes
	bigEndian bool
	fortran   bool
}

func readHeader(r io.Reader) (*header, error) {
	var lead [len(Magic) + 2]byte
	if _, err := io.ReadFull(r, lead[:]); err != nil && !isEOF(err) {
		return nil, err
	} else if err != nil || string(lead[:len(Magic)]) != Magic {
		return nil, status.Invalidf("it is not a .npy file: it does not start with %q", Magic)
	}
	var size [4]byte
	sizeField := size[:]
	switch version := lead[len(Magic)]; version {
	case 1:
		sizeField = size[:2]
	case 2, 3:
	default:
		return nil, status.Errorf(status.Unimplemented, "version %d of the .npy format is not supported", version)
	}
	if _, err := io.ReadFull(r, sizeField); err != nil {
		return nil, cutShort(err)
	}
	n := binary.LittleEndian.Uint32(size[:])
	if n > maxHeaderSize {
		return nil, status.Invalidf("its header claims %d bytes", n)
	}
	text := make([]byte, n)
	if _, err := io.ReadFull(r, text); err != nil {
		return nil, cutShort(err)
	}
	return parseHeader(string(text))
}

// parseHeader parses a Python dict such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
func parseHeader(text string) (*header, error) {
	values := map[string]string{}
	item := regexp.MustCompile(`['"](\w+)['"]\s*:\s*(?:['"]([^'"]*)['"]|\(([^)]*)\)|(\w+|\[))`)
	for _, m := range item.FindAllStringSubmatch(text, -1) {
		values[m[1]] = m[2] + m[3] + m[4]
	}
	malformed := status.Invalidf("its header is malformed: %.200q", strings.TrimSpace(text))
	order := values["fortran_order"]
	sizes, hasShape := values["shape"]
	if !hasShape || order != "True" && order != "False" || values["descr"] == "" {
		return nil, malformed
	}
	h := &header{fortran: order == "True", shape: []int{}}
	for word := range strings.FieldsSeq(strings.ReplaceAll(sizes, ",", " ")) {
		size, err := strconv.Atoi(strings.TrimSuffix(word, "L")) // as Python 2 wrote it
		if err != nil {
			return nil, malformed
		}
		h.shape = append(h.shape, size)
	}
	return h, h.parseType(values["descr"])
}

func (h *header) parseType(descr string) error {
	h.bigEndian = descr[0] == '>'
	code := strings.TrimLeft(descr, "<>|=")
	for dtype, known := range codes {
		if known != "" && code == known {
			h.dtype, h.width = dense.DType(dtype), dense.DType(dtype).Size()
			return nil
		}
	}
	if length, err := strconv.ParseUint(code[min(1, len(code)):], 10, 28); err == nil && length > 0 {
		if h.unicode = code[0] == 'U'; h.unicode || code[0] == 'S' {
			if h.dtype, h.width = dense.String, int(length); h.unicode {
				h.width *= 4
			}
			return nil
		}
	}
	switch {
	case strings.HasPrefix(code, "O"):
		return status.Invalidf("it holds pickled Python objects: save array.astype(\"float32\") or " +
			"array.astype(\"S\") instead, or for a dict use numpy.savez")
	case code == "[":
		return status.Invalidf("it holds a structured array: save each field as an array of its own")
	}
	return status.Invalidf("NumPy's dtype %q is not one of TensorFlow's: convert it with astype before saving", descr)
}

// encodeHeader returns a header of version 1, padded as NumPy pads it.
func encodeHeader(code string, shape []int) []byte {
	sizes := strings.ReplaceAll(strings.Trim(fmt.Sprint(shape), "[]"), " ", ", ")
	if len(shape) == 1 {
		sizes += ","
	}
	order := '<'
	if code[0] == 'S' || code[1:] == "1" {
		order = '|'
	}
	b := fmt.Appendf([]byte(Magic+"\x01\x00??"), "{'descr': '%c%s', 'fortran_order': False, 'shape': (%s), }",
		order, code, sizes)
	b = append(append(b, bytes.Repeat([]byte{' '}, 63-len(b)%64)...), '\n')
	binary.LittleEndian.PutUint16(b[len(Magic)+2:], uint16(len(b)-len(Magic)-4))
	return b
}
