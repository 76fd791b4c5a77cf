package codec

import (
	"encoding/binary"
	"math"
	"math/bits"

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
	start, width, height, depth := field(10), field(18), field(22), int(binary.LittleEndian.Uint16(data[28:]))
	stored, bottomUp := depth/8, height > 0
	if height = max(height, -height); width <= 0 || height <= 0 || (stored != 1 && stored != 3 && stored != 4) {
		return dense.Tensor{}, status.Invalidf("a BMP %d wide and %d high with %d bits a pixel is not supported",
			width, height, depth)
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
	out := newPicture(dense.Uint8, height, width, channels)
	for y := range height {
		at := y
		if bottomUp {
			at = height - 1 - y
		}
		fromBGR(out.Bytes()[at*width*channels:][:width*channels], data[start+y*stride:], stored, channels)
	}
	return out, nil
}

// fromBGR fills a row of pixels from those of a file, which have so many bytes.
func fromBGR(dst, row []byte, stored, channels int) {
	if channels == 1 {
		copy(dst, row)
		return
	}
	opaque, at := uint32(math.MaxUint8)<<24, 0
	if stored == 4 {
		opaque = 0
	}
	done := 0
	for ; stored > 1 && at+4 <= len(row) && done+4 <= len(dst); at, done = at+stored, done+channels {
		binary.LittleEndian.PutUint32(dst[done:done+4], bits.RotateLeft32(binary.BigEndian.Uint32(row[at:at+4]), -8)|opaque)
	}
	for dst = dst[done:]; len(dst) > 0; at, dst = at+stored, dst[channels:] {
		dst[0], dst[1], dst[2] = row[at+stored/3*2], row[at+stored/3], row[at]
		if channels == 4 {
			dst[3] = row[at+stored-1] | byte(opaque>>24)
		}
	}
}
