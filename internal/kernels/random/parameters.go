package random

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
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
	fill       filler
	grad       func(*op.Backward) // optional
}

// A filler sets all the samples of a call.
type filler func(c *op.Call, from source, d *draws)

// draws holds the samples of one call. They are numbered member by member, whatever their order in the output.
type draws struct {
	layout        layout
	table         []float64 // the parameters of one member after another
	samples       []float64
	members, each int
	width         int // the parameters of a member
}

// A cursor goes through the samples in the order of their numbers.
type cursor struct {
	*draws
	member, sample int // of the batch, and within that member
}

func (d *draws) at(number int) cursor { return cursor{d, number / d.each, number % d.each} }

func (c *cursor) parameters() []float64 { return c.table[c.member*c.width:] }

func (c *cursor) next() {
	if c.sample++; c.sample == c.each {
		c.member, c.sample = c.member+1, 0
	}
}

// put sets a sample, and moves on.
func (c *cursor) put(x float64) {
	if c.layout == leading {
		c.samples[c.member*c.each+c.sample] = x
	} else {
		c.samples[c.sample*c.members+c.member] = x
	}
	c.next()
}

// separately returns a filler that draws each sample from a stream of its own, spacing blocks after the one before.
func separately(newSampler func() sampler, spacing func(p []float64) int) filler {
	return func(c *op.Call, from source, d *draws) {
		first := from(c, len(d.samples)*perOutput)
		c.For(len(d.samples), team.Grain(16), func(lo, hi int) {
			sheaf, s, sampler, at, prepared := sheaves.Get().(*sheaf), new(stream), newSampler(), d.at(lo), -1
			for ; lo < hi; lo += sheafWidth {
				sheaf.reset(first, min(sheafWidth, hi-lo))
				ahead := at
				for i := range sheaf.count {
					sheaf.starts[i] = uint64((lo + i) * spacing(ahead.parameters()))
					ahead.next()
				}
				for i := range sheaf.count {
					if at.member != prepared {
						sampler.prepare(at.parameters())
					}
					*s, prepared = stream{sheaf: sheaf, index: i}, at.member
					at.put(sampler.draw(s))
				}
			}
			sheaves.Put(sheaf)
		})
	}
}

func init() {
	evenly := func([]float64) int { return perOutput }
	gammas := family{parameters: 1, grad: gammaGrad}
	gammas.fill = separately(func() sampler { return new(gamma) }, evenly)
	gammas.define(appended, "RandomGamma")
	gammas.define(trailing, "StatelessRandomGammaV2", "StatelessRandomGammaV3")

	poissons := family{parameters: 1}
	poissons.fill = separately(func() sampler { return new(poisson) }, evenly)
	poissons.define(appended, "RandomPoisson", "RandomPoissonV2")
	poissons.define(trailing, "StatelessRandomPoisson")

	binomials := family{parameters: 2}
	binomials.fill = separately(func() sampler { return new(binomial) },
		func(p []float64) int {
			if p[0]*min(p[1], 1-p[1]) < 10 {
				return 42
			}
			return perOutput
		})
	binomials.define(trailing, "StatelessRandomBinomial", "StatefulRandomBinomial")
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
			if len(values) == 1 || len(values)*f.parameters == len(table) {
				table[member*f.parameters+k] = values[min(member, len(values)-1)]
				continue
			}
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
	table, wide := f.table(c), c.Temp(dense.Float64, out.Len())
	members, samples := len(table)/f.parameters, dense.Data[float64](wide)
	f.fill(c, from, &draws{
		layout: l, table: table, samples: samples, members: members, each: out.Len() / members, width: f.parameters,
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
