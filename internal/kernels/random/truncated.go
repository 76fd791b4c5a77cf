package random

import (
	"math"
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/op"
)

// Normal numbers between bounds that are inputs, by Robert's "Simulation of truncated normal variables". All samples
// come from one stream, as TensorFlow's do on one thread. On more, it starts a stream for each thread's share.

func init() {
	normals := family{parameters: 4, fill: fillTruncated}
	normals.define(leading, "ParameterizedTruncatedNormal")
	normals.grad = truncatedGrad
	normals.define(trailing, "StatelessParameterizedTruncatedNormal")
}

// fillTruncated draws batch after batch, each from new blocks of the stream.
func fillTruncated(c *op.Call, from source, d *draws) {
	// TensorFlow makes batches of its own where all samples have the same parameters.
	size := d.each
	if d.layout == leading {
		if size = len(d.samples) / c.Out[0].Dim(0); d.members == 1 && c.In[3].Rank() == 0 && c.In[4].Rank() == 0 {
			size = 100
		}
	}
	batches := (len(d.samples) + size - 1) / size
	const blocksPerSample = 500
	s, at := blockSets.Get().(*blocks), d.at(0)
	defer blockSets.Put(s)
	s.begin(from(c, batches*(size+3)*blocksPerSample), c.Out[0].DType(), len(d.samples))
	var room [4]float64
	var t truncation
	for i, prepared, proposals := 0, -1, 0; i < len(d.samples); {
		if at.member != prepared {
			t, prepared = newTruncation(at.parameters()), at.member
		}
		for end := min(i+size, len(d.samples)); i < end; {
			if proposals++; proposals%blocksAtOnce == 0 {
				c.Check()
			}
			for _, z := range t.propose(s, room[:0]) {
				if i < end {
					at.put(min(max(t.mean+t.spread*z, t.least), t.most))
					i++
				}
			}
		}
	}
}

// A truncation is a standard normal distribution between low and high, and the way back from it. It is mirrored, by a
// negative spread, so that high is not negative.
type truncation struct {
	mean, spread, least, most float64
	low, high                 float64
	rate                      float64 // of the best exponential proposal
	narrow                    bool    // uniform proposals are kept more often than those
}

func newTruncation(p []float64) truncation {
	t := truncation{mean: p[0], spread: p[1], least: p[2], most: p[3]}
	if ok := t.spread > 0 && t.least < t.most && (finite(t.least) || finite(t.most)); !ok {
		op.Failf("a truncated normal needs a positive deviation and minval < maxval, "+
			"one of them finite, but has deviation %v and bounds [%v, %v]", t.spread, t.least, t.most)
	}
	t.low, t.high = (t.least-t.mean)/t.spread, (t.most-t.mean)/t.spread
	if math.IsInf(t.least, -1) || t.most < t.mean {
		t.low, t.high, t.spread = -t.high, -t.low, -t.spread
	}
	t.rate = t.low/2 + math.Hypot(t.low, 2)/2
	t.narrow = t.high-t.low < math.Exp(0.5-t.low/t.rate/2)/t.rate
	return t
}

// propose appends those of a few proposals that are accepted. Each kind is used only where that happens often.
func (t *truncation) propose(s *blocks, kept []float64) []float64 {
	const wide, far = 1.3, 1e150
	switch {
	case !(t.low < t.high && t.low < far): // there is no room for chance, or a parameter is NaN
		return append(kept, min(t.low, far))
	case t.low <= 0 && (t.low < -wide || t.high > wide):
		for _, z := range s.next(gaussians) {
			if t.low <= z && z <= t.high {
				kept = append(kept, z)
			}
		}
	case t.narrow:
		var room [4]float64
		places := append(room[:0], s.next(uniforms)...)
		chances := s.next(uniforms)
		nearest := max(t.low, 0)
		for i, place := range places {
			if z := t.low + place*(t.high-t.low); chances[i] <= math.Exp((nearest-z)*(nearest+z)/2) {
				kept = append(kept, z)
			}
		}
	default:
		u := s.next(uniforms)
		for i := 0; i < len(u); i += 2 {
			z := t.low - math.Log(u[i])/t.rate
			if z < t.high && u[i+1] <= math.Exp(-(z-t.rate)*(z-t.rate)/2) {
				kept = append(kept, z)
			}
		}
	}
	return kept
}

// blocks hands out the numbers of a generator a block at a time: two for float64, and otherwise four. It makes many at
// once, of each kind that is asked for.
type blocks struct {
	philox
	dtype dense.DType
	bits  []vmath.Block
	used  int
	made  [kinds]bool

	bitRoom, room [blocksAtOnce]vmath.Block
	numbers       [kinds][4 * blocksAtOnce]float64
}

const blocksAtOnce = 128

var blockSets = sync.Pool{New: func() any { return new(blocks) }}

func (s *blocks) begin(p philox, dtype dense.DType, samples int) {
	s.philox, s.dtype, s.bits = p, dtype, s.bitRoom[:min(blocksAtOnce, samples)]
	s.used = len(s.bits)
}

// next returns the numbers of a kind that the next block makes. They last until the next call.
func (s *blocks) next(k kind) []float64 {
	if s.used == len(s.bits) {
		s.Fill(view[uint32](s.bits))
		s.philox, s.used, s.made = s.Skipped(uint64(len(s.bits))), 0, [kinds]bool{}
	}
	made, size := dense.Float32, 4
	if s.dtype == dense.Float64 {
		made, size = dense.Float64, 2
	}
	if !s.made[k] {
		if s.made[k] = true; k == gaussians {
			normals(s.dtype, s.room[:len(s.bits)], s.bits)
		} else {
			units(s.dtype, s.room[:len(s.bits)], s.bits)
		}
		dense.ConvertAt(unsafe.Pointer(&s.numbers[k]), unsafe.Pointer(&s.room), dense.Float64, made, size*len(s.bits))
	}
	s.used++
	return s.numbers[k][(s.used-1)*size:][:size]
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
