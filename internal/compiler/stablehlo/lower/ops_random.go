package lower

import (
	"math"
	"math/rand/v2"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
)

// The samplers follow the host's kernels word for word, so a seed gives the same numbers on every device.

func init() {
	defineSampler(uniform, "RandomUniform", "StatelessRandomUniform", "StatelessRandomUniformV2")
	defineSampler(normal, "RandomStandardNormal", "StatelessRandomNormal", "StatelessRandomNormalV2")
	defineSampler(truncatedNormal, "TruncatedNormal", "StatelessTruncatedNormal", "StatelessTruncatedNormalV2")
	defineSampler(uniformInt, "RandomUniformInt", "StatelessRandomUniformInt", "StatelessRandomUniformIntV2")
	define(readAndSkip, nil, "RngReadAndSkip")
	defineAll(rule{lower: func(c *call) []*value {
		g := scrambled(c.in[0])
		return []*value{g.key, stack(0, g.low, g.high), c.scalar(dense.Int32, algorithmPhilox)}[:len(c.out)]
	}}, "StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg")
}

// defineSampler adds the rule of ops whose sampler may make more numbers than are asked for.
func defineSampler(sample func(*call, generator) *value, names ...string) {
	define(func(c *call) *value {
		if c.result().count() == 0 {
			return c.full(c.result(), 0)
		}
		return sample(c, generatorOf(c)).flat().cut(0, 0, c.result().count())
	}, []int{0}, names...)
}

const (
	algorithmPhilox, algorithmAuto = 1, 3

	perOutput = 256 // the blocks of its stream that an op reserves for each element
)

// generator is the state of Philox 4x32-10, as three scalars of uint64.
type generator struct{ low, high, key *value }

// stream is the generator of a stateful op.
type stream struct {
	key, high uint64
	used      atomic.Uint64
}

func needPhilox(c *call, input int) {
	if id := c.static(input).Int(0); id != algorithmPhilox && id != algorithmAuto {
		decline("algorithm %d is not Philox", id)
	}
}

// readAndSkip returns the state of the generator in a variable, and moves that on.
func readAndSkip(c *call) *value {
	needPhilox(c, 1)
	before := c.held(0, dense.Int64)
	state := shapedLike(before, []int{3}).as(dense.Uint64)
	after := generator{state.item(0), state.item(1), state.item(2)}.skipped(c.in[2].mul(perOutput))
	c.store(0, stack(0, after.low, after.high, after.key))
	return before
}

func (g generator) skipped(blocks *value) generator {
	low := blocks.add(g.low)
	return generator{low, low.lt(g.low).as(dense.Uint64).add(g.high), g.key}
}

func generatorOf(c *call) generator {
	if seed := c.named("seed"); seed != nil {
		return scrambled(seed)
	}
	if key := c.named("key"); key != nil {
		needPhilox(c, 3)
		return generator{c.in[2].item(0), c.in[2].item(1), key.item(0)}
	}
	if c.nested > 0 {
		decline("a stateful random op is not lowered inside a loop or a branch")
	}
	s := &stream{key: uint64(c.n.Int("seed")), high: uint64(c.n.Int("seed2"))}
	if s.key == 0 && s.high == 0 {
		s.key, s.high = rand.Uint64(), rand.Uint64()
	}
	shared, _ := c.owner.streams.LoadOrStore(c.n.Node, s)
	s, blocks := shared.(*stream), uint64(c.result().count())*perOutput
	state := &value{Type: tensor(dense.Uint64, 3), b: &c.builder, slot: &Slot{Draw: func() dense.Tensor {
		return dense.Of([]uint64{s.used.Add(blocks) - blocks, s.high, s.key})
	}}}
	return generator{state.item(0), state.item(1), state.item(2)}
}

func scrambled(seed *value) generator {
	seed = seed.as(dense.Int64).as(dense.Uint64)
	mixer := generator{seed.item(0), seed.item(1), seed.b.constant(dense.Scalar(uint64(0x02461e29_3ec8f720)))}
	w := mixer.blocks(seed.operand(0))
	return generator{low: seed.operand(0), high: joinWords(w[2], w[3]), key: joinWords(w[0], w[1])}
}

func splitWords(x *value) (low, high *value) { return x.as(dense.Uint32), x.shr(32).as(dense.Uint32) }

func joinWords(low, high *value) *value {
	return low.as(dense.Uint64).or(high.as(dense.Uint64).shl(32))
}

func (v *value) word(x uint32) *value { return v.b.constant(dense.Scalar(x)).as(v.DType) }

// blocks returns the four words of the blocks at the given distances along the stream.
func (g generator) blocks(distances *value) []*value {
	g = g.skipped(distances)
	a, b := splitWords(g.low)
	c, d := splitWords(g.high)
	k0, k1 := splitWords(g.key)
	for range 10 {
		xLow, xHigh := splitWords(a.as(dense.Uint64).mul(g.key.word(0xD2511F53)))
		yLow, yHigh := splitWords(c.as(dense.Uint64).mul(g.key.word(0xCD9E8D57)))
		a, b, c, d = yHigh.xor(b).xor(k0), yLow, xHigh.xor(d).xor(k1), xLow
		k0, k1 = k0.add(k0.word(0x9E3779B9)), k1.add(k1.word(0xBB67AE85))
	}
	return []*value{a, b, c, d}
}

// perBlock returns how many outputs a block makes.
func perBlock(c *call) int { return 16 / max(c.n.OutTypes[0].Size(), 4) }

// groups returns the number of each group of outputs that one block makes.
func groups(c *call) *value {
	return c.positions(dense.Uint64, []int{(c.result().count() + perBlock(c) - 1) / perBlock(c)}, 0)
}

// units turns the words of blocks into numbers in [0, 1) with the given bits of fraction: four float32 or two float64.
func units(w []*value, fraction int) []*value {
	if fraction > 23 {
		return xslices.Map([]*value{joinWords(w[1], w[0]), joinWords(w[3], w[2])}, func(x *value) *value {
			return x.shl(12).shr(12).or(x.operand(1023).shl(52)).bitcast(tensor(dense.Float64, x.Dims...)).sub(1)
		})
	}
	return xslices.Map(w, func(x *value) *value {
		return x.shl(32 - fraction).shr(9).or(127 << 23).bitcast(tensor(dense.Float32, x.Dims...)).sub(1)
	})
}

var fractionBits = map[dense.DType]int{dense.BFloat16: 7, dense.Float16: 10, dense.Float32: 23, dense.Float64: 52}

func uniform(c *call, g generator) *value {
	return stack(1, units(g.blocks(groups(c)), fractionBits[c.n.OutTypes[0]])...)
}

// normals adds an axis with the normal numbers that each block makes, by the method of Box and Muller.
func normals(c *call, w []*value) *value {
	u := units(w, max(fractionBits[c.n.OutTypes[0]], 23))
	var out []*value
	for i := 0; i < len(u); i += 2 {
		radius := u[i].max(1e-7).log().mul(-2).sqrt()
		angle := u[i+1].as(dense.Float64).mul(2 * math.Pi).as(radius.DType)
		out = append(out, angle.unary("sine").mul(radius), angle.unary("cosine").mul(radius))
	}
	return stack(w[0].rank(), out...)
}

func normal(c *call, g generator) *value { return normals(c, g.blocks(groups(c))) }

// candidates is how many numbers each group of a truncated normal chooses from. They are too few once in 1e14 groups.
const candidates = 16

func truncatedNormal(c *call, g generator) *value {
	group, first := perBlock(c), groups(c)
	n := first.count()
	distances := first.mul(group*perOutput/4).reshape(n, 1).add(c.positions(dense.Uint64, []int{candidates / group}, 0))
	x := normals(c, g.blocks(distances)).reshape(n, candidates)
	kept := x.abs().lt(2)
	ranks := kept.as(dense.Int32).scan(accumulate, 0, 1)
	c.require(ranks.cut(1, candidates-1, 1).ge(group))
	pick := func(i int) *value { return x.where(kept.and(ranks.eq(i+1)), 0).sum(1) }
	return stack(1, xslices.Map(span(0, group), pick)...)
}

func uniformInt(c *call, g generator) *value {
	w, low, high := g.blocks(groups(c)), c.in[len(c.in)-2].reshape(), c.in[len(c.in)-1].reshape()
	if perBlock(c) == 2 {
		w = []*value{joinWords(w[0], w[1]), joinWords(w[2], w[3])}
	}
	c.require(low.lt(high))
	bits := stack(1, w...)
	return bits.rem(high.sub(low).as(bits.DType)).as(low.DType).add(low)
}
