package main

import (
	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

type tensor = *runnel.Tensor

// A benchmark is a call, and the expression that does the same in twins.py.
type benchmark struct {
	name, twin string
	run        func() tensor
}

func cases(s *runnel.Scope, n int) []benchmark {
	random := ops.NewGenerator(s, 1)
	positive := func(shape ...int) tensor { return ops.Add(s, random.Uniform(s, runnel.Float32, shape...), 0.5) }
	x, y, row, image, window := positive(n, n), positive(n, n), positive(n), positive(1, n, n, 1), positive(3, 3, 1, 1)
	p, q, ids, w := ops.Greater(s, x, y), ops.Greater(s, x, 1), ops.Range(s, 0, n, 1), runnel.NewVariable(s, y)
	return []benchmark{
		{"Abs", "x.abs()", func() tensor { return ops.Abs(s, x) }},
		{"Neg", "-x", func() tensor { return ops.Neg(s, x) }},
		{"Sign", "x.sign()", func() tensor { return ops.Sign(s, x) }},
		{"Square", "x.square()", func() tensor { return ops.Square(s, x) }},
		{"Sqrt", "x.sqrt()", func() tensor { return ops.Sqrt(s, x) }},
		{"Rsqrt", "x.rsqrt()", func() tensor { return ops.Rsqrt(s, x) }},
		{"Reciprocal", "x.reciprocal()", func() tensor { return ops.Reciprocal(s, x) }},
		{"Exp", "x.exp()", func() tensor { return ops.Exp(s, x) }},
		{"Expm1", "x.expm1()", func() tensor { return ops.Expm1(s, x) }},
		{"Log", "x.log()", func() tensor { return ops.Log(s, x) }},
		{"Log1p", "x.log1p()", func() tensor { return ops.Log1p(s, x) }},
		{"Sin", "x.sin()", func() tensor { return ops.Sin(s, x) }},
		{"Cos", "x.cos()", func() tensor { return ops.Cos(s, x) }},
		{"Tan", "x.tan()", func() tensor { return ops.Tan(s, x) }},
		{"Tanh", "x.tanh()", func() tensor { return ops.Tanh(s, x) }},
		{"Erf", "x.erf()", func() tensor { return ops.Erf(s, x) }},
		{"Floor", "x.floor()", func() tensor { return ops.Floor(s, x) }},
		{"Ceil", "x.ceil()", func() tensor { return ops.Ceil(s, x) }},
		{"Round", "x.round()", func() tensor { return ops.Round(s, x) }},
		{"IsNaN", "x.isnan()", func() tensor { return ops.IsNaN(s, x) }},
		{"IsFinite", "x.isfinite()", func() tensor { return ops.IsFinite(s, x) }},
		{"Sigmoid", "x.sigmoid()", func() tensor { return ops.Sigmoid(s, x) }},
		{"Softplus", "F.softplus(x)", func() tensor { return ops.Softplus(s, x) }},
		{"Relu", "x.relu()", func() tensor { return ops.Relu(s, x) }},
		{"Relu6", "F.relu6(x)", func() tensor { return ops.Relu6(s, x) }},
		{"Elu", "F.elu(x)", func() tensor { return ops.Elu(s, x) }},
		{"Swish", "F.silu(x)", func() tensor { return ops.Swish(s, x) }},
		{"Gelu", "F.gelu(x)", func() tensor { return ops.Gelu(s, x) }},
		{"Softmax", "x.softmax(-1)", func() tensor { return ops.Softmax(s, x) }},
		{"LogSoftmax", "x.log_softmax(-1)", func() tensor { return ops.LogSoftmax(s, x) }},
		{"StopGradient", "x.detach()", func() tensor { return ops.StopGradient(s, x) }},
		{"ZerosLike", "torch.zeros_like(x)", func() tensor { return ops.ZerosLike(s, x) }},
		{"OnesLike", "torch.ones_like(x)", func() tensor { return ops.OnesLike(s, x) }},
		{"Transpose", "x.t().contiguous()", func() tensor { return ops.Transpose(s, x) }},
		{"Sum", "x.sum()", func() tensor { return ops.Sum(s, x) }},
		{"Mean", "x.mean()", func() tensor { return ops.Mean(s, x) }},
		{"Prod", "x.prod()", func() tensor { return ops.Prod(s, x) }},
		{"Max", "x.max()", func() tensor { return ops.Max(s, x) }},
		{"Min", "x.min()", func() tensor { return ops.Min(s, x) }},
		{"Add", "x + y", func() tensor { return ops.Add(s, x, y) }},
		{"Sub", "x - y", func() tensor { return ops.Sub(s, x, y) }},
		{"Mul", "x * y", func() tensor { return ops.Mul(s, x, y) }},
		{"Div", "x / y", func() tensor { return ops.Div(s, x, y) }},
		{"FloorDiv", "torch.floor_divide(x, y)", func() tensor { return ops.FloorDiv(s, x, y) }},
		{"Mod", "x.remainder(y)", func() tensor { return ops.Mod(s, x, y) }},
		{"Pow", "x.pow(y)", func() tensor { return ops.Pow(s, x, y) }},
		{"Maximum", "x.maximum(y)", func() tensor { return ops.Maximum(s, x, y) }},
		{"Minimum", "x.minimum(y)", func() tensor { return ops.Minimum(s, x, y) }},
		{"SquaredDifference", "(x - y).square()", func() tensor { return ops.SquaredDifference(s, x, y) }},
		{"Equal", "x == y", func() tensor { return ops.Equal(s, x, y) }},
		{"NotEqual", "x != y", func() tensor { return ops.NotEqual(s, x, y) }},
		{"Less", "x < y", func() tensor { return ops.Less(s, x, y) }},
		{"LessEqual", "x <= y", func() tensor { return ops.LessEqual(s, x, y) }},
		{"Greater", "x > y", func() tensor { return ops.Greater(s, x, y) }},
		{"GreaterEqual", "x >= y", func() tensor { return ops.GreaterEqual(s, x, y) }},
		{"MatMul", "x @ y", func() tensor { return ops.MatMul(s, x, y) }},
		{"Add/number", "x + 2", func() tensor { return ops.Add(s, x, 2) }},
		{"Add/variable", "x + w", func() tensor { return ops.Add(s, x, w) }},
		{"BiasAdd", "x + row", func() tensor { return ops.BiasAdd(s, x, row) }},
		{"And", "p & q", func() tensor { return ops.And(s, p, q) }},
		{"Or", "p | q", func() tensor { return ops.Or(s, p, q) }},
		{"Not", "~p", func() tensor { return ops.Not(s, p) }},
		{"All", "p.all()", func() tensor { return ops.All(s, p) }},
		{"Any", "p.any()", func() tensor { return ops.Any(s, p) }},
		{"Where", "torch.where(p, x, y)", func() tensor { return ops.Where(s, p, x, y) }},
		{"Clip", "x.clamp(0.7, 1.2)", func() tensor { return ops.Clip(s, x, 0.7, 1.2) }},
		{"LeakyRelu", "F.leaky_relu(x, 0.1)", func() tensor { return ops.LeakyRelu(s, x, 0.1) }},
		{"Cast", "x.double()", func() tensor { return ops.Cast(s, x, runnel.Float64) }},
		{"Fill", "torch.full((n, n), 2.0)", func() tensor { return ops.Fill(s, float32(2), n, n) }},
		{"Range", "torch.arange(0, n, 1)", func() tensor { return ops.Range(s, 0, n, 1) }},
		{"Reshape", "x.reshape(-1)", func() tensor { return ops.Reshape(s, x, -1) }},
		{"ExpandDims", "x.unsqueeze(0)", func() tensor { return ops.ExpandDims(s, x, 0) }},
		{"Squeeze", "image.squeeze(0)", func() tensor { return ops.Squeeze(s, image, 0) }},
		{"BroadcastTo", "row.expand(n, n)", func() tensor { return ops.BroadcastTo(s, row, n, n) }},
		{"Tile", "x.tile(2, 1)", func() tensor { return ops.Tile(s, x, 2, 1) }},
		{"Pad", "F.pad(x, (1, 1, 1, 1))", func() tensor { return ops.Pad(s, x, [2]int{1, 1}, [2]int{1, 1}) }},
		{"Slice", "x[1:5, 2:6]", func() tensor { return ops.Slice(s, x, []int{1, 2}, []int{4, 4}) }},
		{"Gather", "x.index_select(0, ids)", func() tensor { return ops.Gather(s, x, ids, 0) }},
		{"OneHot", "F.one_hot(ids, n)", func() tensor { return ops.OneHot(s, ids, n, runnel.Int64) }},
		{"Concat", "torch.cat((x, y))", func() tensor { return ops.Concat(s, 0, x, y) }},
		{"Stack", "torch.stack((x, y))", func() tensor { return ops.Stack(s, 0, x, y) }},
		{"Split", "x.chunk(2)", func() tensor { return ops.Split(s, x, 0, 2)[0] }},
		{"Unstack", "x.unbind()", func() tensor { return ops.Unstack(s, x, 0, n)[0] }},
		{"Sum/along", "x.sum(1)", func() tensor { return ops.Sum(s, x, ops.Along(1)) }},
		{"Mean/along", "x.mean(0, True)", func() tensor { return ops.Mean(s, x, ops.Along(0), ops.KeepDims()) }},
		{"ArgMax", "x.argmax(1)", func() tensor { return ops.ArgMax(s, x, 1) }},
		{"ArgMin", "x.argmin(1)", func() tensor { return ops.ArgMin(s, x, 1) }},
		{"Cumsum", "x.cumsum(1)", func() tensor { return ops.Cumsum(s, x, 1) }},
		{"TopK", "x.topk(3)", func() tensor { return first(ops.TopK(s, x, 3)) }},
		{"AddN", "x + y + x", func() tensor { return ops.AddN(s, x, y, x) }},
		{"Einsum", "torch.einsum('ij,jk->ik', x, y)", func() tensor { return ops.Einsum(s, "ij,jk->ik", x, y) }},
		{"CrossEntropy", "F.cross_entropy(x, ids, reduction='none')", func() tensor { return ops.CrossEntropy(s, x, ids) }},
		{"Conv2D", "F.conv2d(image, window)", func() tensor { return ops.Conv2D(s, image, window) }},
		{"DepthwiseConv2D", "F.conv2d(image, window)", func() tensor { return ops.DepthwiseConv2D(s, image, window) }},
		{"MaxPool", "F.max_pool2d(image, 2)", func() tensor { return ops.MaxPool(s, image, 2, 2) }},
		{"AvgPool", "F.avg_pool2d(image, 2)", func() tensor { return ops.AvgPool(s, image, 2, 2) }},
		{"Uniform", "torch.rand(n, n)", func() tensor { return random.Uniform(s, runnel.Float32, n, n) }},
		{"Normal", "torch.randn(n, n)", func() tensor { return random.Normal(s, runnel.Float32, n, n) }},
		{"Integers", "torch.randint(0, 9, (n, n))", func() tensor { return random.Integers(s, runnel.Int64, 0, 9, n, n) }},
		{"Grad", "torch.autograd.grad((x @ w).tanh().sum(), w)", func() tensor { return gradient(s, x, w) }},
	}
}

func first(t, _ tensor) tensor { return t }

func gradient(s *runnel.Scope, x tensor, w *runnel.Variable) tensor {
	_, grads := runnel.Grad(s, []*runnel.Variable{w}, func(s *runnel.Scope) tensor {
		return ops.Sum(s, ops.Tanh(s, ops.MatMul(s, x, w)))
	})
	return grads[0]
}
