package codec

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"hash/adler32"
	"image"
	"image/color"
	"image/png"
	"math/rand/v2"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

// randomPNG returns a file of 8-bit samples, whose rows have random filters.
func randomPNG(tb testing.TB, height, width, channels int) []byte {
	r, size := rand.New(rand.NewPCG(1, 2)), 1+width*channels
	rows := make([]byte, height*size)
	for i := range rows {
		if rows[i] = byte(int(r.NormFloat64() * 8)); i%size == 0 {
			rows[i] = byte(r.IntN(filterPaeth + 1))
		}
	}
	var deflated bytes.Buffer
	z := zlib.NewWriter(&deflated)
	if _, err := z.Write(rows); errors.Join(err, z.Close()) != nil {
		tb.Fatal(err)
	}
	header := binary.BigEndian.AppendUint64(nil, uint64(width)<<32|uint64(height))
	file := appendChunk([]byte(pngMagic), "IHDR", append(header, 8, pngColorTypes[channels-1], 0, 0, 0))
	return appendChunk(appendChunk(file, "IDAT", deflated.Bytes()), "IEND", nil)
}

func TestPNGFiltersAgreeWithTheStandardLibrary(t *testing.T) {
	for stored := 1; stored <= 4; stored++ {
		for _, size := range []image.Point{{1, 9}, {5, 30}, {333, 400}} {
			file := randomPNG(t, size.Y, size.X, stored)
			want := op.Must(png.Decode(bytes.NewReader(file)))
			for _, channels := range []int{1, 3, 4}[stored/3:] {
				got := op.Must(DecodePNG(team.Never, file, channels, dense.Uint8)).Bytes()
				for i := range size.X * size.Y {
					c := color.NRGBAModel.Convert(want.At(i%size.X, i/size.X)).(color.NRGBA)
					if !bytes.Equal(got[i*channels:][:channels], []byte{c.R, c.G, c.B, c.A}[:channels]) {
						t.Fatalf("%v, %d channels to %d: pixel %d is %v, want %v", size, stored, channels, i, got[i*channels:][:channels], c)
					}
				}
			}
		}
	}
}

func TestAdler(t *testing.T) {
	data := bytes.Repeat([]byte{0xff}, 3<<20)
	copy(data, "the order of the bytes matters to the second sum")
	for _, n := range []int{7, 39, 100, len(data)} {
		if got, want := adler(adler(1, data[:7]), data[7:n]), adler32.Checksum(data[:n]); got != want {
			t.Errorf("%d bytes: got %#x, want %#x", n, got, want)
		}
	}
}

func BenchmarkDecodePNG(b *testing.B) {
	file := randomPNG(b, 480, 640, 3)
	for b.Loop() {
		op.Must(DecodePNG(team.Never, file, 0, dense.Uint8))
	}
}
