package fuzz

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/adler32"
	"hash/crc32"
	"image"
	"image/color"
	"image/gif"
	"io"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/dev/fuzz/fuzztest"
	"github.com/runnel-ml/runnel/internal/format/codec/jpeg"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
	"github.com/runnel-ml/runnel/picture"
)

// pngChunks are the chunks of a PNG file by the numbers of the fields that stand for them.
var pngChunks = []string{1: "IHDR", "gAMA", "sRGB", "PLTE", "tRNS", "IDAT", "IEND"}

// pngOf makes a PNG file of a message that holds its chunks, without their checksums and compression.
func pngOf(chunks tfpb.Raw) []byte {
	file := []byte("\x89PNG\r\n\x1a\n")
	for i, name := range pngChunks {
		for body := range chunks.All(i) {
			if name == "IDAT" { // a zlib stream of one stored block, which is far quicker to make than a compressed one
				n := uint16(len(body))
				stored := op.Must(binary.Append([]byte{0x78, 1, 1}, binary.LittleEndian, []uint16{n, ^n}))
				body = binary.BigEndian.AppendUint32(append(stored, body...), adler32.Checksum(body))
			}
			chunk := append([]byte(name), body...)
			file = append(binary.BigEndian.AppendUint32(file, uint32(len(body))), chunk...)
			file = binary.BigEndian.AppendUint32(file, crc32.ChecksumIEEE(chunk))
		}
	}
	return file
}

// pngs returns the chunks of a file of 2 by 2 pixels of each kind.
func pngs() (list [][]byte) {
	for _, kind := range []struct {
		depth, colorType, rowBytes byte
		extra                      tfpb.Raw
	}{
		{1, 0, 1, nil},
		{16, 0, 4, tfpb.Raw{}.With(5, []byte{1, 1})},
		{8, 2, 6, tfpb.Raw{}.With(2, []byte{0, 0, 0xb1, 0x8f})},
		{16, 2, 12, nil},
		{4, 3, 1, tfpb.Raw{}.With(4, []byte("abcdef")).With(5, []byte{9})},
		{8, 4, 4, tfpb.Raw{}.With(3, []byte{0})},
		{16, 6, 16, nil},
	} {
		header := []byte{0, 0, 0, 2, 0, 0, 0, 2, kind.depth, kind.colorType, 0, 0, 0}
		rows := bytes.Repeat(append([]byte{0}, bytes.Repeat([]byte{1}, int(kind.rowBytes))...), 2)
		list = append(list, kind.extra.With(1, header).With(6, rows).With(7, nil))
	}
	return list
}

func animation() []byte {
	palette := color.Palette{color.NRGBA{200, 100, 50, 255}, color.NRGBA{1, 2, 3, 255}, color.NRGBA{}}
	frames := []*image.Paletted{
		{Pix: []byte{2, 0, 1, 0, 0, 1}, Stride: 3, Rect: image.Rect(0, 0, 3, 2), Palette: palette},
		{Pix: []byte{2, 1}, Stride: 2, Rect: image.Rect(1, 1, 3, 2), Palette: palette},
	}
	return written(func(w io.Writer) error { return gif.EncodeAll(w, &gif.GIF{Image: frames, Delay: []int{0, 0}}) })
}

func bitmap(height, bits int32) []byte {
	header := op.Must(binary.Append([]byte("BM"), binary.LittleEndian, []int32{0, 0, 34, 40, 2, height, bits << 16, 0}))
	return append(header, "0123456789abcdef"[:max(height, -height)*((2*bits+31)/32*4)]...)
}

// decodePicture reads a file with the op that takes any format, and with the package for Go programs.
func decodePicture(ctx context.Context, data []byte) error {
	_, err := picture.Decode(data)
	return errors.Join(err, kernel("DecodeImage", nil)(ctx, data))
}

func FuzzPictures(f *testing.F) {
	var t fuzztest.Target
	jpegs := append(files("internal/format/codec/jpeg/testdata/*.jpg"),
		op.Must(jpeg.Encode(team.Never, optest.Counting(9, 9, 1).As(dense.Uint8), jpeg.Encoding{Quality: 90})))
	t.Add("any picture", decodePicture, slices.Concat(jpegs, [][]byte{pngOf(pngs()[2]), animation(), bitmap(2, 24)})...)
	t.Add("the shape of a JPEG", kernel("ExtractJpegShape", nil), jpegs[0])
	t.Add("a part of a JPEG", kernel("DecodeAndCropJpeg", nil, optest.Ints(1, 2, 5, 4)), jpegs...)
	for _, attrs := range []op.Attrs{
		{"channels": 1, "ratio": 2},
		{"channels": 3, "ratio": 4, "try_recover_truncated": true, "acceptable_fraction": float32(0)},
		{"ratio": 8},
		{"dct_method": "INTEGER_ACCURATE", "fancy_upscaling": false},
	} {
		t.Add("JPEG", kernel("DecodeJpeg", attrs), jpegs...)
	}
	for _, attrs := range []op.Attrs{nil, {"channels": 1}, {"channels": 4, "dtype": dense.Uint16}} {
		decode := kernel("DecodePng", attrs)
		t.Add("PNG chunks", func(ctx context.Context, data []byte) error { return decode(ctx, pngOf(data)) }, pngs()...)
	}
	t.Add("GIF", kernel("DecodeGif", nil), animation())
	t.Add("BMP", kernel("DecodeBmp", op.Attrs{"channels": 4}), bitmap(-2, 8), bitmap(2, 24), bitmap(1, 32))
	t.Fuzz(f, 600)
}

func TestHugePicturesAreRefusedBeforeTheyAreAllocated(t *testing.T) {
	limit.TensorBytes.Set(1 << 20)
	defer limit.TensorBytes.Set(0)
	const side = "\x20\x4e"
	gifOf := func(extension string) []byte {
		return []byte("GIF89a" + side + side + "\x80\x00\x00abcdef" + extension +
			",\x00\x00\x00\x00" + side + side + "\x00\x02\x02\x44\x01\x00;")
	}
	jpegFile := files("internal/format/codec/jpeg/testdata/rgb.jpg")[0]
	copy(jpegFile[bytes.Index(jpegFile, []byte("\xff\xc0"))+5:], "\x30\x00\x30\x00")
	header := append(binary.BigEndian.AppendUint64(nil, 20000<<32|20000), 1, 0, 0, 0, 0)
	pngFile := pngOf(tfpb.Raw{}.With(1, header).With(6, make([]byte, 60000)).With(7, nil))
	for i, c := range []struct {
		read fuzztest.Reader
		file []byte
		want status.Code
	}{
		{decodePicture, gifOf(""), status.InvalidArgument},
		{decodePicture, gifOf("!\xff\x00\x01;\x00"), status.InvalidArgument},
		{decodePicture, gifOf("!\x01\x00;;;;;;;;;;;;\x00"), status.InvalidArgument},
		{decodePicture, pngFile, status.ResourceExhausted},
		{kernel("DecodeJpeg", op.Attrs{"try_recover_truncated": true}), jpegFile, status.ResourceExhausted},
	} {
		before := fuzztest.Allocated()
		err := c.read(t.Context(), c.file)
		if used := fuzztest.Allocated() - before; status.CodeOf(err) != c.want || used > 16<<20 {
			t.Errorf("file %d took %d bytes and gave %v, want %s", i, used, err, c.want)
		}
	}
}
