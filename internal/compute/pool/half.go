package pool

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// MaxOfHalves is [Max] in float32, for the bits of a half-precision dtype.
func MaxOfHalves(stop team.Stop, s *Shape, dtype dense.DType, y, x []uint16) {
	foldHalves(stop, s, kindMax, dtype, y, x)
}

// MeanOfHalves is [Mean] in float32, for the bits of a half-precision dtype.
func MeanOfHalves(stop team.Stop, s *Shape, dtype dense.DType, y, x []uint16) {
	foldHalves(stop, s, kindMean, dtype, y, x)
}

func foldHalves(stop team.Stop, s *Shape, k kind, dtype dense.DType, y, x []uint16) {
	j := jobOf(stop, s, active.halfKernel(k, dtype), dtype.Size())
	j.x, j.y, j.folds, j.rounds = image(s, x), result(s, y), true, k == kindMean
	j.forward()
}

func (s *kernelSet) halfKernel(k kind, dtype dense.DType) func(*runArgs) {
	switch {
	case dtype == dense.Float16 && s.float16s[k] != nil:
		return s.float16s[k]
	case dtype == dense.Float16:
		return halfTwin(k, dense.F16.Float32, dense.ToF16)
	case s.bfloat16s[k] != nil:
		return s.bfloat16s[k]
	}
	return halfTwin(k, dense.BF16.Float32, dense.ToBF16)
}

// halfTwin returns the twin of a kernel for the greatest value or for the mean.
func halfTwin[H any](k kind, widen func(H) float32, narrow func(float32) H) func(*runArgs) {
	floor := lowest[float32]()
	return func(a *runArgs) {
		for p := range a.count {
			y := pixel[H](a, a.y, p*a.yStep)
			for c := range y {
				top, sum := floor, float32(0)
				for _, t := range a.window() {
					v := widen(*element[H](a.x, p*a.xStep+c*dense.SizeOf[H]()+t.x))
					if sum += v; v > top {
						top = v
					}
				}
				if k == kindMean {
					top = sum / float32(a.divisor)
				}
				y[c] = narrow(top)
			}
		}
	}
}
