package codec

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/png"
	"math"
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/limit"
	"github.com/runnel-ml/runnel/internal/status"
)

const (
	pngMagic   = "\x89PNG\r\n\x1a\n"
	pngPalette = 3
	// Deflate shrinks data by at most 1032 times, and a pixel takes at least a bit.
	pngPixelsPerByte = 8 * 1032
)

// pngColorTypes holds the colour type of a file with 1 to 4 channels.
var pngColorTypes = []byte{0, 4, 2, 6}

// pngInfo is what the standard library does not report of a file.
type pngInfo struct {
	depth, colorType byte
	transparent      bool    // whether it has a tRNS chunk
	gamma            float64 // 0 unless declared
}

// inspectPNG reads the chunks before the pixels of a file that is known to be whole.
func inspectPNG(data []byte) (info pngInfo) {
	for rest := data[len(pngMagic):]; len(rest) >= 12 && string(rest[4:8]) != "IDAT"; {
		body := rest[8:][:binary.BigEndian.Uint32(rest)]
		switch name := string(rest[4:8]); {
		case name == "IHDR":
			info.depth, info.colorType = body[8], body[9]
		case name == "tRNS":
			info.transparent = true
		case name == "sRGB":
			info.gamma = 0.45455
		case name == "gAMA" && len(body) == 4 && info.gamma == 0:
			info.gamma = float64(binary.BigEndian.Uint32(body)) / 100000
		}
		rest = rest[12+len(body):]
	}
	return info
}

func (p pngInfo) channels() int {
	switch {
	case p.colorType != pngPalette:
		return slices.Index(pngColorTypes, p.colorType) + 1
	case p.transparent:
		return 4
	}
	return 3
}

// grey returns the function that weighs colours as libpng does: in linear light, if an 8-bit file declares a gamma.
func (p pngInfo) grey() func(r, g, b uint32) uint32 {
	weigh := func(r, g, b uint32) uint32 { return 9797*r + 19234*g + 3737*b }
	if p.depth == 16 {
		return func(r, g, b uint32) uint32 { return (weigh(r, g, b) + 1<<14) >> 15 }
	}
	if p.gamma == 0 || math.Abs(p.gamma-1) <= 0.05 {
		return func(r, g, b uint32) uint32 { return weigh(r, g, b) >> 15 }
	}
	var linear, stored [256]uint32
	for i := range linear {
		linear[i] = uint32(math.Round(255 * math.Pow(float64(i)/255, 1/p.gamma)))
		stored[i] = uint32(math.Round(255 * math.Pow(float64(i)/255, p.gamma)))
	}
	return func(r, g, b uint32) uint32 {
		if r == g && g == b {
			return r
		}
		return stored[(weigh(linear[r], linear[g], linear[b])+1<<14)>>15]
	}
}

// pixelReader returns a function that gives the straight RGBA of a pixel, in 16 bits if the file has that many.
func pixelReader(picture image.Image) func(i int) (r, g, b, a uint32) {
	wide := func(pix []byte, i int) uint32 { return uint32(binary.BigEndian.Uint16(pix[2*i:])) }
	var pix []byte
	switch p := picture.(type) {
	case *image.Gray:
		return func(i int) (r, g, b, a uint32) { v := uint32(p.Pix[i]); return v, v, v, 0 }
	case *image.Gray16:
		return func(i int) (r, g, b, a uint32) { v := wide(p.Pix, i); return v, v, v, 0 }
	case *image.Paletted:
		var colors [256]color.NRGBA
		for i, c := range p.Palette {
			colors[i] = color.NRGBAModel.Convert(c).(color.NRGBA)
		}
		return func(i int) (r, g, b, a uint32) {
			c := colors[p.Pix[i]]
			return uint32(c.R), uint32(c.G), uint32(c.B), uint32(c.A)
		}
	case *image.RGBA:
		pix = p.Pix
	case *image.NRGBA:
		pix = p.Pix
	case *image.RGBA64:
		pix = p.Pix
	case *image.NRGBA64:
		pix = p.Pix
	}
	if size := picture.Bounds().Size(); len(pix) == 8*size.X*size.Y {
		return func(i int) (r, g, b, a uint32) {
			return wide(pix, 4*i), wide(pix, 4*i+1), wide(pix, 4*i+2), wide(pix, 4*i+3)
		}
	}
	return func(i int) (r, g, b, a uint32) {
		return uint32(pix[4*i]), uint32(pix[4*i+1]), uint32(pix[4*i+2]), uint32(pix[4*i+3])
	}
}

// DecodePNG returns a picture as uint8 or uint16 [height, width, channels]. Channels is 1 to 4, or 0 for the file's.
func DecodePNG(data []byte, channels int, dtype dense.DType) (dense.Tensor, error) {
	config, err := png.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return dense.Tensor{}, damaged(PNG, err)
	}
	if err := checkSize(PNG, config.Width, config.Height, len(data), pngPixelsPerByte); err != nil {
		return dense.Tensor{}, err
	}
	// The standard library's picture is not a tensor, and takes up to 8 bytes a pixel.
	_, err = dense.CheckShape(dtype, []int{config.Height, config.Width, max(channels, 1)})
	if err = cmp.Or(err, limit.Reserve(8*config.Height*config.Width)); err != nil {
		return dense.Tensor{}, err
	}
	picture, err := png.Decode(bytes.NewReader(data))
	if err != nil {
		return dense.Tensor{}, damaged(PNG, err)
	}
	info := inspectPNG(data)
	if channels == 0 {
		channels = info.channels()
	}
	out := dense.New(dtype, config.Height, config.Width, channels)
	if dtype == dense.Uint8 {
		storePNG(dense.Data[uint8](out), channels, picture, info)
	} else {
		storePNG(dense.Data[uint16](out), channels, picture, info)
	}
	return out, nil
}

func storePNG[T uint8 | uint16](out []T, channels int, picture image.Image, info pngInfo) {
	read, grey, opaque := pixelReader(picture), info.grey(), info.channels()%2 == 1 && !info.transparent
	times, drop := uint32(0x101), 16-8*dense.DTypeOf[T]().Size()
	if info.depth == 16 {
		times = 1
	}
	for i := range len(out) / channels {
		r, g, b, a := read(i)
		if opaque {
			a = 1<<info.depth - 1 // TensorFlow does not widen this, so a file of fewer than 8 bits gets a small alpha.
		}
		samples := [4]uint32{r, g, b, a}
		if channels < 3 {
			samples[0], samples[1] = grey(r, g, b), a
		}
		for ch, v := range samples[:channels] {
			out[i*channels+ch] = T(v * times >> drop)
		}
	}
}

// deflaters holds idle compressors by level, since each takes a megabyte.
var deflaters [zlib.BestCompression - zlib.DefaultCompression + 1]sync.Pool

// EncodePNG returns a file of uint8 or uint16 pixels [height, width, 1 to 4], at a level of zlib's compression. Unlike
// image/png it keeps the channels that it is given.
func EncodePNG(pixels dense.Tensor, compression int) ([]byte, error) {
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
	const subtractLeft = 1
	width := pixels.DType().Size()
	step := width * pixels.Dim(2)
	line := make([]byte, 1+step*pixels.Dim(1))
	for y := range pixels.Dim(0) {
		line[0] = subtractLeft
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
