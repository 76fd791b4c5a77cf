package special_test

import (
	"math"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

func scalars(values ...float64) (tensors []dense.Tensor) {
	for _, v := range values {
		tensors = append(tensors, dense.Scalar(v))
	}
	return tensors
}

func TestKnownValues(t *testing.T) {
	const euler = 0.5772156649015329
	nan, inf := math.NaN(), math.Inf(1)
	for _, c := range []struct {
		name string
		args []float64
		want float64
	}{
		{"BesselI0", []float64{1}, 1.2660658777520084},
		{"BesselI1", []float64{-1}, -0.565159103992485},
		{"BesselK0", []float64{1}, 0.42102443824070834},
		{"BesselK1", []float64{1}, 0.6019072301972346},
		{"BesselK0e", []float64{0}, inf},
		{"Dawsn", []float64{1}, 0.5380795069127684},
		{"Expint", []float64{1}, 1.8951178163559368},
		{"Expint", []float64{-1}, nan},
		{"FresnelCos", []float64{-1}, -0.7798934003768228},
		{"FresnelSin", []float64{2}, 0.3434156783636982},
		{"Spence", []float64{0}, math.Pi * math.Pi / 6},
		{"Ndtri", []float64{0.975}, 1.959963984540054},
		{"Ndtri", []float64{2}, nan},
		{"Lgamma", []float64{-inf}, inf},
		{"Digamma", []float64{1}, -euler},
		{"Digamma", []float64{-0.5}, 2 - euler - 2*math.Ln2},
		{"Polygamma", []float64{1, 0.5}, math.Pi * math.Pi / 2},
		{"Zeta", []float64{2, -1e15 - 0.5}, math.Pi * math.Pi},
		{"Zeta", []float64{0.5, 1}, nan},
		{"Igamma", []float64{1, 2}, 1 - math.Exp(-2)},
		{"Igammac", []float64{-1, 2}, nan},
		{"Betainc", []float64{2, 1, 0.5}, 0.25},
	} {
		t.Run(c.name, func(t *testing.T) {
			optest.Close(t, optest.Run(t, c.name, nil, scalars(c.args...)...)[0], dense.Scalar(c.want), 1e-13)
		})
	}
}

// A slope is made of other functions, so agreeing with differences across every change of method checks the values too.
func TestGradients(t *testing.T) {
	x := dense.Of([]float64{0.01, 0.4, 1, 1.6, 3, 6.5, 12, 22, 45})
	for _, name := range []string{
		"BesselI0", "BesselI1", "BesselI0e", "BesselI1e", "BesselK0", "BesselK1", "BesselK0e", "BesselK1e", "BesselJ0",
		"BesselJ1", "BesselY0", "BesselY1", "Dawsn", "Expint", "FresnelCos", "FresnelSin", "Spence",
		"Lgamma", "Digamma",
	} {
		for i := range x.Len() {
			t.Run(name, func(t *testing.T) { optest.CheckGradient(t, name, nil, x.Row(i)) })
		}
	}
	for _, name := range []string{"Igamma", "Igammac"} {
		optest.CheckGradient(t, name, nil, x.Reshape([]int{x.Len(), 1}), x)
	}
	for _, name := range []string{"Erfinv", "Ndtri"} {
		optest.CheckGradient(t, name, nil, dense.Of([]float64{0.01, 0.5, 0.9}))
	}
}

// TestAwkwardArguments holds every function to an answer, where gonum's would panic or a series might never end.
func TestAwkwardArguments(t *testing.T) {
	values := []float64{math.Inf(-1), -1e300, -2, -0.5, 0, 5e-324, 0.5, 1, 3, 1e300, math.Inf(1), math.NaN()}
	for _, name := range []string{
		"BesselI1", "BesselK0", "BesselK1e", "Dawsn", "Expint", "FresnelSin", "Spence", "Ndtri", "Digamma",
		"Polygamma", "Zeta", "Igamma", "Igammac", "IgammaGradA", "Betainc",
	} {
		var grid []dense.Tensor
		for axis := range op.Must(op.SignatureOf(name)).Inputs {
			shape := []int{1, 1, 1}
			shape[axis] = len(values)
			grid = append(grid, optest.Run(t, "BroadcastTo", nil, dense.Of(values, shape...),
				dense.Of([]int32{12, 12, 12}))[0])
		}
		if y := optest.Run(t, name, nil, grid...)[0]; !math.IsNaN(y.Float(y.Len() - 1)) {
			t.Errorf("%s of NaN is %v", name, y.Float(y.Len()-1))
		}
	}
}
