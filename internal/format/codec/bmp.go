package codec

import (
	"encoding/binary"
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// DecodeBMP returns an uncompressed picture as uint8 [height, width, channels]. Channels is 3 or 4, or 0 for the
// file's. As in TensorFlow, the bytes of an 8-bit file are grey levels, whatever its palette.
func DecodeBMP(data []byte, channels int) (dense.Tensor, error) {
	if len(data) < 32 {
		return dense.Tensor{}, damaged(BMP, "%d bytes are too few for a header", len(data))
	}
	field := func(at int) int { return int(int32(binary.LittleEndian.Uint32(data[at:]))) }
	start, width, height, bits := field(10), field(18), field(22), int(binary.LittleEndian.Uint16(data[28:]))
	stored, bottomUp := bits/8, height > 0
	if height = max(height, -height); width <= 0 || height <= 0 || (stored != 1 && stored != 3 && stored != 4) {
		return dense.Tensor{}, status.Invalidf("a BMP %d wide and %d high with %d bits a pixel is not supported",
			width, height, bits)
	}
	if err := checkSize(BMP, width, height, len(data), 1); err != nil {
		return dense.Tensor{}, err
	}
	stride := (stored*width + 3) &^ 3
	if start < 0 || len(data)-start != stride*height {
		return dense.Tensor{}, damaged(BMP, "it has %d bytes of pixels, but its size needs %d",
			len(data)-start, stride*height)
	}
	if channels == 0 {
		channels = stored
	}
	out := dense.New(dense.Uint8, height, width, channels)
	for y := range height {
		row, dst := data[start+y*stride:], out.Row(y).Bytes()
		if bottomUp {
			dst = out.Row(height - 1 - y).Bytes()
		}
		for x := range width {
			p := row[x*stored:][:stored]
			rgba := [4]byte{p[2%stored], p[1%stored], p[0], math.MaxUint8}
			if stored == 4 {
				rgba[3] = p[3]
			}
			copy(dst[x*channels:], rgba[:channels])
		}
	}
	return out, nil
}
