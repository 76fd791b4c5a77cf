package image_test

import (
	"math"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

type tensors = []dense.Tensor

func random(seed uint64, shape ...int) dense.Tensor {
	return optest.Random(seed, dense.Float32, shape...)
}

func ints(values ...int) dense.Tensor { return dense.OfInts(dense.Int32, values) }

func floats(values ...float32) dense.Tensor { return dense.Of(values) }

func number(v float32) dense.Tensor { return dense.Scalar(v) }

// strip returns one grey image of one row.
func strip(values ...float32) dense.Tensor { return dense.Of(values, 1, 1, len(values), 1) }

func pixel(values ...float32) dense.Tensor { return dense.Of(values, 1, 1, 3) }

func matrix(values ...float32) dense.Tensor { return dense.Of(values, 1, len(values)) }

var (
	halfPixel = op.Attrs{"half_pixel_centers": true}
	corners   = op.Attrs{"align_corners": true}
)

func TestValues(t *testing.T) {
	ramp, shift := strip(0, 4, 8), matrix(1, 0, 2, 0, 1, 0, 0, 0)
	border := func(mode string) op.Attrs { return op.Attrs{"interpolation": "NEAREST", "fill_mode": mode} }
	glimpse := op.Attrs{"centered": false, "normalized": false, "uniform_noise": false, "noise": "zero"}
	for _, c := range []struct {
		op    string
		attrs op.Attrs
		in    tensors
		want  dense.Tensor
	}{
		{"ResizeBilinear", nil, tensors{strip(0, 4), ints(1, 4)}, strip(0, 2, 4, 4)},
		{"ResizeBilinear", halfPixel, tensors{strip(0, 4).As(dense.Uint8), ints(1, 4)}, strip(0, 1, 3, 4)},
		{"ResizeBilinear", corners, tensors{strip(0, 4), ints(1, 5)}, strip(0, 1, 2, 3, 4)},
		{"ResizeNearestNeighbor", halfPixel, tensors{ramp, ints(1, 2)}, strip(0, 8)},
		{"ResizeBicubic", corners, tensors{ramp, ints(1, 5)}, strip(0, 1.625, 4, 6.375, 8)},
		{"ResizeArea", nil, tensors{strip(0, 3, 6), ints(1, 2)}, strip(1, 5)},
		{
			"ScaleAndTranslate", op.Attrs{"kernel_type": "box"}, tensors{ramp, ints(1, 3), floats(1, 1), floats(0, 1)},
			strip(0, 0, 4),
		},
		{
			"CropAndResize", op.Attrs{"extrapolation_value": -1},
			tensors{ramp, matrix(0, 0.25, 1, 1.25), ints(0), ints(1, 3)}, strip(2, 6, -1),
		},
		{"ImageProjectiveTransformV3", border("CONSTANT"), tensors{ramp, shift, ints(1, 3), number(7)}, strip(8, 7, 7)},
		{"ImageProjectiveTransformV2", border("REFLECT"), tensors{ramp, shift, ints(1, 3)}, strip(8, 8, 4)},
		{"ImageProjectiveTransformV2", border("WRAP"), tensors{ramp, shift, ints(1, 2)}, strip(8, 0)},
		{
			"ImageProjectiveTransformV2", op.Attrs{"interpolation": "BILINEAR"},
			tensors{ramp, matrix(1, 0, 0.25, 0, 1, 0, 0, 0), ints(1, 3)}, strip(1, 5, 6),
		},
		{"ExtractGlimpseV2", glimpse, tensors{ramp, ints(1, 3), matrix(0, 1)}, strip(4, 8, 0)},
		{"DrawBoundingBoxes", nil, tensors{ramp, dense.Of([]float32{0, 0, 1, 0.5}, 1, 1, 4)}, strip(1, 1, 8)},
		{"RGBToHSV", nil, tensors{pixel(0.2, 0.2, 0.8)}, pixel(2.0/3, 0.75, 0.8)},
		{"HSVToRGB", nil, tensors{pixel(2.0/3, 0.75, 0.8)}, pixel(0.2, 0.2, 0.8)},
		{"AdjustHue", nil, tensors{pixel(3, 2, 1), number(-1.0 / 3)}, pixel(2, 1, 3)},
		{"AdjustSaturation", nil, tensors{pixel(4, 3, 2), number(0.5)}, pixel(4, 3.5, 3)},
		{"AdjustContrastv2", nil, tensors{ramp, number(2)}, strip(-4, 4, 12)},
		{"AdjustContrast", nil, tensors{ramp.As(dense.Uint8), number(2), number(0), number(10)}, strip(0, 4, 10)},
	} {
		t.Run(c.op, func(t *testing.T) { optest.Close(t, optest.Run(t, c.op, c.attrs, c.in...)[0], c.want, 1e-6) })
	}
}

func TestBilinearKeepsFlatAreasExact(t *testing.T) {
	for _, channels := range []int{3, 40} {
		white := func(h, w int) dense.Tensor {
			return dense.Of(slices.Repeat([]float32{255}, h*w*channels), 1, h, w, channels)
		}
		optest.Close(t, optest.Run(t, "ResizeBilinear", halfPixel, white(7, 5), ints(23, 13))[0], white(23, 13), 0)
	}
}

func dot(a, b dense.Tensor) dense.Tensor {
	var sum float64
	for i := range a.Len() {
		sum += a.Float(i) * b.Float(i)
	}
	return dense.Scalar(sum)
}

// These ops are linear in the image, so each gradient op must be the transpose of its forward op.
func TestGradientsAreTransposes(t *testing.T) {
	for _, channels := range []int{2, 33} {
		x, dy, size := random(1, 2, 5, 7, channels), random(2, 2, 9, 4, channels), ints(9, 4)
		check := func(forward, backward string, attrs op.Attrs, in, gradIn tensors) {
			y := optest.Run(t, forward, attrs, append(tensors{x}, in...)...)[0]
			dx := optest.Run(t, backward, attrs, append(tensors{dy}, gradIn...)...)[0]
			optest.Close(t, dot(dx, x), dot(y, dy), 1e-5)
		}
		for _, attrs := range []op.Attrs{nil, corners, halfPixel} {
			check("ResizeBilinear", "ResizeBilinearGrad", attrs, tensors{size}, tensors{x})
			check("ResizeBicubic", "ResizeBicubicGrad", attrs, tensors{size}, tensors{x})
			check("ResizeNearestNeighbor", "ResizeNearestNeighborGrad", attrs, tensors{size}, tensors{ints(5, 7)})
		}
		scale, boxes := floats(1.7, 0.6), dense.Of([]float32{0.1, 0.2, 0.8, 1.1, 0.9, 0.7, 0, 0}, 2, 4)
		for _, kernel := range []string{"lanczos3", "gaussian", "triangle", "mitchellcubic"} {
			attrs := op.Attrs{"kernel_type": kernel}
			check("ScaleAndTranslate", "ScaleAndTranslateGrad", attrs, tensors{size, scale, scale},
				tensors{x, scale, scale})
		}
		for _, method := range []string{"bilinear", "nearest"} {
			check("CropAndResize", "CropAndResizeGradImage", op.Attrs{"method": method, "T": dense.Float32},
				tensors{boxes, ints(1, 0), size}, tensors{boxes, ints(1, 0), ints(x.Shape()...)})
		}
	}
}

func TestOtherGradients(t *testing.T) {
	optest.CheckGradient(t, "RGBToHSV", nil, dense.Of([]float64{0.9, 0.5, 0.2, 0.3, 0.8, 0.4, 0.5, 0.1, 0.7}, 3, 3))
	optest.CheckGradient(t, "ResizeNearestNeighbor", nil, optest.Random(1, dense.Float64, 1, 2, 3, 1), ints(3, 2))
	flip := matrix(-1, 0, 2, 0, 1, 0, 0, 0)
	optest.CheckGradient(t, "ImageProjectiveTransformV2", op.Attrs{"interpolation": "NEAREST"},
		optest.Random(1, dense.Float64, 1, 2, 3, 1), flip, ints(2, 3))
	// The ramp rises by 8 across the image, and the three samples move with the box's left and right edges.
	got := optest.Run(t, "CropAndResizeGradBoxes", nil, strip(1, 2, 3), strip(0, 4, 8), matrix(0, 0.1, 1, 0.7), ints(0))
	optest.Close(t, got[0], matrix(0, 16, 0, 32), 1e-6)
}

func TestSuppression(t *testing.T) {
	boxes := dense.Of([]float32{0, 0, 1, 1, 1, 1.25, 0, 0.25, 0, 5, 1, 6}, 3, 4) // The first two overlap by 0.6.
	scores, limit := floats(0.8, 0.9, 0.3), dense.Scalar(int32(3))
	optest.Close(t, optest.Run(t, "NonMaxSuppression", nil, boxes, scores, limit)[0], ints(1, 2), 0)
	optest.Close(t, optest.Run(t, "NonMaxSuppressionV2", nil, boxes, scores, limit, number(0.7))[0], ints(1, 0, 2), 0)
	padded := optest.Run(t, "NonMaxSuppressionV4", op.Attrs{"pad_to_max_output_size": true},
		boxes, scores, limit, number(0.5), number(0.5))
	optest.Close(t, padded[0], ints(1, 0, 0), 0)
	optest.Close(t, padded[1], dense.Scalar(int32(1)), 0)
	soft := optest.Run(t, "NonMaxSuppressionV5", nil, boxes, scores, limit, number(0.5), number(0), number(0.1))
	optest.Close(t, soft[1], floats(0.9, 0.3, float32(0.8*math.Exp(-1.8))), 1e-6)

	combined := optest.Run(t, "CombinedNonMaxSuppression", nil, boxes.Reshape([]int{1, 3, 1, 4}),
		dense.Of([]float32{0.8, 0.7, 0.9, 0, 0, 0}, 1, 3, 2), limit, limit, number(0.5), number(0.1))
	optest.Close(t, combined[0], dense.Of([]float32{1, 1, 0, 0.25, 0, 0, 1, 1, 0, 0, 0, 0}, 1, 3, 4), 0)
	optest.Close(t, combined[2], matrix(0, 1, 0), 0)
}

func TestSuppressionRoundsOverlapsToHalves(t *testing.T) {
	// The overlap is 1/3, which is above the nearest float16.
	boxes, scores := dense.Of([]float32{0, 0, 1, 3, 0, 0, 1, 1}, 2, 4), floats(0.9, 0.8)
	limit, third := dense.Scalar(int32(2)), number(dense.ToF16(1.0/3).Float32())
	optest.Close(t, optest.Run(t, "NonMaxSuppressionV2", nil, boxes, scores, limit, third)[0], ints(0), 0)
	boxes, scores = boxes.As(dense.Float16), scores.As(dense.Float16)
	optest.Close(t, optest.Run(t, "NonMaxSuppressionV2", nil, boxes, scores, limit, third)[0], ints(0, 1), 0)
}

func TestCodecOps(t *testing.T) {
	picture := dense.Of([]uint8{0, 51, 255, 102}, 2, 2, 1)
	png := optest.Run(t, "EncodePng", nil, picture)[0]
	optest.Close(t, optest.Run(t, "DecodeJpeg", nil, png)[0], picture, 0)
	unit := optest.Run(t, "DecodeImage", op.Attrs{"dtype": dense.Float32}, png)[0]
	optest.Close(t, unit, dense.Of([]float32{0, 0.2, 1, 0.4}, 2, 2, 1), 1e-6)

	jpeg := optest.Run(t, "EncodeJpeg", op.Attrs{"quality": 100}, picture)[0]
	optest.Close(t, optest.Run(t, "ExtractJpegShape", nil, jpeg)[0], ints(2, 2, 1), 0)
	corner := optest.Run(t, "DecodeAndCropJpeg", op.Attrs{"channels": 3}, jpeg, ints(1, 1, 1, 1))[0]
	optest.Close(t, corner.As(dense.Float32), pixel(102, 102, 102), 0.03)
	optest.Fails(t, status.InvalidArgument, "is a JPEG", "DecodeBmp", nil, jpeg)
	optest.Fails(t, status.InvalidArgument, "the crop window", "DecodeAndCropJpeg", nil, jpeg, ints(2, 2, -1, -1))
}

func TestErrors(t *testing.T) {
	x, nan := random(1, 1, 2, 2, 3), float32(math.NaN())
	optest.Fails(t, status.InvalidArgument, "must be positive", "ResizeBilinear", nil, x, ints(0, 2))
	optest.Fails(t, status.ResourceExhausted, "the limit TensorBytes", "ResizeBicubic", nil, x, ints(1<<20, 1<<20))
	optest.Fails(t, status.InvalidArgument, "scale is [NaN 1]",
		"ScaleAndTranslate", nil, x, ints(2, 2), floats(nan, 1), floats(0, 0))
	optest.Fails(t, status.OutOfRange, "in image 1 of a batch of 1",
		"CropAndResize", nil, x, matrix(0, 0, 1, 1), ints(1), ints(2, 2))
	optest.Fails(t, status.InvalidArgument, "the coordinate NaN",
		"CropAndResize", nil, x, matrix(0, nan, 1, 1), ints(0), ints(2, 2))
	optest.Fails(t, status.InvalidArgument, "cannot be negative",
		"NonMaxSuppression", nil, matrix(0, 0, 1, 1), floats(1), dense.Scalar(int32(-1)))
	optest.Fails(t, status.InvalidArgument, "not a JPEG, PNG, GIF or BMP",
		"DecodeImage", nil, dense.Scalar("not a picture"))
}

func TestNaNReachesOnlyThePixelsThatWeighIt(t *testing.T) {
	x, unit, still := strip(1, 2, float32(math.NaN()), 4, 5), floats(1, 1), floats(0, 0)
	triangle := op.Attrs{"kernel_type": "triangle"}
	optest.Table(t,
		optest.Call("ScaleAndTranslate", triangle, x, ints(1, 5), unit, still).Gives(`[[[[1] [2] [NaN] [4] [5]]]]`),
		optest.Call("ScaleAndTranslateGrad", triangle, x, x, unit, still).Gives(`[[[[1] [2] [NaN] [4] [5]]]]`),
		optest.Call("ResizeBilinear", corners, x, ints(1, 9)).
			Gives(`[[[[1] [1.5] [2] [NaN] [NaN] [NaN] [4] [4.5] [5]]]]`),
	)
}
