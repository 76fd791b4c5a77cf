package inputs

import (
	"math/rand/v2"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// MakeUp adds a tensor for each required input that tensors lacks: seeded floats in [0, 1), or else zeros. An open
// first size is batch, and any other is size.
func MakeUp(tensors map[string]dense.Tensor, specs []Spec, batch, size int) error {
	random := rand.New(rand.NewPCG(1, 1))
	for _, spec := range specs {
		if spec.Optional || tensors[spec.Name].Valid() {
			continue
		}
		shape := slices.Clone(spec.Shape.Dims)
		if len(shape) > 0 && shape[0] == op.Unknown {
			shape[0] = batch
		}
		for i := range shape {
			shape[i] = orElse(shape[i], size)
		}
		if !spec.Shape.Ranked {
			return status.Invalidf("input %s has an open rank, so it cannot be made up: give it with --input", spec)
		}
		if _, err := dense.Admit(spec.DType, shape); err != nil {
			return err
		}
		t := dense.New(spec.DType, shape...)
		if tensors[spec.Name] = t; spec.DType.IsFloat() {
			values := make([]float32, t.Len())
			for i := range values {
				values[i] = random.Float32()
			}
			dense.Convert(t, dense.Of(values))
		}
	}
	return nil
}
