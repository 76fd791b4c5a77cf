package tensorjson

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/dense"
)

func TestDecimalsAreReadAsByStrconv(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		text := strconv.FormatFloat(random.NormFloat64()*math.Pow10(random.IntN(8)-3), 'f', random.IntN(22), 64)
		want, _ := strconv.ParseFloat(text, 64)
		if got, ok := ShortDecimal(text); ok && math.Float64bits(got) != math.Float64bits(want) || !ok && len(text) < 16 {
			t.Fatalf("ShortDecimal(%q) = %v, %v", text, got, ok)
		}
		var s Scanner
		s.Reset(new(budget.Account), []byte(text+[]string{"", ",", "/123", ":12345678", "\xff1", "\xb01"}[random.IntN(6)]))
		n := s.number()
		if got := s.float(&n, 64); math.Float64bits(got) != math.Float64bits(want) || s.Pos != len(text) {
			t.Fatalf("%q gives %v, and ends at %d", s.data, got, s.Pos)
		}
	}
	for _, text := range []string{"", "-", ".", "-.", "1e3", "1.2.3", "1.2345678x", "--1", " 1"} {
		if got, ok := ShortDecimal(text); ok {
			t.Errorf("ShortDecimal(%q) = %v", text, got)
		}
	}
}

func TestMarshal(t *testing.T) {
	const rows = 5000
	for want, value := range map[string]dense.Tensor{
		`[[1.5,1e+06],["NaN","-Infinity"]]`: dense.Of([]float32{1.5, 1e6, float32(math.NaN()), float32(math.Inf(-1))}, 2, 2),
		`[[1,2],[3,-4]]`:                    dense.Of([]complex64{1 + 2i, 3 - 4i}),
		`["a\u003c",{"b64":"/w=="}]`:        dense.Of([]string{"a<", "\xff"}),
		`[[],[]]`:                           dense.New(dense.Int32, 2, 0, 3),
		`[]`:                                dense.New(dense.Int32, 0, 2),
		`true`:                              dense.Scalar(true),
		"[[0]" + strings.Repeat(",[0]", rows) + "]": dense.New(dense.Float64, 1+rows, 1),
	} {
		if got, err := Marshal(value); string(got) != want || err != nil {
			t.Errorf("got %.80s, %v; want %.80s", got, err, want)
		}
	}
}
