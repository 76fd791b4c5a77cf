package random

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/status"
	"github.com/runnel-ml/runnel/internal/team"
)

// layout says how the batch of an op's parameters relates to its input "shape".
type layout int

const (
	appended layout = iota // the output is shape, then the batch
	trailing               // the output is shape, which ends with the batch
	leading                // the output is shape, which starts with the batch
)

// family is a distribution whose parameters are an op's last inputs.
type family struct {
	parameters int
	draw       func(s *stream, p []float64) float64

	// The rest are optional.
	check   func(p []float64) error
	grad    func(*op.Backward)
	spacing func(p []float64) int // blocks between the streams of samples, if not perOutput
}

func init() {
	gammas := family{parameters: 1, grad: gammaGrad,
		draw: func(s *stream, p []float64) float64 { return gamma(s, p[0]) }}
	gammas.define(appended, "RandomGamma")
	gammas.define(trailing, "StatelessRandomGammaV2", "StatelessRandomGammaV3")

	poissons := family{parameters: 1, draw: func(s *stream, p []float64) float64 { return poisson(s, p[0]) }}
	poissons.define(appended, "RandomPoisson", "RandomPoissonV2")
	poissons.define(trailing, "StatelessRandomPoisson")

	binomials := family{parameters: 2, draw: func(s *stream, p []float64) float64 { return binomial(s, p[0], p[1]) }}
	binomials.spacing = func(p []float64) int {
		if p[0]*min(p[1], 1-p[1]) < 10 {
			return 42
		}
		return perOutput
	}
	binomials.define(trailing, "StatelessRandomBinomial", "StatefulRandomBinomial")

	normals := family{parameters: 4, check: checkTruncated, draw: func(s *stream, p []float64) float64 {
		mean, spread, low, high := p[0], p[1], p[2], p[3]
		return min(max(mean+spread*normalBetween(s, (low-mean)/spread, (high-mean)/spread), low), high)
	}}
	normals.define(leading, "ParameterizedTruncatedNormal")
	normals.grad = truncatedGrad
	normals.define(trailing, "StatelessParameterizedTruncatedNormal")
}

func checkTruncated(p []float64) error {
	if ok := p[1] > 0 && p[2] < p[3] && (finite(p[2]) || finite(p[3])); !ok {
		return status.Invalidf("a truncated normal needs a positive deviation and minval < maxval, "+
			"one of them finite, but has deviation %v and bounds [%v, %v]", p[1], p[2], p[3])
	}
	return nil
}

func (f family) define(l layout, names ...string) {
	def := op.Def{
		Shape:  func(s *op.Infer) error { return f.shape(s, l) },
		Kernel: sampling(func(c *op.Call, from source) error { return f.sample(c, from, l) }),
		Grad:   f.grad,
	}
	if f.grad == nil {
		def.Grad, def.Saves = op.NoGradient, op.SavesNothing
	}
	for _, name := range names {
		op.Define(name, def)
	}
}

func (f family) shape(s *op.Infer, l layout) error {
	shape := input(s.Node, "shape")
	s.WithRank(shape, 1)
	dims, batch := s.ShapeValue(shape), []int(nil)
	if l != appended {
		s.Set(0, dims...)
	}
	for i := s.NumInputs() - f.parameters; i < s.NumInputs(); i++ {
		batch = s.Broadcast(batch, s.Dims(i))
	}
	fits := true
	switch l {
	case appended:
		s.Set(0, slices.Concat(dims, batch)...)
	case trailing:
		fits = len(dims) >= len(batch) && slices.EqualFunc(dims[len(dims)-len(batch):], batch, op.CompatibleDims)
	case leading:
		fits = len(dims) > 0 && len(batch) <= 1 &&
			(op.CompatibleDims(dense.Count(batch), 1) || op.CompatibleDims(batch[0], dims[0]))
	}
	if !fits {
		return status.Invalidf("parameters of shape %s do not fit an output of shape %s", op.Dims(batch...),
			op.Dims(dims...))
	}
	return checkSource(s)
}

// table returns the parameters broadcast together, with those of each member of the batch side by side.
func (f family) table(c *op.Call) []float64 {
	inputs, batch := c.In[len(c.In)-f.parameters:], []int(nil)
	for _, t := range inputs {
		batch = op.Must(op.Broadcast(nil, batch, t.Shape()))
	}
	table := op.Scratch[float64](c, dense.Count(batch)*f.parameters)
	for k, t := range inputs {
		values := dense.Data[float64](c.Convert(t, dense.Float64))
		for member := range len(table) / f.parameters {
			at, rest, stride := 0, member, 1
			for axis := 1; axis <= t.Rank(); axis++ {
				size := batch[len(batch)-axis]
				at += rest % size % t.Dim(-axis) * stride
				rest, stride = rest/size, stride*t.Dim(-axis)
			}
			table[member*f.parameters+k] = values[at]
		}
	}
	return table
}

func (f family) sample(c *op.Call, from source, l layout) error {
	out := c.Output(0)
	if out.Len() == 0 {
		return nil
	}
	table := f.table(c)
	for p := range slices.Chunk(table, f.parameters) {
		if f.check != nil {
			op.Must(0, f.check(p))
		}
	}
	members, wide := len(table)/f.parameters, c.Temp(dense.Float64, out.Len())
	each, samples, first := out.Len()/members, dense.Data[float64](wide), from(c, out.Len()*perOutput)
	team.For(out.Len(), team.Grain(64), func(lo, hi int) {
		s := new(stream)
		for i := lo; i < hi; i++ {
			member, at := i/each, i%each*members+i/each
			if l == leading {
				at = i
			}
			p, spacing := table[member*f.parameters:], perOutput
			if f.spacing != nil {
				spacing = f.spacing(p)
			}
			*s = stream{philox: first.skipped(uint64(i * spacing))}
			samples[at] = f.draw(s, p)
		}
	})
	if out.DType().IsInteger() {
		most := math.Nextafter(math.Ldexp(1, 8*out.DType().Size()-1), 0)
		for i, x := range samples {
			samples[i] = min(x, most)
		}
	}
	dense.Convert(out, wide)
	return nil
}

func gammaGrad(g *op.Backward) {
	alpha := len(g.Inputs) - 1
	g.SetBroadcast(alpha, g.Mul(g.Upstream(0), g.Op("RandomGammaGrad", g.Input(alpha), g.Output(0))))
}

// truncatedGrad moves a sample with its parameters at a fixed quantile. As in TensorFlow, the slopes for the mean and
// the deviation take no account of the bounds.
func truncatedGrad(g *op.Backward) {
	dy := g.Upstream(0)
	standard := func(x op.Value) op.Value { return g.Div(g.Sub(x, g.Input(2)), g.Input(3)) }
	twiceCDF := func(z op.Value) op.Value { return g.Op("Erfc", g.Mul(z, g.Number(-math.Sqrt2/2, z))) }
	z, low, high := standard(g.Output(0)), standard(g.Input(4)), standard(g.Input(5))
	below := twiceCDF(low)
	quantile := g.Div(g.Sub(twiceCDF(z), below), g.Sub(twiceCDF(high), below))
	tiny, epsilon := 0x1p-1022, 0x1p-52
	switch z.DType() {
	case dense.Float32:
		tiny, epsilon = 0x1p-126, 0x1p-23
	case dense.Float16:
		tiny, epsilon = 0x1p-14, 0x1p-10
	}
	quantile = g.Op("Maximum", g.Op("Minimum", quantile, g.Number(1-epsilon, z)), g.Number(tiny, z))
	slope := func(bound, logShare op.Value) op.Value {
		exponent := g.Mul(g.Number(0.5, z), g.Sub(g.Op("Square", z), g.Op("Square", bound)))
		return g.Mul(dy, g.Op("Exp", g.Add(exponent, logShare)))
	}
	g.SetBroadcast(2, dy)
	g.SetBroadcast(3, g.Mul(dy, z))
	g.SetBroadcast(4, slope(low, g.Op("Log1p", g.Neg(quantile))))
	g.SetBroadcast(5, slope(high, g.Op("Log", quantile)))
}
