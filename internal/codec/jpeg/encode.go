package jpeg

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/color"
	"image/jpeg"
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/status"
)

// Encoding is the choices for writing a file.
type Encoding struct {
	Quality            int  // from 0 to 100
	FullChroma         bool // keep chroma at full resolution rather than half
	PerCentimetre      bool // densities are not per inch
	XDensity, YDensity int
	XMP                string
}

const xmpPrefix = "http://ns.adobe.com/xap/1.0/\x00"

// Encode returns a sequential JPEG of uint8 pixels [height, width, 1 or 3].
func Encode(pixels dense.Tensor, e Encoding) ([]byte, error) {
	const most = math.MaxUint16
	if pixels.Rank() != 3 || (pixels.Dim(2) != 1 && pixels.Dim(2) != 3) || pixels.Len() == 0 ||
		max(pixels.Dim(0), pixels.Dim(1)) > most {
		return nil, status.Invalidf("a JPEG has 1 to %d rows and columns and 1 or 3 channels, not the shape %s",
			most, dense.FormatShape(pixels.Shape()))
	}
	if e.Quality < 0 || e.Quality > 100 {
		return nil, status.Invalidf("quality is %d, and must be from 0 to 100", e.Quality)
	}
	if len(xmpPrefix)+len(e.XMP)+2 > most {
		return nil, status.Invalidf("%d bytes of XMP metadata do not fit in a JPEG segment", len(e.XMP))
	}
	jfif := []byte("JFIF\x00\x01\x01\x01")
	if e.PerCentimetre {
		jfif[len(jfif)-1] = 2
	}
	jfif = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(jfif, uint16(e.XDensity)), uint16(e.YDensity))
	file := appendSegment([]byte{0xff, startOfImage}, jfifSegment, append(jfif, 0, 0))
	if e.XMP != "" {
		file = appendSegment(file, xmpSegment, []byte(xmpPrefix+e.XMP))
	}

	pictures := split(pixels, e.FullChroma)
	for i, picture := range pictures {
		var coded bytes.Buffer
		if err := jpeg.Encode(&coded, picture, &jpeg.Options{Quality: e.Quality}); err != nil {
			return nil, err
		}
		file = appendScan(file, coded.Bytes(), i, len(pictures))
	}
	return append(file, 0xff, endOfImage), nil
}

func appendSegment(file []byte, marker byte, body []byte) []byte {
	return append(binary.BigEndian.AppendUint16(append(file, 0xff, marker), uint16(len(body)+2)), body...)
}

// split returns the pictures to code. The standard library always halves chroma, so for full chroma each component is
// coded as a grey picture, and becomes a scan of its own.
func split(pixels dense.Tensor, fullChroma bool) []image.Image {
	bounds, data := image.Rect(0, 0, pixels.Dim(1), pixels.Dim(0)), pixels.Bytes()
	grey := func(samples []byte) image.Image { return &image.Gray{Pix: samples, Stride: bounds.Dx(), Rect: bounds} }
	if pixels.Dim(2) == 1 {
		return []image.Image{grey(data)}
	}
	p := image.NewYCbCr(bounds, image.YCbCrSubsampleRatio444)
	for i := range p.Y {
		p.Y[i], p.Cb[i], p.Cr[i] = color.RGBToYCbCr(data[3*i], data[3*i+1], data[3*i+2])
	}
	if fullChroma {
		return []image.Image{grey(p.Y), grey(p.Cb), grey(p.Cr)}
	}
	return []image.Image{p}
}

// appendScan appends the only scan of the JPEG coded, as scan i of n. The first one brings the frame and the tables.
func appendScan(file, coded []byte, i, n int) []byte {
	for rest := coded[2:]; ; rest = rest[2+number(rest[2:]):] {
		marker, body := rest[1], slices.Clone(rest[4:2+number(rest[2:])])
		if marker == startOfScan {
			body[1] += byte(i)
			return append(appendSegment(file, marker, body), rest[4+len(body):len(rest)-2]...)
		}
		if marker == baselineFrame && n > 1 {
			body = append(body[:5], 3, 1, 0x11, 0, 2, 0x11, 0, 3, 0x11, 0)
		}
		if i == 0 {
			file = appendSegment(file, marker, body)
		}
	}
}
