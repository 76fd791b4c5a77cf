// Package pixels makes a model's input of a picture, with the kernels that TensorFlow programs use for that. A picture
// is a tensor [height, width, channels] whose levels go from 0 to 255.
package pixels

import (
	"context"
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	_ "github.com/runnel-ml/runnel/internal/kernels/image" // for DecodeImage and ResizeBilinear
	"github.com/runnel-ml/runnel/internal/op"
)

// Decode returns the uint8 pixels that tf.io.decode_image gives for a file, or for the first frame of an animation.
// Zero channels means grey or RGB, as the file has it.
func Decode(file []byte, channels int) (dense.Tensor, error) {
	picture, err := eval("DecodeImage", op.Attrs{"channels": channels, "expand_animations": false},
		dense.Scalar(string(file)))
	if hasAlpha := err == nil && picture.Dim(2)%2 == 0; hasAlpha && channels == 0 {
		return Decode(file, picture.Dim(2)-1)
	}
	return picture, err
}

// Resize returns the float32 pixels that tf.image.resize gives by default.
func Resize(picture dense.Tensor, height, width int) (dense.Tensor, error) {
	size := []int{height, width}
	if min(height, width) < 1 || max(height, width) > math.MaxInt32 {
		return dense.Tensor{}, status.Invalidf("cannot resize a picture to %v", size)
	}
	batch, err := eval("ResizeBilinear", op.Attrs{"half_pixel_centers": true},
		picture.Reshape(slices.Concat([]int{1}, picture.Shape())), dense.OfInts(dense.Int32, size))
	if err != nil {
		return batch, err
	}
	return batch.Row(0), nil
}

// Scale returns float32 pixels with the given values for the levels 0 and 255. It may overwrite the picture.
func Scale(picture dense.Tensor, black, white float64) dense.Tensor {
	picture = picture.As(dense.Float32)
	values := dense.Data[float32](picture)
	for i, level := range values {
		values[i] = float32(black + (white-black)*float64(level)/255)
	}
	return picture
}

// Levels undoes Scale, and rounds and clamps to uint8. NaN gives 0.
func Levels(values dense.Tensor, black, white float32) dense.Tensor {
	levels := dense.New(dense.Uint8, values.Shape()...)
	out := dense.Data[uint8](levels)
	for i, v := range dense.Data[float32](values.As(dense.Float32)) {
		if level := (v - black) / (white - black) * 255; level > 0 {
			out[i] = uint8(min(level, 255) + 0.5)
		}
	}
	return levels
}

func eval(name string, attrs op.Attrs, inputs ...dense.Tensor) (dense.Tensor, error) {
	outputs, err := op.Eval(op.NewEnv(context.Background()), name, attrs, inputs...)
	if err != nil {
		return dense.Tensor{}, err
	}
	return outputs[0], nil
}
