package special

import (
	"math"
	"testing"
)

func TestSampleSlopeIsContinuousWhereItsMethodChanges(t *testing.T) {
	const a = 1e5
	for _, deviations := range []float64{-5, -1, 0, 0.01, 2, 5} {
		x := a + deviations*math.Sqrt(a)
		if sums, expansion := sampleSlope(a, x), sampleSlope(math.Nextafter(a, 2*a), x); math.Abs(sums-expansion) > 1e-7 {
			t.Errorf("at x=%v the sums give %v, and the expansion %v", x, sums, expansion)
		}
	}
}
