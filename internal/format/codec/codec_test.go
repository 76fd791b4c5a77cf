package codec

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/color"
	"image/gif"
	"image/png"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

func checkPixels(t *testing.T, got dense.Tensor, want []uint8, shape ...int) {
	t.Helper()
	if !dense.Equal(got, dense.Of(want, shape...)) {
		t.Errorf("got %s %s, want %v %v", got.Type(), got, shape, want)
	}
}

func TestPNGRoundTrips(t *testing.T) {
	for _, dtype := range []dense.DType{dense.Uint8, dense.Uint16} {
		for channels := 1; channels <= 4; channels++ {
			pixels := dense.New(dtype, 5, 7, channels)
			op.Must(rand.NewChaCha8([32]byte{}).Read(pixels.Bytes()))
			file := op.Must(EncodePNG(team.Never, pixels, -1))
			if got := op.Must(DecodePNG(team.Never, file, 0, dtype)); !dense.Equal(got, pixels) {
				t.Errorf("%s came back as %s %s", pixels.Type(), got.Type(), got)
			}
		}
	}
}

var palette = color.Palette{color.NRGBA{200, 100, 50, 255}, color.NRGBA{1, 2, 3, 255}, color.NRGBA{}}

func paletted(area image.Rectangle, indices ...uint8) *image.Paletted {
	return &image.Paletted{Pix: indices, Stride: area.Dx(), Rect: area, Palette: palette}
}

func TestPNGChannels(t *testing.T) {
	var file bytes.Buffer
	op.Must(0, png.Encode(&file, paletted(image.Rect(0, 0, 2, 1), 0, 2)))
	for channels, want := range map[int][]uint8{0: {200, 100, 50, 255, 0, 0, 0, 0}, 1: {124, 0},
		3: {200, 100, 50, 0, 0, 0}} {
		checkPixels(t, op.Must(DecodePNG(team.Never, file.Bytes(), channels, dense.Uint8)), want, 1, 2, len(want)/2)
	}
}

func animation() []byte {
	var file bytes.Buffer
	frames := []*image.Paletted{paletted(image.Rect(0, 0, 3, 1), 2, 0, 0), paletted(image.Rect(1, 0, 3, 1), 2, 1)}
	op.Must(0, gif.EncodeAll(&file, &gif.GIF{Image: frames, Delay: []int{0, 0}}))
	return file.Bytes()
}

func TestGIFFramesBuildOnEachOther(t *testing.T) {
	want := []uint8{0, 0, 0, 200, 100, 50, 200, 100, 50, 0, 0, 0, 200, 100, 50, 1, 2, 3}
	checkPixels(t, op.Must(DecodeGIF(team.Never, animation(), true)), want, 2, 1, 3, 3)
	checkPixels(t, op.Must(DecodeGIF(team.Never, animation(), false)), want[:9], 1, 1, 3, 3)
}

// The frame is large enough for codes of every width, and for the table to fill.
func TestGIFWithManyCodes(t *testing.T) {
	const side = 300
	r, indices, want := rand.New(rand.NewPCG(1, 2)), make([]uint8, side*side), []uint8{}
	for i := range indices {
		indices[i] = uint8(r.IntN(2))
		c := palette[indices[i]].(color.NRGBA)
		want = append(want, c.R, c.G, c.B)
	}
	var file bytes.Buffer
	op.Must(0, gif.Encode(&file, paletted(image.Rect(0, 0, side, side), indices...), nil))
	checkPixels(t, op.Must(DecodeGIF(team.Never, file.Bytes(), true)), want, 1, side, side, 3)
}

func bitmap(width, height int32) []byte {
	header := op.Must(binary.Append([]byte("BM"), binary.LittleEndian,
		[]int32{0, 0, 34, 40, width, height, 24 << 16, 0}))
	return append(header, 1, 2, 3, 0, 4, 5, 6, 0)
}

func TestBMP(t *testing.T) {
	checkPixels(t, op.Must(DecodeBMP(bitmap(1, 2), 0)), []uint8{6, 5, 4, 3, 2, 1}, 2, 1, 3)
	checkPixels(t, op.Must(DecodeBMP(bitmap(1, -2), 4)), []uint8{3, 2, 1, 255, 6, 5, 4, 255}, 2, 1, 4)
}

func TestBadFilesAreRefused(t *testing.T) {
	small := op.Must(EncodePNG(team.Never, dense.New(dense.Uint8, 1, 1, 1), 0))
	header := append(binary.BigEndian.AppendUint64(nil, 20000<<32|20000), 8, 0, 0, 0, 0)
	hugePNG, hugeGIF := append(appendChunk([]byte(pngMagic), "IHDR", header), small[33:]...), animation()
	copy(hugeGIF[bytes.IndexByte(hugeGIF, ',')+5:], "\xff\xff\xff\xff")
	files := [][]byte{hugePNG, hugeGIF, bitmap(1<<30, 1<<30), bitmap(0, 2), bitmap(1, 3)}
	for _, whole := range [][]byte{small, animation()[:bytes.IndexByte(animation(), ',')+20], bitmap(1, 2)} {
		for n := range whole {
			files = append(files, slices.Clip(whole[:n]))
		}
	}
	for _, file := range files {
		format, err := Detect(file)
		switch format {
		case PNG:
			_, err = DecodePNG(team.Never, file, 0, dense.Uint8)
		case GIF:
			_, err = DecodeGIF(team.Never, file, true)
		case BMP:
			_, err = DecodeBMP(file, 0)
		}
		if status.CodeOf(err) != status.InvalidArgument {
			t.Errorf("%q gave %v", file, err)
		}
	}
}
