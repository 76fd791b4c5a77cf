package nn

import (
	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

// Dense is a fully connected layer, without an activation.
type Dense struct {
	Kernel *runnel.Variable // [in, out]
	Bias   *runnel.Variable // [out]
}

// NewDense returns a layer from in features to out.
func NewDense(p *Params, in, out int) *Dense {
	return &Dense{p.New("kernel", GlorotUniform, in, out), p.New("bias", Fill(0), out)}
}

// Call maps [..., in] to [..., out].
func (l *Dense) Call(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
	if x.Shape().Rank() == 2 {
		return ops.BiasAdd(s, ops.MatMul(s, x, l.Kernel), l.Bias)
	}
	return ops.Add(s, ops.Einsum(s, "...i,io->...o", x, l.Kernel.Read(s)), l.Bias)
}

// Conv2D is a convolution layer, without an activation.
type Conv2D struct {
	Kernel *runnel.Variable // [size, size, in, out]
	Bias   *runnel.Variable // [out]

	options []ops.WindowOption
}

// NewConv2D returns a layer from in channels to out, with a square window.
func NewConv2D(p *Params, in, out, size int, options ...ops.WindowOption) *Conv2D {
	return &Conv2D{p.New("kernel", GlorotUniform, size, size, in, out), p.New("bias", Fill(0), out), options}
}

// Call convolves pictures of shape [batch, rows, columns, in].
func (l *Conv2D) Call(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
	return ops.BiasAdd(s, ops.Conv2D(s, x, l.Kernel, l.options...), l.Bias)
}

// Embedding holds a vector for each id. Its gradient is sparse, so a training step touches only the rows that it used.
type Embedding struct {
	Table *runnel.Variable // [count, width]
}

// NewEmbedding returns a layer for the ids from 0 to count-1.
func NewEmbedding(p *Params, count, width int) *Embedding {
	return &Embedding{p.New("embeddings", Uniform(0.05), count, width)}
}

// Call maps integers of shape [...] to [..., width].
func (l *Embedding) Call(s *runnel.Scope, ids *runnel.Tensor) *runnel.Tensor {
	return ops.Gather(s, l.Table, ids, 0)
}

// Dropout zeroes a random share of its input during training, and scales the rest to keep the mean.
type Dropout struct {
	rate   float64
	random *ops.Generator
}

// NewDropout returns a layer that drops the given share, in [0, 1). Its random state is one of p's variables, so
// training that resumes from a checkpoint draws what it would have drawn.
func NewDropout(p *Params, rate float64) *Dropout {
	p = p.orFailing()
	seed, _ := runnel.Item[int](p.random.Integers(p.scope, runnel.Int64, 1, 1<<31-1)) // a failed scope fails below too
	// A seed is a place in one long stream, so those of different layers must lie far apart.
	l := &Dropout{rate, ops.NewGenerator(p.scope, uint64(seed)<<32, p.named("seed"))}
	p.add("seed", l.random.State())
	return l
}

// Call returns x itself unless training.
func (l *Dropout) Call(s *runnel.Scope, x *runnel.Tensor, training bool) *runnel.Tensor {
	if valid := 0 <= l.rate && l.rate < 1; !valid {
		return invalid("a dropout rate must be in [0, 1), but is %v", l.rate)
	}
	if !training || l.rate == 0 {
		return x
	}
	keep := ops.GreaterEqual(s, l.random.UniformLike(s, x), l.rate)
	return ops.Mul(s, x, ops.Mul(s, ops.Cast(s, keep, x.DType()), 1/(1-l.rate)))
}
