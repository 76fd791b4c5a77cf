package text

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestNumbersAreWrittenAsByStrconv(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for i := range 200_000 {
		n, places := int64(r.Uint64())>>r.IntN(64), r.IntN(21)
		if i < 2 {
			n = math.MaxInt64 + int64(i)
		}
		if got, want := string(appendInt(nil, n)), strconv.FormatInt(n, 10); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
		if got, want := string(appendDigits(nil, uint64(n))), strconv.FormatUint(uint64(n), 10); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
		for _, v := range []float64{math.Ldexp(float64(n), -r.IntN(140)), math.Ldexp(float64(n%1000), -places-1)} {
			if got, want := string(appendFixed(nil, v, places)), strconv.FormatFloat(v, 'f', places, 64); got != want {
				t.Fatalf("%b: got %s, want %s", v, got, want)
			}
		}
	}
}

func TestNumbersAreReadAsByStrconv(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	texts := []string{"", "-", ".", "-.", "1.", "-0", "-0.0", "1.2.3", "--1", "16777217", "9007199254740993", "1e3"}
	texts = append(texts, "1:", "/1", "1\xb1", "\x001", "99999999", "-9999999")
	for range 50_000 {
		v := float32(math.Ldexp(r.NormFloat64(), r.IntN(40)-10))
		halfway := (float64(v) + float64(math.Nextafter32(v, 0))) / 2
		texts = append(texts, strconv.FormatFloat(halfway, 'f', r.IntN(18), 64),
			strconv.FormatInt(int64(r.Uint64())>>r.IntN(64), 10))
	}
	for _, s := range texts {
		want, err := strconv.ParseFloat(s, 64)
		if got, ok := parseFloat64(s); ok != (err == nil) || (ok && math.Float64bits(got) != math.Float64bits(want)) {
			t.Fatalf("float64 %q: got %v, %v", s, got, ok)
		}
		want, err = strconv.ParseFloat(s, 32)
		if got, ok := parseFloat32(s); ok != (err == nil) || (ok && got != float32(want)) {
			t.Fatalf("float32 %q: got %v, %v", s, got, ok)
		}
		signed, err := strconv.ParseInt(s, 10, 32)
		if got, ok := parseInt[int32](s); ok != (err == nil) || (ok && int64(got) != signed) {
			t.Fatalf("int32 %q: got %v, %v", s, got, ok)
		}
		if got := []int32{0}; shortInts(got, []string{s}) == 1 && (err != nil || int64(got[0]) != signed) {
			t.Fatalf("short int32 %q: got %v", s, got)
		}
		unsigned, err := strconv.ParseUint(s, 10, 64)
		if got, ok := parseInt[uint64](s); ok != (err == nil) || (ok && got != unsigned) {
			t.Fatalf("uint64 %q: got %v, %v", s, got, ok)
		}
	}
}
