package main

import (
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

type named = map[string]dense.Tensor

// inBatches calls a model on size examples at a time, and joins the outputs. Every batch gets the scalar inputs.
func inBatches(given named, size int, call func(named) (named, error)) (_ named, err error) {
	defer status.Catch(&err)
	examples, err := countExamples(given)
	if err != nil {
		return nil, err
	} else if examples <= size {
		return call(given)
	}
	joined := named{}
	for first := 0; first < examples; first += size {
		count, batch := min(size, examples-first), named{}
		for name, t := range given {
			if t.Rank() > 0 {
				t = t.Slice(first*(t.Len()/examples), withRows(t, count))
			}
			batch[name] = t.Retain()
		}
		results, err := call(batch)
		if err != nil {
			return nil, err
		}
		for _, name := range slices.Sorted(maps.Keys(results)) {
			t := results[name]
			if first == 0 && t.Rank() > 0 {
				joined[name] = dense.New(t.DType(), withRows(t, examples)...)
			}
			if t.Rank() == 0 || !slices.Equal(t.Shape(), withRows(joined[name], count)) {
				return nil, status.Invalidf("--batch needs outputs with a row of one shape for each example, but %q is %s "+
					"for the %d from number %d", name, t.Type(), count, first)
			}
			dense.Copy(joined[name], first*(t.Len()/count), t, 0, t.Len())
		}
	}
	return joined, nil
}

func withRows(t dense.Tensor, rows int) []int { return slices.Concat([]int{rows}, t.Shape()[1:]) }

func countExamples(given named) (examples int, err error) {
	var counted string
	for _, name := range slices.Sorted(maps.Keys(given)) {
		switch t := given[name]; {
		case t.Rank() == 0:
		case counted == "":
			counted, examples = name, t.Dim(0)
		case t.Dim(0) != examples:
			return 0, status.Invalidf("--batch needs inputs with equally many examples, but %q has %d and %q has %d",
				counted, examples, name, t.Dim(0))
		}
	}
	return examples, nil
}
