package random_test

import (
	"math"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

var (
	seed    = ints(7, 11)
	philox  = dense.Scalar(int32(1))
	doubles = op.Attrs{"dtype": dense.Float64}
)

func ints(v ...int) dense.Tensor { return dense.OfInts(dense.Int32, v) }

func scalars(values ...float64) (tensors []dense.Tensor) {
	for _, v := range values {
		tensors = append(tensors, dense.Scalar(v))
	}
	return tensors
}

// The answer for a zero key and counter is the first of those published with Random123.
func TestPhiloxKnownAnswer(t *testing.T) {
	got := optest.Run(t, "StatelessRandomUniformFullIntV2", op.Attrs{"dtype": dense.Uint32},
		ints(4), dense.New(dense.Uint64, 1), dense.New(dense.Uint64, 2), philox)
	optest.Close(t, got[0], dense.Of([]uint32{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}), 0)
}

func normalCDF(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 }

func truncatedCDF(low, high float64) func(float64) float64 {
	return func(x float64) float64 {
		return (normalCDF(-low) - normalCDF(-x)) / (normalCDF(-low) - normalCDF(-high))
	}
}

// TestDistributions is the Kolmogorov-Smirnov test, at the upper end of each run of equal samples.
func TestDistributions(t *testing.T) {
	const n = 20000
	special := func(name string, args ...float64) float64 {
		return op.Must(op.Eval(op.NewEnv(t.Context()), name, nil, scalars(args...)...))[0].Float(0)
	}
	type distribution struct {
		op         string
		parameters []float64
		cdf        func(x float64) float64
	}
	cases := []distribution{
		{"Uniform", nil, func(x float64) float64 { return x }},
		{"Normal", nil, normalCDF},
	}
	for _, a := range []float64{0.2, 1, 7} {
		cases = append(cases, distribution{"GammaV2", []float64{a},
			func(x float64) float64 { return special("Igamma", a, x) }})
	}
	for _, rate := range []float64{0.5, 9, 10, 400} {
		cases = append(cases, distribution{"Poisson", []float64{rate},
			func(k float64) float64 { return special("Igammac", k+1, rate) }})
	}
	for _, p := range []float64{0.02, 0.3, 0.8, 0.97} {
		cases = append(cases, distribution{"Binomial", []float64{100, p}, func(k float64) float64 {
			return special("Betainc", max(100-k, 1e-9), k+1, 1-p)
		}})
	}
	for _, b := range [][2]float64{{-3, 1}, {-0.5, 0.7}, {4, 4.1}, {2, math.Inf(1)}, {-3, -1}} {
		cases = append(cases, distribution{"ParameterizedTruncatedNormal", []float64{0, 1, b[0], b[1]},
			truncatedCDF(b[0], b[1])})
	}
	for _, c := range append(cases, distribution{"TruncatedNormal", nil, truncatedCDF(-2, 2)}) {
		name := "Stateless" + c.op
		if op.Lookup(name) == nil {
			name = "StatelessRandom" + c.op
		}
		x := dense.Data[float64](optest.Run(t, name, doubles,
			append([]dense.Tensor{ints(n), seed}, scalars(c.parameters...)...)...)[0])
		slices.Sort(x)
		for i := 100; i < n; i += 100 {
			below, _ := slices.BinarySearch(x, math.Nextafter(x[i], math.Inf(1)))
			if gap := math.Abs(float64(below)/n - c.cdf(x[i])); !(gap < 2/math.Sqrt(n)) {
				t.Errorf("%s%v: the share up to %v is off by %v", name, c.parameters, x[i], gap)
				break
			}
		}
	}
}

func TestParametersLineUpWithTheOutput(t *testing.T) {
	far := dense.Of([]float64{1, 1e6})
	for name, c := range map[string]struct {
		in   []dense.Tensor
		want []bool
	}{
		"RandomGamma": {[]dense.Tensor{ints(2), far}, []bool{false, true, false, true}},
		"ParameterizedTruncatedNormal": {append([]dense.Tensor{ints(2, 2), far}, scalars(1, 0, 2e6)...),
			[]bool{false, false, true, true}},
		"StatelessRandomBinomial": {[]dense.Tensor{ints(2, 2), seed, far.Reshape([]int{2, 1}),
			dense.Of([]float64{1, 0})},
			[]bool{false, false, true, false}},
	} {
		out := optest.Run(t, name, nil, c.in...)[0]
		for i, want := range c.want {
			if out.Float(i) > 1e3 != want {
				t.Errorf("%s gave %s, want large numbers at %v", name, out, c.want)
			}
		}
	}
}

func TestChoices(t *testing.T) {
	logits := dense.Of([]float64{0, math.Inf(-1), math.Log(3)}, 1, 3)
	var counts [4]int
	for _, class := range optest.Run(t, "StatelessMultinomial", nil, logits, dense.Scalar(int32(4000)),
		seed)[0].Ints() {
		counts[class]++
	}
	if counts[0] < 900 || counts[0] > 1100 || counts[0]+counts[2] != 4000 {
		t.Errorf("the classes were drawn %v times, want about 1000, 0 and 3000", counts)
	}
	sorted := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}
	got := optest.Run(t, "RandomShuffle", op.Attrs{"seed": 1}, ints(sorted...))[0].Ints()
	if slices.IsSorted(got) || !slices.Equal(slices.Sorted(slices.Values(got)), sorted) {
		t.Errorf("shuffling gave %v", got)
	}
}

func TestStateMovesOn(t *testing.T) {
	// A seeded node and a variable with the same key and counter give the same numbers, call after call.
	v := &op.Variable{DType: dense.Int64}
	op.Must(0, v.Assign(nil, dense.Of([]int64{0, 5, 3})))
	node := op.Must(op.Bind("RandomUniform", op.Attrs{"dtype": dense.Float64, "seed": 3, "seed2": 5},
		[]dense.DType{dense.Int32}))
	for range 2 {
		want := optest.Run(t, "StatefulUniform", doubles, v.Handle(), dense.Scalar(int64(1)), ints(3))[0]
		optest.Close(t, op.Must(node.Eval(op.NewEnv(t.Context()), []dense.Tensor{ints(3)}))[0], want, 0)
	}
	before := optest.Run(t, "RngReadAndSkip", nil, v.Handle(), philox, dense.Scalar(uint64(1)))[0]
	optest.Close(t, before, dense.Of([]int64{6 * 256, 5, 3}), 0)
	optest.Close(t, op.Must(v.Read()), dense.Of([]int64{7 * 256, 5, 3}), 0)
}

func TestBadInput(t *testing.T) {
	optest.Table(t,
		optest.Call("StatelessRandomUniform", nil, ints(2), ints(1, 2, 3)).Fails("the length of seed"),
		optest.Call("StatelessRandomNormal", nil, ints(-1), seed).Fails("cannot be negative"),
		optest.Call("StatelessRandomUniformV2", nil, ints(2), dense.New(dense.Uint64, 1), dense.New(dense.Uint64, 2),
			dense.Scalar(int32(2))).
			Fails("algorithm 2"),
		optest.Call("RandomUniformInt", nil, ints(2), philox, philox).Fails("minval must be below maxval"),
		optest.Call("Multinomial", nil, dense.New(dense.Float32, 2, 0), philox).Fails("at least one class"),
		optest.Call("StatelessRandomGammaV2", nil, ints(3), seed, dense.Of([]float64{1, 2})).
			Fails("do not fit an output"),
		optest.Call("ParameterizedTruncatedNormal", nil, append([]dense.Tensor{ints(2)}, scalars(0, 1, 2, 1)...)...).
			Fails("minval < maxval"),
	)
}
