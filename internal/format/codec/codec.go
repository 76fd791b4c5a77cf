// Package codec reads and writes PNG, GIF and BMP files with the pixels that TensorFlow gives. JPEG is in the package
// below. The decoders take the irregular files that TensorFlow's libpng and giflib take, and refuse the others. Each
// checks the declared size before it allocates.
package codec

import (
	"bytes"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Format is a kind of picture file.
type Format string

// The formats.
const (
	JPEG Format = "JPEG"
	PNG  Format = "PNG"
	GIF  Format = "GIF"
	BMP  Format = "BMP"
)

// Detect tells a file's format from its first bytes.
func Detect(data []byte) (Format, error) {
	for _, known := range []struct {
		format Format
		magic  string
	}{{JPEG, "\xff\xd8\xff"}, {PNG, pngMagic}, {GIF, "GIF8"}, {BMP, "BM"}} {
		if bytes.HasPrefix(data, []byte(known.magic)) {
			return known.format, nil
		}
	}
	return "", status.Invalidf("%d bytes that start with %q are not a JPEG, PNG, GIF or BMP file",
		len(data), data[:min(len(data), 12)])
}

// maxPixels is TensorFlow's bound on the size of a picture.
const maxPixels = 1 << 29

// checkSize refuses a size that is huge, or more than the file could hold at the format's best pixels per byte.
func checkSize(format Format, width, height, fileSize, pixelsPerByte int) error {
	pixels := float64(width) * float64(height)
	if pixels >= maxPixels || pixels > float64(fileSize)*float64(pixelsPerByte) {
		return status.Invalidf("a %s %d wide and %d high is too large, or cannot be in %d bytes",
			format, width, height, fileSize)
	}
	return nil
}

// newPicture returns a tensor that is not filled, and may be a recycled one.
func newPicture(dtype dense.DType, shape ...int) dense.Tensor {
	return (*dense.Pool)(nil).Claim(dtype, shape)
}

func damaged(format Format, reason string, args ...any) error {
	return status.Invalidf("invalid "+string(format)+": "+reason, args...)
}
