package product

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/conv"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/kernels/weights"
	"github.com/runnel-ml/runnel/internal/op"
)

// Convolve computes y from an image x, whose channels are last, and the filter w, which may be a handle from package
// weights. It uses a prepared filter if that is float32 and likely to be used again.
func Convolve[T conv.Number](stop team.Stop, s *conv.Shape, y, x []T, w dense.Tensor, e gemm.Epilogue[T]) error {
	if len(x) == 0 || w.Len() == 0 || len(y) == 0 { // sums of nothing
		p := gemm.Product[T]{C: gemm.RowMajor(y, len(y)/max(1, s.OutChannels), s.OutChannels), Epilogue: e}
		p.A.Rows, p.B.Cols = p.C.Rows, s.OutChannels
		p.Run()
		return nil
	}
	if err := CheckPadded(s, dense.DTypeOf[T]()); err != nil {
		return err
	}
	if e.Scale != nil && s.IsDepthwise() {
		return status.Invalidf("a filter with one input channel for each group takes no scale")
	}
	if e32, ok := any(e).(gemm.Epilogue[float32]); ok {
		if f, ok := preparedFilter(s, w); ok {
			y32, _ := any(y).([]float32)
			x32, _ := any(x).([]float32)
			f.Forward(stop, s, y32, x32, e32)
			return nil
		}
	}
	conv.Forward(stop, s, y, x, dense.Data[T](weights.Plain(w)), e)
	return nil
}

// ConvolveJoined is [Convolve] for an image in parts, one group, and operands that are not empty.
func ConvolveJoined(stop team.Stop, s *conv.Shape, y []float32, x []conv.Part, w dense.Tensor, e gemm.Epilogue[float32]) error {
	if err := CheckPadded(s, dense.Float32); err != nil {
		return err
	}
	f, ok := preparedFilter(s, w)
	if !ok {
		f = *conv.Prepare(s, dense.Data[float32](weights.Plain(w)))
	}
	f.ForwardJoined(stop, s, y, x, e)
	return nil
}

func preparedFilter(s *conv.Shape, w dense.Tensor) (conv.Filter, bool) {
	if !s.NeedsFilter() {
		return conv.Filter{}, false
	}
	if weights.IsHandle(w) && s.IsProduct() {
		return conv.FilterOf(weights.Packed(w)), true
	}
	type form struct {
		method           conv.Method
		channels, groups int
	}
	key := form{s.Method(), s.OutChannels, s.Groups}
	w = weights.Plain(w)
	return dense.Derived(w, key, func() conv.Filter { return *conv.Prepare(s, dense.Data[float32](w)) })
}

// CheckPadded fails if an image with its padding would be too large to hold.
func CheckPadded(s *conv.Shape, dtype dense.DType) error {
	if size := s.PaddedSize(); size > 1<<24 {
		if _, err := dense.CheckShape(dtype, []int{int(min(size, math.MaxInt/2))}); err != nil {
			return status.Errorf(status.ResourceExhausted, "the padded image is too large: %w", err)
		}
	}
	return nil
}

// ConvShape is the shape function of a convolution.
func ConvShape(s *op.Infer) error {
	w := op.Must(ParseWindow(s.Node))
	_, dims, err := w.Geometry(s.WithRank(0, w.Rank), weights.WithRank(s, 1, w.Rank))
	s.Set(0, dims[:w.Rank]...)
	return err
}
