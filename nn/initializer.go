package nn

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

// Initializer makes the first value of a variable. To start a layer's variable differently, assign to it.
type Initializer func(s *runnel.Scope, random *ops.Generator, shape []int) *runnel.Tensor

// Fill gives every element the same value.
func Fill(value float32) Initializer {
	return func(s *runnel.Scope, _ *ops.Generator, shape []int) *runnel.Tensor {
		return ops.Fill(s, runnel.Scalar(value), shape...)
	}
}

// Uniform draws from [-limit, limit).
func Uniform(limit float64) Initializer {
	return func(s *runnel.Scope, random *ops.Generator, shape []int) *runnel.Tensor {
		return ops.Sub(s, ops.Mul(s, random.Uniform(s, runnel.Float32, shape...), 2*limit), limit)
	}
}

// Normal draws from a normal distribution around zero.
func Normal(deviation float64) Initializer {
	return func(s *runnel.Scope, random *ops.Generator, shape []int) *runnel.Tensor {
		return ops.Mul(s, random.Normal(s, runnel.Float32, shape...), deviation)
	}
}

// GlorotUniform is the [Initializer] that keeps the variance of both activations and gradients through a layer.
func GlorotUniform(s *runnel.Scope, random *ops.Generator, shape []int) *runnel.Tensor {
	return glorot(fans(shape))(s, random, shape)
}

func glorot(in, out int) Initializer { return Uniform(math.Sqrt(6 / float64(max(in+out, 1)))) }

// HeNormal is the [Initializer] that keeps the variance of activations through a layer and a ReLU.
func HeNormal(s *runnel.Scope, random *ops.Generator, shape []int) *runnel.Tensor {
	const truncatedDeviation = 0.87962566103423978 // of a unit normal distribution cut off at 2
	in, _ := fans(shape)
	return ops.Mul(s, random.TruncatedNormal(s, runnel.Float32, shape...),
		math.Sqrt(2/float64(max(in, 1)))/truncatedDeviation)
}

// fans counts the inputs that reach one output, and the reverse, for weights of shape [window..., in, out].
func fans(shape []int) (in, out int) {
	n := len(shape)
	if n < 2 {
		size := append(runnel.Shape{}, shape...).Size()
		return size, size
	}
	window := runnel.Shape(shape[:n-2]).Size()
	return window * shape[n-2], window * shape[n-1]
}

// Orthogonal is the [Initializer] of a random matrix whose rows, or columns if they are fewer, are orthonormal.
func Orthogonal(s *runnel.Scope, random *ops.Generator, shape []int) *runnel.Tensor {
	if len(shape) != 2 {
		return invalid("an orthogonal variable must be a matrix, but its shape is %v", shape)
	}
	n, width := slices.Min(shape), slices.Max(shape)
	values, err := runnel.Data[float64](random.Normal(s, runnel.Float64, n, width))
	if err != nil {
		return runnel.Poison(err)
	}
	for i := range n { // Gram-Schmidt
		row := values[i*width:][:width]
		for earlier := range slices.Chunk(values[:i*width], width) {
			floats.AddScaled(row, -floats.Dot(row, earlier), earlier)
		}
		floats.Scale(1/floats.Norm(row, 2), row)
	}
	q := ops.Cast(s, runnel.Borrow(values, n, width), runnel.Float32)
	if shape[0] > shape[1] {
		return ops.Transpose(s, q)
	}
	return q
}
