package signal_test

import (
	"math"
	"math/cmplx"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

var doubles = op.Attrs{"Treal": dense.Float64, "Tcomplex": dense.Complex128}

func ints(v ...int) dense.Tensor { return dense.OfInts(dense.Int32, v) }

// definition returns the first cols columns of the transform of a real matrix, term by term.
func definition(x dense.Tensor, cols int) dense.Tensor {
	m, n := x.Dim(0), x.Dim(1)
	y := make([]complex128, m*cols)
	for k := range y {
		for i, v := range dense.Data[float64](x) {
			turns := float64(i/n*(k/cols)%m)/float64(m) + float64(i%n*(k%cols)%n)/float64(n)
			y[k] += cmplx.Rect(v, -2*math.Pi*turns)
		}
	}
	return dense.Of(y, m, cols)
}

func TestTransforms(t *testing.T) {
	for _, shape := range [][]int{{1, 1}, {2, 2}, {3, 8}, {4, 15}, {37, 2}, {2, 74}, {1, 101}, {5, 49}, {6, 360},
		{31, 128}} {
		x, lengths := optest.Random(1, dense.Float64, shape...), ints(shape...)
		whole, half := definition(x, shape[1]), definition(x, shape[1]/2+1)
		optest.Close(t, optest.Run(t, "FFT2D", nil, x.As(dense.Complex128))[0], whole, 1e-12)
		optest.Close(t, optest.Run(t, "IFFT2D", nil, whole)[0], x.As(dense.Complex128), 1e-12)
		optest.Close(t, optest.Run(t, "RFFT2D", doubles, x, lengths)[0], half, 1e-12)
		optest.Close(t, optest.Run(t, "IRFFT2D", doubles, whole, lengths)[0], x, 1e-12)
	}
	cropped := optest.Run(t, "RFFT2D", nil, dense.Of([]float32{1, 2, 9, 9, 9, 9, 3, 5, 9, 9, 9, 9}, 2, 2, 3),
		ints(1, 2))
	optest.Close(t, cropped[0], dense.Of([]complex64{3, -1, 8, -2}, 2, 1, 2), 1e-6)
	optest.Fails(t, status.InvalidArgument, "needs an input of at least [4]",
		"RFFT", nil, dense.New(dense.Float32, 3), ints(4))
}

func TestSpectrogramFindsATone(t *testing.T) {
	audio := dense.New(dense.Float32, 24, 2)
	for i := range 24 {
		dense.Data[float32](audio)[2*i+1] = float32(math.Cos(math.Pi / 2 * float64(i)))
	}
	got := optest.Run(t, "AudioSpectrogram", op.Attrs{"window_size": 8, "stride": 9}, audio)[0]
	optest.Close(t, got.Row(0), dense.New(dense.Float32, 2, 5), 0)
	optest.Close(t, got.Row(1), dense.Of([]float32{0, 1, 2, 1, 0, 0, 1, 2, 1, 0}, 2, 5), 1e-6)
}

// Scaling the power adds a constant to every band's logarithm, which only the first coefficient sees.
func TestLoudnessMovesOnlyTheFirstCoefficient(t *testing.T) {
	power := dense.New(dense.Float32, 1, 2, 257)
	for i := range power.Len() {
		dense.Data[float32](power)[i] = float32(float64(1+i%257%7) * math.Exp(float64(2*(i/257))))
	}
	frames := optest.Run(t, "Mfcc", op.Attrs{"dct_coefficient_count": 3}, power, dense.Scalar(int32(16000)))[0].Row(0)
	change := optest.Run(t, "Sub", nil, frames.Row(1), frames.Row(0))[0]
	optest.Close(t, change, dense.Of([]float32{float32(math.Sqrt(2 * 40)), 0, 0}), 1e-5)
}

func TestWav(t *testing.T) {
	file := optest.Run(t, "EncodeWav", nil, dense.Of([]float32{0.5, -2, 0.25, -0.125}, 2, 2),
		dense.Scalar(int32(8000)))[0]
	got := optest.Run(t, "DecodeWav", op.Attrs{"desired_samples": 3, "desired_channels": 3}, file)
	optest.Close(t, got[0], dense.Of([]float32{0.5, -1, -1, 0.25, -0.125, -0.125, 0, 0, 0}, 3, 3), 0)
	optest.Close(t, got[1], dense.Scalar(int32(8000)), 0)
	text := dense.Data[string](file)[0]
	for n := range len(text) {
		optest.Fails(t, status.InvalidArgument, "WAV file", "DecodeWav", nil, dense.Scalar(text[:n]))
	}
}
