package outputs

import (
	"math"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

type named = map[string]dense.Tensor

func TestJSON(t *testing.T) {
	got, err := JSON(named{
		"f": dense.Of([]float32{555557.5, float32(math.NaN()), float32(math.Inf(-1)), 1e-9}, 2, 2),
		"s": dense.Of([]string{"a", "\xff"}), "c": dense.Scalar[complex64](1 + 2i), "b": dense.New(dense.Bool, 1),
	})
	const want = `{"b":{"dtype":"bool","shape":[1],"values":[false]},` +
		`"c":{"dtype":"complex64","shape":[],"values":[1,2]},` +
		`"f":{"dtype":"float32","shape":[2,2],"values":[[555557.5,"NaN"],["-Infinity",1e-09]]},` +
		`"s":{"dtype":"string","shape":[2],"values":["a",{"b64":"/w=="}]}}`
	if err != nil || string(got) != want {
		t.Errorf("got  %s (%v)\nwant %s", got, err, want)
	}
}

func TestSummaryFindsTheLargestValue(t *testing.T) {
	got := Summary(named{"y": dense.Of([]float64{1, 2, 3, 4, 5, 6, 15, 0, math.NaN(), 0}, 2, 5)})
	if !strings.Contains(got, "min 0, mean 4, max 15 at [1,1]\n  1 of 10 are NaN") {
		t.Errorf("got %s", got)
	}
}

func TestCompare(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	for _, c := range []struct {
		got, want dense.Tensor
		says      string
	}{
		{dense.Of([]float32{100, float32(nan)}), dense.Of([]float64{100.5, nan}), "matches (largest difference 0.5)"},
		{dense.Of([]float64{1, 100}), dense.Of([]float64{1, 102}), "differs in 1 of 2 values, first at [1]"},
		{dense.Scalar(nan), dense.Scalar(1.0), "differs"},
		{dense.Scalar(1.0), dense.Scalar(inf), "differs"},
		{dense.Scalar[int64](1000), dense.Scalar[int32](1001), "differs"},
		{dense.Scalar("1"), dense.Scalar(1.0), "differs: it is string[]"},
		{dense.Of([]float64{1}), dense.Scalar(1.0), "differs: it is float64[1]"},
	} {
		lines, ok := Compare(named{"y": c.got}, named{"arr_0": c.want}, Tolerance{Relative: 0.01})
		if !strings.HasPrefix(lines[0], "y "+c.says) || ok != strings.HasPrefix(c.says, "matches") {
			t.Errorf("%s against %s: got %q and %v, want %s", c.got, c.want, lines, ok, c.says)
		}
	}
}
