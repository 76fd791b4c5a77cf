package picture_test

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math"
	"reflect"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/picture"
)

func ExampleFromImage() {
	white := image.NewGray(image.Rect(0, 0, 1, 1))
	white.Pix[0] = 255
	plain, _ := picture.FromImage(white)
	scaled, _ := picture.FromImage(white, picture.Range(-1, 1), picture.Batch())
	fmt.Printf("%#v\n%#v\n", plain, scaled)
	// Output:
	// uint8[1,1,3] [[[255 255 255]]]
	// float32[1,1,1,3] [[[[1 1 1]]]]
}

func TestImagesAndFilesGiveTheSameTensors(t *testing.T) {
	m := image.NewNRGBA(image.Rect(5, 7, 7, 8))
	m.Set(5, 7, color.NRGBA{255, 0, 51, 9})
	m.Set(6, 7, color.NRGBA{0, 0, 0, 255})
	var file bytes.Buffer
	if err := png.Encode(&file, m); err != nil {
		t.Fatal(err)
	}
	for want, options := range map[string][]picture.Option{
		"uint8[1,2,3] [[[255 0 51] [0 0 0]]]":       nil,
		"uint8[1,2,4] [[[255 0 51 9] [0 0 0 255]]]": {picture.Alpha()},
		"uint8[1,1,3] [[[128 0 26]]]":               {picture.Resize(1, 1)},
		"float32[1,1,2,3] [[[[1 0 0.2] [0 0 0]]]]":  {picture.Range(0, 1), picture.Batch()},
		"float32[1,1,3] [[[127.5 0 25.5]]]":         {picture.Resize(1, 1), picture.Range(0, 255)},
		"uint8[1,2,1] [[[82] [0]]]":                 {picture.Gray()},
	} {
		fromImage, err := picture.FromImage(m, options...)
		fromFile, decodeErr := picture.Decode(file.Bytes(), options...)
		if err != nil || decodeErr != nil || fromImage.GoString() != want || fromFile.GoString() != want {
			t.Errorf("want %s, got %#v (%v) and %#v (%v)", want, fromImage, err, fromFile, decodeErr)
		}
	}
	all, _ := picture.FromImage(m, picture.Alpha(), picture.Range(-1, 1), picture.Batch())
	back, err := picture.ToImage(all, picture.Range(-1, 1))
	if err != nil || !bytes.Equal(back.(*image.NRGBA).Pix, m.Pix) {
		t.Errorf("the round trip gives %v, %v", back, err)
	}
}

func TestToImageClamps(t *testing.T) {
	got, err := picture.ToImage(runnel.FromSlice([]float64{-3, 1.5, 999, math.NaN()}, 2, 2))
	want := &image.Gray{Pix: []uint8{0, 2, 255, 0}, Stride: 2, Rect: image.Rect(0, 0, 2, 2)}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestBadInput(t *testing.T) {
	failure := func(_ any, err error) error { return err }
	for i, err := range []error{
		failure(picture.Decode([]byte("not a picture"))),
		failure(picture.FromImage(nil)),
		failure(picture.FromImage(image.White)), // which has no end
		failure(picture.FromImage(image.Rect(0, 0, 1, 1), picture.Resize(0, 1))),
		failure(picture.ToImage(nil)),
		failure(picture.ToImage(runnel.Zeros(runnel.Uint8, 2, 2, 2))),
		failure(picture.ToImage(runnel.Zeros(runnel.Uint8, 2, 2, 2, 3))),
		failure(picture.ToImage(runnel.Zeros(runnel.String, 2, 2))),
		failure(picture.ToImage(runnel.Zeros(runnel.Uint8, 2, 2), picture.Range(1, 1))),
	} {
		if code := runnel.CodeOf(err); code != runnel.InvalidArgument && code != runnel.ResourceExhausted {
			t.Errorf("case %d: %v", i, err)
		}
	}
}
