package dense

import (
	"math"
	"runtime"
	"slices"
	"testing"
)

func TestFloatsOutOfRangeConvertAlikeEverywhere(t *testing.T) {
	x := New(Float32, 6)
	copy(Data[float32](x), []float32{-1.5, 300, 3e9, -1e30, float32(math.Inf(1)), float32(math.NaN())})
	const min32, min64 = math.MinInt32, math.MinInt64
	for dtype, want := range map[DType][]int{
		Int8: {-1, 44, 0, 0, 0, 0}, Uint8: {255, 44, 0, 0, 0, 0}, Int32: {-1, 300, min32, min32, min32, min32},
		Uint32: {1<<32 - 1, 300, 3e9, 0, 0, 0}, Int64: {-1, 300, 3e9, min64, min64, min64},
	} {
		if got := x.As(dtype).Ints(); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", dtype, got, want)
		}
	}
}

func checkAsX86[D Integer](t *testing.T) {
	for power := range 67 {
		for _, factor := range []float64{1, -1, 1.3, -1.3, 1 - 0x1p-40, -1 - 0x1p-40, math.Inf(1), math.NaN()} {
			v := math.Ldexp(factor, power)
			if got := truncateAsX86[D](v); got != D(v) || truncateAsX86[D](float64(float32(v))) != D(float32(v)) {
				t.Fatalf("%T(%g) is %v, and %v on this processor", got, v, got, D(v))
			}
		}
	}
}

func TestTruncateFollowsX86(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the processor is the oracle")
	}
	for _, check := range []func(*testing.T){
		checkAsX86[int8], checkAsX86[int16], checkAsX86[int32], checkAsX86[int64],
		checkAsX86[uint8], checkAsX86[uint16], checkAsX86[uint32], checkAsX86[uint64],
	} {
		check(t)
	}
}
