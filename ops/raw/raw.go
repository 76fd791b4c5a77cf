// Package raw has one function for each of TensorFlow's ops that Runnel defines, with TensorFlow's own names and
// arguments, as tf.raw_ops has in Python. Package ops is friendlier for the common ones.
//
// Each function takes a scope, the inputs, the attributes that are required, and then any optional ones:
//
//	y := raw.Conv2D(s, x, filter, []int{1, 2, 2, 1}, "SAME", runnel.Attrs{"data_format": "NHWC"})
//
// A failure poisons every result, and a list keeps its declared length. An op without results returns an error.
package raw

//go:generate go run ../../internal/dev/genraw generated.go

import (
	"maps"
	"slices"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

func list(inputs ...*runnel.Tensor) []*runnel.Tensor { return inputs }

func join(lists ...[]*runnel.Tensor) []*runnel.Tensor { return slices.Concat(lists...) }

func dtypes(in []*runnel.Tensor) []runnel.DType { return xslices.Map(in, (*runnel.Tensor).DType) }

// results hands out the outputs of an op in order, and poisoned ones if it failed before their number was known.
type results struct {
	outputs []*runnel.Tensor
	err     error
}

func (r *results) next() (t *runnel.Tensor) {
	if r.err != nil && len(r.outputs) == 0 {
		return runnel.Poison(r.err)
	}
	t, r.outputs = r.outputs[0], r.outputs[1:]
	return t
}

func (r *results) take(n int) []*runnel.Tensor {
	taken := make([]*runnel.Tensor, n)
	for i := range taken {
		taken[i] = r.next()
	}
	return taken
}

// many issues an op. One that is given no attributes uses o, which remembers its kernel.
func many(s *runnel.Scope, o *eager.Op, required runnel.Attrs, optional []runnel.Attrs, in []*runnel.Tensor) results {
	if required == nil && optional == nil {
		out, err := (*eager.Scope)(s).Run(o, nil, tensor.Cast[tensor.Handle](in)...)
		return results{tensor.Cast[runnel.Tensor](out), err}
	}
	attrs := runnel.Attrs{}
	for _, some := range optional {
		maps.Copy(attrs, some)
	}
	maps.Copy(attrs, required)
	out, err := s.Execute(o.Name, attrs, in...)
	return results{out, err}
}

func one(
	s *runnel.Scope, o *eager.Op, required runnel.Attrs, optional []runnel.Attrs, in []*runnel.Tensor,
) *runnel.Tensor {
	if required == nil && optional == nil {
		return (*runnel.Tensor)((*eager.Scope)(s).One(o, tensor.Cast[tensor.Handle](in)...))
	}
	r := many(s, o, required, optional, in)
	return r.next()
}

func none(s *runnel.Scope, o *eager.Op, required runnel.Attrs, optional []runnel.Attrs, in []*runnel.Tensor) error {
	return many(s, o, required, optional, in).err
}
