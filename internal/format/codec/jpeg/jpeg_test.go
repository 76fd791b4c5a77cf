package jpeg

import (
	"bytes"
	"image"
	"image/jpeg"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/format/codec"
	"github.com/runnel-ml/runnel/internal/op"
)

var samples = []string{"chequer420", "progressive422", "restart440", "rgb"}

func read(name string) []byte { return op.Must(os.ReadFile("testdata/" + name)) }

// distance returns the greatest difference between the levels of two pictures, or 256 if their shapes differ.
func distance(a, b dense.Tensor) (worst int) {
	if !slices.Equal(a.Shape(), b.Shape()) {
		return 256
	}
	for i, v := range a.Bytes() {
		worst = max(worst, int(v)-int(b.Bytes()[i]), int(b.Bytes()[i])-int(v))
	}
	return worst
}

func TestPixelsAreTensorFlows(t *testing.T) {
	modes := map[string]Options{
		"fast": {}, "accurate": {Accurate: true}, "blocky": {Blocky: true}, "grey": {Channels: 1}, "half": {Ratio: 2},
	}
	for _, name := range samples {
		for mode, o := range modes {
			want := op.Must(codec.DecodePNG(team.Never, read(name+"."+mode+".png"), 0, dense.Uint8))
			if d := distance(op.Must(Decode(team.Never, read(name+".jpg"), o)), want); d > 0 {
				t.Errorf("%s, %s: off by %d levels", name, mode, d)
			}
		}
	}
}

func TestCrop(t *testing.T) {
	data, window := read("chequer420.jpg"), image.Rect(18, 3, 23, 18)
	whole := op.Must(Decode(team.Never, data, Options{}))
	part := op.Must(Decode(team.Never, data, Options{Crop: &window}))
	for y := range window.Dy() {
		if !bytes.Equal(part.Row(y).Bytes(), whole.Row(3 + y).Bytes()[3*18:3*23]) {
			t.Fatalf("row %d differs", y)
		}
	}
	window.Max.X = 28
	if _, err := Decode(team.Never, data, Options{Crop: &window}); status.CodeOf(err) != status.InvalidArgument {
		t.Errorf("a window past the edge gave %v", err)
	}
}

func TestTruncated(t *testing.T) {
	data := read("restart440.jpg")
	whole, cut := op.Must(Decode(team.Never, data, Options{})), data[:len(data)-20]
	if _, err := Decode(team.Never, cut, Options{}); err == nil {
		t.Error("a truncated file was accepted")
	}
	for _, o := range []Options{{Recover: true}, {Enough: new(float32(0.5))}} {
		got := op.Must(Decode(team.Never, cut, o))
		if !dense.Equal(got.Row(5), whole.Row(5)) || dense.Equal(got, whole) {
			t.Errorf("%+v: want the first rows intact and the last ones filled in", o)
		}
	}
}

func TestHugeSizeIsRefused(t *testing.T) {
	for _, high := range []byte{0x40, 0xff} {
		data := read("rgb.jpg")
		copy(data[bytes.Index(data, []byte{0xff, baselineFrame})+5:], []byte{high, 0, high, 0})
		if _, err := Decode(team.Never, data, Options{}); status.CodeOf(err) != status.InvalidArgument {
			t.Errorf("a side of %d gave %v", int(high)<<8, err)
		}
	}
}

func TestBlocksThatAreOnlyDeclaredTakeNoMemory(t *testing.T) {
	data := op.Must(Encode(team.Never, dense.New(dense.Uint8, 8, 8, 1), Encoding{Quality: 90}))
	copy(data[bytes.Index(data, []byte{0xff, baselineFrame})+5:], []byte{0x20, 0, 0x20, 0}) // 128 MiB of blocks
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got := op.Must(Decode(team.Never, data, Options{Ratio: 8}))
	runtime.ReadMemStats(&after)
	if used, pixels := after.TotalAlloc-before.TotalAlloc, got.Bytes(); used > 8<<20 || len(pixels) != 1<<20 ||
		pixels[0] != 0 || pixels[len(pixels)-1] != 128 {
		t.Errorf("it took %d bytes to give %s %s, which should go from black to grey", used, got.Type(), got)
	}
}

func TestDamageGivesPixelsOrAnError(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, name := range samples {
		original := read(name + ".jpg")
		for range 3000 {
			data := slices.Clone(original)
			for range 1 + r.IntN(3) {
				data[r.IntN(len(data))] = byte(r.IntN(256) >> r.IntN(8))
			}
			data = data[:len(data)-r.IntN(2)*r.IntN(len(data))]
			got, err := Decode(team.Never, data, Options{Ratio: 1 << r.IntN(4)})
			if (err == nil) != got.Valid() || (err != nil && status.CodeOf(err) != status.InvalidArgument) {
				t.Fatalf("%s: got %s and %v", name, got.Type(), err)
			}
		}
	}
}

func TestEncodeRoundTrips(t *testing.T) {
	for _, c := range []struct {
		channels, within int
		fullChroma       bool
	}{{1, 2, false}, {3, 8, false}, {3, 4, true}} {
		pixels := dense.New(dense.Uint8, 21, 30, c.channels)
		for i := range pixels.Len() {
			pixels.Bytes()[i] = byte(40*(i%c.channels) + 3*(i/c.channels%30) + 2*(i/c.channels/30))
			if c.fullChroma && i%6 == 0 { // Stripes that halved chroma would lose.
				pixels.Bytes()[i] = 200
			}
		}
		file := op.Must(Encode(team.Never, pixels, Encoding{Quality: 100, FullChroma: c.fullChroma, XMP: "<note/>"}))
		if d := distance(op.Must(Decode(team.Never, file, Options{Accurate: true})), pixels); d > c.within {
			t.Errorf("%+v: off by %d levels", c, d)
		}
		if _, err := jpeg.Decode(bytes.NewReader(file)); err != nil || !bytes.Contains(file, []byte("<note/>")) {
			t.Errorf("%+v: the metadata is missing, or image/jpeg says %v", c, err)
		}
	}
}

func noisy(height, width, noise int) dense.Tensor {
	pixels, r := dense.New(dense.Uint8, height, width, 3), rand.New(rand.NewPCG(1, 2))
	for i := range pixels.Len() {
		pixels.Bytes()[i] = byte(i/3%width/4 + i%3*20 + r.IntN(noise))
	}
	return pixels
}

// The same coefficients take each way through the decoder: in several steps or at once, with the typical codes or their
// own, and as plain data or, for want of a final marker, byte by byte.
func TestEveryCodingGivesTheSamePixels(t *testing.T) {
	for _, quality := range []int{20, 85, 100} {
		pixels, window := noisy(500, 401, 2*quality), image.Rect(35, 150, 300, 490)
		file := func(e Encoding) []byte {
			e.Quality = quality
			return op.Must(Encode(team.Never, pixels, e))
		}
		typical := file(Encoding{})
		for name, data := range map[string][]byte{
			"fitted": file(Encoding{Optimize: true}), "progressive": file(Encoding{Progressive: true}),
			"unended": slices.Concat(typical[:len(typical)-2], make([]byte, 64)),
		} {
			for _, o := range []Options{{Recover: true}, {Recover: true, Crop: &window}, {Recover: true, Ratio: 4}} {
				if !dense.Equal(op.Must(Decode(team.Never, data, o)), op.Must(Decode(team.Never, typical, o))) {
					t.Errorf("quality %d, %s, %+v: the pixels differ", quality, name, o)
				}
			}
		}
	}
}

func BenchmarkCodec(b *testing.B) {
	pixels := noisy(480, 640, 30)
	for name, e := range map[string]Encoding{"sequential": {Quality: 85}, "progressive": {Quality: 85, Progressive: true}} {
		file := op.Must(Encode(team.Never, pixels, e))
		b.Run("decode/"+name, func(b *testing.B) {
			for b.Loop() {
				op.Must(Decode(team.Never, file, Options{}))
			}
		})
		b.Run("encode/"+name, func(b *testing.B) {
			for b.Loop() {
				op.Must(Encode(team.Never, pixels, e))
			}
		})
	}
}
