package inputs

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tensorjson"
	"github.com/runnel-ml/runnel/internal/op"
)

// fit decodes a tensor and gives it the spec's dtype and shape. One example becomes a batch of one.
func fit(decode decoder, spec Spec) (dense.Tensor, error) {
	t, err := decode(spec)
	if err != nil {
		return t, err
	}
	shapes := [][]int{t.Shape(), slices.Concat([]int{1}, t.Shape())}
	if t.Rank() == 1 && spec.Shape.Rank() == 2 && spec.Shape.Dims[1] == 1 {
		shapes = append(shapes, []int{t.Len(), 1}) // one feature of several examples
	}
	i := slices.IndexFunc(shapes, func(s []int) bool { return spec.Shape.Compatible(op.Dims(s...)) })
	if i < 0 {
		return t, status.Invalidf("it has the shape %s", dense.FormatShape(t.Shape()))
	}
	return convert(t.Reshape(shapes[i]), spec.DType)
}

// convert changes a tensor's dtype. It may round a floating-point value, but never changes one otherwise.
func convert(t dense.Tensor, dtype dense.DType) (dense.Tensor, error) {
	if t.DType() == dtype {
		return t, nil
	}
	if t.DType().IsBoxed() || dtype.IsBoxed() || t.DType().IsComplex() && !dtype.IsComplex() {
		return t, status.Invalidf("it has the dtype %s", t.DType())
	}
	result := t.As(dtype)
	rounds := dtype.IsFloat() || dtype.IsComplex()
	const chunk = 4096
	before, after := make([]float64, min(chunk, t.Len())), make([]float64, min(chunk, t.Len()))
	for first := 0; first < t.Len(); first += chunk {
		n := min(chunk, t.Len()-first)
		dense.Convert(dense.Of(before[:n]), t.Slice(first, []int{n}))
		dense.Convert(dense.Of(after[:n]), result.Slice(first, []int{n}))
		for i, v := range before[:n] {
			if rounds && math.IsInf(after[i], 0) && !math.IsInf(v, 0) || !rounds && after[i] != v {
				return t, cannotHold(dtype, first+i, t.DType(), t.FormatElement(first+i))
			}
		}
	}
	return result, nil
}

func cannotHold(dtype dense.DType, i int, from dense.DType, value any) error {
	return status.Invalidf("element %d of its %s values is %v, which %s cannot hold", i, from, value, dtype)
}

// parseCells makes a vector of n cells, in the given dtype or a wider one. where says where a cell was, for the error.
func parseCells(n int, cell, where func(i int) string, dtype dense.DType) (dense.Tensor, error) {
	const cellBytes = 8 // or so
	stored := dense.Int64
	switch {
	case dtype == dense.String, dtype == dense.Float32, dtype == dense.Uint64:
		stored = dtype
	case dtype.IsFloat(), dtype.IsComplex():
		stored = dense.Float64
	}
	t := dense.New(stored, n)
	return t, inTiles(n, n*cellBytes, func(lo, hi int) error {
		if stored == dense.String {
			for i := lo; i < hi; i++ {
				dense.Data[string](t)[i] = cell(i)
			}
			return nil
		}
		singles, doubles, integers := view[float32](t), view[float64](t), view[int64](t)
		for i := lo; i < hi; i++ {
			text := cell(i)
			v, err := parseNumber(text)
			switch {
			case err != nil:
			case stored == dense.Float32:
				if singles[i] = float32(v); math.IsInf(float64(singles[i]), 0) && !math.IsInf(v, 0) {
					return cannotHold(dtype, i, dense.Float64, v)
				}
			case stored == dense.Float64:
				doubles[i] = v
			default:
				integers[i], err = parseInteger(strings.TrimSpace(text), v, dtype)
			}
			if err != nil {
				return status.Invalidf("%s: %w", where(i), err)
			}
		}
		return nil
	})
}

// view returns the bits of a vector's elements as Ts, or nil if those have another width.
func view[T dense.Element](t dense.Tensor) []T {
	if dtype := dense.DTypeOf[T](); dtype.Size() == t.DType().Size() {
		return dense.Data[T](t.Bitcast(dtype, t.Shape()))
	}
	return nil
}

// parseNumber reads a decimal number, nan, inf, true or false.
func parseNumber(text string) (float64, error) {
	if v, ok := tensorjson.ShortDecimal(text); ok {
		return v, nil
	}
	switch text = strings.ReplaceAll(strings.TrimSpace(text), "\u2212", "-"); {
	case text == "":
		return 0, errors.New("a value is missing: fill it in, with nan if the model takes that")
	case strings.EqualFold(text, "true"):
		return 1, nil
	case strings.EqualFold(text, "false"):
		return 0, nil
	}
	v, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a plain number such as -1234.5 or 1e-3", text)
	}
	return v, nil
}

// parseInteger reads text exactly, given its nearest float. A uint64 is returned as its bits.
func parseInteger(text string, nearest float64, dtype dense.DType) (int64, error) {
	if v, err := strconv.ParseUint(text, 10, 64); err == nil && (dtype == dense.Uint64 || v <= math.MaxInt64) {
		return int64(v), nil
	}
	if dtype != dense.Uint64 || nearest >= 0 {
		if v, err := strconv.ParseInt(text, 10, 64); err == nil {
			return v, nil
		}
		if nearest == math.Trunc(nearest) && math.Abs(nearest) < 1<<53 {
			return int64(nearest), nil
		}
	}
	return 0, fmt.Errorf("%.40q is not a value of %s", text, dtype)
}
