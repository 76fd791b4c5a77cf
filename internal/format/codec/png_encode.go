package codec

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"hash/crc32"
	"math"
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// deflaters holds idle compressors by level, since each takes a megabyte.
var deflaters [zlib.BestCompression - zlib.DefaultCompression + 1]sync.Pool

// EncodePNG returns a file of uint8 or uint16 pixels [height, width, 1 to 4], at a level of zlib's compression. Unlike
// image/png it keeps the channels that it is given.
func EncodePNG(stop team.Stop, pixels dense.Tensor, compression int) ([]byte, error) {
	if pixels.Rank() != 3 || pixels.Dim(2) > 4 || pixels.Len() == 0 ||
		max(pixels.Dim(0), pixels.Dim(1)) > math.MaxInt32 {
		return nil, status.Invalidf("a PNG has rows, columns and 1 to 4 channels, not the shape %s",
			dense.FormatShape(pixels.Shape()))
	}
	if compression < zlib.DefaultCompression || compression > zlib.BestCompression {
		return nil, status.Invalidf("compression is %d, and must be from -1 to 9", compression)
	}
	var deflated bytes.Buffer
	idle := &deflaters[compression-zlib.DefaultCompression]
	z, ok := idle.Get().(*zlib.Writer)
	if !ok {
		z, _ = zlib.NewWriterLevel(nil, compression) // the level is valid
	}
	z.Reset(&deflated)
	defer idle.Put(z)
	width := pixels.DType().Size()
	step := width * pixels.Dim(2)
	line := make([]byte, 1+step*pixels.Dim(1))
	for y := range pixels.Dim(0) {
		stop.Check()
		line[0] = filterLeft
		if copy(line[1:], pixels.Row(y).Bytes()); width == 2 {
			for i, v := range dense.Data[uint16](pixels.Row(y)) {
				binary.BigEndian.PutUint16(line[1+2*i:], v)
			}
		}
		for i := len(line) - 1; i > step; i-- {
			line[i] -= line[i-step]
		}
		if _, err := z.Write(line); err != nil {
			return nil, err
		}
	}
	if err := z.Close(); err != nil {
		return nil, err
	}
	header := binary.BigEndian.AppendUint64(nil, uint64(pixels.Dim(1))<<32|uint64(pixels.Dim(0)))
	file := appendChunk([]byte(pngMagic), "IHDR",
		append(header, byte(8*width), pngColorTypes[pixels.Dim(2)-1], 0, 0, 0))
	for part := range slices.Chunk(deflated.Bytes(), 1<<30) {
		file = appendChunk(file, "IDAT", part)
	}
	return appendChunk(file, "IEND", nil), nil
}

func appendChunk(file []byte, name string, body []byte) []byte {
	file = append(append(binary.BigEndian.AppendUint32(file, uint32(len(body))), name...), body...)
	return binary.BigEndian.AppendUint32(file, crc32.ChecksumIEEE(file[len(file)-len(body)-len(name):]))
}
