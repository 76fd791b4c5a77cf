package fuzz

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math/bits"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op"
)

// glob returns the paths that match a pattern, which starts from the root of the module.
func glob(pattern string) []string {
	paths := op.Must(filepath.Glob(filepath.Join("..", "..", "..", pattern)))
	if len(paths) == 0 {
		panic("no file matches " + pattern)
	}
	return paths
}

// contents returns what is in a file, after decompressing it if its name ends in .gz.
func contents(path string) []byte {
	data := op.Must(os.ReadFile(path))
	if strings.HasSuffix(path, ".gz") {
		return op.Must(io.ReadAll(op.Must(gzip.NewReader(bytes.NewReader(data)))))
	}
	return data
}

// files returns the contents of the files that match some patterns.
func files(patterns ...string) (list [][]byte) {
	for _, pattern := range patterns {
		for _, path := range glob(pattern) {
			list = append(list, contents(path))
		}
	}
	return list
}

// written returns what write writes.
func written(write func(io.Writer) error) []byte {
	var b bytes.Buffer
	op.Must(0, write(&b))
	return b.Bytes()
}

// compressed returns data after it has been through a compressor.
func compressed[W io.WriteCloser](open func(io.Writer) W, data string) string {
	return string(written(func(file io.Writer) error {
		w := open(file)
		op.Must(io.WriteString(w, data))
		return w.Close()
	}))
}

func marshal(m proto.Message) []byte {
	return op.Must(proto.MarshalOptions{Deterministic: true}.Marshal(m))
}

// encode returns the binary form of a message of the type of m that is given as text.
func encode(m proto.Message, text string) []byte {
	op.Must(0, prototext.Unmarshal([]byte(text), m))
	return marshal(m)
}

// asText returns the text form of a message of the type of m. Its spacing is made the same in every build.
func asText(m proto.Message, data []byte) []byte {
	op.Must(0, proto.Unmarshal(data, m))
	return bytes.Join(bytes.Fields(op.Must(prototext.Marshal(m))), []byte(" "))
}

// pack makes one message of several files, so that any of them can be edited. The first is field 1.
func pack(parts ...[]byte) (packed tfpb.Raw) {
	for i, part := range parts {
		packed = packed.With(i+1, part)
	}
	return packed
}

// checksum is the masked CRC-32C of checkpoints and TFRecord files.
func checksum(parts ...[]byte) uint32 {
	crc := crc32.Checksum(bytes.Join(parts, nil), crc32.MakeTable(crc32.Castagnoli))
	return bits.RotateLeft32(crc, -15) + 0xa282ead8
}

func checksummed(data []byte) []byte {
	return binary.LittleEndian.AppendUint32(bytes.Clone(data), checksum(data))
}
